"""x86-64 code as operations."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from iced_x86 import Decoder, FlowControl, Formatter, FormatterSyntax, OpKind, Register, RegisterExt

from ..operation import FLAGS, LOADED, LinearResult, MemoryUse, Operation
from ..work import InstructionWork
from .effects import Address, MemoryAccess, effects_of
from .work import element_bytes_of, mnemonic_of, signed, work_of

_FLOWS = {
    FlowControl.CALL: "call",
    FlowControl.INDIRECT_CALL: "call",
    FlowControl.CONDITIONAL_BRANCH: "branch",
    FlowControl.UNCONDITIONAL_BRANCH: "jump",
    FlowControl.INDIRECT_BRANCH: "switch",
    FlowControl.RETURN: "stop",
    FlowControl.EXCEPTION: "stop",
}
_SELECTING = re.compile("v?p?(mov|min|max|cmp|cmov)")
_MERGING = re.compile(r"v?(cvtu?s[isd]2s[sd]|(sqrt|round|rcp|rsqrt)s[sd]|movlp[sd])")
_REARRANGING = re.compile(r"v?p?(shuf|unpck|perm|extr|ins[er]|blend|broadcast|alignr|s[rl]ldq)")
_SCALAR = re.compile(r"v?(?!p).*(s[sdh]|si)|v?mov[dq]")
_COMBINING = {
    "add": re.compile(
        r"v?(h?add|sub)[sp][sdh]|v?p(add|sub)[bwdq]|add|sub|inc|dec|lea|adc|sbb|vfn?madd.*"
    ),
    "multiply": re.compile(r"v?mul[sp][sdh]|v?pmull[wdq]|imul"),
    "and": re.compile(r"and|v?pand[dq]?"),
    "or": re.compile(r"or|v?por[dq]?"),
    "xor": re.compile(r"xor|v?pxor[dq]?"),
    "extreme": re.compile(r"v?p?(min|max).*"),
}
_SCALAR_INTEGER = re.compile(
    r"add|adc|sub|sbb|inc|dec|neg|i?(mul|div)x?|andn?|x?or|not|(s[ah]|ro)[lr]x?|cmp|test|\w+cnt"
)
_PACKED_INTEGER = re.compile(
    r"v?p(andn?|x?or|add|sub|mul|madd|sad|avg|abs|min|max|cmp|s[lr][la])\w*?(?P<lane>[bwdq]?)"
)
_LANE_BYTES = {"b": 1, "w": 2, "d": 4, "q": 8}
_RESULTS_OF_A_CALL = (Register.RAX, Register.XMM0)
_ADDEND_OPERAND = {"231": 0, "132": 1, "213": 2}
_BRANCHES: dict[int, tuple[Any, ...]] = {}  # by the decoder's code
_FORMATTER = Formatter(FormatterSyntax.INTEL)
_FORMATTER.hex_prefix = "0x"
_FORMATTER.hex_suffix = ""
_FORMATTER.uppercase_hex = False
_FORMATTER.branch_leading_zeros = False
_FORMATTER.show_branch_size = False
_FORMATTER.space_after_operand_separator = True


@lru_cache(maxsize=1024)
def decode_operations(code: bytes, start: int) -> Sequence[Operation]:
    return [
        _operation_at(each.ip, code[each.ip - start : each.next_ip - start])
        for each in Decoder(64, code, ip=start)
    ]


@lru_cache(maxsize=2**18)
def _operation_at(address: int, code: bytes) -> Operation:
    if facts := _facts_anywhere(code):
        return Operation(address, address + len(code), *facts)
    instruction = Decoder(64, code, ip=address).decode()
    if instruction.op0_kind != OpKind.NEAR_BRANCH64:
        return _operation(instruction, code)
    # Branches are many, and all of one kind differ only in where they lead.
    if instruction.code not in _BRANCHES:
        _BRANCHES[instruction.code] = _operation(instruction, code)
    text = _FORMATTER.format(instruction)
    target = instruction.near_branch_target or None
    _, _, _, flow, _, *rest = _BRANCHES[instruction.code]
    return Operation(address, instruction.next_ip, text, flow, target, *rest)


@lru_cache(maxsize=2**17)
def _facts_anywhere(code: bytes) -> tuple[Any, ...] | None:
    """An operation without its addresses, unless its meaning depends on them."""
    instruction = Decoder(64, code).decode()
    if instruction.is_ip_rel_memory_operand or instruction.op0_kind == OpKind.NEAR_BRANCH64:
        return None
    return _operation(instruction, code)[2:]


def frame_pointer_of(code: bytes) -> int | None:
    sets_it = b"\x48\x89\xe5" in code[:32]  # mov rbp, rsp
    return register_number(Register.RBP) if sets_it else None


@cache
def register_number(register: int) -> int:
    """From the decoder's number to that of operation.py."""
    return int(RegisterExt.full_register(register) - Register.RAX + 1) if register else 0


