# SPDX-License-Identifier: GPL-2.0
"""Building and installing."""

import shutil

import pytest

from support import DATA, ROOT, copy_of_the_tree, run

NEW_TEST = "#include <test_progs.h>\nvoid serial_test_newcomer(void)\n{\n}\n"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = copy_of_the_tree(tmp_path_factory.mktemp("make"))
    run("make", "-s", "-j8", cwd=tree)
    return tree


def test_a_second_make_does_nothing(tree):
    assert "CC" not in run("make", cwd=tree).stdout


def test_a_header_rebuilds_what_uses_it(tree):
    (tree / "progs/tailcall_limit.h").touch()
    output = run("make", "V=1", cwd=tree).stdout
    assert "-c progs/tailcall_limit.c" in output
    assert "-c prog_tests/tailcall_limit.c" in output
    assert "-c runner/filter.c" not in output


def test_a_test_registers_by_being_there(tree):
    (tree / "prog_tests/newcomer.c").write_text(NEW_TEST)
    run("make", cwd=tree)
    assert "newcomer" in run(tree / "test_progs", "-l").stdout
    (tree / "prog_tests/newcomer.c").unlink()
    run("make", cwd=tree)
    assert "newcomer" not in run(tree / "test_progs", "-l").stdout


@pytest.mark.parametrize(("variable", "package"), [("CLANG", "clang"), ("BPFTOOL", "bpftool")])
def test_a_missing_tool_is_named_with_its_package(tmp_path, variable, package):
    done = run("make", f"O={tmp_path}", f"{variable}=absent-tool", status=2)
    assert f"absent-tool is missing: install the package {package}" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("way", ["git", "tarball"])
def test_installed_commands_work_with_the_checkout_gone(tmp_path, way):
    source, prefix = tmp_path / "source", tmp_path / "my prefix"
    run("git", "clone", "-q", f"file://{ROOT}", source)
    if way == "tarball":
        run("make", "dist", cwd=source)
        run("tar", "-xf", next(source.glob("tailcost-*.tar.*")), cwd=tmp_path)
        shutil.rmtree(source)
        source = next(tmp_path.glob("tailcost-*"))
        run("make", "-j2", "install", f"DESTDIR={tmp_path}/stage", f"PREFIX={prefix}", cwd=source)
        (tmp_path / f"stage{prefix}").rename(prefix)
    else:
        run("make", "-j2", "install", f"PREFIX={prefix}", cwd=source)
    shutil.rmtree(source)

    elsewhere = {"cwd": tmp_path, "env": {"TAILCOST_OUTPUT": ""}}
    run(prefix / "lib/tailcost/test_progs", "-t", "limit", **elsewhere)
    run(prefix / "bin/tailcost", "report", "-o", "r.html", DATA / "format-1", **elsewhere)
    done = run(prefix / "bin/vmtest.sh", "-k", "v5.10", "--accel=tcg", "-o", "out", **elsewhere)
    assert "replay on" in done.stdout
    playbook = (".venv/bin/ansible-playbook", "--syntax-check", "scripts/fleet/measure.yml")
    run(*playbook, cwd=prefix / "lib/tailcost", env={"ANSIBLE_HOME": tmp_path / "ansible"})
