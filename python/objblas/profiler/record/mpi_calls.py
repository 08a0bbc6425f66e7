"""Finds the call of MPI that a sampled stack is in."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from ..binary.calls import import_called_before
from ..binary.mpi_names import UNKNOWN_CALL, is_mpi_library, mpi_name
from .sampled_stacks import Code

_COPYING = re.compile(r"_*(mem(cpy|move)|process_vm_)")


class CallOfMpi(NamedTuple):
    name: str
    callers: Sequence[Code]
    is_copying: bool


class MpiCallFinder:
    def __init__(self) -> None:
        self._called = cache(_called_symbol)
        self._name_of = cache(self._find_name)

    def call_in(self, native: Sequence[Code]) -> CallOfMpi | None:
        """The outermost, since one of MPI's functions may call another."""
        for depth, (caller, callee) in enumerate(pairwise(native), 1):
            if name := self._name_of(caller, callee):
                callers = native[:depth]
                while callers and "/mpi4py/" in callers[-1].path:
                    callers = callers[:-1]
                return CallOfMpi(name, callers, bool(_COPYING.match(self._called(*native[-2:]))))
        return CallOfMpi(UNKNOWN_CALL, (), False) if is_mpi_library(native[0].file_name) else None

    def _find_name(self, caller: Code, callee: Code) -> str | None:
        """A function that ends by jumping to another library is named only by its call."""
        is_library = is_mpi_library(callee.file_name) or not callee.may_be_users
        name = mpi_name(self._called(caller, callee), is_library)
        return name or mpi_name(callee.symbol or "", is_library)


def _called_symbol(caller: Code, callee: Code) -> str:
    imported = caller.binary and import_called_before(caller.binary, caller.address + 1)
    return imported or callee.symbol or ""
