# SPDX-License-Identifier: GPL-2.0
"""Lets a module be imported by the name that an earlier release gave it."""

import importlib
import sys
from collections.abc import Mapping
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Aliases(MetaPathFinder, Loader):
    def __init__(self, new_names: Mapping[str, str]) -> None:
        self.new_names = new_names

    def find_spec(
        self, name: str, _path: object, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self.new_names else None

    def exec_module(self, module: ModuleType) -> None:
        # An import returns what sys.modules holds afterwards, so both names are one module.
        sys.modules[module.__name__] = importlib.import_module(self.new_names[module.__name__])


def keep_names(package: str, moves: Mapping[str, str]) -> None:
    """Both names of each move are relative to the package."""
    new_names = {f"{package}.{old}": f"{package}.{new}" for old, new in moves.items()}
    sys.meta_path.append(_Aliases(new_names))
