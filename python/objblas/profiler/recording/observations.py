"""What was seen in the windows of the counted run, in which each access and branch was followed.

An instruction is given by its function's number in the recording, and its address.
"""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

Instruction = tuple[int, int]


class ObservedLoop(NamedTuple):
    function: int
    blocks: list[int]  # the starts of those that ran
    iterations: int
    most_in_a_row: int  # iterations of one start
    whole_runs: int  # starts that were seen from beginning to end
    fewest_trips: int  # of those, as is the next
    most_trips: int
    has_blind_spots: bool  # it ran code whose accesses were not seen


class ObservedBlock(NamedTuple):
    start: Instruction
    last: int  # the address of its last instruction
    runs: int
    predicted: int  # times that the simulated predictor said where it would go
    mispredicted: int


class Step(NamedTuple):
    """How an address moves from one iteration of a machine loop to the next."""

    loop: int  # which of the observed ones
    bytes: int | None  # none if it follows no rule
    # In a triangular nest, an iteration's last address moves otherwise than its first.
    last_bytes: int | None = None


class ObservedAccess(NamedTuple):
    instruction: Instruction
    writes: bool
    times: int
    straddles: int  # of two cache lines
    jumps: int  # that no prefetcher could foresee
    rises: int  # to a higher address
    tlb_misses: int  # simulated, with pages of 4 KiB
    steps: list[Step]  # from the innermost loop
    first_address: int | None  # only where all steps are steady, since others may reveal data
    lone_share: float = 1  # of the cache lines that it was first to use: those in no stream


class DependenceKind(StrEnum):
    READ_AFTER_WRITE = auto()
    WRITE_AFTER_READ = auto()
    WRITE_AFTER_WRITE = auto()


class ObservedDependence(NamedTuple):
    kind: DependenceKind
    loop: int  # whose different iterations met at one address
    earlier: Instruction
    later: Instruction
    times: int
    adjacent: int  # in successive iterations
    misplaced: int  # in different iterations of the innermost loop too


@dataclass
class Observations:
    loops: list[ObservedLoop] = field(default_factory=list)
    blocks: list[ObservedBlock] = field(default_factory=list)
    accesses: list[ObservedAccess] = field(default_factory=list)
    dependences: list[ObservedDependence] = field(default_factory=list)
