"""Where x86-64 calls and jumps lead: to a function, or through a stub to a slot of the loader's."""

import re

from iced_x86 import Decoder, FlowControl, OpKind, Register

from ..elf import Binary
from .operations import decode_operations, register_number

# A landing pad, mold's number for the entry, and then jmp [rip+...].
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb....)?\xf2?\xff\x25(....)", re.DOTALL)
_LONGEST_STUB = 17
_THROUGH_SLOT = (b"\xff\x15", b"\xff\x25")
_DIRECT_CALL = b"\xe8"
_DIRECT_JUMP = b"\xe9"
_JUMPS = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CONDITIONAL_BRANCH)
_ARGUMENTS = (Register.RDI, Register.RSI, Register.RDX, Register.RCX)


def import_slot(binary: Binary, address: int) -> int:
    if binary.is_generated:
        return _slot_in_generated_code(binary, address)
    call = binary.read(address - 6, 6)
    target = address + _displacement(call[2:])
    if call[:2] in _THROUGH_SLOT:
        return target
    return _slot_of_stub(binary, target) if call[1:2] in (_DIRECT_CALL, _DIRECT_JUMP) else 0


def call_target(binary: Binary, return_address: int) -> int:
    call = binary.read(return_address - 5, 5)
    return return_address + _displacement(call[1:]) if call.startswith(_DIRECT_CALL) else 0


def jumps_out(code: bytes, start: int) -> list[tuple[int, int]]:
    found = []
    for each in Decoder(64, code, ip=start):
        if each.flow_control in _JUMPS and each.op0_kind == OpKind.NEAR_BRANCH64:
            if not start <= each.near_branch_target < start + len(code):
                found.append((each.next_ip, each.near_branch_target))
        elif each.flow_control == FlowControl.INDIRECT_BRANCH:
            found.append((each.next_ip, 0))
    return found


def constant_argument(code: bytes, start: int, number: int) -> int | None:
    register = register_number(_ARGUMENTS[number])
    for each in reversed(decode_operations(code, start)[:-1]):
        if register not in each.writes:
            continue
        if not each.linear:
            return None
        terms = [term for term in each.linear.terms if term[0]]
        if not terms:
            return each.linear.constant
        register, factor = terms[0]
        if each.linear.constant or factor != 1 or len(terms) > 1:
            return None
    return None


def _slot_in_generated_code(binary: Binary, return_address: int) -> int:
    """LLVM calls through a register, which the last `movabs` to it has filled."""
    prefix, opcode, operand = binary.read(return_address - 3, 3).ljust(3, b"\0")
    if opcode != 0xFF or operand & 0xF8 != 0xD0:
        return 0
    movabs = bytes([0x49 if prefix == 0x41 else 0x48, 0xB8 | operand & 7])
    earlier = (slot for slot in binary.imports if slot < return_address)
    return max((slot for slot in earlier if binary.read(slot - 2, 2) == movabs), default=0)


def _slot_of_stub(binary: Binary, address: int) -> int:
    stub = _STUB.match(binary.read(address, _LONGEST_STUB))
    return address + stub.end() + _displacement(stub[1]) if stub else 0


def _displacement(field: bytes) -> int:
    return int.from_bytes(field, "little", signed=True)
