# SPDX-License-Identifier: GPL-2.0
"""vmtest.sh under KVM, which an emulated guest provides."""

import re
import sys

import pytest

import kernel_edits
from kvm_guest import run_with_kvm
from support import ROOT, records
from vmtest.kernels import kconfig, patches
from vmtest.kernels.build import build
from vmtest.kernels.resolve import resolve
from vmtest.kernels.source import JIT

pytestmark = pytest.mark.slow
# QEMU emulates too little of XSAVE for a nested 5.10, which then cannot return from a signal.
QUICK = ("--accel=kvm", "--timeout=1500", "--append=noxsave")

# Files have other inode numbers in the guest, so it would build the kernels again, for hours.
# And of the checks, which are emulated, emulation inside emulation has time for one.
VMTEST = """
import sys
from vmtest import __main__
from vmtest.guests import checks, jobs
from vmtest.kernels.source import Folder

Folder.fingerprint = lambda self, known=sys.argv.pop(1): known
jobs.TESTS = ("tailcall_cost/static/*", "tailcall_limit/static/*")
checks.COMMON = ()
checks.X86_WAYS = (checks.Check("a trace", tests=["tailcall_limit/static/33_calls"]),)
sys.exit(__main__.main())
"""


def test_a_survey_has_native_times(tmp_path):
    command = ["--", "./test_progs", "-a", "tailcall_cost/static/*", "--budget=1"]
    options = ["-k", resolve("v6.12").image, *QUICK, "-o", tmp_path / "results", *command]
    done = run_with_kvm([ROOT / "vmtest.sh", *options], tmp_path)
    assert done.returncode == 0, done.stderr
    assert "under KVM" in done.stderr
    assert records(tmp_path / "results", "run", clock="real", hypervisor="KVMKVMKVM")
    assert {each["source"] for each in records(tmp_path / "results", "samples")} == {"native"}


def test_a_verdict_passes_the_rows_whose_code_is_the_same(tmp_path):
    """Times are noise here and replay refuses the emulated CPU, so the code alone must tell."""
    tree, patch = resolve("build:v5.10"), tmp_path / "my.diff"
    patch.write_text(kernel_edits.as_diff(tree.read(JIT), kernel_edits.SAME_CODE))
    for series in (patches.read([patch]), []):
        build(tree, kconfig.DISTRIBUTION, series)
    python = ["env", f"PYTHONPATH={ROOT}:{ROOT}/scripts", sys.executable, "-c", VMTEST]
    options = ["-k", "v5.10", "--patch", patch, *QUICK, "--boots=3", "-o", tmp_path / "results"]
    done = run_with_kvm([*python, tree.fingerprint(), *options], tmp_path)
    words = " ".join(done.stdout.split())
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Timed: (\d+) rows, by native; \1 of them have the same", words)
    assert "Booted with: a trace, two real CPUs Ran: 1 of the 1 changed" in words
