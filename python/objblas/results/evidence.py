"""What shows each obstacle, as numbers and places. A `share` is of the loop's time, from 0 to 1."""

from enum import StrEnum, auto
from typing import NamedTuple

from ..model.levels import Level
from .dependences import Dependence, LoopName
from .job import RankSpread


class Resource(StrEnum):
    """What can limit a loop."""

    ARITHMETIC = "arithmetic"
    DIVIDER = "divider"
    CHAIN = "dependency chain"
    GATHERS = "gathers"
    ISSUE = "instruction issue"
    LOADS_AND_STORES = "loads and stores"
    L1 = "L1"
    L2 = "L2"
    L3 = "L3"
    DRAM = "DRAM"


class Unoptimised(NamedTuple):
    pass


class CoreBusy(NamedTuple):
    resource: Resource
    share: float  # that the resource needs


class WhyScalar(StrEnum):
    DEPENDENCE = auto()
    CALL = auto()
    UNKNOWN_LENGTH = auto()
    SCATTERED = auto()
    GUARDED_LOAD = auto()
    BRANCH = auto()
    FEW_TRIPS = auto()
    REDUCTION = auto()
    FLAGS = auto()
    OVERLAP = auto()
    NOT_INNERMOST = auto()
    NOT_SEEN = auto()


class ScalarLoop(NamedTuple):
    busy: CoreBusy
    reason: WhyScalar
    line: int = 0
    dependence: Dependence | None = None


class NarrowVectors(NamedTuple):
    busy: CoreBusy
    bits: int
    cpu_bits: int


class NearestLimit(NamedTuple):
    """For a loop that no limit explains."""

    resource: Resource
    share: float


class ChainKind(StrEnum):
    THROUGH_MEMORY = auto()
    RECURRENCE = auto()
    REDUCTION = auto()


class CarriedValue(NamedTuple):
    kind: ChainKind
    cycles: int  # that an iteration waits for it, or a vector of them
    is_vector: bool
    variable: str | None
    dependence: Dependence | None = None


class SameAddress(NamedTuple):
    line: int
    arrays: tuple[str, ...]
    repeating_share: float  # of its updates, which are to the element of the one before


class DividerBusy(NamedTuple):
    share: float
    has_roots: bool


class SubnormalOperands(NamedTuple):
    sample_share: float
    slowdown: float  # of a multiplication on this CPU


class FewTrips(NamedTuple):
    trips: float
    overhead_share: float  # of its instructions


class MathCalls(NamedTuple):
    share: float
    functions: tuple[str, ...]  # the hottest first


class AtRoof(NamedTuple):
    level: Level
    bytes: float
    share: float  # of that level's roof
    nearer_level: Level
    arrays: tuple[str, ...] = ()  # that have the traffic
    meeting_loop: LoopName | None = None  # that meets the data again
    is_one_pass: bool = False  # no loop of its own function does


class AccessKind(StrEnum):
    STRIDED = auto()
    INDEXED = auto()
    POINTER_CHASE = auto()
    IRREGULAR = auto()


class WastedLines(NamedTuple):
    kind: AccessKind
    used_bytes: int  # of each line
    stride_bytes: int | None


class Strides(NamedTuple):
    arrays: tuple[str, ...]
    line: int
    stride_bytes: int
    is_swap_worse: bool  # other arrays run along memory only in this order


class Misses(NamedTuple):
    """Of accesses that no prefetcher can foresee."""

    arrays: tuple[str, ...]
    line: int
    level: Level  # that serves most of the wait
    seconds: float  # of one miss there
    is_chase: bool
    tlb_share: float  # of those accesses, which miss the TLB too


class Straddles(NamedTuple):
    arrays: tuple[str, ...]
    straddling_share: float  # of its accesses


class Mispredictions(NamedTuple):
    lines: tuple[int, ...]  # the worst first
    missed_share: float  # of the worst one's outcomes
    seconds: float  # that each costs
    is_indirect: bool
    is_loop_end: bool


class TinyCalls(NamedTuple):
    functions: tuple[str, ...]
    instructions: float  # of one call
    caller: str  # a location, or the name of a library


class LibraryCalls(NamedTuple):
    share: float
    functions: tuple[str, ...]  # the hottest first


class GathersBusy(NamedTuple):
    share: float
    gather_cycles: float  # for an element, as is the next
    load_cycles: float


class UsesGathers(NamedTuple):
    """Their rate explains too little of the time to be its limit."""

    share: float


class SharedLine(NamedTuple):
    distance_bytes: int  # between two threads' stores


class FirstTouch(NamedTuple):
    share: float  # that the kernel spends on fresh pages


class RepeatedFaults(NamedTuple):
    share: float
    faults: int
    pages: int


class ThreadsWaiting(NamedTuple):
    share: float


class UnevenRanks(NamedTuple):
    spread: RankSpread


class FewThreads(NamedTuple):
    threads: int
    cpus: int


class BriefLine(NamedTuple):
    """A line of Python."""

    number: int
    executions: int
    seconds: float  # of one
    carried: str = ""  # a variable that its loop hands from one iteration to the next
    is_too_short_for_numba: bool = False  # the run is, though numba could compile the function


class Callbacks(NamedTuple):
    """pandas calls a lambda of the user's."""

    method: str
    line: int
    calls: int
    is_for_groups: bool


class InterpretedLines(NamedTuple):
    share: float  # in the interpreter
    hottest: BriefLine


class SmallCalls(NamedTuple):
    share: float  # in arithmetic
    hottest: BriefLine


class InterpreterElsewhere(NamedTuple):
    """In built-in functions, or in a library's own Python."""

    share: float


class Temporaries(NamedTuple):
    arrays: int
    largest_bytes: float
    level: Level
    moved_bytes: float
    share: float  # that this traffic needs


class FreshArrays(NamedTuple):
    share: float  # that the kernel spends on their pages
    arrays: int
    bytes: int
    are_made_once: bool


class SerialBlas(NamedTuple):
    share: float
    threads: int
    cpus: int
    allowed_threads: int  # as the library says; 0 if that is not known


Evidence = (
    Unoptimised
    | CoreBusy
    | ScalarLoop
    | NarrowVectors
    | NearestLimit
    | CarriedValue
    | DividerBusy
    | SubnormalOperands
    | FewTrips
    | MathCalls
    | AtRoof
    | WastedLines
    | Strides
    | Misses
    | Straddles
    | SameAddress
    | Mispredictions
    | TinyCalls
    | LibraryCalls
    | GathersBusy
    | UsesGathers
    | SharedLine
    | FirstTouch
    | RepeatedFaults
    | ThreadsWaiting
    | UnevenRanks
    | FewThreads
    | InterpretedLines
    | SmallCalls
    | Callbacks
    | InterpreterElsewhere
    | Temporaries
    | FreshArrays
    | SerialBlas
)
