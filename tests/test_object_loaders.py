# SPDX-License-Identifier: GPL-2.0
"""tailcall_object takes objects as they ship, for loaders other than libbpf."""

import io
import random
import re
import struct

import pytest
from elftools.elf.elffile import ELFFile

from experiments import notes
from objects import TEST, built, measure
from support import test_progs, vmtest

BTF_PTR, BTF_TYPEDEF = 2, 8


def path_of(define, *options):
    return notes(measure(*options, file=built("shipped", define)), TEST)


def test_tags_static_programs_and_foreign_pinning():
    before = built("shipped", "TAGS").read_bytes()
    assert "shipped: receive > policy > deliver: XDP_PASS" in path_of("TAGS")
    assert built("shipped", "TAGS").read_bytes() == before


def test_a_program_is_loaded_only_if_a_packet_reaches_it():
    said = measure("--slot=calls:3=broken", file=built("shipped", "TAGS"), status=1)
    assert "invalid access to packet" in said


def test_static_programs_of_no_type_in_values():
    assert "receive > deliver: XDP_PASS" in path_of("STATIC_VALUES")


def test_untyped_sections_need_a_type():
    assert "Give --prog-type" in measure(file=built("shipped", "SECTIONS"), status=1)
    said = path_of("SECTIONS", "--prog-type=xdp")
    assert "receive > deliver: XDP_PASS" in said
    assert "by the numbers in its sections' names" in said


@pytest.mark.parametrize(("pinning", "result"), [(1, "XDP_TX"), (0, "XDP_ABORTED")])
def test_a_slot_joins_two_files_which_share_their_pinned_maps(pinning, result):
    root, balancer = (built("shipped", part, f"PINNING={pinning}") for part in ("ROOT", "OTHER"))
    for first, second in ((root, balancer), (balancer, root)):
        said = notes(measure("--object", second, "--slot=calls:1=balance", file=first), TEST)
        assert f"receive > balance: {result}" in said
        assert " against " not in said


def test_files_that_cannot_be_joined():
    root, balancer = built("shipped", "ROOT"), built("shipped")
    two = ["--object", balancer, "--object", balancer]
    assert "only two can be compared" in measure(*two, file=root, status=1)
    assert "Give only one" in measure(*two, "--slot=calls:1=balance", file=root, status=1)


def test_a_slot_for_one_of_two_versions_is_named():
    options = ["--object", built("shipped", "TAGS"), "--slot=calls:1=deliver"]
    said = measure(*options, file=built("shipped", "ROOT"), status=1)
    assert "shipped has no program deliver, so --slot fills calls[1] only in shipped_2" in said


def test_slots_from_a_file_as_an_editor_saves_it(tmp_path):
    text = "\ufeff# the way\r\n\r\ncalls:15=policy\r\n calls : 0xf = deliver  # the later wins\r\n"
    (tmp_path / "slots").write_bytes(text.encode())
    assert "receive > deliver: " in path_of("TAGS", f"--slot=@{tmp_path}/slots")
    (tmp_path / "slots").write_text("calls:1=deliver\ncalls 2 deliver\n")
    done = test_progs("--object", built("shipped"), f"--slot=@{tmp_path}/slots", status=3)
    assert "slots:2: the line is not of the form MAP:KEY=PROGRAM" in done.stderr


def test_a_damaged_file_never_crashes_the_reader(tmp_path):
    """There is no such entry, so each run ends once the file is read, and nothing is loaded."""
    whole, chance = built("shipped", "TAGS").read_bytes(), random.Random(1)
    for _ in range(60):
        damaged = bytearray(whole)
        for _ in range(6):
            damaged[chance.randrange(len(whole))] = chance.choice([0, 1, 0x80, 0xFF])
        (tmp_path / "o").write_bytes(damaged)
        said = measure("--entry=nothing", file=tmp_path / "o", status=1)
        assert "no program 'nothing'" in said or "libbpf cannot open it" in said


@pytest.mark.parametrize(
    ("kind", "target"), [(BTF_PTR, 0xFFFFFF), pytest.param(BTF_TYPEDEF, 1, marks=pytest.mark.slow)]
)
def test_a_type_that_leads_nowhere_or_to_itself_is_refused(kind, target, tmp_path):
    """The first type is that of a map's first field, which libbpf follows as it opens the file."""
    data = bytearray(built("shipped", "TAGS").read_bytes())
    btf = ELFFile(io.BytesIO(data)).get_section_by_name(".BTF")["sh_offset"]
    header_size, types_at = struct.unpack_from("<4xII", data, btf)
    struct.pack_into("<4xII", data, btf + header_size + types_at, kind << 24, target)
    (tmp_path / "o").write_bytes(data)
    said = measure(file=tmp_path / "o", status=1)
    assert "libbpf cannot open it" in said
    assert "crashed" not in said


def test_a_guest_loads_programs_of_any_type_and_explains_a_bare_einval(tmp_path):
    files = built("odd", "KPROBE"), built("odd", "MIXED")
    options = [word for file in files for word in ("--object", file)]
    done = vmtest("-k", "v6.12", *options, "--accel=tcg", "-o", tmp_path, status=1)
    assert re.search(r"(?m)^odd on 6.12.*: loaded: probe \(odd.c:\d+\) direct$", done.stdout)
    assert "odd: not timed: it has no XDP or tc program" in done.stdout
    refusal = r"(?m)^odd_2 on 6.12.*: refused: filter in own\[0\]: Invalid argument\. .*sched_cls"
    assert re.search(refusal, done.stdout)
