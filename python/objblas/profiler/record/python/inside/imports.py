"""Acts on a library as soon as the program has imported it."""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class ImportWatcher:
    def __init__(self) -> None:
        self._actions: dict[str, Callable[[Any], None]] = {}
        if PathFinder in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def after_import(self, name: str, action: Callable[[Any], None]) -> None:
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._actions[name] = action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = PathFinder.find_spec(name, path, target) if name in self._actions else None
        if not spec or not isinstance(spec.loader, SourceFileLoader):
            return spec
        loader = spec.loader

        def execute_and_act(module: Any) -> None:
            del vars(loader)["exec_module"]
            loader.exec_module(module)
            self._actions[name](module)

        vars(loader)["exec_module"] = execute_and_act
        return spec
