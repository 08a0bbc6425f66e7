"""The work of one instruction.

An add, subtract, multiply, divide or square root is one flop a lane, and a fused multiply-add two.
A product of two small integers that is added to a sum is two operations as well.
"""

from typing import NamedTuple


class InstructionWork(NamedTuple):
    bytes: int = 0  # loaded and stored together
    bits: int = 0  # of one lane, if it is arithmetic
    lanes: int = 0
    fused: bool = False
    divides: bool = False
    mask_lanes: int = 0  # how many bits of a mask choose among its flops and bytes
    is_bf16: bool = False
    integer_bits: int = 0  # of each factor, if it sums products of integers
    products: int = 0
    sums_in_16_bits: bool = False  # so that a later instruction must widen them

    @property
    def flops(self) -> int:
        return self.lanes * (1 + self.fused)
