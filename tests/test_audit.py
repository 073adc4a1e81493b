# SPDX-License-Identifier: GPL-2.0
"""tailcost audit on object files: targets, findings, output and bad input."""

import contextlib
import random
import re
import struct

import pytest
from elftools.elf.elffile import ELFFile

import audit_programs
import audits
from audits import HEADER, audit, build, kinds, sites
from support import ROOT, SAMPLE, tailcost
from tailcost.audit import audits as auditing
from tailcost.audit import objects
from tailcost.audit.code import DamagedError
from tailcost.audit.flow import spans
from tailcost.results import bpf

EXAMPLE = ROOT / "examples/merged_site.bpf.c"
LEGACY = 'struct { __u32 words[7]; } jumps SEC("maps") = { { 3, 4, 4, 8, 0, 2 } };'


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    return build(tmp_path_factory.mktemp("merged") / "merged.o", EXAMPLE)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return build(tmp_path_factory.mktemp("samples") / "sites.o", audits.SAMPLES / "sites.c")


def chain(calls, last_key=None):
    names = [f"p{n}" for n in range(calls + 1)]
    hops = "".join(f'HOP("tc", p{n}, jumps, {n})\n' for n in range(calls))
    last = (
        f'LEAF("tc", p{calls})' if last_key is None else f'HOP("tc", p{calls}, jumps, {last_key})'
    )
    return f"""{HEADER} int {", ".join(f"{name}(void *)" for name in names)};
        PROG_ARRAY(jumps, 64) = {{ .values = {{ {", ".join(names[1:])} }} }};
        {hops} {last}"""


def test_finding_and_mending_a_merged_site(merged, tmp_path):
    text = tailcost("audit", merged).stdout
    assert re.search(r"merged_site.bpf.c:\d+: warning: .* merged .*\[indirect\]", text)
    tailcost("audit", "--fail-on", "cycle,indirect", merged, status=1)
    mended = EXAMPLE.read_text().replace("bpf_tail_call(", "bpf_tail_call_static(")
    path = build(tmp_path / "mended.o", mended)
    assert "2 direct" in tailcost("audit", "--fail-on", "warning", path).stdout


def test_keys_and_reasons(samples):
    found = {row["program"]: row for row in sites(samples)}
    for program, keys, why in [
        ("switched", "1 2 5", "merged"),
        ("masked", "0 1 2 3", "context"),
        ("from_map", "", "the map routes"),
        ("two_maps", "1", "2 different maps"),
        ("past_the_end", "8", "past the end"),
        ("from_rodata", "", "configured in .rodata"),
        ("passed_twice", "3 4", "merged"),
        ("passed_to_global", "", "global function"),
    ]:
        assert found[program]["keys"] == keys, program
        assert why in found[program]["why"], program
    assert found["passed_once"]["function"] == "with_key"
    assert ("error", "key-past-end") in kinds(audit(samples, status=1))


@pytest.mark.parametrize(("target", "flags"), [("bpfeb", []), ("bpfel", ["-g0"])])
@pytest.mark.parametrize(
    ("section", "filled_by"),
    [
        ("2/0x5", "iproute2 section names"),
        ("socket/5", "section names"),
        ("tail-5", "section names"),
    ],
)
def test_slots_by_section_name(tmp_path, section, filled_by, target, flags):
    source = f"""{HEADER} {LEGACY} __attribute__((used)) static LEAF("{section}", leaf)
        HOP("start", entry, jumps, 5)"""
    result = audit(build(tmp_path / "legacy.o", source, *flags, target=target))
    assert result["arrays"][0]["filled_by"] == filled_by
    assert [(s["jump"], s["targets"]) for s in result["sites"]] == [("direct", ["leaf"])]


def test_unknown_is_not_empty(tmp_path):
    source = f"""{HEADER} PROG_ARRAY(tagged, 4); PROG_ARRAY(open, 4);
        __attribute__((btf_decl_tag("tail:tagged/1"))) LEAF("tc", leaf)
        __attribute__((btf_decl_tag("tail:tagged/3"))) LEAF("tc", spare)
        HOP("tc", hit, tagged, 1) HOP("tc", miss, tagged, 2) HOP("tc", blind, open, 2)"""
    path = build(tmp_path / "tags.o", source)
    assert [row["slots"] for row in sites(path)] == ["1:filled", "2:empty", "2:unknown"]
    found = [(each["kind"], each["program"]) for each in audit(path)["findings"]]
    assert found == [("empty-slot", "miss"), ("unreached", "spare")]


@pytest.mark.parametrize(
    ("calls", "last_key", "expected"),
    [
        (27, None, set()),
        (33, None, {("warning", "near-limit")}),
        (34, None, {("error", "over-limit")}),
        (3, 0, {("warning", "cycle")}),
    ],
)
def test_paths(tmp_path, calls, last_key, expected):
    result = audit(build(tmp_path / "chain.o", chain(calls, last_key)), status=int(calls > 33))
    assert kinds(result) == expected
    assert result["longest_path"]["calls"] == calls
    assert result["cycles"] == ([] if last_key is None else [["p1", "p2", "p3"]])


