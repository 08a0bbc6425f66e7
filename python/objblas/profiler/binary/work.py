"""The work of one instruction.

An add, subtract, multiply, divide or square root is one flop a lane, and a fused multiply-add two.
"""

from typing import NamedTuple


class InstructionWork(NamedTuple):
    bytes: int = 0  # loaded and stored together
    bits: int = 0  # of one lane, if it is arithmetic
    lanes: int = 0
    fused: bool = False
    divides: bool = False
    mask_lanes: int = 0  # how many bits of a mask choose among its flops and bytes

    @property
    def flops(self) -> int:
        return self.lanes * (1 + self.fused)
