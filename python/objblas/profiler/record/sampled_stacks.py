"""A run's samples with their stacks, in terms of files and not of one process's addresses."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...launch.layouts import constant
from ..binary.elf import Binary, binary_at
from ..binary.functions import is_interpreter, only_waits
from ..binary.libraries import is_numerical_library, is_system_library
from .sample_files import SampledProcess

_SAMPLER = "libobjblas_sampler"


@dataclass(eq=False)
class Code:
    """An instruction. For a caller, it is the last byte of the call. Each has one such object."""

    path: str
    address: int
    binary: Binary | None

    def __post_init__(self) -> None:
        self.file_name = self.path.rpartition("/")[2]
        self.symbol = self.binary.symbol_at(self.address) if self.binary else None
        self.only_waits = only_waits(self.file_name, self.symbol)
        self.is_systems = is_system_library(self.file_name)
        self.may_be_a_pools = self.only_waits or is_numerical_library(self.file_name)

    @cached_property
    def function(self) -> tuple[str, int]:
        return self.path, self.binary.span_at(self.address)[0] if self.binary else 0

    @cached_property
    def may_be_users(self) -> bool:
        kinds = (is_system_library, is_numerical_library, is_interpreter)
        return not (self.only_waits or any(is_kind(self.file_name) for is_kind in kinds))


class Stack(NamedTuple):
    """The outermost comes first."""

    native: tuple[Code, ...]  # the last is where the thread was
    is_whole: bool
    python: tuple[int, ...]  # values of lines, as csrc/common/python_frames.h has them
    state: int
    parent: "Stack | None" = None  # of the process that waits for this one

    @property
    def has_users_line(self) -> bool:
        """A pool's process that has no line of its own may only be waiting for its next task."""
        if [*filter(None, self.python)][-1:] == [constant("POOL_WORKER")]:
            return False
        binaries = (code.binary for code in self.native if code.may_be_users)
        return bool(self.python) or any(binary and binary.has_debug_info for binary in binaries)

    @property
    def is_in_a_program(self) -> bool:
        return any(code.binary and code.binary.is_program for code in self.native)

    @property
    def is_asleep(self) -> bool:
        return bool(self.state == constant("ASLEEP") or self.awaits_another)

    @property
    def awaits_another(self) -> bool:
        return self.state in (constant("AWAITING_THREAD"), constant("AWAITING_CHILD"))


class SampleTable(NamedTuple):
    """Columns, with an entry for each sample."""

    stack: Array  # which of the run's
    process: Array
    thread: Array
    end: Array  # microseconds into the run
    microseconds: Array

    def where(self, chosen: Array | slice) -> "SampleTable":
        return SampleTable(*(column[chosen] for column in self))


class StackTable:
    """Numbers the distinct stacks of a run."""

    def __init__(self) -> None:
        self.stacks: list[Stack] = []
        self._numbers: dict[Stack, int] = {}
        self._codes: dict[tuple[str, int], Code] = {}
        self._binary_at = cache(binary_at)
        self._code_in_file = cache(self._find_code_in_file)

    def number_of(self, stack: Stack) -> int:
        number = self._numbers.setdefault(stack, len(self.stacks))
        if number == len(self.stacks):
            self.stacks.append(stack)
        return number

    def code_at(self, path: str, address: int) -> Code:
        if (path, address) not in self._codes:
            self._codes[path, address] = Code(path, address, self._binary_at(path))
        return self._codes[path, address]

    def add_positions(self, positions: Array, process: SampledProcess) -> Array:
        """Returns the number of each one's stack."""

        @cache
        def locate(address: int, epoch: int) -> Code:
            return self._code_in_file(*process.code.locate(address, epoch))

        @cache
        def callers_of(key: int, epoch: int) -> tuple[tuple[Code, ...], bool]:
            return_addresses, is_whole = _chain(key, process.frames)
            callers = (locate(each - 1, epoch) for each in return_addresses)
            return tuple(x for x in callers if not x.file_name.startswith(_SAMPLER)), is_whole

        @cache
        def lines_of(key: int) -> tuple[tuple[int, ...], bool]:
            lines, is_whole = _chain(key, process.frames)
            return tuple(lines), is_whole

        firsts, which = _distinct(positions)
        numbers = []
        for address, caller, python_frame, epoch, state in positions.take(firsts).tolist():
            callers, is_whole = callers_of(caller, epoch)
            native = (*callers, locate(address, epoch))
            lines, has_all_lines = lines_of(python_frame)
            # The loader runs constructors from code that no table describes.
            is_whole = is_whole or native[0].file_name.startswith("ld-")
            numbers.append(self.number_of(Stack(native, is_whole and has_all_lines, lines, state)))
        return np.array(numbers, int)[which]

    def _find_code_in_file(self, path: str, offset: int) -> Code:
        binary = self._binary_at(path)
        return self.code_at(path, binary.address_of(offset) if binary else 0)


def _distinct(positions: Array) -> tuple[Array, Array]:
    """The first of each kind, and each one's kind. Sorting whole structures would be far slower."""
    hashes = np.zeros(len(positions), np.uint64)
    for name in positions.dtype.names or ():
        hashes = (hashes ^ hashes >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) + positions[
            name
        ]
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts, which


def _chain(key: int, frames: dict[int, tuple[int, int]]) -> tuple[list[int], bool]:
    """The frames' values from the outermost in, and whether they are all there."""
    values = []
    while key in frames:
        key, value = frames[key]
        values.append(value)
    return values[::-1], key == constant("NO_FRAME")
