# SPDX-License-Identifier: GPL-2.0
"""scripts/export.sh, on a stand-in for a kernel tree and on Linux 6.12."""

import os
import re
import shutil

import pytest

from support import ROOT, example, records, run, test_progs
from vmtest.kernels.resolve import resolve

SELFTESTS = "tools/testing/selftests/bpf"
FOLDERS = ("progs", "prog_tests", "helpers")
MAKEFILE = """\
TRUNNER_EXTRA_SOURCES := test_progs.c
$(eval $(call DEFINE_TEST_RUNNER,test_progs))
$(eval $(call DEFINE_TEST_RUNNER,test_progs,no_alu32))
sources:
	@echo $(TRUNNER_EXTRA_SOURCES)
"""


def export(*arguments, suite=ROOT, **options):
    return run(suite / "scripts/export.sh", *arguments, **options)


def state(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.fixture
def tree(tmp_path):
    tree = tmp_path / "my linux"
    (tree / SELFTESTS / "progs").mkdir(parents=True)
    (tree / "Kbuild").touch()
    (tree / SELFTESTS / "test_progs.c").write_text("upstream's runner")
    (tree / SELFTESTS / "progs/tailcall1.c").write_text("upstream's program")
    (tree / SELFTESTS / "Makefile").write_text(MAKEFILE)
    return tree


@pytest.fixture
def suite(tmp_path):
    """A copy of this project that a test may change."""
    suite = tmp_path / "my suite"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, suite / folder)
    (suite / "scripts").mkdir()
    shutil.copy(ROOT / "scripts/export.sh", suite / "scripts")
    return suite


def sources(tree):
    return run("make", "-s", "sources", "OUTPUT=out", cwd=tree / SELFTESTS).stdout.split()


def test_everything_is_copied_and_the_makefile_only_grows(tree):
    before = state(tree)
    export(tree.name, cwd=tree.parent)
    ours = [p.relative_to(ROOT) for folder in FOLDERS for p in (ROOT / folder).rglob("*.[ch]")]
    assert any(len(path.parts) == 3 for path in ours)
    for path in ours:
        assert (tree / SELFTESTS / path).read_bytes() == (ROOT / path).read_bytes()
    assert set(sources(tree)) == {"test_progs.c", *(str(p) for p in ours if "helpers" in p.parts)}

    makefile = tree / SELFTESTS / "Makefile"
    head, tail = re.split(r"(?s)# BEGIN tailcost\n.*# END tailcost\n", makefile.read_text())
    assert head + tail == MAKEFILE
    assert tail.startswith("$(eval $(call DEFINE_TEST_RUNNER,test_progs))")
    del before[makefile]
    assert before.items() < state(tree).items()


def test_only_what_some_tests_need(tree):
    export(tree)
    export("--only", "cost, tailcall_limit", tree)
    left = {str(path.relative_to(tree / SELFTESTS)) for path in tree.rglob("*.[ch]")}
    tests = {name for name in left if name.startswith("prog_tests/")}
    assert tests == {"prog_tests/tailcall_cost.c", "prog_tests/tailcall_limit.c"}
    assert {"progs/tailcall_hop.h", "progs/tailcall1.c", "helpers/sampler.c"} < left
    assert not [name for name in left if re.search("fuzz|object|traffic|profile", name)]
    assert set(sources(tree)) == {"test_progs.c", *(name for name in left if "helpers/" in name)}
    assert "tailcall_hops" in export("--only=hop", tree, status=2).stderr


def test_a_second_run_touches_nothing(tree):
    export(tree)
    before = state(tree)
    assert "up to date" in export(f"{tree}/").stdout
    assert state(tree) == before


def test_a_newer_suite_replaces_the_older(tree, suite):
    export(tree, suite=suite)
    (suite / "helpers/stats.c").rename(suite / "helpers/median.c")
    (suite / "progs/tailcall_cost.c").write_text("newer")
    export(tree, suite=suite)
    assert (tree / SELFTESTS / "progs/tailcall_cost.c").read_text() == "newer"
    assert not (tree / SELFTESTS / "helpers/stats.c").exists()
    assert sources(tree).count("helpers/median.c") == 1
    assert "helpers/stats.c" not in sources(tree)


