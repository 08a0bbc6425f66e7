"""The work of an AArch64 instruction."""

import re

import capstone

from .operation import Operation
from .work import InstructionWork

_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}
_ARITHMETIC = re.compile(
    r"f(?:(ml[as]|n?m(?:add|sub)|cmla|recps|rsqrts)|(div|sqrt)|c?addp?|sub|abd|n?mulx?|recpe|rsqrte)"
)
_REGISTER = re.compile(r"v\d+\.(\d*)([bhsd])|([bhsdqwx])(?:\d+|zr)")
_FLOWS = {"b": "jump", "br": "switch", "bl": "call", "blr": "call", "ret": "stop", "udf": "stop"}
_DECODER = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


def arm_work(code: bytes) -> InstructionWork | None:
    for _, _, mnemonic, operands in _DECODER.disasm_lite(code, 0, 1):
        return _work(mnemonic, operands)
    return None


def arm_operations(code: bytes, start: int) -> list[Operation]:
    """With their flow and their work, but not the registers that they use."""
    found = []
    for offset in range(0, len(code) - 3, 4):
        decoded = next(_DECODER.disasm_lite(code[offset : offset + 4], start + offset), None)
        _, _, name, operands = decoded or (0, 0, "udf", "")
        flow = (
            "branch" if name.startswith(("b.", "cbz", "cbnz", "tbz", "tbnz")) else _FLOWS.get(name)
        )
        target = int(operands.rpartition("#")[2], 0) if flow in ("branch", "jump") else None
        work, place = _work(name, operands), (start + offset, start + offset + 4)
        kind = "fma" if work.fused else "add" if work.flops else "integer"
        found.append(Operation(*place, f"{name} {operands}", flow or "next", target, kind, work))
    return found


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
