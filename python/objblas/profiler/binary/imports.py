"""Which function of another file a call leads to, by the name that the caller knows it by."""

import re
import struct

from .elf import Binary

_X86_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", re.DOTALL)  # jmp [rip+...]
_X86_JUMP = re.compile(rb"\xe9(?=(....))", re.DOTALL)
_LONGEST_SCAN = 1024  # bytes
_ARM_LANDING = 0xD503245F  # bti c


def import_called_before(binary: Binary, address: int) -> str | None:
    """None if `address` is not where such a call returns to."""
    if binary.machine == "EM_AARCH64":
        return binary.imports.get(_arm_slot(binary, address))
    return binary.imports.get(
        (_generated_slot if binary.is_generated else _x86_slot)(binary, address)
    )


def _generated_slot(binary: Binary, address: int) -> int:
    """LLVM calls through a register, which the last `movabs` to it has filled."""
    prefix, opcode, operand = binary.read(address - 3, 3).ljust(3, b"\0")
    if opcode != 0xFF or operand & 0xF8 != 0xD0:
        return 0
    movabs = bytes([0x49 if prefix == 0x41 else 0x48, 0xB8 | operand & 7])
    slots = (x for x in binary.imports if x < address and binary.read(x - 2, 2) == movabs)
    return max(slots, default=0)


def _x86_slot(binary: Binary, address: int) -> int:
    call = binary.read(address - 6, 6)
    target = address + int.from_bytes(call[2:], "little", signed=True)
    if call[:2] == b"\xff\x15":
        return target
    if call[1:2] != b"\xe8":
        return 0
    if slot := _slot_of_stub(binary, target):
        return slot
    # A function that ends by jumping to a library leaves only its own caller on the stack.
    start, end = binary.function_at(target) or (0, 0)
    code = (
        binary.read(start, end - start) if start == target and end - start < _LONGEST_SCAN else b""
    )
    jumps = (
        start + x.start() + 5 + int.from_bytes(x[1], "little", signed=True)
        for x in _X86_JUMP.finditer(code)
    )
    slots = {_slot_of_stub(binary, jump) for jump in jumps} - {0}
    return slots.pop() if len(slots) == 1 else 0


def _slot_of_stub(binary: Binary, address: int) -> int:
    stub = _X86_STUB.match(binary.read(address, 11))
    return address + stub.end() + int.from_bytes(stub[1], "little", signed=True) if stub else 0


def _arm_slot(binary: Binary, address: int) -> int:
    """A `bl` leads to an `adrp` of the slot's page, and an `ldr` from within it."""
    call = int.from_bytes(binary.read(address - 4, 4), "little")
    if call >> 26 != 0b100101:
        return 0
    target = address - 4 + 4 * _signed(call, 26)
    words = struct.unpack("<3I", binary.read(target, 12).ljust(12, b"\0"))
    page, load = words[1:] if words[0] == _ARM_LANDING else words[:2]
    pages = _signed(page >> 3 & ~3 | page >> 29 & 3, 21)
    return int((target // 4096 + pages) * 4096 + 8 * (load >> 10 & 0xFFF))


def _signed(word: int, bits: int) -> int:
    return (word % (1 << bits) ^ 1 << bits - 1) - (1 << bits - 1)
