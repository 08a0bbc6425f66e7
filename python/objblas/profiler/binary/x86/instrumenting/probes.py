"""The code that is added to a basic block: it counts the block, and tests its addresses.

Everything is saved on the stack, so a signal may come at any point.
"""

import struct
from functools import cache
from typing import Any

from iced_x86 import Code, Instruction, Register, RegisterExt

from .....launch.layouts import offset_of
from ...counter_layout import (
    ADOPTED,
    BEFORE_SIMULATED,
    FILTER_LINES,
    FILTER_OFFSET,
    KIND_SHIFT,
    LINE_BITS,
    READ,
    RED_ZONE,
    SENTINEL,
    SIMULATED,
    STREAM_SHIFT,
    TALLIES_OFFSET,
    WHOLE_LINES,
)
from ...tallies import Stream
from ..effects import Address
from ..work import element_bytes_of, gather_lanes, mnemonic_of
from .assembler import (
    JUMP,
    JUMP_IF_NOT_ZERO,
    Assembler,
    encoded,
    load_address,
    memory,
    move_stack,
    pop,
    push,
    push_number,
)
from .batches import SCRATCH, Access, Batch, MultipleAccess, kind_of

_STRADDLES_FROM = 9  # bytes. Narrower accesses are nearly always aligned
_SAVE_FLAGS = (
    b"\x50\x0f\x90\xc0\x9f\x50\x48\x8b\x44\x24\x08"  # push rax; seto; lahf; push; reload rax
)
_RESTORE_FLAGS = b"\x58\x04\x7f\x9e\x58"  # pop rax; add al, 127; sahf; pop rax
_COUNT = b"\x65\x48\xff\x04\x25"  # inc qword gs:[...]
# cmp rsp, gs:[...]
_COMPARE_PHASE_LIMIT = b"\x65\x48\x3b\x24\x25" + struct.pack(
    "<i", offset_of("thread", "phase_limit")
)
_JUMP_IF_NOT_BELOW = b"\x0f\x83"


