"""The probes of a function's traced version, and those that cross over to it and back.

None changes a register, or a flag that will be read.
"""

import struct
from typing import Any

from iced_x86 import Register

from .....launch.layouts import offset_of
from ...counter_layout import RED_ZONE, TALLIES_OFFSET
from ...traces import Trigger
from ..work import signed
from .assembler import (
    JUMP,
    JUMP_IF_NOT_ZERO,
    Assembler,
    load_address,
    move_stack,
    pop,
    push,
    push_number,
)

_LOAD_RCX = b"\x65\x48\x8b\x0c\x25"  # mov rcx, gs:[...]
_STORE_RCX = b"\x65\x48\x89\x0c\x25"
_JUMP_IF_RCX_IS_ZERO = b"\xe3"
_TEST_BYTE = b"\x65\xf6\x04\x25"  # test byte gs:[...], and a mask
_JUMP_BYTES = 5
_IS_TRACING = struct.pack("<i", offset_of("thread", "is_tracing"))
_SAVE_RCX = move_stack(-RED_ZONE) + push(Register.RCX)
_RESTORE_RCX = pop(Register.RCX) + move_stack(RED_ZONE)


def traced(address: int) -> tuple[str, int]:
    """The label of an instruction in the traced version."""
    return "traced", address


def write_crossing(out: Assembler, address: int, keep_flags: bool) -> None:
    """In the usual version."""
    if not keep_flags:
        out.add(_TEST_BYTE, _IS_TRACING, b"\xff")
        out.branch(JUMP_IF_NOT_ZERO, traced(address))
        return
    skipped = len(_RESTORE_RCX) + _JUMP_BYTES
    out.add(_SAVE_RCX, _LOAD_RCX, _IS_TRACING, _JUMP_IF_RCX_IS_ZERO, bytes([skipped]), _RESTORE_RCX)
    out.branch(JUMP, traced(address))
    out.add(_RESTORE_RCX)


def write_trigger(out: Assembler, trigger: Trigger) -> None:
    """It asks the runtime only when its countdown is at zero."""
    countdown = struct.pack("<i", TALLIES_OFFSET + 8 * trigger.countdown_index)
    one_less = load_address(Register.RCX, (Register.RCX, Register.NONE, 1, -1))
    counting = one_less + _STORE_RCX + countdown
    done = object()
    out.add(_SAVE_RCX, _LOAD_RCX, countdown)
    out.add(_JUMP_IF_RCX_IS_ZERO, bytes([len(counting) + _JUMP_BYTES]), counting)
    out.branch(JUMP, done)
    out.add(push(Register.RCX), push_number(trigger.target))
    out.call("consider_window")
    out.mark(done)
    out.add(_RESTORE_RCX)


def write_block_report(out: Assembler, address: int, number: int) -> None:
    """If that closes the window, the usual version runs the block."""
    goes_on = object()
    stack = load_address(Register.RCX, (Register.RSP, Register.NONE, 1, RED_ZONE + 8))
    out.add(_SAVE_RCX, stack, push(Register.RCX), push_number(number))
    out.call("trace_block")
    out.add(_LOAD_RCX, _IS_TRACING, _JUMP_IF_RCX_IS_ZERO, bytes([_JUMP_BYTES]))
    out.branch(JUMP, goes_on)
    out.add(_RESTORE_RCX)
    out.branch(JUMP, address)
    out.mark(goes_on)
    out.add(_RESTORE_RCX)


def write_access_report(out: Assembler, instruction: Any, number: int) -> None:
    out.add(_SAVE_RCX)
    if instruction.is_ip_rel_memory_operand:
        lea = b"\x48\x8d\x0d" + bytes(4)  # lea rcx, [rip+...]
        out.add_relative(lea, 3, instruction.ip_rel_memory_address)
    else:
        base = instruction.memory_base
        displacement = signed(instruction.memory_displacement)
        displacement += RED_ZONE + 8 if base == Register.RSP else 0
        index = instruction.memory_index, instruction.memory_index_scale
        out.add(load_address(Register.RCX, (base, *index, displacement)))
    out.add(push(Register.RCX), push_number(number))
    out.call("trace_access")
    out.add(_RESTORE_RCX)


def can_report(instruction: Any) -> bool:
    """Whether `lea` can work out its address."""
    registers = (instruction.memory_base, instruction.memory_index)
    are_whole = all(
        x in (Register.NONE, Register.RIP) or Register.RAX <= x <= Register.R15 for x in registers
    )
    fits = (
        instruction.is_ip_rel_memory_operand
        or abs(signed(instruction.memory_displacement)) < 2**31 - 2**10
    )
    return are_whole and fits
