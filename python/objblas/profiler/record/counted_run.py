"""What a counter is: it runs the program a second time, and adds what ran to the recording."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

from ...base.text import joined
from ...host.topology import Topology
from ...launch.exit_status import ExitStatus
from ...launch.reruns import Reruns
from ...launch.runner import Run, Runner
from .catalog import Catalog
from .phases import PhaseCode


class CountingError(Exception):
    """The times stand, but there are no counts."""


class OtherEndingError(CountingError):
    """A later run did not end as the timed one did."""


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
            if ending.status != self.status:
                outcome = f"{circumstance}, the program {ending}"
                raise OtherEndingError(joined(": ", outcome, self.run.error()))
        return ending


class WorkCounter(Protocol):
    name: str

    def expected_seconds(self, timed: ExitStatus) -> float: ...

    def count(self, run: CountedRun, catalog: Catalog) -> ExitStatus:
        """Raises CountingError, with the cause and a remedy."""