class ProbeWriter:
    def __init__(self, assembler: Assembler) -> None:
        self._out = assembler
        self._detours: list[tuple[object, object, bytes, str, bytes]] = []

    def write(self, batch: Batch, keep_flags: bool) -> None:
        out = self._out
        tests = bool(batch.accesses or batch.masks or batch.multiple or batch.follows_context)
        if not (tests or keep_flags):
            out.add(_COUNT, _tally(batch.block_tally_index or 0))
            return
        free = [register for register in SCRATCH if register not in batch.registers]
        scratch = next((register for register in free if register in batch.dead), free[0])
        saves_flags = keep_flags and tests
        saves_scratch = scratch not in batch.dead
        uses_stack = bool(saves_flags or saves_scratch or batch.multiple)
        depth = RED_ZONE + 16 * saves_flags + 8 * saves_scratch if uses_stack else 0
        if uses_stack:
            out.add(move_stack(-RED_ZONE), _SAVE_FLAGS if saves_flags else b"")
            out.add(push(scratch) if saves_scratch else b"")
        if batch.follows_context:
            out.add(_compare_announcement(scratch))
            self._detour("context", b"", b"", depth)
        if batch.block_tally_index is not None:
            tally = _tally(batch.block_tally_index)
            out.add(_COUNT + tally if tests else tally.join(_count_without_flags(scratch)))
        for mask in batch.masks:
            out.add(_count_lanes(scratch, mask.register, mask.lanes), _tally(mask.tally_index))
        for access in batch.accesses:
            self._test(access, scratch, depth)
        if batch.multiple:
            self._report(batch.multiple, scratch, depth)
        if uses_stack:
            out.add(pop(scratch) if saves_scratch else b"")
            out.add(_RESTORE_FLAGS if saves_flags else b"", move_stack(RED_ZONE))

    def write_phase_entry(self, pushed_bytes: int) -> None:
        """Both probes of a phase see the stack pointer lower by the same amount."""
        out = self._out
        below = load_address(Register.RAX, (Register.RSP, Register.NONE, 1, -pushed_bytes))
        out.add(move_stack(-RED_ZONE), _SAVE_FLAGS, below, push(Register.RAX))
        out.call("enter_phase")
        out.add(_RESTORE_FLAGS, move_stack(RED_ZONE))

    def write_call_count(self) -> None:
        self._out.add(move_stack(-RED_ZONE), _SAVE_FLAGS)
        self._out.call("count_call")
        self._out.add(_RESTORE_FLAGS, move_stack(RED_ZONE))

    def write_phase_exit(self) -> None:
        out = self._out
        out.add(move_stack(-RED_ZONE), _SAVE_FLAGS, _COMPARE_PHASE_LIMIT)
        self._detour("leave_phase", b"", b"", RED_ZONE, _JUMP_IF_NOT_BELOW)
        out.add(_RESTORE_FLAGS, move_stack(RED_ZONE))

    def write_detours(self) -> None:
        """The calls to the simulator, which stand aside since few accesses reach them."""
        for start, back, arguments, routine, after in self._detours:
            self._out.mark(start)
            self._out.add(arguments)
            self._out.call(routine)
            self._out.add(after)
            self._out.branch(JUMP, back)
        self._detours.clear()

    def _test(self, access: Access, scratch: int, depth: int) -> None:
        """`depth` is how far the stack pointer has moved."""
        load = load_address(scratch, _shifted(access.address, depth))
        self._out.add(load, _test_filter(scratch, access.size >= _STRADDLES_FROM))
        described = _access(access.stream, access.kind, access.size)
        self._detour("access", load, push(scratch) + described, depth)

    def _detour(
        self,
        routine: str,
        before: bytes,
        arguments: bytes,
        depth: int,
        jump: bytes = JUMP_IF_NOT_ZERO,
    ) -> None:
        """It is usually taken if the last test found a difference."""
        start = object()
        back = object()
        self._out.branch(jump, start)
        self._out.mark(back)
        down, up = (b"", b"") if depth else (move_stack(-RED_ZONE), move_stack(RED_ZONE))
        self._detours.append((start, back, before + down + arguments, routine, up))

    def _report(self, access: MultipleAccess, scratch: int, depth: int) -> None:
        if access.effects.string_element_bytes:
            self._report_string(access)
        elif access.effects.is_gather:
            self._report_gather(access, scratch, depth)
        else:
            self._report_tile(access, scratch, depth)

    def _report_string(self, access: MultipleAccess) -> None:
        # A long string move fills whole lines, and so need not read them first.
        sides = {Register.RSI: READ, Register.RDI: WHOLE_LINES}
        if mnemonic_of(access.instruction).startswith("stos"):
            del sides[Register.RSI]
        for register, kind in sides.items():
            described = _access(access.stream, kind, access.effects.string_element_bytes)
            self._out.add(push(register), push(Register.RCX), described)
            self._out.call("string")

    def _report_gather(self, access: MultipleAccess, scratch: int, depth: int) -> None:
        out = self._out
        operand = access.effects.memory
        assert operand and operand.moving_address
        base, indices, scale, displacement = operand.moving_address
        index_bytes = 4 if access.instruction.is_vsib32 else 8
        out.add(move_stack(-64), _store_on_stack(indices))
        out.add(_gather_mask(access.instruction, scratch), push(scratch))
        start = _shifted((base, Register.NONE, 1, displacement), depth + 72)
        out.add(load_address(scratch, start), push(scratch))
        out.add(push_number(scale | index_bytes << 8))
        out.add(_access(access.stream, kind_of(operand), operand.size))
        out.call("gather")

    def _report_tile(self, access: MultipleAccess, scratch: int, depth: int) -> None:
        """Its scaled index is no part of the address, but the distance between two rows."""
        out = self._out
        operand = access.effects.memory
        assert operand and operand.moving_address
        base, index, scale, displacement = operand.moving_address
        start = _shifted((base, Register.NONE, 1, displacement), depth)
        tile = access.instruction.op_register(1 if operand.writes else 0)
        out.add(load_address(scratch, start), push(scratch))
        out.add(load_address(scratch, (Register.NONE, index, scale, 0)), push(scratch))
        out.add(push_number(RegisterExt.number(tile)))
        out.add(_access(access.stream, kind_of(operand), 0))
        out.call("tile")


def _tally(index: int) -> bytes:
    return struct.pack("<i", TALLIES_OFFSET + 8 * index)


def _access(stream: Stream, kind: int, size: int) -> bytes:
    return push_number(stream.tally_index << STREAM_SHIFT | kind << KIND_SHIFT | size)


def _shifted(address: Address, depth: int) -> Address:
    base, index, scale, displacement = address
    return base, index, scale, displacement + (depth if base == Register.RSP else 0)


