# SPDX-License-Identifier: GPL-2.0
"""How the audit's time and memory grow with the number of programs, in each form of output."""

import os
from collections.abc import Iterator
from pathlib import Path

from bench.measure import TAILCOST, Result, Usage, timed
from tailcost.project import ROOT
from vmtest import tools

FEW, MANY = 300, 3000
TURNS = 3


def _source(count: int, key: str) -> str:
    """Write an entry and so many programs in one array. Each makes a tail call with this key."""
    names = ", ".join(f"p{n}" for n in range(count))
    hops = "".join(
        f'HOP("tc", p{n}, jumps, {key.replace("N", str(n + 1))})\n' for n in range(count)
    )
    return f"""#include "{ROOT}/tests/audit/common.h"
        typedef int program(void *);
        program {names};
        PROG_ARRAY(jumps, {count + 1}) = {{ .values = {{ {names} }} }};
        {hops} HOP("tc", entry, jumps, {key.replace("N", "0")})"""


def dispatchers(count: int) -> str:
    """Each program may call any other. No two have the same code."""
    return _source(count, "((struct __sk_buff *)ctx)->mark + N")


def chain(count: int) -> str:
    return _source(count, "N")


def _compile(source: str, path: Path) -> Path:
    include = f"/usr/include/{tools.run(['cc', '-print-multiarch']).strip()}"
    path.with_suffix(".c").write_text(source)
    flags = "-g", "-O2", "--target=bpf", "-idirafter", include
    timed("clang", *flags, "-c", path.with_suffix(".c"), "-o", path)
    return path


def _best(*arguments: object) -> Usage:
    turns = (timed(TAILCOST, *arguments, statuses=(0, 1)) for _ in range(TURNS))
    return min(turns, key=lambda usage: usage.seconds)


def audit(scratch: Path) -> Iterator[Result]:
    """AUDIT_OBJECT may name a real object to time as well."""
    forms = {
        "text": ("audit",),
        "CSV": ("audit", "--csv"),
        "JSON": ("audit", "--json"),
        "DOT": ("audit", "--dot"),
        "report": ("report", "-o", scratch / "page.html"),
    }
    for shape in (dispatchers, chain):
        files = [_compile(shape(count), scratch / f"{count}.o") for count in (FEW, MANY)]
        for form, command in forms.items():
            few, many = (_best(*command, file) for file in files)
            yield Result(f"{shape.__name__} of {MANY} programs, as {form}", many.seconds, "s")
            yield Result(f"  its time against {FEW}", many.seconds / few.seconds, "x", at_most=10)
            yield Result("  its memory", many.megabytes / few.megabytes, "x", at_most=10)
    if real := os.environ.get("AUDIT_OBJECT"):
        yield Result(Path(real).name, _best("audit", Path(real).resolve()).seconds, "s", at_most=3)
