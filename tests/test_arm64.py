# SPDX-License-Identifier: GPL-2.0
"""arm64 guests, and what the tools make of their results."""

import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.arm64_mutations import MUTANTS
from support import SAMPLE, example, records, rows, run, tailcost, vmtest
from tailcost import results
from tailcost.jit import arm64_listing
from tailcost.jit.listing import listing
from tailcost.results.graph import Function, Graph, Program, Site
from vmtest.arch import ARM64
from vmtest.kernels.resolve import resolve

ARCH = ("--arch", "arm64")
BASE = 0xFFFF800080000000


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """One boot with counts and generated graphs: the process, with its results file."""
    folder = tmp_path_factory.mktemp("arm64")
    tests = "tailcall_cost,tailcall_hops/subprog/*,tailcall_limit,tailcall_fuzz"
    command = ["./test_progs", "-a", tests, "--fuzz", "60"]
    done = vmtest(*ARCH, "-k", "v6.12", "-o", folder, "--", *command)
    (done.results,) = folder.glob("*.jsonl")
    return done


def test_the_tests_and_generated_graphs_pass(guest):
    passed = {r["test"] for r in records(guest.results, "outcome", subtest=None, status="OK")}
    assert passed == {f"tailcall_{name}" for name in ("cost", "hops", "limit", "fuzz")}
    (facts,) = records(guest.results, "run")
    assert (facts["arch"], facts["clock"]) == ("aarch64", "icount")
    assert {r["source"] for r in records(guest.results, "samples")} == {"insns"}


def test_a_hop_leaves_the_return_address_as_it_was_signed(guest):
    (found,) = records(guest.results, "behaviour", name="in a hop, the return address")
    assert found["value"] == "is signed as often as it is authenticated"


@pytest.mark.parametrize("key", ["static", "dynamic"])
def test_a_count_is_the_number_of_instructions_in_the_listing(guest, key):
    graph = next(g for g in results.read_file(guest.results)[0].graphs if g.title == key)
    texts = [line.text for line in listing(graph)]
    (count,) = records(guest.results, "samples", case=f"{key}/per_call", jump="plain")
    assert set(count["values"]) == {texts.index("out:") - texts.index("tail_entry:") - 1}


def test_the_jobs_of_a_hop(guest):
    output = tailcost("jit", "--key=static", guest.results).stdout
    for line in (
        r"paciasp +prologue",
        r"tail_entry:\n  mov x1, <map> +arguments\n  movk x1, <map> +arguments",
        r"cmp w2, w10 +bounds check\n  b.hs out +bounds check",
        r"mov w10, #0x21 +counter\n  ldr x12, \[x26\] +counter",
        r"cbz x11, out +lookup",
        r"add x10, x10, #0x\w+ +jump\n  br x10 +jump\nout:",
        r"function1",
    ):
        assert re.search(line, output)
    assert "0xffff" not in output


def test_sites_and_references_are_what_capstone_reads(guest):
    for graph in results.read_file(guest.results)[0].graphs:
        assert len(graph.sites) == 33
        for site in graph.sites:
            function = graph.programs[site.program].functions[site.function]
            insns = {insn.address - function.start: insn for insn in arm64_listing.decode(function)}
            exits = [i.operands for at, i in insns.items() if site.start <= at < site.end]
            assert insns[site.end - 4].mnemonic == "br"
            assert sum(each.endswith(f"#{function.start + site.miss:#x}") for each in exits) == 3
            assert [r.map for r in function.references if r.kind == "map"] == [graph.arrays[0].id]
            assert all(r.address - BASE in range(1 << 20) for r in function.references)


def test_it_is_not_replayed_and_not_compared_with_x86(guest):
    (said,) = tailcost("replay", guest.results, status=2).stderr.splitlines()
    assert "replay runs only x86-64 code, and this is arm64" in said
    assert "two architectures" in tailcost("compare", SAMPLE, guest.results, status=2).stderr
    same = rows(tailcost("compare", "--csv", guest.results, guest.results).stdout)
    assert {row["verdict"] for row in same} == {"same"}
    summary = " ".join(tailcost("show", "--summary", SAMPLE, guest.results).stdout.split())
    assert "on arm64" in summary
    assert not re.search("the (fewest|least) is", summary)


def test_a_baseline_is_judged_by_behaviour(guest, tmp_path):
    command = ["-o", tmp_path, "--", "./test_progs", "-a", "tailcall_cost/static/*"]
    said = vmtest(*ARCH, "-k", "v6.12", "--baseline", guest.results, *command).stdout
    assert re.search(r"Verdict: +ok", said)
    assert re.search(r"Not checked: +speed, which was not timed", said)
    said = vmtest("-k", "v6.12", "--baseline", guest.results, status=125).stderr
    assert "holds results for arm64. Add --arch arm64." in said