@cache
def _compare_announcement(scratch: int) -> bytes:
    where, seen = (
        memory((Register.NONE, Register.NONE, 1, offset_of("thread", name)), Register.GS)
        for name in ("announcement", "seen")
    )
    steps = (
        Instruction.create_reg_mem(Code.MOV_R64_RM64, scratch, where),
        Instruction.create_reg_mem(Code.MOV_R64_RM64, scratch, memory((scratch, 0, 1, 0))),
        Instruction.create_reg_mem(Code.CMP_R64_RM64, scratch, seen),
    )
    return b"".join(map(encoded, steps))


@cache
def _test_filter(scratch: int, may_straddle: bool) -> bytes:
    low = RegisterExt.full_register32(scratch)
    marks = SIMULATED | SENTINEL | ADOPTED | (BEFORE_SIMULATED if may_straddle else 0)
    entry = memory((scratch, Register.NONE, 1, FILTER_OFFSET), Register.GS)
    steps = (
        Instruction.create_reg_i32(Code.SHR_RM32_IMM8, low, LINE_BITS),
        Instruction.create_reg_i32(Code.AND_RM32_IMM32, low, FILTER_LINES - 1),
        Instruction.create_mem_i32(Code.TEST_RM8_IMM8, entry, marks),
    )
    return b"".join(map(encoded, steps))


@cache
def _count_without_flags(scratch: int) -> tuple[bytes, bytes, bytes]:
    """A load, a lea and a store. The tally's offset goes between the pieces."""
    tally = memory((Register.NONE, Register.NONE, 1, TALLIES_OFFSET), Register.GS)
    load = encoded(Instruction.create_reg_mem(Code.MOV_R64_RM64, scratch, tally))
    store = encoded(Instruction.create_mem_reg(Code.MOV_RM64_R64, tally, scratch))
    return load[:-4], load_address(scratch, (scratch, Register.NONE, 1, 1)) + store[:-4], b""


def _read_mask(scratch: int, mask: int, lanes: int) -> bytes:
    """A mask's bits beyond the instruction's lanes mean nothing, and are cleared."""
    low = RegisterExt.full_register32(scratch)
    if lanes > 32:
        return encoded(Instruction.create_reg_reg(Code.VEX_KMOVQ_R64_KR, scratch, mask))
    move = Code.VEX_KMOVD_R32_KR if lanes > 16 else Code.VEX_KMOVW_R32_KR
    keep = Instruction.create_reg_u32(Code.AND_RM32_IMM32, low, 2**lanes - 1)
    return encoded(Instruction.create_reg_reg(move, low, mask)) + encoded(keep)


@cache
def _count_lanes(scratch: int, mask: int, lanes: int) -> bytes:
    """Without the last four bytes, which say where the tally is."""
    count = Instruction.create_reg_reg(Code.POPCNT_R64_RM64, scratch, scratch)
    tally = memory((Register.NONE, Register.NONE, 1, TALLIES_OFFSET), Register.GS)
    add = Instruction.create_mem_reg(Code.ADD_RM64_R64, tally, scratch)
    return _read_mask(scratch, mask, lanes) + encoded(count) + encoded(add)[:-4]


def _store_on_stack(vector: int) -> bytes:
    size = RegisterExt.size(vector)
    top = memory((Register.RSP, Register.NONE, 1, 0))
    if size == 64 or RegisterExt.number(vector) > 15:
        code = Code.EVEX_VMOVDQU64_ZMMM512_K1Z_ZMM
        return encoded(Instruction.create_mem_reg(code, top, RegisterExt.full_register(vector)))
    code = Code.VEX_VMOVDQU_YMMM256_YMM if size == 32 else Code.VEX_VMOVDQU_XMMM128_XMM
    return encoded(Instruction.create_mem_reg(code, top, vector))


def _gather_mask(instruction: Any, scratch: int) -> bytes:
    """Puts a bit for each active lane in `scratch`. AVX2 keeps its mask in a vector's signs."""
    lanes = gather_lanes(instruction)
    low = RegisterExt.full_register32(scratch)
    if instruction.op_mask:
        return _read_mask(scratch, instruction.op_mask, lanes)
    mask = instruction.op2_register
    precision = "PD" if element_bytes_of(instruction) == 8 else "PS"
    code = getattr(
        Code, f"VEX_VMOVMSK{precision}_R32_{'YMM' if RegisterExt.is_ymm(mask) else 'XMM'}"
    )
    keep = Instruction.create_reg_u32(Code.AND_RM32_IMM32, low, 2**lanes - 1)
    return encoded(Instruction.create_reg_reg(code, low, mask)) + encoded(keep)
