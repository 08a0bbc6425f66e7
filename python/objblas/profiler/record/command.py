"""A command as the subject. Its timed run is the real one, and its counted run is private."""

import socket
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from ...base.notices import collecting_warnings, warn
from ...host import launchers
from ...kernels.request import thread_count
from ...launch.exit_status import ExitStatus
from ...launch.files.protection import UnprotectedError
from ...launch.job import Job, joining_job
from ...launch.program import find_program, team_settings
from ...launch.reruns import Reruns
from ...launch.runner import Run, Runner, running
from ...launch.scratch import remove_folder
from ...measure.roofs.cache import cache_folder
from ...measure.session import Progress, Session
from ..binary.elf import binary_at
from ..recording.contents import Recording
from . import two_launches
from .announcing import announce_counting, note_once_for_the_job
from .catalog import Catalog
from .choosing import choose_counter
from .counted_run import (
    CountedRun,
    CountingError,
    OtherEndingError,
    SecondLaunchNeededError,
    WorkCounter,
)
from .machine import record_machine
from .phases import PhaseCode
from .pipeline import SCORED_ROWS, Recorded, record
from .python.notes import PythonNotes
from .sampling import sample
from .valgrind import find_valgrind

COUNTERS = ("auto", "native", "valgrind", "none")


def record_command(
    command: Sequence[str],
    *,
    threads: int | None = None,
    top: int = SCORED_ROWS,
    within: str | None = None,
    counter: str = "auto",
    in_place: bool = False,
    refresh: bool = False,
    output_to_errors: bool = False,
    progress: Progress | None = None,
) -> Recorded | None:
    """None means that the second run needs a launch of its own."""
    program = find_program(command[0])
    session = Session(refresh, progress=progress)
    cpus = thread_count(threads) if threads else session.threads
    is_counted = counter != "none"
    with joining_job() if is_counted else nullcontext(Job()) as job, running() as runner:
        warnings: list[str] = []
        if is_counted and launchers.rank() is not None:  # later, other ranks would be in the way
            with collecting_warnings(warnings):
                _measure_roofs_in_turn(session, cpus, job)
        run = Run(command, team_settings(threads), output_to_errors=output_to_errors)
        reruns = Reruns(runner.folder, job, in_place or not is_counted)
        subject = _Command(run, program, cpus, counter, session, runner, reruns, progress)
        recorded = subject.record_in_one_launch_or_two(top, within)
    if recorded:
        recorded.recording.warnings += warnings
    return recorded


