"""Where AArch64 calls and jumps lead: to a function, or through a stub to the loader's slot."""

import struct

from ..elf import Binary
from .decoding import decode_operations

_BRANCH_AND_LINK = 0b100101  # the top six bits of a `bl`
_BRANCH = 0b000101
_LANDING_PAD = 0xD503245F  # bti c
_PAGE = 4096


def call_target(binary: Binary, return_address: int) -> int:
    return _target(binary, return_address, (_BRANCH_AND_LINK,))


def jumps_out(code: bytes, start: int) -> list[tuple[int, int]]:
    jumps = (x for x in decode_operations(code, start) if x.flow in ("jump", "branch", "switch"))
    return [(x.end, x.target or 0) for x in jumps if not 0 <= (x.target or 0) - start < len(code)]


def constant_argument(code: bytes, start: int, number: int) -> int | None:
    """Registers are not followed on Arm."""
    return None


def _target(binary: Binary, address: int, opcodes: tuple[int, ...]) -> int:
    """Of the instruction before that address."""
    instruction = int.from_bytes(binary.read(address - 4, 4), "little")
    return address - 4 + 4 * _signed(instruction, 26) if instruction >> 26 in opcodes else 0


def import_slot(binary: Binary, address: int) -> int:
    """A stub has an `adrp` of the slot's page, and an `ldr` from within that page."""
    stub = _target(binary, address, (_BRANCH_AND_LINK, _BRANCH))
    if not stub:
        return 0
    words = struct.unpack("<3I", binary.read(stub, 12).ljust(12, b"\0"))
    adrp, ldr = words[1:] if words[0] == _LANDING_PAD else words[:2]
    pages_away = _signed(adrp >> 3 & ~3 | adrp >> 29 & 3, 21)
    offset_in_page = 8 * (ldr >> 10 & 0xFFF)
    return int((stub // _PAGE + pages_away) * _PAGE + offset_in_page)


def _signed(word: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (word % (1 << bits) ^ sign) - sign
