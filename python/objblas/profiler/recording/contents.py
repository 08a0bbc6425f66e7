"""All that was seen of a program's run, as plain data. It can be analysed with the program gone.

Addresses are those that the linker gave, so they are the same in every run.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...host.topology import Topology
from ...launch.exit_status import ExitStatus
from ...results.parts import Configuration, Origin
from ..binary.functions import NUMBA
from ..binary.libraries import is_in_a_library_folder
from ..binary.source import Inlining, SourceLine
from .observations import Observations
from .rebuilds import Rebuild
from .statements import LoopStatement


class Executed(NamedTuple):
    """An instruction that ran. Its traffic takes in that of its block's other accesses through the
    same registers."""

    address: int
    times: int
    active_lanes: int | None = None  # over all those times, if it has a mask
    bytes_l1: int | None = None  # where its code does not show them, as for a gather
    bytes_l2: int = 0
    bytes_llc: int = 0
    dram_read: int = 0
    dram_written: int = 0

    def scaled(self, share: float) -> "Executed":
        if share == 1:
            return self
        counts: list[Any] = [None if x is None else round(share * x) for x in self[1:]]
        return Executed(self.address, *counts)

    def plus(self, other: "Executed") -> "Executed":
        counts: list[Any] = [
            None if a is None else a + (b or 0) for a, b in zip(self[1:], other[1:])
        ]
        return Executed(self.address, *counts)


@dataclass
class RecordedFunction:
    """As the compiler made it: one range of addresses."""

    file: int  # which of the recording's files
    start: int = 0
    symbol: str | None = None
    code: bytes = b""
    executed: list[Executed] = field(default_factory=list)
    why_not_counted: str | None = None
    imports: dict[int, str] = field(default_factory=dict)  # what it calls, by return address
    lines: list[SourceLine] = field(default_factory=list)
    inlinings: list[Inlining] = field(default_factory=list)
    source_name: str | None = None  # from the debug information, as is the next
    producer: str | None = None  # the compiler, and perhaps its flags


@dataclass
class RecordedFile:
    """An executable, a library, or an object file of numba's. Other code that was made at run time
    is in one with no path."""

    path: str
    machine: str = ""
    is_program: bool = False
    is_static: bool = False
    is_stripped: bool = False
    is_fortran: bool = False
    has_debug_info: bool = False
    compilers: str = ""  # what those that built it say of themselves
    stands_for: str | None = None  # in a stored file: the timed build, if this one was counted
    is_users_package: bool | None = None  # if it belongs to one of Python's

    @property
    def name(self) -> str:
        return (self.stands_for or self.path).rpartition("/")[2]

    @property
    def is_installed(self) -> bool:
        if self.is_users_package is None:
            return is_in_a_library_folder(self.path)
        return not self.is_users_package

    @property
    def is_generated(self) -> bool:
        return self.name in ("", NUMBA)


class PythonFunction(NamedTuple):
    file: str
    name: str
    first_line: int


IMPORTS = "(imports)"
COMPILING = "(compiling)"
PYTHON_OVERHEADS = (IMPORTS, COMPILING)  # a recording has each as a file, of one function


@dataclass
class PythonLine:
    """A line of the user's, with all the native work under it. It has one more entry for each
    module of PyTorch's that it was seen in."""

    function: PythonFunction
    number: int  # 0 stands for the function's lines that have no counts of their own
    executions: int | None = None  # none if it was not counted apart
    fresh_blocks: int = 0  # allocations of 128 KiB or more
    fresh_bytes: int = 0
    executed: dict[int, list[Executed]] = field(default_factory=dict)  # by recorded function
    module: str = ""  # its path from the outermost one, whose name has a hash after an @


# In place of a caller: the stack has no more frames, or they could not be found.
ROOT = -1
BROKEN_OFF = -2


class Frame(NamedTuple):
    """A call that a sample was under. It is native, or a line of Python. With neither, the frames
    further in are those of a child process."""

    caller: int  # an earlier frame
    function: int | None = None
    return_address: int = 0
    python_line: int | None = None


class Site(NamedTuple):
    """Where a thread was when it was sampled."""

    function: int
    address: int
    in_kernel: bool = False
    caller: int = BROKEN_OFF  # which of the frames
    python_line: int | None = None  # which of the recording's; the innermost
    is_asleep: bool = False
    is_copying: bool = False  # a message, in a call of MPI


class Wait(NamedTuple):
    """The time for which a thread slept at a site, while no other worked."""

    site: int
    microseconds: int
    samples: int
    rank: int = 0  # which of a job's
    late_microseconds: int = 0  # as Samples has them


class Rank(NamedTuple):
    number: int
    host: str
    seconds: float


class RegisterSnapshot(NamedTuple):
    """The registers at a sample. They may hold the program's secrets, so no recording has them."""

    sample: int
    process: int
    registers: list[int]
    subnormal_doubles: int  # a bit for each vector register, as in the next
    subnormal_floats: int


