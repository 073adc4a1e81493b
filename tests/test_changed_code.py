# SPDX-License-Identifier: GPL-2.0
"""Which of a patch's lines were built and which ran, on a small program that QEMU really runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import run
from tailcost.suites import Coverage, Unreached
from vmtest.guests import tracing
from vmtest.kernels import changed_code, kbuild
from vmtest.kernels.c_source import SourceFile
from vmtest.kernels.changed_code import Changed

SOURCE = """\
#define TWICE(x) \\
	((x) * 2)
static const struct ops ops = { .run = first, };
EXPORT_SYMBOL(ops);

/* Not a function: other(void) { } */
__printf(1, 2) static int
first(const char *format, ...)
	__acquires(lock)
{
#ifdef CONFIG_A
	if (a) {
#else
	if (b) {
#endif
		return puts("} /*");
	}
	return '{';
}

BPF_CALL_1(second, int, key)
{
	return TWICE(key);
}
static inline void third(void) { }
"""


def test_functions_and_macros_are_found():
    units = {unit.name: (unit.lines[0], unit.lines[-1]) for unit in SourceFile(SOURCE).units}
    assert units == {"TWICE": (1, 2), "first": (7, 19), "second": (21, 24), "third": (25, 25)}


@given(st.integers(2, 24), st.sampled_from(["/* a { remark */", "// it's }", "", "/*\n * ;\n */"]))
def test_a_comment_changes_no_line(at, comment):
    lines = SOURCE.splitlines()
    edited = SourceFile("\n".join([*lines[:at], comment, *lines[at:]]).replace("\t", "  "))
    assert not edited.new_lines(SourceFile(SOURCE))
    assert not edited.changed_units(SourceFile(SOURCE))


@given(st.permutations("abcde"), st.integers(0, 5))
def test_a_function_that_comes_goes_or_moves_changes_no_other(names, kept):
    def file(names):
        return SourceFile("".join(f"int {name}(void)\n{{\n\treturn 0;\n}}\n" for name in names))

    changed = file(names[:kept]).changed_units(file("abc"))
    assert {unit.name for unit in changed} == set(names[:kept]) - set("abc")


def test_a_stub_that_changes_with_its_function_is_only_listed():
    changes = [Changed("a.c", "f()", [7], {3: [7]}), Changed("a.h", "f()", [], {8: [], 9: []})]
    assert tracing.coverage(changes, {7}) == Coverage([], ["a.h:8-9"], 1, 3)


@given(st.text("ab{}();#\"'/*\\ \n", max_size=80))
def test_any_text_is_read(text):
    file = SourceFile(text)
    assert all(1 <= line <= len(file.lines) for unit in file.units for line in unit.lines)


def test_the_options_that_build_a_file(tmp_path):
    (tmp_path / "net/sub").mkdir(parents=True)
    (tmp_path / "net/Makefile").write_text("obj-$(CONFIG_SET) += x/\nobj-$(CONFIG_SUB) += sub/\n")
    (tmp_path / "net/sub/Makefile").write_text(
        "ifeq ($(CONFIG_OTHER),y)\nobj-y += a.o\nendif\n"
        "ifeq ($(CONFIG_INET),y)\nobj-$(CONFIG_SET) += whole.o\nendif\n"
        "whole-$(CONFIG_PART) := one.o \\\n\ttwo.o\n"
    )
    found = kbuild.options_for(tmp_path, "net/sub/two.c", {"CONFIG_SET": "y", "CONFIG_SUB": "m"})
    assert found == ["CONFIG_SUB", "CONFIG_INET", "CONFIG_PART"]


MORE = "--config CONFIG_MORE=y"
FILES = {
    "inner.h": "#define STEP 3\n#define MORE 11\n\n"
    "static inline int inner(int x)\n{\n\treturn x * 5;\n}\n",
    "outer.h": '#include "inner.h"\n\nstatic inline int outer(int x)\n{\n\treturn inner(x);\n}\n',
    "unused.c": "int unused(void)\n{\n\treturn 1;\n}\n",
    "Makefile": "obj-y += main.o\nobj-$(CONFIG_UNUSED) += unused.o\n",
    "main.c": """\
#include "outer.h"

volatile int in, out;

__attribute__((noinline)) void idle(void)
{
	out = STEP;
}

__attribute__((noinline)) void busy(void)
{
	out = outer(in);
	if (in)
		out = in + 7;
#ifdef CONFIG_MORE
	out = MORE;
#endif
	out = in + 13;
}

/* The compiler keeps one copy of the end that these two have in common. */
static inline void rare(void)
{
	in = 21;
	out = 1; out = 2; out = 3; out = 4; out = 5; out = 6;
}

static inline void usual(void)
{
	in = 0;
	out = 1; out = 2; out = 3; out = 4; out = 5; out = 6;
}

void start(void)
{
	if (in)
		rare();
	else
		usual();
	busy();
	if (in)
		idle();
	/* QEMU's isa-debug-exit */
	asm volatile("outb %al, $0xf4");
}

asm(".section .boot, \\"a\\"; .long 0x1badb002, 0, -0x1badb002; .text;"
    ".globl _start; _start: mov $0x90000, %esp; call start");
""",
}


def coverage(folder, name, old, new):
    """Edit a file, build a program that QEMU boots as a kernel, and trace it."""
    tree, objects = folder / "src", folder / "obj"
    for each in (tree, objects):
        each.mkdir()
    assert old in FILES[name]
    for file, text in (FILES | {name: FILES[name].replace(old, new)}).items():
        (tree / file).write_text(text)
    (objects / ".config").write_text("")
    inputs = "".join(f" \\\n  {tree}/{file}" for file in ("outer.h", "inner.h"))
    (objects / ".main.o.cmd").write_text(f"\nsource_main.o := {tree}/main.c\ndeps :={inputs}\n")
    finder = changed_code.Finder(tree, objects, {name: FILES[name]})
    debug = ["-gdwarf-4", "-gsplit-dwarf"] if "main.o" in finder.find_objects() else []
    run("gcc", "-m32", "-O2", "-fno-pie", *debug, "-c", tree / "main.c", cwd=objects)
    layout = ["-N", "--section-start=.boot=0x100000", "-Ttext=0x100100"]
    run("ld", "-melf_i386", *layout, "main.o", "-o", "vmlinux", cwd=objects)
    finder.save(folder)
    changes = changed_code.load(folder)
    qemu = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-kernel", "obj/vmlinux"]
    qemu += ["-device", "isa-debug-exit,iobase=0xf4", *tracing.qemu_options(changes)]
    run(*qemu, cwd=folder, status=None, timeout=60)
    log = folder / tracing.LOG
    return tracing.coverage(changes, tracing.executed(log.read_text() if log.exists() else ""))


@pytest.mark.parametrize(
    ("name", "old", "new", "run_of", "not_run"),
    [
        ("main.c", "+ 13", "+ 14", (1, 1), []),
        ("main.c", "+ 7", "+ 8", (0, 1), ["main.c:14"]),
        ("main.c", "out = STEP;", "out = STEP; /* a remark */", (0, 0), []),
        ("main.c", "\tout = in + 13;\n", "", (0, 0), []),
        ("inner.h", "* 5", "* 6", (1, 1), []),
    ],
)
def test_changed_lines_in_a_function_that_ran(tmp_path, name, old, new, run_of, not_run):
    found = coverage(tmp_path, name, old, new)
    assert ((found.lines_run, found.lines), found.not_run) == (run_of, not_run)
    assert not found.unreached


@pytest.mark.parametrize(
    ("name", "old", "new", "unreached"),
    [
        ("main.c", "= STEP", "= -STEP", Unreached("idle() in main.c", built=True)),
        ("main.c", "\tout = STEP;\n", "", Unreached("idle() in main.c", built=True)),
        ("inner.h", "STEP 3", "STEP 4", Unreached("STEP in inner.h", built=True)),
        ("main.c", "= MORE", "= 12", Unreached("busy() in main.c", False, MORE)),
        ("main.c", "\tout = MORE;\n", "", Unreached("busy() in main.c", False, MORE)),
        ("inner.h", "11", "12", Unreached("MORE in inner.h", False, MORE)),
        ("unused.c", "1", "2", Unreached("unused.c", False, "--config CONFIG_UNUSED=y")),
    ],
)
def test_code_that_no_test_reaches_is_named(tmp_path, name, old, new, unreached):
    assert coverage(tmp_path, name, old, new).unreached == [unreached]


def test_a_trace_from_a_qemu_without_a_disassembler():
    log = "IN: \n0x1000:  \nOBJD-T: 4889e5\nOBJD-T: c3\n\nIN: \n0x2000:  90  nop\n"
    assert tracing.executed(log) == {0x1000, 0x1001, 0x1002, 0x1003, 0x2000}


def test_an_end_that_was_merged_with_another_does_not_show_that_a_function_ran(tmp_path):
    found = coverage(tmp_path, "main.c", "in = 21", "in = 22")
    assert [each.what for each in found.unreached] == ["rare() in main.c"]
