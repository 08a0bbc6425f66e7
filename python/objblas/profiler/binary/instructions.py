"""What one machine instruction does: its flops, and the bytes that it loads or stores.

An add, subtract, multiply, divide or square root is one flop a lane, and a fused multiply-add two.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import capstone


class InstructionWork(NamedTuple):
    bytes: int = 0  # read once, or written once
    bits: int = 0  # of one lane, if it is arithmetic
    lanes: int = 0
    fused: bool = False
    divides: bool = False

    @property
    def flops(self) -> int:
        return self.lanes * (1 + self.fused)


def work_of(machine: str, code: bytes) -> InstructionWork | None:
    """None where it cannot be decoded."""
    decoder, meaning = _decoder(machine)
    for _, _, mnemonic, operands in decoder.disasm_lite(code, 0, 1):
        return meaning(mnemonic.split()[-1], operands)  # the last word, after any prefix
    return None


@cache
def _decoder(machine: str) -> tuple[Any, Callable[[str, str], InstructionWork]]:
    if machine == "EM_AARCH64":
        return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM), _arm
    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64), _x86


_X86_BYTES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "tbyte": 10, "xword": 10}
_X86_BYTES |= {"xmmword": 16, "ymmword": 32, "zmmword": 64, "xmm": 16, "ymm": 32, "zmm": 64}
_SSE = re.compile(
    r"v?(?:(fn?m(?:add|sub|addsub|subadd)\d*|dp)|(div|sqrt)|h?add|h?sub|addsub|mul|rcp|rsqrt)([ps])([sd])"
)
_X87 = re.compile(r"fi?(?:add|subr?|mul|(divr?|sqrt))p?")
_GATHER = re.compile(r"vp?gather([dq])p?([dsq])")


def _x86(mnemonic: str, operands: str) -> InstructionWork:
    moved = sum(_X86_BYTES.get(size, 0) for size in re.findall(r"(\w+) ptr", operands))
    if mnemonic.startswith(("lea", "nop", "prefetch")):
        return InstructionWork(8 if mnemonic == "leave" else 0)
    if mnemonic in ("push", "pop", "call", "ret"):
        return InstructionWork(moved + 8)
    if gather := _GATHER.fullmatch(mnemonic):
        element = 8 if mnemonic.endswith(("pd", "q")) else 4
        index = re.findall(r"([xyz]mm)\d+[^[,]*\]", operands)[0]
        indices = _X86_BYTES[index] // (8 if gather[1] == "q" else 4)
        return InstructionWork(min(indices * element, _X86_BYTES[operands[:3]]))
    if found := _SSE.fullmatch(mnemonic):
        bits = 64 if found[4] == "d" else 32
        lanes = 8 * _X86_BYTES[operands[:3]] // bits if found[3] == "p" else 1
        return InstructionWork(moved, bits, lanes, bool(found[1]), bool(found[2]))
    if found := _X87.fullmatch(mnemonic):
        return InstructionWork(moved, 64, 1, False, bool(found[1]))
    return InstructionWork(moved)


_ARM_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}
_ARM_ARITHMETIC = re.compile(
    r"f(?:(ml[as]|n?m(?:add|sub)|cmla|recps|rsqrts)|(div|sqrt)|c?addp?|sub|abd|n?mulx?|recpe|rsqrte)"
)
_ARM_REGISTER = re.compile(r"v\d+\.(\d*)([bhsd])|([bhsdqwx])(?:\d+|zr)")


def _arm(mnemonic: str, operands: str) -> InstructionWork:
    # The registers before the address, each as its lanes and their size.
    before = re.split(r", \[", operands)[0]
    registers = [
        (int(lanes or 1), _ARM_BYTES[size or scalar])
        for lanes, size, scalar in _ARM_REGISTER.findall(before)
    ]
    if registers and (found := _ARM_ARITHMETIC.fullmatch(mnemonic)):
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
        sum(_ARM_BYTES[narrow[0]] if narrow else lanes * size for lanes, size in registers)
    )
