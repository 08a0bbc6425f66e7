"""A command as the subject. Its timed run is the real one, and its counted run is private."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.notices import note, warn
from ...launch.exit_status import ExitStatus
from ...launch.files.protection import UnprotectedError
from ...launch.program import find_program
from ...launch.reruns import Reruns
from ...launch.runner import Run, Runner
from ...measure.session import Progress, Session
from ..binary.elf import binary_at
from ..recording.contents import Recording
from ..recording.index import RecordingIndex
from .announcing import LONG_SECONDS, announce_counting
from .call_limit import CallLimit
from .catalog import Catalog
from .choosing import choose_counter
from .counted_run import CountedRun, CountingError, OtherEndingError, WorkCounter, counts_folder
from .phases import PhaseCode
from .python.notes import PythonNotes
from .sampling import Sampled, add_samples, sample
from .valgrind import find_valgrind


@dataclass
class CommandSubject:
    run: Run
    cpus: int
    counter_name: str
    session: Session
    runner: Runner
    reruns: Reruns
    progress: Progress | None
    limit: CallLimit | None
    show_times: Callable[[Recording], None] | None  # before a long count

    def __post_init__(self) -> None:
        self._typed_name = self.run.command[0]
        self._program = find_program(self._typed_name)
        self.name = Path(self._typed_name).name
        self._counter: WorkCounter | None = None

    def sample(self) -> ExitStatus:
        files = self.reruns.first_run(*self._programs_started())
        # A counter that was asked for by name is checked even so, before the program runs.
        if not self.reruns.obstacle or self.counter_name != "auto":
            binary = binary_at(str(self._program.resolve()))
            self._counter = choose_counter(self.counter_name, binary)
        is_only_run = not self._counter or bool(self.reruns.obstacle)
        if not is_only_run:
            note(f"{self._typed_name} runs twice: for its times, and then for its counts.")
        run = replace(self.run, files=files, is_only_run=is_only_run)
        if self.limit:
            run = run.plus(self.limit.environment())
        return self._sample(run.plus(PythonNotes(self.runner.folder).environment()))

    def add_samples(self, catalog: Catalog) -> Sampled:
        catalog.recording.program = self._typed_name
        catalog.recording.has_arguments = len(self.run.command) > 1
        catalog.file_number(str(self._program.resolve()))
        return self._add_samples(catalog)

    def _programs_started(self) -> list[str]:
        return [self._typed_name]

    def _sample(self, run: Run) -> ExitStatus:
        return sample(self.runner, run)

    def _add_samples(self, catalog: Catalog) -> Sampled:
        return add_samples(self.runner.folder, catalog)

    def _has_failed(self, status: int) -> bool:
        """A program may always exit with some status other than 0."""
        return status < 0

    def count(self, catalog: Catalog, team: int, sampled: Sampled, phase: PhaseCode | None) -> None:
        if self.counter_name == "none" or self._has_failed(catalog.recording.timed.status):
            return
        try:
            self.reruns.check()
            if not self.reruns.in_place:
                self.runner.check_repeatable(self.run.command)
            if not sampled.is_whole:
                raise CountingError("with times missing, its rates would be wrong; set TMPDIR")
            if self.limit and phase:
                self._stop_at_the_limit(self.limit, phase, sampled, catalog.recording)
            self._count_with_either_counter(catalog, team, phase)
        except UnprotectedError as error:
            warn(
                f"{self._typed_name} has no counts. A second run could not be kept off your files,"
                f" since {error}. To let it change them again, use `in_place`"
            )

    def available_cpus(self, recording: Recording) -> int | None:
        """A Python program's OMP_NUM_THREADS may itself be the obstacle, unless we set it."""
        if recording.python_lines and not self.run.environment:
            return self.session.host.allowed_threads
        return self.cpus

    def _stop_at_the_limit(
        self, limit: CallLimit, phase: PhaseCode, sampled: Sampled, recording: Recording
    ) -> None:
        if phase.is_inlined or not recording.samples.limit:
            raise CountingError(
                "that function is inlined, so its calls cannot be counted. Name another for"
                " `calls`, or mark it noinline"
            )
        if sampled.has_several_callers:
            raise CountingError("`calls` needs a function that only one thread calls")
        phase.limit = limit
        phase.entries[limit.path] |= limit.entries
        if self.reruns.in_place:
            note("The counted run goes on to its end, or it would leave your files cut short.")
        elif sampled.stopped_processes:
            folder = counts_folder(self.runner.folder)
            wanted = sampled.stopped_processes
            self.run = replace(self.run, until=lambda: len([*folder.glob("done-*")]) >= wanted)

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
        index = RecordingIndex(recording)
        expected = counter.expected_seconds(index)
        if self.limit and not run.run.until:
            expected *= recording.timed.seconds / recording.sampled_seconds
        if self.show_times and expected > LONG_SECONDS:
            self.show_times(recording)
        waiting = announce_counting(index, expected, self.progress)
        if self.reruns.in_place:
            note("That run writes the program's files again, so Ctrl-C may leave them cut short.")
        announced = run._replace(run=replace(run.run, waiting=waiting))
        with self.session.step("Counting"):
            recording.counted = counter.count(announced, catalog)
        recording.counter = counter.name

    def _second_counter(self, run: CountedRun, error: OtherEndingError) -> WorkCounter:
        """The native counter changes the program's code, which a program may read. If the program
        runs well without it, Valgrind counts."""
        if self.counter_name != "auto" or self.reruns.in_place:
            raise CountingError(f"{error}. If it can run twice, try `counter` valgrind")
        run.start(self.runner.run, "when it ran again, even with no counter")
        try:
            valgrind = find_valgrind()
        except ValueError as absence:
            raise CountingError(f"{error}. It may read its own code; {absence}") from None
        note("It ended differently under the native counter, so Valgrind counts.")
        return valgrind