@pytest.mark.parametrize("exported", [False, True], ids=["upstream's", "edited"])
def test_a_file_in_the_way_stops_everything(tree, exported):
    if exported:
        export(tree)
    (tree / SELFTESTS / "progs/tailcall_limit.c").write_text("not ours")
    before = state(tree)
    assert "progs/tailcall_limit.c" in export(tree, status=1).stderr
    assert state(tree) == before


@pytest.mark.parametrize(
    ("makefile", "words"),
    [("all:\n", "does not define test_progs"), ("# BEGIN tailcost\n" + MAKEFILE, "without")],
)
def test_an_unknown_makefile_is_refused(tree, makefile, words):
    (tree / SELFTESTS / "Makefile").write_text(makefile)
    before = state(tree)
    assert words in export(tree, status=1).stderr
    assert state(tree) == before


def test_other_folders_are_refused(tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        assert f"{folder} is not a kernel tree" in export(folder, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_command_line(tree):
    assert "examples:" in export("--help").stdout
    assert export("--version").stdout.split()[-1] == (ROOT / "VERSION").read_text().strip()
    for arguments in ([], [""], ["--force", tree], [tree, tree], ["--only"], ["--only=", tree]):
        assert export(*arguments, status=2).stderr.startswith("export.sh: ")


# What the selftests' Makefile reads.
PARTS = ("Kbuild", "Makefile", "tools", "scripts", "include", "kernel/bpf", "arch/x86")
# Upstream's other tests need a built kernel, for its BTF and for their modules.
WITHOUT_OTHER_TESTS = (
    *("LSKELS=", "LSKELS_EXTRA=", "LINKED_SKELS=", "TRUNNER_EXTRA_FILES=config"),
    *("VMLINUX_BTF=/dev/null", "VMLINUX_H=/dev/null", "feature-clang-bpf-co-re=0"),
    "feature-llvm=0",
)


def build_in_linux_6_12(folder, runners, *options):
    run("cp", "-a", "--parents", *PARTS, folder, cwd=resolve("build:v6.12").path)
    selftests = folder / SELFTESTS
    upstream = {*selftests.glob("prog_tests/*.c"), *selftests.glob("progs/*.c")}
    export(*options, folder)
    for path in upstream - {selftests / "progs/btf_data.c"}:  # the runner links with that one
        path.unlink()
    # Under another make, upstream's lib.mk leaves OUTPUT empty and builds into /.
    top = {"MAKELEVEL": 0, "MAKEFLAGS": ""}
    run("make", f"-j{os.cpu_count()}", *runners, *WITHOUT_OTHER_TESTS, cwd=selftests, env=top)
    return selftests


def passed(done):
    assert "bpf_testmod" in done.stderr  # only upstream's runner speaks of it
    return re.findall(r"^#\d+ +(\w+):OK", done.stdout, re.MULTILINE)


def test_a_submission_passes_under_the_runner_of_linux_6_12(tmp_path):
    selftests = build_in_linux_6_12(tmp_path, ["test_progs"], "--only=cost,hops,limit")
    done = run(selftests / "test_progs", cwd=selftests, env={"TAILCOST_BUDGET": 0.2})
    assert passed(done) == ["tailcall_cost", "tailcall_hops", "tailcall_limit"]
    assert "dynamic/per_call" in done.stdout


@pytest.mark.slow
def test_all_the_tests_pass_under_both_runners_of_linux_6_12(tmp_path):
    runners = ("test_progs", "test_progs-no_alu32")
    selftests = build_in_linux_6_12(tmp_path, runners)
    only_in_guests = "tailcall_crashes,tailcall_fuzz,tailcall_races,tailcall_refusals"
    ours = test_progs("-l", "-d", only_in_guests).stdout.split()
    for runner in runners:
        results = tmp_path / f"{runner}.jsonl"
        env = {"TAILCOST_BUDGET": 0.2, "TAILCOST_RESULTS": results}
        env["TAILCOST_OBJECT"] = example("chain")
        env["TAILCOST_COUNTERS"] = "task-clock"  # the default events skip without a PMU
        assert passed(run(selftests / runner, cwd=selftests, env=env)) == ours
        assert records(results, "samples", test="tailcall_cost", case="dynamic/len33")
        assert records(results)[-1] == {"type": "end"}
