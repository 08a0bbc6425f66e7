"""A Python function of this process as the subject. Only forked processes are instrumented."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...launch.exit_status import ExitStatus
from ...launch.scratch import scratch_folder
from ...measure.session import Session
from ..recording.contents import Recording
from .catalog import Catalog
from .counted_run import CountingError
from .forked_calls import ForkedCalls, find_users_code
from .pipeline import Recorded, record
from .python.notebooks import name_cells
from .python.notes import PythonNotes, warn_of_unseen_packages
from .sampling import Sampled, add_samples

_SECONDS_FOR_A_PROFILE = 1.0  # of sampling, as is the next
_SECONDS_FOR_COUNTS = 0.25


def name_of(fn: object) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))


def record_function(
    fn: Callable[[], object],
    seconds: float,
    cpus: int,
    is_counted: bool,
    session: Session,
    mine: Sequence[str] = (),
) -> Recorded:
    """`fn` has taken so many seconds, and has loaded and compiled what it needs."""
    with scratch_folder() as folder:
        PythonNotes(folder).claim_packages(mine)
        calls = ForkedCalls(fn, name_of(fn), seconds, folder, find_users_code(mine))
        recorded = record(_Function(calls, cpus, session, is_counted), session)
    warn_of_unseen_packages(mine, recorded.recording)
    name_cells(recorded.recording)
    return recorded


def record_counts_of(
    fn: Callable[[], object], seconds: float, cpus: int, session: Session
) -> Recording:
    """Of one call that follows others, and takes so many seconds. Raises CountingError."""
    require_countable()
    with scratch_folder() as folder:
        subject = _Function(ForkedCalls(fn, "", seconds, folder), cpus, session, counts_only=True)
        try:
            recording, failure = record(subject, session, counts_only=True)
        except ChildProcessError as error:
            raise _failed_in_fork(error) from None
    if failure:
        raise failure
    return recording


def require_countable() -> None:
    if platform.machine() != "x86_64":
        raise CountingError("a function can be counted only on x86-64")


@dataclass
class _Function:
    calls: ForkedCalls
    cpus: int
    session: Session
    is_counted: bool = True
    counts_only: bool = False

    def __post_init__(self) -> None:
        self.name = self.calls.name
        self.folder = self.calls.folder
        self._sampled_calls = 1

    def sample(self) -> ExitStatus:
        seconds = _SECONDS_FOR_COUNTS if self.counts_only else _SECONDS_FOR_A_PROFILE
        settings = {} if self.counts_only else PythonNotes(self.folder).environment()
        ending, self._sampled_calls = self.calls.sample(seconds, settings)
        return ending

    def add_samples(self, catalog: Catalog) -> Sampled:
        catalog.recording.samples.calls = self._sampled_calls
        return add_samples(self.folder, catalog)

    def count(self, catalog: Catalog, team: int, sampled: Sampled, phase: object) -> None:
        if not self.is_counted:
            return
        require_countable()
        from .native.counting import count_calls

        topology = self.session.roofs.capacities.topology
        try:
            catalog.recording.counted = count_calls(self.calls, topology, team, catalog)
        except ChildProcessError as error:
            raise _failed_in_fork(error) from None
        catalog.recording.counter = "native"

    def available_cpus(self, recording: Recording) -> int:
        return self.cpus


def _failed_in_fork(error: ChildProcessError) -> CountingError:
    return CountingError(f"when it was called in a forked process, {error}")