@dataclass
class _Command:
    run: Run
    program: Path
    cpus: int
    counter_name: str
    session: Session
    runner: Runner
    reruns: Reruns
    progress: Progress | None

    def __post_init__(self) -> None:
        self._typed_name = self.run.command[0]
        self.name = Path(self._typed_name).name
        self.folder = self.runner.folder
        self._binary = binary_at(str(self.program.resolve()))
        self._counter: WorkCounter | None = None
        self._is_second_launch = False

    def record_in_one_launch_or_two(self, top: int, within: str | None) -> Recorded | None:
        kept = two_launches.path_for(self.run.command, self.program, self.cpus)
        kept_files = two_launches.files_beside(kept)
        timed_earlier = None if self.counter_name == "none" else two_launches.take(kept)
        if timed_earlier:
            self._is_second_launch = True
            self.reruns.resume(kept_files)
            try:
                self._counter = choose_counter(self.counter_name, self._binary)
                return record(self, self.session, top, timed_earlier, within=within)
            finally:
                remove_folder(kept_files)
        recorded = record(self, self.session, top, within=within)
        if not isinstance(recorded.failure, SecondLaunchNeededError):
            return recorded
        two_launches.keep(kept, recorded.recording)
        self.reruns.save(kept_files)
        note_once_for_the_job(
            "The times are kept. This launcher lets a rank start MPI only once, so"
        )
        note_once_for_the_job("launch the same command again for the counts.")
        return None

    def sample(self) -> ExitStatus:
        files = self.reruns.first_run(self.program, self._typed_name)
        # A counter that was asked for by name is checked even so, before the program runs.
        if not self.reruns.obstacle or self.counter_name != "auto":
            self._counter = choose_counter(self.counter_name, self._binary)
        is_only_run = not self._counter or bool(self.reruns.obstacle)
        if not is_only_run:
            note_once_for_the_job(
                f"{self._typed_name} runs twice: for its times, and then for its counts."
            )
        run = replace(self.run, files=files, is_only_run=is_only_run)
        return sample(self.runner, run.plus(PythonNotes(self.folder).environment()))

    def describe(self, catalog: Catalog) -> None:
        catalog.recording.program = self._typed_name
        catalog.recording.has_arguments = len(self.run.command) > 1
        catalog.file_number(str(self.program.resolve()))

    def count(
        self, catalog: Catalog, team: int, has_all_samples: bool, phase: PhaseCode | None
    ) -> None:
        status = catalog.recording.timed.status
        # A rank that failed must end, or the others wait for it.
        has_failed = status < 0 or (status and launchers.rank() is not None)
        if self.counter_name == "none" or has_failed:
            return
        try:
            self.reruns.check()
            if not self.reruns.in_place:
                self.runner.check_repeatable(self.run.command)
            if not has_all_samples:
                raise CountingError("with times missing, its rates would be wrong; set TMPDIR")
            if not self._is_second_launch and two_launches.are_needed(
                catalog.recording, self._binary
            ):
                raise SecondLaunchNeededError
            self._count_with_either_counter(catalog, team, phase)
        except UnprotectedError as error:
            warn(
                f"{self._typed_name} has no counts. A second run could not be kept off your files,"
                f" since {error}. To let it change them again, use `in_place`"
            )

    def available_cpus(self, recording: Recording) -> int:
        """A Python program's OMP_NUM_THREADS may itself be the obstacle, unless we set it."""
        if recording.python_lines and not self.run.environment:
            return self.session.host.allowed_threads
        return self.cpus

    def _count_with_either_counter(
        self, catalog: Catalog, team: int, phase: PhaseCode | None
    ) -> None:
        assert self._counter
        hidden = replace(self.run, streams=self.runner.hidden_streams(), output_to_errors=False)
        topology = self.session.roofs.capacities.topology
        status = catalog.recording.timed.status
        run = CountedRun(self.runner, self.reruns, hidden, status, topology, team, phase)
        try:
            self._count_with(self._counter, run, catalog)
        except OtherEndingError as error:
            self._count_with(self._second_counter(run, error), run, catalog)

    def _count_with(self, counter: WorkCounter, run: CountedRun, catalog: Catalog) -> None:
        recording = catalog.recording
        expected = counter.expected_seconds(recording.timed)
        waiting = announce_counting(recording.timed.seconds, expected, self.progress)
        if self.reruns.in_place:
            note_once_for_the_job(
                "That run writes the program's files again, so Ctrl-C may leave them cut short."
            )
        announced = run._replace(run=replace(run.run, waiting=waiting))
        with self.session.step("Counting"):
            recording.counted = counter.count(announced, catalog)
        recording.counter = counter.name

    def _second_counter(self, run: CountedRun, error: OtherEndingError) -> WorkCounter:
        """The native counter changes the program's code, which a program may read. If the program
        runs well without it, Valgrind counts."""
        if self.counter_name != "auto" or self.reruns.in_place or launchers.rank() is not None:
            raise CountingError(f"{error}. If it can run twice, try `counter` valgrind")
        run.start(self.runner.run, "when it ran again, even with no counter")
        try:
            valgrind = find_valgrind()
        except ValueError as absence:
            raise CountingError(f"{error}. It may read its own code; {absence}") from None
        note_once_for_the_job("It ended differently under the native counter, so Valgrind counts.")
        return valgrind


def _measure_roofs_in_turn(session: Session, cpus: int, job: Job) -> None:
    """The first rank measures, and the others find its roofs in the cache."""
    with ExitStack() as stack:
        with suppress(OSError):  # with no cache to share, each rank measures for itself
            stack.enter_context(FileLock(cache_folder() / f".{socket.gethostname()}-turn"))
        session.roofs.cache.read()
        record_machine(session, [cpus], cpus)
    job.wait_for_all()
    ranks = launchers.ranks_on_node()
    if ranks > 1 and not launchers.rank():
        warn(
            f"each rank is scored as if alone, but {ranks} share this node's memory, so"
            f" {1 / ranks:.0%} of a rank's DRAM roof may be all that it can get"
        )
