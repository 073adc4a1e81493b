# SPDX-License-Identifier: GPL-2.0
"""--selftests: reading the tree's own tests, and really building and running them."""

import difflib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernel_edits
from support import vmtest
from tailcost.compare.decision import Evidence, State, decide
from tailcost.suites import COMMAND, Crash, Suite
from vmtest.guests import selftests
from vmtest.guests.boot import Boot
from vmtest.guests.selftests import END, START, TAILCALLS, TEST_BPF
from vmtest.kernels.resolve import resolve
from vmtest.kernels.selftests import SELFTESTS
from vmtest.kernels.source import JIT


def runner_output(statuses, whole=None):
    """As test_progs -v prints it, with the lines of the assertions."""
    whole = whole or ("FAIL" if "FAIL" in statuses.values() else "OK")
    lines = (
        f"test_{name}:PASS:load 0 nsec\n#1/{number:<5} tailcalls/{name}:{status}\n"
        for number, (name, status) in enumerate(statuses.items(), 1)
    )
    return "".join(lines) + f"#1       tailcalls:{whole}\nSummary: 1/2 PASSED\n"


def module_output(passes, stamp="", between=""):
    endings = {True: "17 PASS", False: "ret 35 != 34 FAIL"}
    lines = [
        f"#{number} {name} {between}jited:1 {between}{endings[passed]}"
        for number, (name, passed) in enumerate(passes.items())
    ]
    good = sum(passes.values())
    lines.append(f"test_tail_calls: Summary: {good} PASSED, {len(passes) - good} FAILED, [1/1]")
    return "".join(f"{stamp}test_bpf: {line}\n" for line in lines)


def read(output, crash=None):
    problem = crash.what if crash else ""
    boot = Boot(None, stdout=output.encode(), crash=crash, problem=problem)
    return selftests.read_suites([TEST_BPF, TAILCALLS], boot)


def framed(name, text):
    return f"{START} {name}\n{text}\n{END} {name}\n"


MODULE = framed(TEST_BPF, module_output({"Tail call leaf": True}))
RUNNER = framed(TAILCALLS, runner_output({"one": "OK", "two": "OK"}))


@given(
    statuses=st.dictionaries(
        st.from_regex(r"[a-z][a-z0-9_ @/]{0,20}[a-z]", fullmatch=True),
        st.sampled_from(["OK", "FAIL", "SKIP"]),
        min_size=1,
    ),
    passes=st.dictionaries(
        st.from_regex(r"Tail call [a-z0-9, /]{0,20}[a-z]", fullmatch=True),
        st.booleans(),
        min_size=1,
    ),
    stamp=st.sampled_from(["", "[    2.718281] "]),
    between=st.sampled_from(["", "\nclocksource: Switched to tsc\n"]),
)
def test_every_subtest_is_read(statuses, passes, stamp, between):
    output = framed(TEST_BPF, module_output(passes, stamp, between))
    module, runner = read(output + framed(TAILCALLS, runner_output(statuses)))
    assert runner == Suite(
        TAILCALLS, {f"tailcalls/{name}": own for name, own in statuses.items()}, foreign=True
    )
    expected = {f"test_bpf/{name}": "OK" if ok else "FAIL" for name, ok in passes.items()}
    assert module == Suite(TEST_BPF, expected, foreign=True)


def verdict(base, ours):
    return decide(Evidence(list(zip(base, ours, strict=True)), needs_times=False))


@given(st.integers(0, len(MODULE + RUNNER)))
def test_a_panic_at_any_point_is_never_ok(length):
    suites = read((MODULE + RUNNER)[:length], Crash("Kernel panic", COMMAND))
    began = length >= len(f"{START} {TEST_BPF}\n")
    assert sum(bool(suite.crash) for suite in suites) == began
    assert selftests.exit_status(suites) == (1 if began else 125)
    state = verdict(read(MODULE + RUNNER), suites).state
    assert state is (State.REGRESSED if began else State.UNDECIDED)


@given(st.integers(0, len(MODULE + RUNNER)))
def test_a_qemu_that_is_killed_at_any_point_says_nothing_of_the_kernel(length):
    boot = Boot(None, stdout=(MODULE + RUNNER)[:length].encode(), problem="QEMU failed: status -9")
    suites = selftests.read_suites([TEST_BPF, TAILCALLS], boot)
    assert selftests.exit_status(suites) == 125
    assert verdict(read(MODULE + RUNNER), suites).state is State.UNDECIDED


