# SPDX-License-Identifier: GPL-2.0
"""The suite builds, and its chains still work, with the newest compiler and libbpf."""

import os
import re
import shutil

import pytest

from support import offered_clangs, run
from vmtest.kernels.resolve import resolve

pytestmark = pytest.mark.slow
JOBS = f"-j{os.cpu_count()}"


def check(test_progs):
    output = run(test_progs, "-a", "tailcall_limit,tailcall_cost/*/len33", "--budget", 0.1).stdout
    assert re.search(r" tailcall_limit:OK$", output, re.MULTILINE)
    # A compiler that merged two call sites would turn this one into an indirect jump.
    assert "tailcall_cost/static/direct/len33:OK" in output


def test_the_newest_clang(tmp_path):
    clang = offered_clangs()[-1]
    version = clang.removeprefix("clang-")
    assert shutil.which(clang), f"install the package {clang}"

    run("make", JOBS, f"O={tmp_path}", f"CLANG={clang}")
    assert f"clang version {version}.".encode() in (
        (tmp_path / "progs/tailcall_limit.bpf.o").read_bytes()
    )
    check(tmp_path / "test_progs")


def test_the_libbpf_of_linux_7_3(tmp_path):
    # A copy, since libbpf's build may write among its sources.
    parts = ("tools/lib", "tools/include", "tools/arch", "tools/build", "tools/scripts", "scripts")
    run("cp", "-a", "--parents", *parts, tmp_path, cwd=resolve("build:v7.3").path)
    libbpf, output = tmp_path / "tools/lib/bpf", tmp_path / "out"
    run("make", JOBS, f"DESTDIR={tmp_path}", "prefix=/usr", "all", "install_headers", cwd=libbpf)
    # libbpf's headers need these of their own age. The rest of that folder suits only tools/.
    (tmp_path / "usr/include/linux").mkdir()
    for name in ("bpf.h", "bpf_common.h", "btf.h"):
        shutil.copy(tmp_path / "tools/include/uapi/linux" / name, tmp_path / "usr/include/linux")

    libraries = f"{libbpf}/libbpf.a {run('pkg-config', '--static', '--libs', 'libelf').stdout}"
    run(
        *("make", JOBS, f"O={output}", "all", "static"),
        f"LIBBPF_CFLAGS=-I{tmp_path}/usr/include",
        *(f"{name}={libraries.strip()} -lz" for name in ("LIBBPF_LIBS", "LIBBPF_STATIC_LIBS")),
    )
    for dependencies in ("helpers/chain.d", "progs/tailcall_limit.bpf.d"):
        assert f"{tmp_path}/usr/include/bpf/" in (output / dependencies).read_text()
    assert "libbpf" not in run("ldd", output / "test_progs").stdout
    check(output / "test_progs")
    check(output / "test_progs-static")
