"""All that was seen of a program's run, as plain data. It can be analysed with the program gone.

Addresses are those that the linker gave, so they are the same in every run.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...host.topology import Topology
from ...results.parts import Configuration, Origin
from ..binary.source import Inlining, SourceLine
from ..launch.program import ExitStatus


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
    """An executable or a library. Code that was made at run time is in one with no path."""

    path: str
    machine: str = ""
    is_program: bool = False
    is_static: bool = False
    is_stripped: bool = False
    is_fortran: bool = False
    stands_for: str | None = None  # the program that was timed, if this was counted in its place

    @property
    def name(self) -> str:
        return (self.stands_for or self.path).rpartition("/")[2]


class Place(NamedTuple):
    function: int
    address: int
    in_kernel: bool = False
    # In a system library, where the user's code will go on when it returns.
    calling_function: int | None = None
    return_address: int | None = None


class Snapshot(NamedTuple):
    """The registers at a sample. The masks have a bit for each vector register."""

    sample: int
    process: int
    registers: list[int]
    subnormal_doubles: int
    subnormal_floats: int


@dataclass
class Samples:
    """The last four lists have an entry for each. It stands for the CPU time before its end."""

    places: list[Place] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    preempted_seconds: float = 0  # summed over the threads
    # Summed over the processes: the most that each was seen to hold, and the faults that it had.
    resident_pages: int = 0
    page_faults: int = 0
    place: list[int] = field(default_factory=list)
    thread: list[int] = field(default_factory=list)
    end_microseconds: list[int] = field(default_factory=list)
    cpu_microseconds: list[int] = field(default_factory=list)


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
