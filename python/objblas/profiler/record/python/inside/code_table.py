"""Fills the table in which python_frames.c looks up each frame."""

from __future__ import annotations

import ctypes
import sys
from dis import findlinestarts
from weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType, FrameType
    from typing import Any

# As python_frames.h has them.
LINES, MODULE_CALL, MODULE, SENT_LINES = range(1, 5)


class CodeTable:
    def __init__(self, library: Any) -> None:
        self._library = library
        address = ctypes.c_uint64
        library.objblas_add_code.argtypes = (address, address, ctypes.c_void_p, ctypes.c_int64)
        library.objblas_forget_code.argtypes = (address,)
        self._entries: dict[int, tuple[ref[Any], int, tuple[int, ...]]] = {}
        self._arrays: dict[tuple[int, ...], Any] = {}  # never freed, as a signal may be reading one

    def __contains__(self, key: object) -> bool:
        return id(key) in self._entries

    def add(self, key: object, kind: int, given: Sequence[int]) -> None:
        """`key` is a code object, or a module of PyTorch's."""
        address = id(key)
        values = tuple(given)
        if values not in self._arrays:
            self._arrays[values] = (ctypes.c_uint64 * len(values))(*values)

        def forget(_: object) -> None:
            del self._entries[address]
            self._library.objblas_forget_code(address)

        self._entries[address] = ref(key, forget), kind, values
        self._library.objblas_add_code(address, kind, self._arrays[values], len(values))

    def lines_under(self, frame: FrameType | None) -> list[int]:
        """The values of the user's lines that led to it, the innermost first."""
        found: list[int] = []
        while frame:
            _, kind, values = self._entries.get(id(frame.f_code), (None, 0, ()))
            if kind == SENT_LINES:
                return [*found, *values]
            if kind == LINES:
                found.append(values[frame.f_lasti // 2])
            frame = frame.f_back
        return found

    def find_layout(self) -> bool:
        """Whether this Python's frames can be read."""

        def ask(first_local: object) -> bool:
            head_bytes = ctypes.c_int64(type(code).__basicsize__)
            facts = (head_bytes, ctypes.py_object(first_local), has_bytecode_copies)
            return bool(self._library.objblas_find_layout(ctypes.c_uint64(1), *facts))

        def is_found() -> bool:
            """The library must find this very line, one frame up."""
            return ask(object())

        has_bytecode_copies = "t" in sys.abiflags and sys.version_info >= (3, 14)
        code = is_found.__code__
        calling_line = max(lines_of(code))
        self.add(code, LINES, [int(line == calling_line) for line in lines_of(code)])
        return is_found()


def lines_of(code: CodeType) -> list[int]:
    """One for each instruction of two bytes."""
    starts = dict(findlinestarts(code))
    line = code.co_firstlineno
    found = []
    for offset in range(0, len(code.co_code), 2):
        line = starts.get(offset) or line
        found.append(line)
    return found
