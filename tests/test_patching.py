# SPDX-License-Identifier: GPL-2.0
"""--patch and --baseline on Debian's linux-source-5.10, really built."""

import re

import pytest

import kernel_edits
from support import ROOT, records, vmtest
from vmtest.kernels.build import build
from vmtest.kernels.patches import Patch
from vmtest.kernels.resolve import resolve
from vmtest.kernels.source import JIT

WIDE_COUNTER = ROOT / "examples/wide-counter-5.10.patch"


@pytest.fixture(scope="module")
def tree():
    return resolve("build:v5.10")


@pytest.fixture
def patched(tree, tmp_path):
    def run_with(change, status):
        (tmp_path / "my.diff").write_text(kernel_edits.as_diff(tree.read(JIT), change))
        return vmtest("-k", "v5.10", "--patch", tmp_path / "my.diff", "-o", tmp_path, status=status)

    return run_with


def test_the_wide_counter(tree, tmp_path):
    """Whether it is faster depends on the CPU, so test_slow.py asks that."""
    before = tree.fingerprint()
    done = vmtest(
        "-k", tree.path, "--patch", WIDE_COUNTER, "--accel=tcg", "-o", tmp_path, status=None
    )
    assert done.returncode in {0, 1}, done.stderr
    assert re.search(r"Patched: +passed .*tailcall_limit", done.stdout)
    assert re.search(r"\+ +mov qword \[rbp - 8\], rax +counter", done.stdout)
    assert re.search(r"static/per_call +11 +11 +~ +same", done.stdout)
    assert "ns, replay on" in done.stdout
    assert {facts["label"] for facts in records(tmp_path, "run")} == {"base", "patched"}
    assert tree.fingerprint() == before


@pytest.mark.slow
def test_a_slow_patch_is_a_regression(patched):
    assert re.search(r"static/per_call .*\] +slower", patched(kernel_edits.SLOW, status=1).stdout)


def test_a_patch_that_breaks_the_limit(patched):
    output = patched(kernel_edits.WRONG_LIMIT, status=1).stdout
    assert re.search(r"Patched: +FAILED: .*tailcall_limit/static/33_calls", output)


def test_fuzz_is_remarked_on_even_from_the_cache(tree):
    first, _, rest = tree.read("README").partition("\n")
    diff = f"--- a/README\n+++ b/README\n@@ -1,3 +1,4 @@\n older {first}\n"
    diff += " {}\n+added\n {}\n".format(*rest.splitlines())
    for _ in range(2):
        kernel = build(tree, {}, [Patch("fuzzy", diff)])
        assert kernel.remarks == ("README: hunk #1 needed fuzz 1, at line 1",)


def test_a_compile_error(patched):
    message = patched(kernel_edits.NO_COMPILE, status=125).stderr
    assert re.search(rf"{JIT}:\d+:\d+: error: .*undeclared", message)
    assert "undeclared" in (ROOT / re.search(r"The log is (.*)", message)[1]).read_text()


def test_a_baseline(matrix, tmp_path):
    """A retpoline is several times dearer than a plain jump on every CPU."""
    common = ["-k", "v6.12", "-o", tmp_path, "--append"]
    done = vmtest(
        *common, "spectre_v2=retpoline,generic", "--baseline", matrix.file("6.12", "off"), status=1
    )
    assert re.search(r"dynamic/per_call .*\] +slower", done.stdout)
    assert (
        "is not a results file" in vmtest(*common, "", "--baseline", "README.md", status=125).stderr
    )
