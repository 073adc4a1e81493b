# SPDX-License-Identifier: GPL-2.0
"""Finds where in a kernel's image the code lies that its patches have changed.

A guest's trace then tells which of it ran. Only the objects that hold such code get a line table,
which changes none of their instructions.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from vmtest.kernels import kbuild, kconfig
from vmtest.kernels.c_source import SourceFile, Unit
from vmtest.kernels.kconfig import Config

FILE = "changed-code.json"  # in a kernel's entry in the cache
SOURCE_SUFFIXES = (".c", ".h", ".S", ".rs")
# Documentation and tests, and the copies of headers that the tests are built with.
EXEMPT = ("Documentation/", "tools/testing/", "tools/include/", "tools/arch/", "lib/test_bpf.c")
# A header's function is looked for in so many of the files that use it, those of BPF first.
MOST_USERS = 12
MOST_NESTING = 3  # of headers' functions and macros that use one another
# A line without instructions is a statement that the build left out, unless it only declares.
DOES_SOMETHING = re.compile(r"^(?!#).*(\(|[-+|&^]=|\+\+|--)|^(?:[\w.>*\[\]-]+ = |return .)")


class Changed(msgspec.Struct):
    """A function or macro that was changed, or a whole file that was not built."""

    file: str
    name: str  # with brackets for a function, and empty for a file
    addresses: list[int]  # it ran if one of these did; none if it was not built
    lines: dict[int, list[int]] = {}  # the addresses of each changed line that does something
    options: list[str] = []  # that would build it, such as CONFIG_INET=y


def load(entry: Path) -> list[Changed]:
    path = entry / FILE
    return msgspec.json.decode(path.read_bytes(), type=list[Changed]) if path.exists() else []


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def _any_of(names: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(sorted(names))})\b")


def _options_around(file: SourceFile, line: int, config: Config) -> list[str]:
    """Name the settings that the #if lines around a line seem to ask for."""
    options = []
    for condition in file.conditions(line):
        negations = len(re.findall(r"ifndef|!|# ?else", condition))
        value = "n" if negations % 2 else "y"
        names = kbuild.OPTION.findall(condition)
        options += [f"{name}={value}" for name in names if config.get(name, "n") != value]
    return options


class Edit:
    """What a series has changed in one source file."""

    def __init__(self, name: str, old: str, new: str) -> None:
        self.name, self.file = name, SourceFile(new)
        before = SourceFile(old)
        self.units, self.new_lines = self.file.changed_units(before), self.file.new_lines(before)
        self.deletions = self.file.deletions(before)


