"""Names the modules of PyTorch that python_frames.c finds on a stack.

It sets no hook and changes nothing in PyTorch, since torch.compile would trace that too.
"""

from __future__ import annotations

import _thread
import ctypes
import sys
from binascii import crc32

from .code_table import MODULE, MODULE_CALL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType
    from typing import Any

    from .code_table import CodeTable

MODULE_EVENT = "objblas.module"
_SIZES = ("in_features", "out_features")  # which is all that a quantised layer shows of its shape


class TorchWatcher:
    def __init__(self, table: CodeTable, values_of: Callable[[str, str], Sequence[int]]) -> None:
        """`values_of` takes a module's path and its class's name."""
        self._table = table
        self._values_of = values_of
        self._call: object = None

    def follow(self, torch_module: Any) -> None:
        self._call = torch_module.Module.__call__.__code__
        self._table.add(self._call, MODULE_CALL, ())

    def serve_sampler(self, library: str) -> None:
        """A signal's handler can run no Python, so it wakes a thread that does."""

        def serve() -> None:
            while True:
                await_unknown_module()
                for frame in sys._current_frames().values():
                    self.name_modules_under(frame)
                del frame  # or it would keep the program's tensors alive

        await_unknown_module = ctypes.CDLL(library).objblas_await_unknown_module
        _thread.start_new_thread(serve, ())

    def name_modules_under(self, frame: FrameType | None) -> None:
        calls = []
        while frame:
            if frame.f_code is self._call:
                calls.append(frame)
            frame = frame.f_back
        for call in reversed(calls):
            module = call.f_locals.get("self")
            if module is not None and module not in self._table:
                shapes: dict[int, int] = {}
                path = f"{type(module).__name__}@{_shape_of(module, shapes):x}"
                self._name(module, path, shapes)

    def _name(self, module: Any, path: str, shapes: dict[int, int]) -> None:
        """Repeated layers share one path. `shapes` loses each module that has been named."""
        del shapes[id(module)]
        self._table.add(module, MODULE, self._values_of(path, type(module).__name__))
        children = _children_of(module)
        kinds = {shapes.get(id(child)) for _, child in children}
        is_list = len(children) > 1 and all(name.isdecimal() for name, _ in children)
        for name, child in children:
            if id(child) in shapes:
                self._name(child, f"{path}.{'*' if is_list and len(kinds) == 1 else name}", shapes)


def _children_of(module: Any) -> list[tuple[str, Any]]:
    children = list(vars(module).get("_modules", {}).items())
    return [(name, child) for name, child in children if child is not None]


def _shape_of(module: Any, shapes: dict[int, int]) -> int:
    """A hash of its class, its parameters' shapes and types, and its children."""
    if id(module) not in shapes:
        shapes[id(module)] = 0
        own = vars(module)
        parameters = list(own.get("_parameters", {}).values())
        facts = (
            type(module).__name__,
            [own.get(name) for name in _SIZES],
            # A lazy or a distributed parameter has a class of its own, which may run code.
            [(x.shape, x.dtype) for x in parameters if type(x).__name__ == "Parameter"],
            [_shape_of(child, shapes) for _, child in _children_of(module)],
        )
        shapes[id(module)] = crc32(ascii(facts).encode())
    return shapes[id(module)]
