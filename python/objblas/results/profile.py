"""What the analysis of a program found, for a table or a page to show."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..base.text import joined, shortened
from .call_tree import CallNode, LibraryTotal, PlainBlas
from .dependences import Independence, LoopName
from .findings import Finding
from .job import JobSummary, RankSpread
from .row import Row

_LONGEST_NAME = 48
_SHARE_OF_A_TEAM = 0.05  # of the run. Threads that run for less do not say how it was launched


def overall_gain(gain: float, share: float) -> float:
    """Amdahl's law, for a part with that share of the time."""
    return 1 / (1 - min(1, share) + min(1, share) / gain)


class SourceText(NamedTuple):
    number: int
    text: str
    share: float  # of the region's time
    is_own: bool  # or else it is there for context


class InstructionText(NamedTuple):
    address: int
    text: str
    times: int | None
    share: float
    is_on_chain: bool


class LoopInNest(NamedTuple):
    name: LoopName
    independence: Independence


class AccessText(NamedTuple):
    arrays: tuple[str, ...]  # it is to one of them
    line: int
    steps: tuple[int | None, ...]  # in bytes, for each loop of the nest; none if it follows no rule
    bytes_l2: int = 0


class Nest(NamedTuple):
    loops: list[LoopInNest]  # from the innermost, across calls
    accesses: list[AccessText]  # those with most traffic first


@dataclass(eq=False)
class RegionReport:
    """A source loop, a line's call of a library, or what a function does outside its loops."""

    row: Row
    findings: list[Finding] = field(default_factory=list)  # the one to act on first comes first
    limits: dict[str, float] = field(default_factory=dict)  # the share of its time that each needs
    calls: dict[str, float] = field(default_factory=dict)  # the share of its time in each
    source: list[SourceText] = field(default_factory=list)
    instructions: list[InstructionText] = field(default_factory=list)
    call_locations: dict[str, str] = field(default_factory=dict)  # of `calls`, where known
    asleep_share: float = 0  # of its own time
    is_users: bool = True  # or else it is a library's, under Python
    nest: Nest | None = None
    integer_operations: int | None = None  # with those that count and address
    spread: RankSpread | None = None
    is_in_mpi: bool = False
    label: str = ""  # its function's name, as short as still tells it from the others'

    @property
    def is_diagnosed(self) -> bool:
        return bool(self.limits)

    @property
    def is_loop(self) -> bool:
        return self.row.scope == "loop"

    @property
    def share(self) -> float:
        """Of the run's time."""
        return self.row.time_share or 0

    @property
    def is_independent(self) -> bool | None:
        """Of a loop's iterations. None where too little was seen."""
        has_own_loop = self.is_loop and self.nest and self.nest.loops
        return self.nest.loops[0].independence.verdict if self.nest and has_own_loop else None

    @property
    def short_location(self) -> str:
        """Its file and line, without the folder; or a loop's offset in its function."""
        return (self.row.location or "").rpartition("/")[2] if self.row.scope else ""

    @property
    def name(self) -> str:
        return joined(
            "" if self.short_location.startswith("+") else " ",
            shortened(self.label or self.row.kernel, _LONGEST_NAME),
            self.short_location,
        )


@dataclass(eq=False)
class PythonReport(RegionReport):
    """A Python function of the user's, or one of its lines, with all the native work under it."""

    interpreter_share: float = 0  # of its own time
    lines: list["PythonReport"] = field(default_factory=list)  # the hottest first


@dataclass(eq=False)
class TorchReport(RegionReport):
    """A module of PyTorch's or an operator, with all that is under it."""

    depth: int = 0  # of a module, under the others


class GuessedBuild(NamedTuple):
    """The words of a command, before and after where more flags go."""

    before: list[str]
    after: list[str]


class TuneCommand(NamedTuple):
    program: str
    has_arguments: bool
    tries_flags: bool
    changes_rounding: bool
    build: GuessedBuild | None
    launcher: tuple[str, ...] = ()  # the words before the program


@dataclass
class ProgramProfile:
    title: str
    seconds: float
    sampled_share: float  # of the run, in which some thread was seen, on a CPU or asleep
    preempted_share: float
    counted_share: float | None
    status: int = 0  # of the timed run; negative for a signal
    ending: str = ""  # that in words
    diagnosed_share: float = 0  # of the time in which it worked
    warnings: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # one for each function
    regions: list[RegionReport] = field(default_factory=list)  # all of them, the hottest first
    findings: list[Finding] = field(default_factory=list)  # of the whole program
    python: list[PythonReport] = field(default_factory=list)  # the functions, the hottest first
    modules: list[TorchReport] = field(default_factory=list)  # each before those inside it
    operators: list[TorchReport] = field(default_factory=list)  # the hottest first
    overheads: dict[str, float] = field(default_factory=dict)  # shares of imports and compiling
    call_tree: CallNode | None = None  # a recording from before version 4 has no stacks
    libraries: list[LibraryTotal] = field(default_factory=list)
    plain_blas: PlainBlas | None = None
    job: JobSummary | None = None
    tune_command: TuneCommand | None = None  # that would test the settings and flags of remedies

    @property
    def cpus_used(self) -> int:
        if self.job:
            return self.job.ranks * self.job.threads
        busy = (x.row.threads or 1 for x in self.regions if x.share >= _SHARE_OF_A_TEAM)
        return max(busy, default=1)

    @property
    def flops(self) -> float:
        """On all hosts."""
        counted = sum(region.row.flops or 0 for region in self.regions)
        return counted * (self.job.hosts if self.job else 1)

    def python_rows(self, top: int) -> list[Row]:
        return [function.row for function in self.python[:top]]

    def line_rows(self, top: int) -> list[Row]:
        rows = (line.row for function in self.python for line in function.lines)
        return sorted(rows, key=lambda row: -(row.time_share or 0))[:top]

    def loops(self, top: int) -> list[Row]:
        return [region.row for region in self.regions if region.is_loop][:top]