class Snapshot(NamedTuple):
    """What follows from the registers at a sample."""

    sample: int
    process: int
    subnormal_doubles: int
    subnormal_floats: int
    # For a thread's first in a loop: each steady access's first address and its step, by the
    # instruction's address. The addresses are made up, but lie as near each other as the true ones.
    accesses: dict[int, tuple[int, int]] | None = None


class SampledCalls(NamedTuple):
    """For a run that was sampled only for the first calls of its phase."""

    calls: int
    seconds: float  # into the run, at which sampling stopped


@dataclass
class Samples:
    """Four lists have an entry for each sample. A sample stands for the CPU time before its end.

    An MPI job has an entry for the sum of each rank's samples at one site on one thread. It has no
    ends, but four more lists. Its threads are numbered within each rank."""

    sites: list[Site] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    has_stacks: bool = True  # a recording from before version 4 has only a library's caller
    waits: list[Wait] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    preempted_seconds: float = 0  # summed over the threads
    # Summed over the processes: the most that each was seen to hold, and the faults that it had.
    resident_pages: int = 0
    page_faults: int = 0
    site: list[int] = field(default_factory=list)  # which of `sites`
    thread: list[int] = field(default_factory=list)
    end_microseconds: list[int] = field(default_factory=list)
    cpu_microseconds: list[int] = field(default_factory=list)
    calls: int = 1  # of a Python function, which the samples cover. The counts are those of one
    limit: SampledCalls | None = None
    ranks: list[Rank] = field(default_factory=list)
    rank: list[int] = field(default_factory=list)  # which of `ranks`
    count: list[int] = field(default_factory=list)  # of the samples that were summed
    elapsed_microseconds: list[int] = field(default_factory=list)
    # Of those, in a long stay in MPI while another rank was at work.
    late_microseconds: list[int] = field(default_factory=list)

    @property
    def hosts(self) -> int:
        """The counts are those of one."""
        return len({rank.host for rank in self.ranks}) or 1

    def columns(self) -> list[list[int]]:
        """The lists that have an entry for each sample."""
        of_a_job = [self.rank, self.count, self.elapsed_microseconds, self.late_microseconds]
        others = of_a_job if self.ranks else [self.end_microseconds]
        return [self.site, self.thread, self.cpu_microseconds, *others]

    def callers_of(self, callee: Site | Frame) -> Iterator[Frame]:
        """From the innermost."""
        while callee.caller >= 0:
            callee = self.frames[callee.caller]
            yield callee

    def drop_unused_sites(self) -> None:
        """Those at which no time was spent."""
        used = sorted({*self.site, *(wait.site for wait in self.waits)})
        numbers = {old: new for new, old in enumerate(used)}
        self.sites = [self.sites[old] for old in used]
        self.site = [numbers[old] for old in self.site]
        self.waits = [wait._replace(site=numbers[wait.site]) for wait in self.waits]


class Phase(NamedTuple):
    """The function whose calls alone the samples and the counts are of."""

    name: str
    seconds: float  # elapsed in it
    other_cpu_seconds: float  # of the samples that were left out


class Launcher(NamedTuple):
    name: str  # as it was typed. Its options may hold a password, and are not kept
    ranks: int


@dataclass
class RecordedMachine:
    topology: Topology
    probe_memory: int
    allowed_threads: int
    own_cpus: int  # those that the program could have used
    vector_bytes: int
    roofs: list[dict[str, Any]] = field(default_factory=list)  # as in a file of roofs


@dataclass
class Recording:
    configuration: Configuration  # what all its rows share
    origin: Origin
    timed: ExitStatus
    machine: RecordedMachine | None = None
    counter: str | None = None
    counted: ExitStatus | None = None
    files: list[RecordedFile] = field(default_factory=list)
    functions: list[RecordedFunction] = field(default_factory=list)
    samples: Samples = field(default_factory=Samples)
    sources: dict[str, dict[int, str]] = field(default_factory=dict)  # lines, by file and number
    loop_statements: dict[str, list[LoopStatement]] = field(default_factory=dict)  # by file
    python_lines: list[PythonLine] = field(default_factory=list)
    # By file, the first and last lines of whole statements among the sources.
    python_blocks: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    module_classes: dict[str, str] = field(default_factory=dict)  # by path
    thread_limits: dict[str, int] = field(default_factory=dict)  # under Python, by library's name
    observations: Observations = field(default_factory=Observations)
    rebuilds: list[Rebuild] = field(default_factory=list)
    phase: Phase | None = None
    program: str | None = None  # as it was typed; none for a Python function
    launcher: Launcher | None = None
    has_arguments: bool = False  # they may hold a password, and are not kept
    warnings: list[str] = field(default_factory=list)  # that were given while it was made

    @property
    def seconds(self) -> float:
        """What shares of the time are shares of."""
        return self.phase.seconds if self.phase else self.sampled_seconds

    @property
    def sampled_seconds(self) -> float:
        return self.samples.limit.seconds if self.samples.limit else self.timed.seconds
