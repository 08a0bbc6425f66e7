"""What is in a loop's way, as data. Only `report` makes sentences of it.

A `share` is of the loop's time, from 0 to 1.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from .dependences import Independence, LoopName
from .evidence import Evidence


class Obstacle(StrEnum):
    """Its value is a row's `obstacle`."""

    MEMORY = "memory"
    CACHE = "cache"
    STRIDE = "stride"
    INDIRECT = "indirect"
    DEPENDENCY = "dependency"
    DIVISION = "division"
    SCALAR = "scalar"
    NARROW_VECTORS = "narrow vectors"
    UNFUSED = "unfused"
    SHORT_LOOP = "short loop"
    MATH_CALLS = "math calls"
    PAGE_FAULTS = "page faults"
    SUBNORMALS = "subnormals"
    FALSE_SHARING = "false sharing"
    SERIAL = "serial"
    IMBALANCE = "imbalance"
    COMPUTE = "compute"
    BRANCHES = "branches"
    MISS_LATENCY = "miss latency"
    CALLS = "calls"
    ALIGNMENT = "alignment"
    UNEXPLAINED = "unexplained"
    TEMPORARIES = "temporaries"
    SMALL_CALLS = "small calls"
    INTERPRETER = "interpreter"


class RemedyName(StrEnum):
    """The table in profiler/diagnose/remedies.py says what each takes."""

    OPTIMISE = auto()
    WIDER_VECTORS = auto()
    WIDEST_VECTORS = auto()
    TARGET_WITH_FMA = auto()
    CONTRACTION = auto()
    SIMD = auto()
    SPLIT_LOOP = auto()
    COUNT_FIRST = auto()
    PARTIAL_RESULTS = auto()
    INTERLEAVE = auto()
    LOCAL_VARIABLE = auto()
    SEPARATE_COPIES = auto()
    VECTOR_ROOTS = auto()
    RECIPROCAL = auto()
    VECTOR_MATH = auto()
    INLINE = auto()
    INLINE_CALLBACK = auto()
    ALLOCATE_ONCE = auto()
    SELECT = auto()
    GROUP_BY_TARGET = auto()
    FLUSH_SUBNORMALS = auto()
    CONSTANT_LENGTH = auto()
    UNROLL_AND_JAM = auto()
    BLOCKING = auto()
    INTERCHANGE = auto()
    TILING = auto()
    TRANSPOSE = auto()
    SPLIT_FIELDS = auto()
    ALIGN = auto()
    SORT_INDICES = auto()
    HUGE_PAGES = auto()
    PREFETCH = auto()
    STORE_IN_ORDER = auto()
    NO_GATHERS = auto()
    SEPARATE_LINES = auto()
    KEEP_MEMORY = auto()
    THREADS = auto()
    MORE_THREADS = auto()
    SCHEDULE = auto()
    WHOLE_ARRAYS = auto()
    STACK_CALLS = auto()
    COMPILE = auto()
    GROUP_METHODS = auto()
    WHOLE_COLUMNS = auto()
    PRODUCTS = auto()
    SLICES = auto()
    REUSE_ARRAYS = auto()
    BLAS_THREADS = auto()


class VectorLoop(NamedTuple):
    name: LoopName
    independence: Independence


class Target(NamedTuple):
    """What a remedy is applied to."""

    loop: LoopName | None = None
    outer_loop: LoopName | None = None
    lines: tuple[int, ...] = ()
    names: tuple[str, ...] = ()  # of arrays, or of functions
    size: int = 0  # in trips or in bytes, as the remedy needs
    independence: Independence | None = None  # of the loop whose order it changes
    is_uneven: bool = False  # that loop's iterations differ in length
    vector_loop: VectorLoop | None = None  # that must be told to keep its vectors
    condition: str = ""  # of the preprocessor, which its directive stands under


class Remedy(NamedTuple):
    """One of the table's, as it applies to one loop's build."""

    name: RemedyName
    flags: tuple[str, ...] = ()  # that the build lacks, as its compiler spells them
    environment: tuple[tuple[str, str], ...] = ()
    changes_rounding: bool = False
    is_for_numba: bool = False
    directive_flags: tuple[str, ...] = ()  # also lacking; they only let its directive take effect
    target: Target = Target()
    may_change_rounding: bool = False  # as when the compiler then fuses other multiply-adds
    needs_only_flags: bool = False  # a build showed that its directive can be left out


class BuildCheck(NamedTuple):
    """What a private build with a remedy's flags did to the loop."""

    flags: tuple[str, ...]
    has_worked: bool
    remark: str  # of the compiler


class Finding(NamedTuple):
    obstacle: Obstacle
    evidence: Evidence
    remedy: Remedy | None = None
    gain: float | None = None  # how many times faster the loop would run, if that can be said
    is_next_limit_close: bool = False  # and so no remedy would gain much
    share: float = 0  # that the obstacle explains
    build_check: BuildCheck | None = None

    @property
    def stake(self) -> float:
        """The share of the loop's time that is to be won."""
        return 1 - 1 / self.gain if self.gain else self.share