def test_what_a_loader_may_leave_out_is_no_error(tmp_path):
    source = f"""{HEADER} PROG_ARRAY(jumps, 2); const volatile int debug;
        HOP("kprobe/a", probe, jumps, 0) HOP("raw_tp/a", point, jumps, 0)
        static __noinline int below(void *ctx) {{ bpf_tail_call(ctx, &jumps, 1); return 0; }}
        SEC("kprobe/b") int big(void *ctx)
        {{
            volatile char buffer[400];
            asm volatile("" :: "r"(buffer));
            if (debug)
                buffer[0] = 1;
            return below(ctx);
        }}"""
    found = kinds(audit(build(tmp_path / "options.o", source)))
    assert {("warning", "incompatible"), ("warning", "stack")} <= found


def test_estimates(merged, host):
    result = audit(merged, host.results)
    assert result["sites"][0]["estimate_ns"] == result["longest_path"]["estimate_ns"] > 0
    assert "ns (estimate)" in tailcost("audit", merged, host.results).stdout


def test_names_stay_text(merged, tmp_path):
    path, page = tmp_path / "names.o", tmp_path / "page.html"
    path.write_bytes(merged.read_bytes().replace(b"parse_ipv4", b'=<i>"\\\x1b[2J'))
    assert "\x1b" not in tailcost("audit", path).stdout
    assert sites(path)[0]["targets"].startswith("'=<i>")
    assert r'[label="=<i>\"\\\\x1b[2J"' in tailcost("audit", "--dot", path).stdout
    tailcost("report", "-o", page, path, SAMPLE)
    assert "=&lt;i&gt;" in page.read_text()
    assert "=<i>" not in page.read_text()


def test_bad_files_do_not_stop_the_others(merged, tmp_path):
    (tmp_path / "cut.o").write_bytes(merged.read_bytes()[:-100])
    (tmp_path / "empty.o").touch()
    bad = [tmp_path / "cut.o", tmp_path / "empty.o", tmp_path / "absent.o", EXAMPLE, "/bin/sh"]
    done = tailcost("audit", *bad, merged, status=2)
    assert len(done.stderr.splitlines()) == len(bad)
    assert "1 indirect" in done.stdout
    none = build(tmp_path / "none.o", f'{HEADER} LEAF("tc", leaf)')
    assert "no tail calls" in tailcost("audit", none).stdout
    tailcost("audit", "--fail-on", "nothing", merged, status=2)


def damage(data, start, size, rng):
    changed = bytearray(data)
    for _ in range(rng.randint(1, 6)):
        changed[start + rng.randrange(size)] = rng.choice([0, 1, 0x80, 0xFF, rng.randrange(256)])
    return bytes(changed)


def test_damage_anywhere_is_refused_or_audited(merged):
    with merged.open("rb") as file:
        elf = ELFFile(file)
        parts = [(0, 64), (elf["e_shoff"], 64 * elf["e_shnum"])] + [
            (section["sh_offset"], section["sh_size"])
            for section in elf.iter_sections()
            if section["sh_size"] and "debug" not in section.name
        ]
    rng, audited = random.Random(1), 0
    for _ in range(600):
        with contextlib.suppress(DamagedError):
            auditing.of_unit(objects.read("", damage(merged.read_bytes(), *rng.choice(parts), rng)))
            audited += 1
    assert 100 < audited < 550


def test_any_code_is_analysed(tmp_path):
    path = build(tmp_path / "made.o", audit_programs.source(range(3)))
    with path.open("rb") as file:
        code = ELFFile(file).get_section_by_name("tc")
    rng, audited = random.Random(2), 0
    for _ in range(120):
        data = bytearray(path.read_bytes())
        for _ in range(8):
            at = code["sh_offset"] + 8 * rng.randrange(code["sh_size"] // 8)
            fields = rng.randrange(256), rng.randrange(256), rng.randint(-9, 3), rng.randint(-9, 70)
            struct.pack_into("<BBhi", data, at, *fields)
        with contextlib.suppress(DamagedError):
            audited += bool(auditing.of_unit(objects.read("", bytes(data))).calls)
    assert audited > 30


def test_spans_hold_only_true_results():
    def members(found):
        return {value for first, last, step in found for value in range(first, last + 1, step)}

    def some():
        first, step = rng.choice([0, rng.randrange(256)]), rng.choice([1, 1, 2, 3, 16])
        return spans.clip(((first, first + step * rng.choice([0, 3, 15, 40]), step),), 0, 255)

    rng = random.Random(3)
    for _ in range(3000):
        op = rng.choice([op for op in range(0, bpf.END, 0x10) if op not in (bpf.NEG, bpf.MOV)])
        a, b = some(), some()
        true = {bpf.compute(op, x, y, 8) for x in members(a) for y in members(b)}
        assert set() < members(spans.compute(op, a, b, 8)) <= true, (op, a, b)
        assert members(spans.intersect(a, b)) <= members(a) & members(b)
