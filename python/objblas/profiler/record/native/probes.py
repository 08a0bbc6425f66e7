"""The code that is added to a basic block: it counts the block, and tests its addresses.

Probes are gathered into batches, so that a block saves a scratch register as seldom as it can. A
batch runs ahead of the instructions that it serves, as far as their registers stay unchanged.
Everything is saved on the stack, so a signal may come at any point.
"""

import struct
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from iced_x86 import Code, Instruction, Register, RegisterExt

from ...binary.x86 import element_bytes_of, gather_lanes, mnemonic_of
from .accesses import Effects, effects_of
from .assembler import (
    JUMP,
    JUMP_IF_NOT_ZERO,
    Address,
    Assembler,
    encoded,
    load_address,
    memory,
    move_stack,
    pop,
    push,
    push_number,
)
from .bodies import Body
from .layout import (
    BEFORE_SIMULATED,
    FILTER_LINES,
    FILTER_OFFSET,
    KIND_SHIFT,
    LINE_BITS,
    READ,
    RED_ZONE,
    SCOUT,
    SIMULATED,
    STREAM_FIELDS,
    STREAM_SHIFT,
    TALLIES_OFFSET,
    WHOLE_LINES,
)

_SCRATCH = tuple(
    getattr(Register, name)
    for name in ("RAX", "RCX", "RDX", "RSI", "RDI", "R8", "R9", "R10", "R11")
)
_STRADDLES_FROM = 16  # bytes. Narrower accesses are nearly always aligned
_SAVE_FLAGS = (
    b"\x50\x0f\x90\xc0\x9f\x50\x48\x8b\x44\x24\x08"  # push rax; seto; lahf; push; reload rax
)
_RESTORE_FLAGS = b"\x58\x04\x7f\x9e\x58"  # pop rax; add al, 127; sahf; pop rax
_COUNT = b"\x65\x48\xff\x04\x25"  # inc qword gs:[...]


@dataclass
class Stream:
    """A block's accesses through the same registers. Its traffic goes to the first of them."""

    tally: int
    address: int
    accesses: int = 0  # each time that the block runs


@dataclass
class BlockTallies:
    """Where a block's counts will be, as places among a thread's tallies."""

    count: int  # the places after it count entries at each later instruction, which are rare
    instructions: list[tuple[int, bytes]]  # addresses and code
    streams: dict[object, Stream] = field(default_factory=dict)
    lanes: dict[int, int] = field(default_factory=dict)  # by the address of a masked instruction


@dataclass
class Batch:
    count: int | None = None
    accesses: dict[Address, tuple[Stream, int, int]] = field(
        default_factory=dict
    )  # with kind and size
    masks: list[tuple[int, int, int]] = field(default_factory=list)  # register, lanes and tally
    special: tuple[Any, Effects, Stream] | None = None  # a gather or a string move
    registers: set[int] = field(default_factory=set)  # that its addresses need


class Tallies:
    """Hands out places, across all the objects of a program."""

    def __init__(self) -> None:
        self.size = 1  # the runtime takes place 0 to mean no stream

    def take(self, words: int = 1) -> int:
        self.size += words
        return self.size - words


def plan_batches(
    body: Body, block: list[Any], tallies: Tallies
) -> tuple[BlockTallies, dict[int, Batch]]:
    """The batches are by the address of the instruction that each runs before."""
    found = BlockTallies(
        tallies.take(len(block)), [(each.ip, body.bytes_of(each)) for each in block]
    )
    batch, changed = Batch(found.count), set[int]()
    batches = {block[0].ip: batch}
    for instruction, (address, code) in zip(block, found.instructions):
        effects = effects_of(code)
        place = effects.address
        if place and body.has_frame_pointer and place[:2] == (Register.RBP, Register.NONE):
            place = None  # a local variable
        needed = {RegisterExt.full_register(x) for x in (*(place or ())[:2], effects.mask) if x}
        is_special = effects.is_gather or effects.is_string
        crowded = (needed | batch.registers).issuperset(_SCRATCH)
        if address not in batches and (is_special or crowded or needed & changed):
            batch, changed = Batch(), set()
            batches[address] = batch
        batch.registers |= needed
        if place or is_special:
            key = address if is_special or not place else place[:2]
            if key not in found.streams:
                found.streams[key] = Stream(tallies.take(len(STREAM_FIELDS)), address)
            stream = found.streams[key]
            if is_special:
                batch.special = instruction, effects, stream
            elif place:
                _, kind, size = batch.accesses.get(place, (stream, READ, 0))
                stream.accesses += not size
                batch.accesses[place] = stream, max(kind, effects.kind), max(size, effects.size)
        if effects.mask:
            found.lanes[address] = tallies.take()
            batch.masks.append((effects.mask, effects.lanes, found.lanes[address]))
        changed |= effects.written
    return found, batches