def _operation(instruction: Any, code: bytes) -> Operation:
    name = mnemonic_of(instruction)
    text = _FORMATTER.format(instruction)
    effects = effects_of(code)
    work = work_of(code) or InstructionWork()
    reads = set(map(register_number, effects.inputs))
    writes = set(map(register_number, effects.written))
    if instruction.is_vsib:  # a gather keeps old lanes only where its mask is off, which is rare
        reads -= writes
    if instruction.rflags_read:
        reads.add(FLAGS)
    if instruction.rflags_modified:
        writes.add(FLAGS)
    if _FLOWS.get(instruction.flow_control) == "call":
        reads.discard(register_number(Register.RSP))
        writes = {FLAGS, *map(register_number, _RESULTS_OF_A_CALL)}
    registers = effects.inputs | effects.written
    vectors = frozenset(x - Register.ZMM0 for x in registers if RegisterExt.is_zmm(x))
    packed_bytes = _packed_bytes(name, text, effects.memory) if vectors else 0
    addend = 0
    if work.fused and name[-5:-2] in _ADDEND_OPERAND:
        addend = register_number(instruction.op_register(_ADDEND_OPERAND[name[-5:-2]]))
    return Operation(
        instruction.ip,
        instruction.next_ip,
        text,
        flow=_FLOWS.get(instruction.flow_control, "next"),
        target=instruction.near_branch_target or None,
        kind=_kind(instruction, name, work, bool(vectors)),
        work=work,
        reads=frozenset(reads),
        writes=frozenset(writes),
        memory=_memory_use(instruction, effects.memory) if effects.memory and work.bytes else None,
        addend=addend,
        vectors=vectors,
        linear=None if vectors else _linear(instruction, name),
        selects=bool(_SELECTING.match(name)),
        merges=_merged_registers(instruction, name),
        combines=_combining(name),
        rearranges=bool(_REARRANGING.match(name)),
        divisor=_divisor(instruction) if work.divides and "sqrt" not in name else 0,
        packed_bytes=packed_bytes,
        integer_lanes=_integer_lanes(name, packed_bytes),
        element_bytes=element_bytes_of(instruction) if effects.memory else 0,
        hides_accesses=instruction.is_vsib
        or instruction.is_string_instruction
        or effects.is_tile_move,
        target_vector_bytes=_target_vector_bytes(text) if vectors else 16,
    )


@cache
def _combining(name: str) -> str:
    return next((kind for kind, form in _COMBINING.items() if form.fullmatch(name)), "")


def _divisor(instruction: Any) -> int:
    last = instruction.op_count - 1
    is_loaded = instruction.op_kind(last) == OpKind.MEMORY
    return LOADED if is_loaded else register_number(instruction.op_register(last))


def _merged_registers(instruction: Any, name: str) -> frozenset[int]:
    if not _MERGING.fullmatch(name):
        return frozenset()
    first = int(name.startswith("v"))
    operands = range(first, instruction.op_count)
    merged, *others = (instruction.op_register(number) for number in operands)
    return frozenset() if merged in others else frozenset([register_number(merged)])


def _packed_bytes(name: str, text: str, memory: MemoryAccess | None) -> int:
    if _SCALAR.fullmatch(name) or (
        memory and memory.size <= 8 and "mov" in name and "x" not in name
    ):
        return 0
    return 64 if "zmm" in text else 32 if "ymm" in text else 16


@cache
def _integer_lanes(name: str, packed_bytes: int) -> int:
    """Logic on a whole vector counts as if on 32-bit lanes."""
    if not packed_bytes:
        return int(bool(_SCALAR_INTEGER.fullmatch(name)))
    found = _PACKED_INTEGER.fullmatch(name)
    return packed_bytes // _LANE_BYTES.get(found["lane"], 4) if found else 0


def _target_vector_bytes(text: str) -> int:
    """AVX's mnemonics start with a v. Compilers keep to 256 bits, unless the code shows more."""
    if "zmm" in text:
        return 64
    return 32 if text.startswith("v") else 16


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


def _memory_use(instruction: Any, access: MemoryAccess) -> MemoryUse:
    is_on_stack = instruction.memory_base == Register.RSP
    return MemoryUse(*_address(instruction), access.size, access.reads, access.writes, is_on_stack)


def _address(instruction: Any) -> Address:
    """The decoder has already added RIP to the displacement."""
    is_relative = instruction.memory_base == Register.RIP
    base = 0 if is_relative else register_number(instruction.memory_base)
    index = register_number(instruction.memory_index)
    return base, index, instruction.memory_index_scale, signed(instruction.memory_displacement)


def _linear(instruction: Any, name: str) -> LinearResult | None:
    operands = []
    constant = 1 if name in ("inc", "dec") else None
    for number in range(instruction.op_count):
        if instruction.op_kind(number) == OpKind.REGISTER:
            operands.append(register_number(instruction.op_register(number)))
        elif instruction.op_kind(number) == OpKind.MEMORY:
            operands.append(LOADED)
        elif OpKind.IMMEDIATE8 <= instruction.op_kind(number) <= OpKind.IMMEDIATE32TO64:
            constant = signed(instruction.immediate(number))
    if name == "cdqe":
        return LinearResult(0, ((register_number(Register.RAX), 1),))
    if name == "lea":
        base, index, scale, displacement = _address(instruction)
        return LinearResult(displacement, ((base, 1), (index, scale)))
    if name in ("mov", "movsxd", "movzx", "movsx"):
        return LinearResult(constant or 0, tuple((source, 1) for source in operands[1:]))
    if name in ("add", "sub", "inc", "dec"):
        sign = 1 if name in ("add", "inc") else -1
        terms = ((operands[0], 1), *((source, sign) for source in operands[1:]))
        return LinearResult(sign * (constant or 0), terms)
    if name in ("shl", "imul") and constant is not None:
        factor = constant if name == "imul" else 1 << constant % 64
        return LinearResult(0, ((operands[-1], factor),))
    return None