def test_a_crash_is_placed():
    panic = read(MODULE + RUNNER[: RUNNER.index("test_two")], Crash("Kernel panic", COMMAND))
    assert [suite.crash for suite in panic] == [None, Crash("Kernel panic", "tailcalls, after one")]
    warned = MODULE.replace("\n\n", "\nWARNING: CPU: 0\n") + RUNNER
    assert [bool(s.crash) for s in read(warned, Crash("WARNING: CPU: 0", COMMAND))] == [True, False]


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (MODULE + framed(TAILCALLS, "no keyring"), "tailcalls could not run: .*no keyring"),
        (MODULE + RUNNER.replace("tailcalls:OK", "Segmentation fault"), "ended early"),
        (MODULE + framed(TAILCALLS, runner_output({"one": "FAIL"})), "nothing of tailcalls passed"),
        (framed(TEST_BPF, "insmod: invalid module") + RUNNER, "test_bpf could not run: .*insmod"),
        (MODULE.replace("1 PASSED", "2 PASSED") + RUNNER, "do not add up"),
    ],
    ids=["no start", "no end", "no pass", "no module", "lost lines"],
)
def test_a_suite_that_proves_nothing_on_either_side_is_undecided(output, words):
    decision = verdict(read(output), read(output))
    assert decision.state is State.UNDECIDED
    assert re.search(words, decision.reasons[0])
    assert selftests.exit_status(read(output))


def test_a_failure_outside_the_subtests_counts():
    ours = MODULE + framed(TAILCALLS, runner_output({"one": "OK", "two": "OK"}, whole="FAIL"))
    assert verdict(read(MODULE + RUNNER), read(ours)).reasons == ["tailcalls failed"]


def test_a_subtest_that_the_patch_removes_is_named():
    ours = MODULE + framed(TAILCALLS, runner_output({"one": "OK"}))
    remarks = verdict(read(MODULE + RUNNER), read(ours)).remarks
    assert remarks == ["the patched tree no longer has tailcalls/two"]


def test_an_image_has_no_selftests():
    assert "already built" in vmtest("-k", resolve("v5.10").image, "--selftests", status=125).stderr


def with_selftests(version, tmp_path, *options, status):
    tree = resolve(f"build:{version}")
    before = tree.fingerprint()
    arguments = ["-k", tree.path, "--selftests", "-o", tmp_path, *options]
    done = vmtest(*arguments, status=status, timeout=3600)
    assert tree.fingerprint() == before
    done.words = " ".join(done.stdout.split())
    return done


@pytest.mark.slow
@pytest.mark.parametrize("version", ["v6.12", "v7.3"])
def test_a_released_tree_passes_its_own_tests_and_is_built_once(version, tmp_path):
    source = resolve(f"build:{version}").read(f"{SELFTESTS}/prog_tests/tailcalls.c")
    for cpu in ("host", "Icelake-Server"):  # with ITS, 6.12 is apt to warn when a module loads
        done = with_selftests(version, tmp_path, "--cpu", cpu, "--", "true", status=0)
    assert "building" not in done.stderr
    assert "test_bpf: 10 passed, 0 failed, 0 skipped" in done.words
    passed = re.search(r"tailcalls: (\d+) passed, 0 failed, 0 skipped", done.words)
    assert int(passed[1]) >= source.count("test__start_subtest(") > 20


@pytest.mark.slow
def test_each_subtest_that_a_patch_breaks_is_named(tmp_path):
    change = ("0x38, MAX_TAIL_CALL_CNT);", "0x38, MAX_TAIL_CALL_CNT - 1);")
    (tmp_path / "diff").write_text(kernel_edits.as_diff(resolve("build:v7.3").read(JIT), change))
    options = ["--patch", tmp_path / "diff", "--", "true"]  # so that only the selftests can fail
    words = with_selftests("v7.3", tmp_path, *options, status=1).words
    reasons = words.partition("Patch:")[0]
    assert "tailcalls/tailcall_3," in reasons
    assert "test_bpf/Tail call error path, max count reached" in reasons
    assert "tailcalls/tailcall_1," not in reasons
    assert re.search(r"Base:.* tailcalls: \d+ passed, 0 failed, 0 skipped Not checked:", words)


@pytest.mark.slow
def test_selftests_that_do_not_build_leave_it_undecided(tmp_path):
    name = f"{SELFTESTS}/progs/tailcall1.c"
    lines = resolve("build:v6.12").read(name).splitlines(keepends=True)
    diff = difflib.unified_diff(lines, ["unknown_t x;\n", *lines], f"a/{name}", f"b/{name}")
    (tmp_path / "diff").write_text("".join(diff))
    done = with_selftests("v6.12", tmp_path, "--patch", tmp_path / "diff", "--", "true", status=125)
    assert re.match(r"Verdict: UNDECIDED: .*tailcall1\.c:1:1: error: .*unknown_t", done.words)
    assert re.search(r"Patched:.* test_bpf: 10 passed", done.words)
