"""x86-64 code as operations."""

from typing import Any

from iced_x86 import (
    Decoder,
    FlowControl,
    Formatter,
    FormatterSyntax,
    MemorySizeExt,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from .instructions import work_of
from .operation import FLAGS, LOADED, MemoryUse, Operation
from .work import InstructionWork
from .x86 import WRITES, info_of, mnemonic_of, signed

_FLOWS = {
    FlowControl.CALL: "call",
    FlowControl.INDIRECT_CALL: "call",
    FlowControl.CONDITIONAL_BRANCH: "branch",
    FlowControl.UNCONDITIONAL_BRANCH: "jump",
    FlowControl.INDIRECT_BRANCH: "switch",
    FlowControl.RETURN: "stop",
    FlowControl.EXCEPTION: "stop",
}
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_ADDEND_OPERAND = {"231": 0, "132": 1, "213": 2}
_FORMATTER = Formatter(FormatterSyntax.INTEL)
_FORMATTER.hex_prefix, _FORMATTER.hex_suffix, _FORMATTER.uppercase_hex = "0x", "", False
_FORMATTER.branch_leading_zeros = _FORMATTER.show_branch_size = False
_FORMATTER.space_after_operand_separator = True


def x86_operations(code: bytes, start: int) -> list[Operation]:
    return [
        _operation(each, code[each.ip - start : each.next_ip - start])
        for each in Decoder(64, code, ip=start)
    ]


def _operation(instruction: Any, code: bytes) -> Operation:
    name, info = mnemonic_of(instruction), info_of(instruction)
    work, memory = work_of("EM_X86_64", code) or InstructionWork(), None
    reads: set[int] = set()
    for number in range(instruction.op_count):
        access = info.op_access(number)
        if instruction.op_kind(number) == OpKind.MEMORY and work.bytes:
            size = MemorySizeExt.size(instruction.memory_size)
            memory = MemoryUse(*_address(instruction), size, access in _READS, access in WRITES)
        elif instruction.op_kind(number) == OpKind.REGISTER and access in _READS:
            reads.add(RegisterExt.full_register(instruction.op_register(number)))
    used = [(RegisterExt.full_register(x.register), x.access) for x in info.used_registers()]
    if not memory:  # which takes in a lea's address, and registers that are only implied
        reads = {register for register, access in used if access in _READS}
    writes = {register for register, access in used if access in WRITES}
    vectors = frozenset(x - Register.ZMM0 for x in reads | writes if RegisterExt.is_zmm(x))
    if instruction.rflags_read:
        reads.add(FLAGS)
    if instruction.rflags_modified:
        writes.add(FLAGS)
    order = _ADDEND_OPERAND.get(name[-5:-2]) if work.fused else None
    return Operation(
        *(instruction.ip, instruction.next_ip, _FORMATTER.format(instruction)),
        flow=_FLOWS.get(instruction.flow_control, "next"),
        target=instruction.near_branch_target or None,
        kind=_kind(instruction, name, work, bool(vectors)),
        work=work,
        reads=frozenset(reads),
        writes=frozenset(writes),
        memory=memory,
        addend=0 if order is None else RegisterExt.full_register(instruction.op_register(order)),
        vectors=vectors,
        linear=None if vectors else _linear(instruction, name),
    )


def _kind(instruction: Any, name: str, work: InstructionWork, uses_vectors: bool) -> str:
    if instruction.is_vsib:
        return "gather"
    if instruction.has_lock_prefix:
        return "atomic"
    if work.divides:
        return "root" if "sqrt" in name else "divide"
    if work.flops:
        return "fma" if work.fused else "add" if "add" in name or "sub" in name else "multiply"
    if name.removeprefix("v").startswith(("mov", "broadcast", "nop")):
        return "move"
    if uses_vectors:
        return "shuffle"
    return "integer_multiply" if "mul" in name else "integer"


def _address(instruction: Any) -> tuple[int, int, int, int]:
    base, index = (
        RegisterExt.full_register(x) for x in (instruction.memory_base, instruction.memory_index)
    )
    displacement = signed(instruction.memory_displacement)
    return 0 if base == Register.RIP else base, index, instruction.memory_index_scale, displacement


def _linear(instruction: Any, name: str) -> tuple[int, int, tuple[tuple[int, int], ...]] | None:
    places, constant = [], 1 if name in ("inc", "dec") else None
    for number in range(instruction.op_count):
        if instruction.op_kind(number) == OpKind.REGISTER:
            places.append(RegisterExt.full_register(instruction.op_register(number)))
        elif instruction.op_kind(number) == OpKind.MEMORY:
            places.append(LOADED)
        elif OpKind.IMMEDIATE8 <= instruction.op_kind(number) <= OpKind.IMMEDIATE32TO64:
            constant = signed(instruction.immediate(number))
    if name == "cdqe":
        return Register.RAX, 0, ((Register.RAX, 1),)
    if name == "lea":
        base, index, scale, displacement = _address(instruction)
        return places[0], displacement, ((base, 1), (index, scale))
    if name in ("mov", "movsxd", "movzx", "movsx"):
        return places[0], constant or 0, tuple((place, 1) for place in places[1:])
    if name in ("add", "sub", "inc", "dec"):
        sign = 1 if name in ("add", "inc") else -1
        terms = ((places[0], 1), *((place, sign) for place in places[1:]))
        return places[0], sign * (constant or 0), terms
    if name in ("shl", "imul") and constant is not None:
        return places[0], 0, ((places[-1], constant if name == "imul" else 1 << constant % 64),)
    return None
