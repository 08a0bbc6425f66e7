"""The work and the flow of AArch64 instructions."""

import re
from collections.abc import Iterator
from functools import lru_cache

import capstone

from ..operation import Operation
from ..work import InstructionWork

_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}
_ARITHMETIC = re.compile(
    r"f(?:(ml[as]|n?m(?:add|sub)|cmla|recps|rsqrts)|(div|sqrt)|c?addp?|sub|abd|n?mulx?|recpe|rsqrte)"
)
_REGISTER = re.compile(r"v\d+\.(\d*)([bhsd])|([bhsdqwx])(?:\d+|zr)")
_FLOWS = {"b": "jump", "br": "switch", "bl": "call", "blr": "call", "ret": "stop", "udf": "stop"}
_BRANCHES = ("b.", "cbz", "cbnz", "tbz", "tbnz")
_SYSTEM_CALL = b"\x01\x00\x00\xd4"  # svc 0
_DECODER = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


@lru_cache(maxsize=2**17)
def work_of(code: bytes) -> InstructionWork | None:
    for _, _, mnemonic, operands in _DECODER.disasm_lite(code, 0, 1):
        return _work(mnemonic, operands)
    return None


def has_arithmetic(code: bytes) -> bool:
    return any(_work(name, operands).flops for _, name, operands in _decoded(code, 0))


def has_fused_arithmetic(code: bytes) -> bool:
    return any(_work(name, operands).fused for _, name, operands in _decoded(code, 0))


def ends_with_system_call(code: bytes) -> bool:
    return code.endswith(_SYSTEM_CALL)


def frame_pointer_of(code: bytes) -> int | None:
    """Registers are not followed on Arm."""
    return None


def decode_operations(code: bytes, start: int) -> list[Operation]:
    """With their flow and their work, but not the registers that they use."""
    return [_operation(*instruction) for instruction in _decoded(code, start)]


def _decoded(code: bytes, start: int) -> Iterator[tuple[int, str, str]]:
    """Each instruction's address, mnemonic and operands."""
    for offset in range(0, len(code) - 3, 4):
        decoded = next(_DECODER.disasm_lite(code[offset : offset + 4], start + offset), None)
        _, _, name, operands = decoded or (0, 0, "udf", "")
        yield start + offset, name, operands


def _operation(address: int, name: str, operands: str) -> Operation:
    flow = "branch" if name.startswith(_BRANCHES) else _FLOWS.get(name, "next")
    target = int(operands.rpartition("#")[2], 0) if flow in ("branch", "jump") else None
    work = _work(name, operands)
    kind = "fma" if work.fused else "add" if work.flops else "integer"
    return Operation(address, address + 4, f"{name} {operands}", flow, target, kind, work)


def _work(mnemonic: str, operands: str) -> InstructionWork:
    # The registers before the address, each as its lanes and their size.
    before = re.split(r", \[", operands)[0]
    registers = [
        (int(lanes or 1), _BYTES[size or scalar])
        for lanes, size, scalar in _REGISTER.findall(before)
    ]
    if registers and (found := _ARITHMETIC.fullmatch(mnemonic)):
        return InstructionWork(
            0, 8 * registers[0][1], registers[0][0], bool(found[1]), bool(found[2])
        )
    if not mnemonic.startswith(("ld", "st", "cas", "swp")):
        return InstructionWork()
    if re.fullmatch(r"ld\dr", mnemonic):  # one element, to every lane
        return InstructionWork(sum(size for _, size in registers))
    if not re.search(r"^(ld|st)\d|p(sw)?$", mnemonic):  # neither a list nor a pair
        registers = registers[-1:]
    narrow = re.search(r"[bh]$|(?<=s)w$", mnemonic)
    return InstructionWork(
        sum(_BYTES[narrow[0]] if narrow else lanes * size for lanes, size in registers)
    )
