# SPDX-License-Identifier: GPL-2.0
"""Which boots are kept for the next run."""

import threading
from dataclasses import replace

from vmtest.guests.boot import boot
from vmtest.guests.guest import Guest
from vmtest.guests.initramfs import Job
from vmtest.guests.qemu import Machine
from vmtest.kernels.resolve import resolve

MACHINE = Machine(kvm=False, icount=True, interactive=False, append="", timeout=120)


def test_only_a_base_that_passed_with_the_same_inputs_is_used_again(tmp_path, monkeypatch, capfd):
    base = Guest(resolve("v5.10"), None, "base")
    monkeypatch.setenv("TAILCOST_CACHE", str(tmp_path / "cache"))
    (tmp_path / "mine").write_text("1")
    job = Job(["./test_progs", "-a", "tailcall_limit/static/33_calls"], [tmp_path / "mine"])

    def booted(guest=base, job=job):
        result = boot(guest, job, MACHINE, stream=False, stop=threading.Event())
        return result, "used again" not in capfd.readouterr().err

    def kept():
        return list(tmp_path.glob("cache/boots/*"))

    first, ran = booted()
    assert ran
    assert b'"OK"' in first.results
    assert booted() == (first, False)

    (kept()[0] / "returned").write_bytes(b"")
    again, ran = booted()
    assert ran
    assert b'"OK"' in again.results

    (tmp_path / "mine").write_text("2")
    assert booted()[1]
    assert len(kept()) == 2

    assert booted(job=replace(job, command=["./test_progs", "-a", "none"]))[0].status == 2
    assert booted(replace(base, role="patched"))[0].status == 0
    assert len(kept()) == 2
