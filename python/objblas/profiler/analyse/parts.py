"""A part of a program, a function or a loop, with its time and its work."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace

from ...base.formatting import counted
from ...results.measurement import Measurement
from ...results.parts import Findings, Timing
from .. import thresholds
from ..binary.functions import WAITING, Function
from ..binary.mpi_names import MPI_FILE
from ..binary.source import SourceLine
from ..recording.contents import RecordedFunction, Recording
from ..recording.timeline import Times
from .work import CountedWork


@dataclass(eq=False)
class ProgramPart:
    name: str
    location: str | None
    times: Times | None
    function: Function
    functions: list[int]  # the recorded ones that it was compiled to
    work: CountedWork | None = None
    why_not_counted: str | None = None
    sites: list[int] = field(default_factory=list)  # of a function

    @property
    def is_waiting(self) -> bool:
        return self.function == WAITING

    @property
    def is_in_mpi(self) -> bool:
        return self.function.file_name == MPI_FILE

    @property
    def share(self) -> float:
        """Of the run's elapsed time."""
        return self.times.share if self.times else 0

    @property
    def awake_share(self) -> float:
        """Of its own time."""
        if not (self.times and self.times.asleep_seconds):
            return 1
        return max(0, 1 - self.times.asleep_seconds / self.times.seconds)

    def measurement(self, recording: Recording) -> Measurement:
        """Not yet scored."""
        times = self.times if self.times and self.times.seconds else None
        work = self.work
        configuration = replace(
            recording.configuration,
            kernel=self.name,
            location=self.location,
            threads=times.threads if times else None,
            dtype=work.dtype if work else None,
        )
        found = Measurement(configuration, origin=recording.origin)
        if times:
            found.timing = Timing(
                seconds=times.seconds,
                time_share=times.share,
                reps=times.samples + times.looks,
                imbalance=times.imbalance,
            )
            if times.ticks < thresholds.ROUGH_TICKS:
                found.doubt = (
                    f"its time is rough, from {counted(times.samples + times.looks, 'sample')}"
                )
        if work:
            topology = recording.machine.topology if recording.machine else None
            found.counts = work.columns(recording.counter, topology)
            found.type_shares = work.type_shares
            undecoded = work.undecoded / max(1, work.instructions)
            if undecoded > thresholds.UNDECODED_SHARE:
                found.doubt = f"{undecoded:.0%} of its instructions were not decoded"
            if not work.as_timed and not any(file.stands_for for file in recording.files):
                found.doubt = (
                    "under Valgrind, this library ran other kernels than when it was timed"
                )
        elif self.why_not_counted and self.awake_share:
            found.findings = Findings(outcome=f"not counted: {self.why_not_counted}")
        return found


def line_at(function: RecordedFunction, address: int) -> SourceLine | None:
    index = bisect_right(function.lines, address, key=lambda line: line.address) - 1
    return function.lines[index] if index >= 0 and function.lines[index].line else None
