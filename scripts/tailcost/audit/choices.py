# SPDX-License-Identifier: GPL-2.0
"""What a loader decides and the file does not show: the programs in slots, and constants.

They come from --slot and --set, and from a snapshot of a machine on which the loader ran.
"""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tailcost.audit.findings import abridged
from tailcost.audit.flow.values import Area, Ptr
from tailcost.audit.unit import Filling, Unit
from tailcost.errors import TailcostError
from tailcost.results.graph import ProgArray

MAX_FILE = 1 << 20
KERNEL_NAME = 15  # characters that the kernel keeps of a name
_NUMBER = r"0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20}"


class SlotChoice(NamedTuple):
    source: str  # the option, or the file and line, for an error message
    array: str
    key: int
    program: str


class Setting(NamedTuple):
    source: str
    name: str
    value: str


def _lines(option: str, words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each word with where it is from. @FILE stands for the lines of a file."""
    for word in words:
        if not word.startswith("@"):
            yield option, word.strip()
            continue
        with Path(word[1:]).expanduser().open(encoding="utf-8-sig") as file:
            try:
                text = file.read(MAX_FILE + 1)
            except UnicodeDecodeError:
                raise TailcostError(f"{word[1:]} is not UTF-8 text. Save it as that.") from None
        if len(text) > MAX_FILE:
            raise TailcostError(f"{word[1:]} is larger than {MAX_FILE >> 20} MiB, the limit.")
        for number, line in enumerate(text.split("\n"), 1):
            if content := line.partition("#")[0].strip():
                yield f"{word[1:]}:{number}", content


def _number(text: str) -> int:
    return int(text, 16 if text[:2].lower() == "0x" else 10)


def _encode(setting: Setting, size: int, big_endian: bool) -> bytes:
    """Turn a value into a variable's bytes, in the forms that test_progs takes too."""
    text, found = {"true": "1", "false": "0"}.get(setting.value, setting.value), b""
    with suppress(ValueError, OverflowError):
        if match := re.fullmatch(rf"(-?)({_NUMBER})", text):
            value = -_number(match[2]) if match[1] else _number(match[2])
            found = value.to_bytes(
                min(size, 8), "big" if big_endian else "little", signed=value < 0
            )
        elif text.startswith("hex:"):
            found = bytes.fromhex(text[4:])
        else:
            found = ipaddress.ip_address(text).packed
    if len(found) != size:
        raise TailcostError(
            f"{setting.source}: '{setting.value}' is no value of {size} bytes, the size "
            f"of {setting.name}. Give a number, an IP address, or hex: and {2 * size} digits."
        )
    return found


@dataclass(frozen=True)
class Choices:
    slots: Sequence[SlotChoice] = ()
    settings: Sequence[Setting] = ()

    @classmethod
    def parse(cls, slots: Sequence[str], settings: Sequence[str]) -> "Choices":
        chosen, constants = [], []
        for source, text in _lines("--slot", slots):
            match = re.fullmatch(rf"([^\s:=]+)\s*:\s*({_NUMBER})\s*=\s*([^\s=]+)", text)
            if not match or _number(match[2]) >> 32:
                raise TailcostError(f"{source}: expected MAP:KEY=PROGRAM, not '{text[:80]}'.")
            chosen.append(SlotChoice(source, match[1], _number(match[2]), match[3]))
        for source, text in _lines("--set", settings):
            if not (match := re.fullmatch(r"([^\s=]+)\s*=\s*(\S+)", text)):
                raise TailcostError(f"{source}: expected NAME=VALUE, not '{text[:80]}'.")
            constants.append(Setting(source, match[1], match[2]))
        return cls(chosen, constants)

    def check(self, units: Sequence[Unit]) -> None:
        """Refuse a name that none of the objects has, so that a typing error cannot pass."""
        arrays = {array.name for unit in units for array in unit.graph.arrays}
        programs = {program.name for unit in units for program in unit.graph.programs}
        variables = {name for unit in units for name in unit.variables}
        for source, noun, name, known in (
            *((each.source, "prog array", each.array, arrays) for each in self.slots),
            *((each.source, "program", each.program, programs) for each in self.slots),
            *((each.source, "global variable", each.name, variables) for each in self.settings),
        ):
            if name not in known:
                others = abridged(sorted(known)) or "none"
                raise TailcostError(
                    f"{source}: no object has the {noun} {name}. There are: {others}."
                )

    def apply(self, unit: Unit) -> None:
        """Make the choices that concern this object. Of two for one thing, the later counts."""
        arrays = {array.name: array for array in unit.graph.arrays}
        for (name, key), program in {(s.array, s.key): s.program for s in self.slots}.items():
            if name in arrays:
                unit.fill(arrays[name], key, unit.programs_by_name.get(program), Filling.OPTION)
        contents = {
            each.name: _encode(each, unit.variables[each.name], unit.big_endian)
            for each in self.settings
            if each.name in unit.variables
        }
        for body in {body for bodies in unit.bodies for body in bodies} if contents else ():
            for index, operand in body.operands.items():
                if isinstance(operand, Ptr) and operand.area is Area.CONSTANTS:
                    content = contents.get(operand.name.partition(" in ")[0], b"")
                    body.operands[index] = operand._replace(content=content)
                    unit.has_settings |= bool(content)


def loaded_twin(
    unit: Unit, array: ProgArray, snapshots: Sequence[Unit]
) -> tuple[Unit, ProgArray] | None:
    """Return the loaded array of the same name. Of several, the one with most of our programs."""
    ours = {name[:KERNEL_NAME] for name in unit.programs_by_name}

    def overlap(pair: tuple[Unit, ProgArray]) -> int:
        held = (pair[0].program_name(program) for program in pair[1].slots.values())
        return sum(name[:KERNEL_NAME] in ours for name in held)

    namesakes = [
        (snapshot, loaded)
        for snapshot in snapshots
        for loaded in snapshot.graph.arrays
        if loaded.name == array.name[:KERNEL_NAME]
    ]
    return max(namesakes, key=overlap, default=None)


def take_slots(unit: Unit, snapshots: Sequence[Unit]) -> None:
    """Fill the arrays that the file leaves to its loader as they are filled in a snapshot."""
    # Without BTF the kernel has only the start of a program's name.
    programs = {name[:KERNEL_NAME]: n for name, n in unit.programs_by_name.items()}
    programs |= unit.programs_by_name
    for array in unit.graph.arrays:
        twin = None if unit.fillings[array.id].is_certain else loaded_twin(unit, array, snapshots)
        if twin and twin[1].slots:
            array.slots.clear()
            unit.fillings[array.id] = Filling.SNAPSHOT
            for key, held in twin[1].slots.items():
                # The loader may have enlarged the array, which is no fault of the file's.
                if key < (unit.maps[array.id].max_entries or key + 1):
                    program = programs.get(twin[0].program_name(held))
                    unit.fill(array, key, program, Filling.SNAPSHOT)