@pytest.mark.slow
def test_an_object_is_counted_and_is_promised_no_direct_jumps(tmp_path):
    said = vmtest(*ARCH, "-k", "v6.12", "--object", example("chain"), "-o", tmp_path).stdout
    assert re.search(r"chain/stage04/rewrite +plain +\d+", said)
    assert "tail calls: 4" in said
    assert "direct" not in said


def test_an_emulator_that_does_not_count_gives_no_time(tmp_path):
    """A packed image is as good as a plain one."""
    image = tmp_path / "Image.gz"
    image.write_bytes(gzip.compress(resolve("v6.12", ARM64).image.read_bytes(), 1))
    script = "./test_pro?s -a tailcall_cost/static/*/len01 --budget 0.1"  # vmtest would count
    done = vmtest(*ARCH, "-k", image, "-o", tmp_path / "r", "--", "sh", "-c", script)
    assert "no time is reported" in done.stdout
    assert records(tmp_path / "r", "run", clock="emulated")
    assert not records(tmp_path / "r", "samples")


def test_an_image_of_the_other_architecture_gets_one_line():
    for options, arch, name in ((ARCH, (), "x86_64"), ((), (ARM64,), "arm64")):
        image = resolve("v6.12", *arch).image
        said = vmtest(*options, "--accel=tcg", "-k", image, status=125).stderr
        assert said == f"vmtest: {image} is a kernel for {name}. Add --arch {name}.\n"


def test_an_image_that_was_cut_short(tmp_path):
    whole = resolve("v6.12", ARM64).image.read_bytes()
    for data in (whole[:100], whole[: len(whole) * 9 // 10], gzip.compress(whole[:99999])[:-999]):
        (tmp_path / "Image").write_bytes(data)
        assert "cut short" in vmtest(*ARCH, "-k", tmp_path / "Image", status=125).stderr


@pytest.mark.parametrize("option", ["--retpoline=on", "--cpu=EPYC", "--packets=x.pcap"])
def test_options_that_are_for_x86(option):
    assert "does not go with --arch arm64" in vmtest(*ARCH, "-k", "v6.12", option, status=2).stderr


def test_a_missing_program_is_named_with_its_package(tmp_path):
    for name in ("dirname", "readlink"):
        (tmp_path / name).symlink_to(run("which", name).stdout.strip())
    for package in ("qemu-system-arm", "gcc-aarch64-linux-gnu"):
        said = vmtest(*ARCH, "-k", "v6.12", env={"PATH": tmp_path}, status=125).stderr
        assert f"apt-get install {package}" in said
        if package.startswith("qemu"):
            (tmp_path / ARM64.qemu).symlink_to(run("which", ARM64.qemu).stdout.strip())


@given(st.binary(min_size=4, max_size=80), st.integers(0, 90), st.integers(1, 90))
def test_any_bytes_have_a_listing(data, start, miss):
    program = Program("p", [Function(f"{BASE:x}", data.hex())])
    sites = [Site(jump="plain", start=start, end=miss, miss=miss)]
    graph = Graph(test="t", prog_type="tc", programs=[program], arch="aarch64", sites=sites)
    assert len(listing(graph)) >= len(data) // 4


@pytest.mark.slow
@pytest.mark.parametrize("series", ["5.10", "6.1", "7.3"])
def test_counts_are_whole_and_the_same_on_a_rerun(tmp_path, series):
    def counts(name):
        vmtest(*ARCH, "-k", f"v{series}", "-o", tmp_path / name)
        return {(r["test"], r["case"]): r["values"] for r in records(tmp_path / name, "samples")}

    first = counts("a")
    assert first == counts("b")
    assert all(n == int(n) for (test, _), v in first.items() if test == "tailcall_cost" for n in v)


@pytest.mark.slow
def test_a_jit_without_its_landing_pad_has_regressed(tmp_path):
    """Only a kernel with BTI, on a CPU that enforces it, shows this. An x86 one has no say."""
    (mutant,) = (each for each in MUTANTS if each.name == "arm64-no-landing-pad")
    (tmp_path / "diff").write_text(mutant.diff(resolve("build:v6.12").read))
    options = ["-k", "v6.12", "--patch", tmp_path / "diff", "-o", tmp_path]
    assert "crashed" in vmtest(*ARCH, *options, status=1, timeout=3600).stdout
    said = " ".join(vmtest(*options, status=125, timeout=3600).stdout.split())
    assert "was not built: add --arch arm64" in said
