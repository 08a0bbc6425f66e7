"""What an instruction asks of memory, and what else a probe before it must know."""

from functools import lru_cache
from typing import Any, NamedTuple

from iced_x86 import (
    Decoder,
    FlowControl,
    MemorySizeExt,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
    RflagsBits,
)

from ...binary.x86 import WRITES, info_of, mnemonic_of, signed, x86_work
from .assembler import Address
from .layout import NON_TEMPORAL, READ, WRITE

STATUS_FLAGS = (
    RflagsBits.OF | RflagsBits.SF | RflagsBits.ZF | RflagsBits.AF | RflagsBits.CF | RflagsBits.PF
)
_NON_TEMPORAL = ("movnt", "vmovnt", "maskmovdqu", "vmaskmovdqu")
# With a count of zero in a register, these leave the flags as they were.
_MAY_KEEP_FLAGS = ("shl", "sal", "shr", "sar", "rol", "ror", "rcl", "rcr", "cmps", "scas")
_MAY_KEEP_RESULT = ("bsf", "bsr")


class Effects(NamedTuple):
    address: Address | None  # of an access that the caches are simulated for
    kind: int
    size: int  # of that access; of a gather or a string move, of one element
    written: frozenset[int]  # whole registers, as are the next two
    read: frozenset[int]
    overwritten: frozenset[int]  # so that their earlier values do not matter
    flags_read: int
    flags_set: int
    mask: int  # the mask register whose active lanes are counted, if any
    lanes: int
    is_gather: bool
    is_string: bool


@lru_cache(maxsize=2**16)
def effects_of(code: bytes) -> Effects:
    instruction = Decoder(64, code).decode()
    info, name = info_of(instruction), mnemonic_of(instruction)
    uses = [(RegisterExt.full_register(x.register), x) for x in info.used_registers()]
    written = frozenset(whole for whole, use in uses if use.access in WRITES)
    read = frozenset(
        whole
        for whole, use in uses
        if use.access != OpAccess.WRITE
        or RegisterExt.size(use.register) < 4
        or name in _MAY_KEEP_RESULT
    )
    flags_set = instruction.rflags_modified & STATUS_FLAGS
    if name.startswith(_MAY_KEEP_FLAGS) and instruction.op1_kind != OpKind.IMMEDIATE8:
        flags_set = 0
    operand = next(
        (n for n in range(instruction.op_count) if instruction.op_kind(n) == OpKind.MEMORY), None
    )
    access = OpAccess.NO_MEM_ACCESS if operand is None else info.op_access(operand)
    size = MemorySizeExt.size(instruction.memory_size)
    kind = (
        READ if access not in WRITES else NON_TEMPORAL if name.startswith(_NON_TEMPORAL) else WRITE
    )
    is_accessed = access not in (OpAccess.NO_MEM_ACCESS, OpAccess.NONE) and size
    address = (
        _address(instruction)
        if is_accessed and instruction.flow_control == FlowControl.NEXT
        else None
    )
    is_string = instruction.is_string_instruction and instruction.has_rep_prefix
    work = x86_work(code) if instruction.op_mask and not instruction.is_vsib else None
    lanes = work.mask_lanes if work else 0
    return Effects(
        *(address, kind, min(size, 64), written, read, written - read),
        *(instruction.rflags_read & STATUS_FLAGS, flags_set),
        mask=instruction.op_mask if lanes else Register.NONE,
        lanes=lanes,
        is_gather=bool(address and instruction.is_vsib),
        is_string=is_string and name.startswith(("movs", "stos")),
    )


def _address(instruction: Any) -> Address | None:
    """None for a place that never moves, which is taken to stay in L1."""
    base, index = instruction.memory_base, instruction.memory_index
    if instruction.segment_prefix == Register.FS or base == Register.RIP:
        return None
    if not index and base in (Register.NONE, Register.RSP):
        return None
    if RegisterExt.is_gpr32(base) or RegisterExt.is_gpr32(index) or index == Register.AL:
        return None
    displacement = signed(instruction.memory_displacement)
    return base, index, instruction.memory_index_scale, displacement
