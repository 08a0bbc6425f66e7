"""One instruction of any CPU, as far as loops and their dependencies need it.

A register is a number. 0 is none, and the general registers count from 1, in the order that the
sampler saves them in. The numbers of all others mean nothing outside their instruction set.
"""

from typing import NamedTuple

from .work import InstructionWork

LOADED = -1  # in place of a register: the value that comes from memory
FLAGS = -2
LONGEST_INSTRUCTION = 15  # bytes


class MemoryUse(NamedTuple):
    """The address is base + scale * scaled + displacement."""

    base: int
    scaled: int
    scale: int
    displacement: int
    size: int
    reads: bool
    writes: bool
    is_on_stack: bool


class LinearResult(NamedTuple):
    """An integer result that is a constant, plus registers times factors."""

    constant: int
    terms: tuple[tuple[int, int], ...]  # each is a register or LOADED, and its factor


class Operation(NamedTuple):
    address: int
    end: int
    text: str
    # next, call, branch (which may fall through), jump, switch (a jump through a register) or stop
    flow: str = "next"
    target: int | None = None
    # add, multiply, fma, divide, root, gather, shuffle, move, atomic, integer or integer_multiply
    kind: str = "integer"
    work: InstructionWork = InstructionWork()
    reads: frozenset[int] = frozenset()  # whole registers, without those of an address
    writes: frozenset[int] = frozenset()
    memory: MemoryUse | None = None
    addend: int = 0  # the register that a fused multiply-add adds to
    vectors: frozenset[int] = frozenset()  # which vector registers it uses, counted from 0
    linear: LinearResult | None = None
    selects: bool = False  # it only compares, or passes on one of its inputs, as a maximum does
    # Of `reads`, those that only fill lanes which the program does not use.
    merges: frozenset[int] = frozenset()
    combines: str = ""  # how a sum or its like could use it: add, multiply, and, or, xor or extreme
    rearranges: bool = False  # it only moves lanes about
    divisor: int = 0  # a register, or LOADED
    packed_bytes: int = 0  # the width of a vector instruction, on integers too
    integer_lanes: int = 0  # on which it does arithmetic or logic, shifts or compares
    element_bytes: int = 0  # of its operand in memory
    hides_accesses: bool = False  # it has many addresses, as a gather or a string move has
    target_vector_bytes: int = 16  # its encoding shows that the compiler could use vectors so wide
