"""One instruction, as far as loops and their dependencies need it."""

from dataclasses import dataclass
from typing import NamedTuple

from .work import InstructionWork


class MemoryUse(NamedTuple):
    base: int  # registers go by the decoder's numbers, and 0 is none
    scaled: int
    scale: int
    displacement: int
    size: int
    reads: bool
    writes: bool


@dataclass(frozen=True, slots=True)
class Operation:
    address: int
    end: int
    text: str
    # next, call, branch (which may fall through), jump, switch (a jump through a register) or stop
    flow: str = "next"
    target: int | None = None
    # add, multiply, fma, divide, root, gather, shuffle, move, atomic, integer or integer_multiply
    kind: str = "integer"
    work: InstructionWork = InstructionWork()  # noqa: RUF009
    reads: frozenset[int] = frozenset()  # whole registers, without those of an address
    writes: frozenset[int] = frozenset()
    memory: MemoryUse | None = None
    addend: int = 0  # the register that a fused multiply-add adds to
    vectors: frozenset[int] = frozenset()  # the numbers of the vector registers that it uses
    # If its integer result is a sum: the register that gets it, a constant, and each term's
    # register and factor. LOADED stands for the value from memory.
    linear: tuple[int, int, tuple[tuple[int, int], ...]] | None = None

    @property
    def mnemonic(self) -> str:
        return self.text.partition(" ")[0]


LOADED = -1
FLAGS = -2
FIRST_GENERAL = 53  # the decoder's number for rax. The others follow, in the order of a snapshot
