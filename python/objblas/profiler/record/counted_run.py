"""What a counter is: it runs the program a second time, and adds what ran to the recording."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from ...base.text import joined
from ...host.topology import Topology
from ...launch.exit_status import ExitStatus
from ...launch.reruns import Reruns
from ...launch.runner import Run, Runner
from ..recording.index import RecordingIndex
from .catalog import Catalog
from .phases import PhaseCode


class CountingError(Exception):
    """The times stand, but there are no counts."""


class OtherEndingError(CountingError):
    """A later run did not end as the timed one did."""


def counts_folder(runs_folder: Path) -> Path:
    return runs_folder / "counts"


class CountedRun(NamedTuple):
    runner: Runner
    reruns: Reruns
    run: Run  # with its output hidden
    status: int  # of the timed run
    topology: Topology
    threads: int  # the most that worked at once in the timed run
    phase: PhaseCode | None  # that alone is to be counted

    def start(self, launch: Callable[[Run], ExitStatus], circumstance: str) -> ExitStatus:
        """From the files that the timed run found."""
        with self.reruns.later_run() as files:
            ending = launch(replace(self.run, files=files))
            was_stopped = self.run.until and self.run.until()
            if ending.status != self.status and not was_stopped:
                outcome = f"{circumstance}, the program {ending}"
                raise OtherEndingError(joined(": ", outcome, self.run.error()))
        return ending


class WorkCounter(Protocol):
    name: str

    def expected_seconds(self, index: RecordingIndex) -> float: ...

    def count(self, run: CountedRun, catalog: Catalog) -> ExitStatus:
        """Raises CountingError, with the cause and a remedy."""
