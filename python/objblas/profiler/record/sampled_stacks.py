"""A run's samples with their stacks, in terms of files and not of one process's addresses."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...launch.layouts import constant
from ..binary.elf import binary_at
from ..binary.functions import is_interpreter, only_waits
from ..binary.libraries import is_numerical_library, is_system_library
from .sample_files import SampledProcess

_SAMPLER = "libobjblas_sampler"


@dataclass(eq=False)
class Code:
    """An instruction. For a caller, it is the last byte of the call. Each has one such object."""

    path: str
    address: int

    def __post_init__(self) -> None:
        self.file_name = self.path.rpartition("/")[2]
        self.binary = binary_at(self.path)
        self.symbol = self.binary.symbol_at(self.address) if self.binary else None
        self.only_waits = only_waits(self.file_name, self.symbol)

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

    def number_of(self, stack: Stack) -> int:
        number = self._numbers.setdefault(stack, len(self.stacks))
        if number == len(self.stacks):
            self.stacks.append(stack)
        return number

    def code_at(self, path: str, address: int) -> Code:
        if (path, address) not in self._codes:
            self._codes[path, address] = Code(path, address)
        return self._codes[path, address]

    def add_positions(self, positions: Array, process: SampledProcess) -> Array:
        """Returns the number of each one's stack."""
        located: dict[tuple[int, int], Code] = {}

        def locate(address: int, epoch: int) -> Code:
            if (address, epoch) not in located:
                located[address, epoch] = self.code_at(*process.code.locate(address, epoch))
            return located[address, epoch]

        distinct, which = np.unique(positions, return_inverse=True)
        numbers = []
        for address, caller, python_frame, epoch, state in distinct.tolist():
            return_addresses, is_whole = _chain(caller, process.frames)
            callers = (locate(each - 1, epoch) for each in return_addresses)
            native = [code for code in callers if not code.file_name.startswith(_SAMPLER)]
            native.append(locate(address, epoch))
            lines, has_all_lines = _chain(python_frame, process.frames)
            # The loader runs constructors from code that no table describes.
            is_whole |= native[0].file_name.startswith("ld-")
            stack = Stack(tuple(native), is_whole and has_all_lines, tuple(lines), state)
            numbers.append(self.number_of(stack))
        return np.array(numbers, int)[which]


def _chain(key: int, frames: dict[int, tuple[int, int]]) -> tuple[list[int], bool]:
    """The frames' values from the outermost in, and whether they are all there."""
    values = []
    while key in frames:
        key, value = frames[key]
        values.append(value)
    return values[::-1], key == constant("NO_FRAME")
