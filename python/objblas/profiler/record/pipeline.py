"""Records a command or a Python function: its times, its counts, and this machine's roofs."""

from dataclasses import replace
from typing import NamedTuple, Protocol

from ...base.garbage import without_garbage_collection
from ...base.notices import collecting_warnings
from ...kernels.schedule import ambient_schedule
from ...launch.exit_status import ExitStatus
from ...measure.session import Session
from ...results.parts import Configuration
from ..recording.contents import Recording
from ..recording.index import RecordingIndex
from ..recording.snapshots import derive_snapshots
from .catalog import Catalog
from .counted_run import CountingError
from .machine import record_machine
from .phases import NoSuchPhaseError, PhaseCode, find_phase
from .sampling import Sampled
from .sources import SourceReader

SCORED_ROWS = 20  # at least so many get their teams' roofs, since a later report may show so many


class Subject(Protocol):
    """What is profiled."""

    name: str
    cpus: int  # that it is asked to use

    def sample(self) -> ExitStatus:
        """The timed run."""

    def add_samples(self, catalog: Catalog) -> Sampled:
        """Adds them to the timed run's recording, with all else that only it knows."""

    def count(self, catalog: Catalog, team: int, sampled: Sampled, phase: PhaseCode | None) -> None:
        """The counted run, if there is to be one. `team` is the most threads that worked at once.

        Raises CountingError."""

    def available_cpus(self, recording: Recording) -> int | None:
        """Those that advice may tell it to use. None if this host's roofs do not apply to it."""


class Recorded(NamedTuple):
    recording: Recording
    failure: BaseException | None  # what cut it short; the recording holds what was measured


@without_garbage_collection()
def record(
    subject: Subject,
    session: Session,
    top: int = SCORED_ROWS,
    counts_only: bool = False,
    within: str | None = None,
) -> Recorded:
    """`counts_only` leaves out what only a diagnosis needs: roofs, snapshots and source."""
    warnings: list[str] = []
    with collecting_warnings(warnings):
        catalog = Catalog(_new_recording(subject, session, subject.sample()))
        sampled = subject.add_samples(catalog)
        recording = catalog.recording
        failure: BaseException | None = None
        if recording.timed.status:
            failure = ChildProcessError(f"{recording.program} {recording.timed}")
        sources = SourceReader(catalog)
        phase = None
        try:
            if not counts_only:
                sources.add_lines()
            if within:
                phase = find_phase(within, catalog)
            teams = RecordingIndex(recording).teams(max(top, SCORED_ROWS))
            code = phase.code() if phase else None
            subject.count(catalog, max(teams, default=1), sampled, code)
        except (CountingError, NoSuchPhaseError, KeyboardInterrupt) as error:
            failure = error
        if isinstance(failure, CountingError):  # whose text may quote the program's secrets
            warnings.append("the counted run failed; the cause was printed at the end of the run")
        if not counts_only:
            recording.samples.snapshots += derive_snapshots(recording, sampled.registers)
            if phase:
                phase.keep_only_the_phase()
            failure = _add_roofs(recording, subject, session, top) or failure
            sources.add_lines()
            sources.add_text()
    recording.warnings += warnings
    return Recorded(recording, failure)


def _add_roofs(
    recording: Recording, subject: Subject, session: Session, top: int
) -> KeyboardInterrupt | None:
    try:
        if recording.counted and (cpus := subject.available_cpus(recording)):
            teams = RecordingIndex(recording).teams(max(top, SCORED_ROWS))
            recording.machine = record_machine(session, teams, cpus)
    except KeyboardInterrupt as interruption:
        return interruption
    return None


def _new_recording(subject: Subject, session: Session, ending: ExitStatus) -> Recording:
    configuration = Configuration(
        kernel=subject.name,
        input=subject.name,
        threads_asked=subject.cpus,
        schedule=ambient_schedule(),
    )
    origin = replace(session.host.origin(), compiler=None)  # ours did not build it
    return Recording(configuration, origin, ending)