class Finder:
    """Looks at a patched tree before and after its build."""

    def __init__(self, tree: Path, objects: Path, originals: Mapping[str, str]) -> None:
        """originals holds the text that each patched file had before."""
        self.tree, self.objects = tree, objects
        self.edits = [
            Edit(name, old, _read(tree / name))
            for name, old in originals.items()
            if name.endswith(SOURCE_SUFFIXES)
            and not name.startswith(EXEMPT)
            and (tree / name).is_file()
        ]
        self.inputs: dict[str, list[str]] = {}
        self.uses: dict[Unit, dict[str, list[int]]] = {}  # the lines that name a macro, by file
        self.traced: dict[str, str] = {}  # the source of each object that needs a line table

    def _readers(self, name: str) -> dict[str, list[str]]:
        return {target: names for target, names in self.inputs.items() if name in names}

    def _users(self, name: str, unit: Unit) -> dict[str, str]:
        """Find the objects that use a file's function or macro, with the source of each.

        They may do so through the functions and macros of headers. The lines that name a macro,
        or one that holds it, go in self.uses.
        """
        readers = self._readers(name)
        sources = {names[0] for names in readers.values()}
        if name in sources and not unit.is_macro:
            return {target: names[0] for target, names in readers.items()}
        files = sources if name in sources else set().union(*readers.values())
        texts = {each: _read(self.tree / each) for each in files}
        units, using = {unit}, set()
        for _ in range(MOST_NESTING):
            macros = [each.name for each in units if each.is_macro and unit.is_macro]
            pattern = _any_of(each.name for each in units)
            using = {each for each, text in texts.items() if pattern.search(text)}
            for each in using if macros else using - sources:
                file = SourceFile(texts[each])
                if macros:
                    lines = file.mentions(_any_of(macros))
                    self.uses.setdefault(unit, {})[each] = [*map(file.statement_start, lines)]
                lines = file.mentions(pattern)
                outer = (other for other in file.units if not {*other.lines}.isdisjoint(lines))
                units.update(other for other in outer if other.is_macro or each not in sources)
            if len(using & sources) >= MOST_USERS:
                break
        users = [(target, names[0]) for target, names in readers.items() if names[0] in using]
        return dict(sorted(users, key=lambda user: ("bpf" not in user[1], user))[:MOST_USERS])

    def find_objects(self) -> list[str]:
        """Name the objects that hold changed code, as far as the last build shows."""
        self.inputs = kbuild.inputs(self.tree, self.objects)
        self.traced = {}
        for edit in self.edits:
            if edit.units and not edit.name.endswith(".h"):
                self.traced[str(Path(edit.name).with_suffix(".o"))] = edit.name
            for unit in edit.units:
                self.traced |= self._users(edit.name, unit) if self._readers(edit.name) else {}
        return sorted(self.traced)

    def _unbuilt_file(self, name: str, config: Config) -> Changed:
        options = kbuild.options_for(self.tree, name, config)
        return Changed(name, "", [], options=[f"{option}=y" for option in options])

    def _options_for_uses(self, edit: Edit, macro: Unit, config: Config) -> list[str]:
        """Return the options that would build a use of a macro, if no use of it is built."""
        needed = [
            _options_around(SourceFile(_read(self.tree / name)), line, config)
            for name, lines in self.uses.get(macro, {}).items()
            for line in lines
            if name != edit.name or line not in macro.lines
        ]
        return min(needed, key=len, default=[])

    def _changes(self, table: Mapping[tuple[str, int], Collection[int]]) -> Iterator[Changed]:
        config = kconfig.load(self.objects / ".config")
        for edit in self.edits:
            if not self._readers(edit.name):
                yield self._unbuilt_file(edit.name, config)
                continue
            for unit in edit.units:
                if not unit.is_macro:
                    yield _function(edit, unit, table, config)
                    continue
                # The compiler gives a macro's code to the statements that use it.
                addresses = [
                    address
                    for name, lines in self.uses.get(unit, {}).items()
                    for line in lines
                    for address in table.get((name, line), ())
                ]
                if addresses:
                    yield Changed(edit.name, unit.name, addresses, {unit.lines[0]: addresses})
                elif options := self._options_for_uses(edit, unit, config):
                    yield Changed(edit.name, unit.name, [], options=options)

    def save(self, entry: Path) -> None:
        """Call this once the objects of find_objects() have been built with line tables."""
        # Imported late, since a kernel from the cache needs no ELF reader.
        from vmtest.kernels import line_table

        wanted = {edit.name for edit in self.edits}.union(*self.uses.values())
        table = line_table.read(self.objects / "vmlinux", set(self.traced.values()), wanted)
        (entry / FILE).write_bytes(msgspec.json.encode(list(self._changes(table))))


def _function(
    edit: Edit, unit: Unit, table: Mapping[tuple[str, int], Collection[int]], config: Config
) -> Changed:
    file = edit.file

    def addresses_of(lines: Sequence[int]) -> list[int]:
        return sorted({address for line in lines for address in table.get((edit.name, line), ())})

    body = next((line for line in unit.lines if "{" in file.line(line)), unit.lines[0])
    lines = {}
    for line in sorted(edit.new_lines.intersection(range(body + 1, unit.lines.stop))):
        start = file.statement_start(line)
        own = addresses_of([line]) or addresses_of(range(start, line))
        if own or DOES_SOMETHING.search(file.line(start)):
            lines[line] = own
    # The function may be built, and yet all of the change lie in an #if that is off.
    outside = file.conditions(unit.lines[0])
    left_out = bool(lines) and all(
        not own and file.conditions(line) != outside for line, own in lines.items()
    )
    # A deleted line has no instructions to look for, so only the config can tell.
    gaps = [] if lines else sorted(edit.deletions.intersection(unit.lines))
    left_out |= bool(gaps) and all(_options_around(file, line, config) for line in gaps)
    # Only its start and its changed lines show that it ran. The compiler may have merged its
    # other lines, and above all its end, with the like of another function.
    first = next((n for n in unit.lines if n > body and addresses_of([n])), body)
    start_and_changes = {*addresses_of(range(unit.lines[0], first + 1))}.union(*lines.values())
    addresses = [] if left_out else sorted(start_and_changes)
    options = [] if addresses else _options_around(file, min([*lines, *gaps], default=body), config)
    return Changed(edit.name, f"{unit.name}()", addresses, lines, options)
