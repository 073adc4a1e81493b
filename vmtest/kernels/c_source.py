# SPDX-License-Identifier: GPL-2.0
"""Finds the functions, macros and changed lines of a kernel source file, without compiling it."""

import bisect
import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

COMMENT_OR_STRING = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'""", re.DOTALL
)
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)[ \t]*(\w*)(?:\\\n|[^\n])*", re.MULTILINE)
ASSEMBLY_FUNCTION = re.compile(
    r"^SYM_\w+_START\w*\((\w+).*?^SYM_\w+_END\b", re.MULTILINE | re.DOTALL
)
# The first name before a bracket, and the first argument. Attributes such as __printf(1, 2) and
# __aligned(8) have a number there.
CALL = re.compile(r"\b(?!__attribute)(\w+)\s*\(\s*(?!\d)(\w*)")


@dataclass(frozen=True)
class Unit:
    """A function or a macro."""

    name: str
    lines: range  # counted from 1
    is_macro: bool = False


def _blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def _function_name(head: str) -> str:
    """BPF_CALL_2(name, ...) and its like define the function that their first argument names."""
    call = CALL.search(head)
    if not call:
        return ""
    return call[2] if call[1].isupper() and call[2] else call[1]


class SourceFile:
    def __init__(self, text: str) -> None:
        self.text = COMMENT_OR_STRING.sub(lambda m: _blank(m) if m[0][0] == "/" else m[0], text)
        self.lines = [" ".join(line.split()) for line in self.text.split("\n")]

    def line(self, number: int) -> str:
        """Return a line without its comments and its indentation."""
        return self.lines[number - 1]

    @cached_property
    def units(self) -> list[Unit]:
        code = COMMENT_OR_STRING.sub(_blank, self.text)
        macros = ((m[2], *m.span()) for m in DIRECTIVE.finditer(code) if m[1] == "define")
        plain = DIRECTIVE.sub(_blank, code)
        assembly = ((m[1], *m.span()) for m in ASSEMBLY_FUNCTION.finditer(plain))
        return [
            *_as_units(code, macros, is_macro=True),
            *_as_units(plain, assembly, is_macro=False),
            *_as_units(plain, _functions(plain), is_macro=False),
        ]

    def _code_of(self, unit: Unit) -> str:
        return " ".join(filter(None, map(self.line, unit.lines)))

    def changed_units(self, old: "SourceFile") -> list[Unit]:
        """Return the functions and macros that are new or differ, in more than their comments."""
        before = set(map(old._code_of, old.units))
        return [unit for unit in self.units if self._code_of(unit) not in before]

    def _edits(self, old: "SourceFile") -> Iterator[tuple[list[int], int]]:
        """Yield the new lines of each edit, and the line after it. Empty lines do not count."""
        numbers = [number for number, line in enumerate(self.lines, 1) if line]
        numbers.append(len(self.lines))
        a, b = ([line for line in side.lines if line] for side in (old, self))
        for kind, _, _, start, end in difflib.SequenceMatcher(None, a, b).get_opcodes():
            if kind != "equal":
                yield numbers[start:end], numbers[end]

    def new_lines(self, old: "SourceFile") -> set[int]:
        return {line for lines, _ in self._edits(old) for line in lines}

    def deletions(self, old: "SourceFile") -> set[int]:
        """Return the lines before which something was deleted, with nothing in its place."""
        return {following for lines, following in self._edits(old) if not lines}

    def mentions(self, names: re.Pattern[str]) -> list[int]:
        return [number for number, line in enumerate(self.lines, 1) if names.search(line)]

    def statement_start(self, number: int) -> int:
        """Return the line on which the statement that holds this line begins."""
        while number > 1 and re.search(r"[,(=&|+*?-]$", self.line(number - 1)):
            number -= 1
        return number

    def conditions(self, number: int) -> list[str]:
        """Return the #if lines that enclose a line, each with an #else that it lies in."""
        open_ifs: list[str] = []
        for line in self.lines[: number - 1]:
            if re.match(r"# ?if", line):
                open_ifs.append(line)
            elif re.match(r"# ?el", line) and open_ifs:
                open_ifs[-1] += f" {line}"
            elif re.match(r"# ?endif", line) and open_ifs:
                open_ifs.pop()
        return open_ifs


def _functions(code: str) -> Iterator[tuple[str, int, int]]:
    """Yield each function's name, start and end. A body is a brace at the top after a bracket."""
    depth = start = 0
    name = ""
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{":
            if not depth:
                head = code[start : mark.start()].rstrip()
                # A macro's call may stand before it, with no semicolon.
                own = re.split(r"\)\s*\n\n(?=\w)", head)[-1].lstrip()
                name = _function_name(own) if head.endswith(")") else ""
                start += len(head) - len(own)
            depth += 1
        elif mark[0] == "}":
            # The branches of an #if may each open a brace. In kernel style, column 0 closes all.
            depth = 0 if code[mark.start() - 1] == "\n" else max(depth - 1, 0)
            if not depth and name:
                yield name, start, mark.end()
                name = ""
        if not depth:
            start = mark.end()


def _as_units(code: str, spans: Iterator[tuple[str, int, int]], *, is_macro: bool) -> list[Unit]:
    breaks = [match.start() for match in re.finditer("\n", code)]
    return [
        Unit(name, range(bisect.bisect(breaks, a) + 1, bisect.bisect(breaks, b - 1) + 2), is_macro)
        for name, a, b in spans
    ]
