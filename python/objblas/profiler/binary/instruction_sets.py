"""All that the profiler asks of a kind of CPU. x86/ and arm/ each answer it."""

from collections.abc import Sequence
from typing import Protocol

from .elf import Binary
from .operation import Operation
from .work import InstructionWork

X86_64 = "EM_X86_64"
AARCH64 = "EM_AARCH64"


class InstructionSet(Protocol):
    def decode_operations(self, code: bytes, start: int) -> Sequence[Operation]:
        """`start` is the address of the code's first byte."""

    def work_of(self, code: bytes) -> InstructionWork | None:
        """Of the instruction that `code` starts with. None if it cannot be decoded."""

    def has_arithmetic(self, code: bytes) -> bool:
        """Whether any instruction in it has flops."""

    def has_fused_arithmetic(self, code: bytes) -> bool: ...

    def ends_with_system_call(self, code: bytes) -> bool: ...

    def frame_pointer_of(self, code: bytes) -> int | None:
        """The register through which a function reaches its local variables, if it keeps one."""

    def import_slot(self, binary: Binary, address: int) -> int:
        """The slot through which the call or jump before that address leaves its file, or 0."""

    def call_target(self, binary: Binary, return_address: int) -> int:
        """0 if the call is not a direct one."""

    def jumps_out(self, code: bytes, start: int) -> list[tuple[int, int]]:
        """The end and the target of each jump that leaves a function."""

    def constant_argument(self, code: bytes, start: int, number: int) -> int | None:
        """An integer argument of the call that `code` ends with, if the code shows its value."""


def instruction_set(machine: str) -> InstructionSet:
    """`machine` is ELF's name. A decoder is loaded only now, since Arm hosts have none for x86."""
    if machine == AARCH64:
        from . import arm

        return arm
    from . import x86

    return x86
