# SPDX-License-Identifier: GPL-2.0
"""Imports follow the flow of data, and the C has no cycles."""

import ast
import graphlib

import pytest

from support import OUTPUT, ROOT, run

# Each may import only from its own layer and those before it.
LAYERS = [
    "tailcost.errors tailcost.files tailcost.stats tailcost.suites tailcost",
    "tailcost.project tailcost.output tailcost.diagram",
    "tailcost.results",
    "tailcost.baseline tailcost.booted tailcost.names tailcost.snapshot",
    "tailcost.jit",
    "tailcost.audit",
    "tailcost.replay",
    "tailcost.compare",
    "tailcost.ranking tailcost.show tailcost.stages tailcost.summary",
    "tailcost.overview tailcost.survey",
    "tailcost.evaluate",
    "tailcost.profile",
    "tailcost.report",
    "tailcost.arguments",
    "tailcost.audit_command tailcost.commands tailcost.profile_command",
    "tailcost.__main__",
    "vmtest.arch vmtest.errors vmtest.tools vmtest.scratch vmtest",
    "vmtest.kernels",
    "vmtest.guests",
    "vmtest.arguments",
    "vmtest.handover vmtest.machine vmtest.objects",
    "vmtest.__main__",
    "bench studies",
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
PACKAGES = {"tailcost": "scripts", "vmtest": ".", "bench": "benchs", "studies": "benchs"}


def rank_of(module):
    """A module of ours that LAYERS does not place is an error."""
    parts = module.split(".")
    if parts[0] not in PACKAGES:
        return -1
    return RANKS[parts[0] if PACKAGES[parts[0]] == "benchs" else ".".join(parts[:2])]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_import_runs_against_the_flow():
    checked = 0
    for package, folder in PACKAGES.items():
        for path in (ROOT / folder / package).rglob("*.py"):
            module = ".".join(path.relative_to(ROOT / folder).with_suffix("").parts)
            module = module.removesuffix(".__init__")
            for imported in imports(path):
                if module == "tailcost.results.format2" and imported.startswith("tailcost.jit.x86"):
                    continue  # the migration has to decode the code in older files
                assert rank_of(imported) <= rank_of(module), f"{module} imports {imported}"
                checked += 1
    assert checked > 500


def test_vmtest_leaves_replaying_judging_and_printing_to_one_call():
    inner = ("jit", "replay", "compare", "output", "ranking", "show", "stages", "summary", "survey")
    callers = []
    for path in (ROOT / "vmtest").rglob("*.py"):
        for package, module, *_ in (f"{name}.".split(".") for name in imports(path)):
            assert package != "tailcost" or module not in inner, f"{path} imports {module}"
            callers += [path.name] * ((package, module) == ("tailcost", "evaluate"))
    assert callers == ["handover.py"]


@pytest.mark.parametrize("folder", ["helpers", "runner"])
def test_no_c_file_depends_on_itself_through_others(folder):
    def symbols(option):
        objects = [
            path.relative_to(ROOT).with_suffix(".o") for path in (ROOT / folder).rglob("*.c")
        ]
        done = run("nm", "-AgP", option, *objects, cwd=ROOT / (OUTPUT or "build"))
        return [line.split()[:2] for line in done.stdout.splitlines()]

    homes = {name: file for file, name in symbols("--defined-only")}
    needs = {}
    for file, name in symbols("--undefined-only"):
        if name in homes:
            needs.setdefault(file, set()).add(homes[name])
    assert needs
    graphlib.TopologicalSorter(needs).prepare()  # a CycleError names the files