class ProbeWriter:
    def __init__(self, assembler: Assembler) -> None:
        self._out = assembler
        self._detours: list[tuple[object, object, bytes]] = []

    def write(self, batch: Batch, keep_flags: bool) -> None:
        out, needs_scratch = self._out, bool(batch.accesses or batch.masks or batch.special)
        scratch = next(register for register in _SCRATCH if register not in batch.registers)
        if batch.special and batch.special[1].is_string:
            # It must not be one of rsi, rdi and rcx.
            scratch = next(x for x in _SCRATCH[::-1] if x not in batch.registers)
        depth = RED_ZONE + 16 * keep_flags + 8 * needs_scratch  # how far the stack pointer moves
        if keep_flags or needs_scratch:
            out.add(move_stack(-RED_ZONE), _SAVE_FLAGS if keep_flags else b"")
        if needs_scratch:
            out.add(push(scratch))
        if batch.count is not None:
            out.add(_COUNT, _tally(batch.count))
        for mask, lanes, tally in batch.masks:
            out.add(_count_lanes(scratch, mask, lanes), _tally(tally))
        for address, (stream, kind, size) in batch.accesses.items():
            self._test(load_address(scratch, _shifted(address, depth)), scratch, stream, kind, size)
        if batch.special:
            self._report_special(*batch.special, scratch, depth)
        if needs_scratch:
            out.add(pop(scratch))
        if keep_flags or needs_scratch:
            out.add(_RESTORE_FLAGS if keep_flags else b"", move_stack(RED_ZONE))

    def write_detours(self) -> None:
        """The calls to the simulator, which stand aside since few accesses reach them."""
        for start, back, arguments in self._detours:
            self._out.place(start)
            self._out.add(arguments)
            self._out.call("access")
            self._out.branch(JUMP, back)
        self._detours.clear()

    def _test(self, load: bytes, scratch: int, stream: Stream, kind: int, size: int) -> None:
        start, back = object(), object()
        self._out.add(load, _test_filter(scratch, size >= _STRADDLES_FROM))
        self._out.branch(JUMP_IF_NOT_ZERO, start)
        self._out.place(back)
        self._detours.append((start, back, load + push(scratch) + _access(stream, kind, size)))

    def _report_special(
        self, instruction: Any, effects: Effects, stream: Stream, scratch: int, depth: int
    ) -> None:
        out = self._out
        if effects.is_string:
            # A long string move fills whole lines, and so need not read them first.
            sides = [(Register.RSI, READ)] if mnemonic_of(instruction).startswith("movs") else []
            for register, kind in (*sides, (Register.RDI, WHOLE_LINES)):
                out.add(push(register), push(Register.RCX), _access(stream, kind, effects.size))
                out.call("string")
            return
        assert effects.address
        base, indices, scale, displacement = effects.address
        out.add(
            move_stack(-64),
            _store_on_stack(indices),
            _gather_mask(instruction, scratch),
            push(scratch),
        )
        start = _shifted((base, Register.NONE, 1, displacement), depth + 72)
        out.add(load_address(scratch, start), push(scratch))
        out.add(push_number(scale | (4 if instruction.is_vsib32 else 8) << 8))
        out.add(_access(stream, effects.kind, effects.size))
        out.call("gather")


def _tally(place: int) -> bytes:
    return struct.pack("<i", TALLIES_OFFSET + 8 * place)


def _access(stream: Stream, kind: int, size: int) -> bytes:
    return push_number(stream.tally << STREAM_SHIFT | kind << KIND_SHIFT | size)


def _shifted(address: Address, depth: int) -> Address:
    base, index, scale, displacement = address
    return base, index, scale, displacement + (depth if base == Register.RSP else 0)


@cache
def _test_filter(scratch: int, may_straddle: bool) -> bytes:
    low = RegisterExt.full_register32(scratch)
    marks = SIMULATED | SCOUT | (BEFORE_SIMULATED if may_straddle else 0)
    entry = memory((scratch, Register.NONE, 1, FILTER_OFFSET), Register.GS)
    steps = (
        Instruction.create_reg_i32(Code.SHR_RM32_IMM8, low, LINE_BITS),
        Instruction.create_reg_i32(Code.AND_RM32_IMM32, low, FILTER_LINES - 1),
        Instruction.create_mem_i32(Code.TEST_RM8_IMM8, entry, marks),
    )
    return b"".join(map(encoded, steps))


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
    size, top = RegisterExt.size(vector), memory((Register.RSP, Register.NONE, 1, 0))
    if size == 64 or RegisterExt.number(vector) > 15:
        code = Code.EVEX_VMOVDQU64_ZMMM512_K1Z_ZMM
        return encoded(Instruction.create_mem_reg(code, top, RegisterExt.full_register(vector)))
    code = Code.VEX_VMOVDQU_YMMM256_YMM if size == 32 else Code.VEX_VMOVDQU_XMMM128_XMM
    return encoded(Instruction.create_mem_reg(code, top, vector))


def _gather_mask(instruction: Any, scratch: int) -> bytes:
    """Puts a bit for each active lane in `scratch`. AVX2 keeps its mask in a vector's signs."""
    lanes, low = gather_lanes(instruction), RegisterExt.full_register32(scratch)
    if instruction.op_mask:
        return _read_mask(scratch, instruction.op_mask, lanes)
    mask = instruction.op2_register
    precision = "PD" if element_bytes_of(instruction) == 8 else "PS"
    code = getattr(
        Code, f"VEX_VMOVMSK{precision}_R32_{'YMM' if RegisterExt.is_ymm(mask) else 'XMM'}"
    )
    keep = Instruction.create_reg_u32(Code.AND_RM32_IMM32, low, 2**lanes - 1)
    return encoded(Instruction.create_reg_reg(code, low, mask)) + encoded(keep)
