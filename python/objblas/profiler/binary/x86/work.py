"""The work of an x86-64 instruction."""

import re
from functools import lru_cache
from typing import Any

from iced_x86 import Decoder, InstructionInfoFactory, MemorySizeExt, Mnemonic, OpAccess, RegisterExt

from ..work import InstructionWork

_NAMES: dict[int, str] = {
    value: name.lower() for name, value in vars(Mnemonic).items() if name.isupper()
}
_ARITHMETIC = re.compile(
    r"v?(?:(fn?m(?:add|sub|addsub|subadd)\d*|dp)|(div|sqrt)|h?add|h?sub|addsub|mul|r(?:cp|sqrt)\d*)"
    r"([ps])([sdh])"
)
_X87 = re.compile(r"fi?(?:add|subr?|mul|(divr?|sqrt))p?")
# By the bits of a factor.
_INTEGER_PRODUCTS = {
    8: re.compile(r"v?pmaddubsw|vpdpb[su][su]ds?|tdpb[su][su]d"),
    16: re.compile(r"v?pmaddwd|vpdpw[su][su]ds?"),
}
_FACTOR_BITS = {
    value: bits
    for value, name in _NAMES.items()
    for bits, pattern in _INTEGER_PRODUCTS.items()
    if pattern.fullmatch(name)
}
_WITH_FLOPS = {
    value
    for value, name in _NAMES.items()
    if _ARITHMETIC.fullmatch(name) or _X87.fullmatch(name) or re.fullmatch("[vt]dp.+16ps", name)
}
_WITH_ARITHMETIC = _WITH_FLOPS | _FACTOR_BITS.keys()
_FUSED = {value for value in _WITH_FLOPS if _NAMES[value].startswith(("vfm", "vfnm"))}
_BITS = {"h": 16, "s": 32, "d": 64}
_UNTOUCHED = (OpAccess.NONE, OpAccess.NO_MEM_ACCESS)
_BOTH_WAYS = (OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, *_BOTH_WAYS)
READS = (OpAccess.READ, OpAccess.COND_READ, *_BOTH_WAYS)
TILE_MOVES = ("tileloadd", "tileloaddt1", "tilestored")
_SYSTEM_CALL = b"\x0f\x05"
_INFO = InstructionInfoFactory()


def mnemonic_of(instruction: Any) -> str:
    return _NAMES[instruction.mnemonic]


def info_of(instruction: Any) -> Any:
    """The registers and memory that it uses, and how."""
    return _INFO.info(instruction)


def signed(value: int) -> int:
    """The decoder gives displacements and constants as unsigned 64-bit numbers."""
    return (value + 2**63) % 2**64 - 2**63


def element_bytes_of(instruction: Any) -> int:
    return int(MemorySizeExt.element_size(instruction.memory_size))


def gather_lanes(instruction: Any) -> int:
    """Of a gather or a scatter: the fewer of its indices and its elements."""
    data = instruction.op0_register or instruction.op1_register
    indices = RegisterExt.size(instruction.memory_index) // (4 if instruction.is_vsib32 else 8)
    return int(min(indices, RegisterExt.size(data) // element_bytes_of(instruction) or indices))


def guarded_lanes(code: bytes) -> tuple[int, int]:
    """The lanes of an AVX masked move, or 0; and the instruction's length."""
    instruction = Decoder(64, code).decode()
    is_masked = mnemonic_of(instruction).startswith(("vmaskmovp", "vpmaskmov"))
    return MemorySizeExt.element_count(instruction.memory_size) if is_masked else 0, instruction.len


def has_arithmetic(code: bytes) -> bool:
    return any(each.mnemonic in _WITH_ARITHMETIC for each in Decoder(64, code))


def has_fused_arithmetic(code: bytes) -> bool:
    return any(each.mnemonic in _FUSED for each in Decoder(64, code))


def ends_with_system_call(code: bytes) -> bool:
    return code.endswith(_SYSTEM_CALL)


@lru_cache(maxsize=2**17)
def work_of(code: bytes) -> InstructionWork | None:
    instruction = Decoder(64, code).decode()
    if instruction.is_invalid:
        return None
    name = mnemonic_of(instruction)
    moved = _bytes_moved(instruction)
    register_bits = 8 * RegisterExt.size(instruction.op0_register)
    if found := _ARITHMETIC.fullmatch(name):
        bits = _BITS[found[4]]
        lanes = register_bits // bits if found[3] == "p" else 1
        return InstructionWork(moved, bits, lanes, bool(found[1]), bool(found[2]), lanes)
    if found := _X87.fullmatch(name):
        return InstructionWork(moved, 64, 1, False, bool(found[1]))
    if name == "vdpbf16ps":  # two products for each lane of the sum
        return InstructionWork(
            moved, 16, register_bits // 16, True, False, register_bits // 32, True
        )
    if name in ("tdpbf16ps", "tdpfp16ps"):  # on whole tiles, as libraries configure them
        return InstructionWork(0, 16, 16 * 16 * 32, True, is_bf16="bf16" in name)
    if bits := _FACTOR_BITS.get(instruction.mnemonic, 0):
        products = 16 * 16 * 64 if name.startswith("tdp") else register_bits // bits
        return InstructionWork(
            moved, integer_bits=bits, products=products, sums_in_16_bits=name.endswith("ubsw")
        )
    is_masked_move = moved and name.startswith(("vmov", "vexpand", "vcompress"))
    lanes = MemorySizeExt.element_count(instruction.memory_size) if is_masked_move else 0
    return InstructionWork(moved, mask_lanes=lanes)


def _bytes_moved(instruction: Any) -> int:
    if instruction.is_vsib:
        return gather_lanes(instruction) * element_bytes_of(instruction)
    if mnemonic_of(instruction).startswith(("prefetch", "clflush", "clwb")):
        return 0
    return sum(
        (MemorySizeExt.size(used.memory_size) or MemorySizeExt.size(instruction.memory_size))
        * (2 if used.access in _BOTH_WAYS else 1)
        for used in info_of(instruction).used_memory()
        if used.access not in _UNTOUCHED
    )
