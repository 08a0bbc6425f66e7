"""Runs a program many times, each time from the same files, and checks each run's answer."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from ..base.text import joined
from .answers.checking import Checker
from .answers.echoes import echo_of
from .answers.evidence import Clocks, Fault
from .exit_status import ExitStatus
from .files.layers import Layer
from .files.protection import UnprotectedError
from .files.store import FileStore
from .job_runner import JobRunner
from .runner import Run, Runner

_RUNS_FOR_A_SPREAD = 5  # of the baseline, beside the two with other clocks
_PATIENCE_WITH_OTHER_CLOCKS = 5  # times the baseline, and two seconds


class Repeat(NamedTuple):
    ending: ExitStatus
    fault: Fault | None = None


@contextmanager
def refusing_unprotected(name: str) -> Iterator[None]:
    try:
        yield
    except UnprotectedError as error:
        raise ValueError(
            f"{name} cannot be kept off your files, since {error}. They are as they were. To let"
            " every run change them, use `in_place`"
        ) from None


class Repeats:
    """`base` is the layer of a build, which a run then starts from. A `job_runner` runs the program
    itself, and `runner` then only its builds and checks."""

    def __init__(
        self,
        runner: Runner,
        command: Sequence[str],
        checker: Checker,
        in_place: bool,
        job_runner: JobRunner | None = None,
    ) -> None:
        self.runner = runner
        self._job_runner = job_runner
        self._program_runner = job_runner or runner
        self.command = command
        self.checker = checker
        self.store = None if in_place else FileStore(runner.folder)
        self.runs = 0
        self._copied: list[str] | None = None  # what the first run had to copy
        self._seconds = 0.0
        self._seconds_without_a_cpu = 0.0
        self._longest = 0.0  # of the baseline's runs

    @property
    def waiting_share(self) -> float:
        """Of its runs' time, in which its main thread had no CPU."""
        return self._seconds_without_a_cpu / self._seconds

    @property
    def ranks(self) -> int:
        """The most that the last run had on one host."""
        hosts = Counter(each.host for each in self._job_runner.ranks) if self._job_runner else {}
        return max(hosts.values(), default=1)

    def baseline(
        self, base: Layer | None = None, watching: Mapping[str, str] | None = None
    ) -> ExitStatus:
        """With the user's own settings. `watching` must not change the answer."""
        with self._prepared(base) as run:
            ending = self._program_runner.run(run.plus(watching or {}))
            self._note_time(ending)
            if ending.status:
                failure = f"with your own settings, {self.command[0]} {ending}"
                raise ChildProcessError(joined(": ", failure, run.error()))
            self.checker.learn(run, self.runner)
        self._longest = max(self._longest, ending.seconds)
        return ending

    def learn_answer(self, base: Layer | None = None) -> list[float]:
        """After the baseline's first run: finds what in its output is about the run, and how the
        rest varies. Returns the times of the ordinary runs that this took."""
        seconds = [self.baseline(base).seconds]
        if self.checker.has_outputs:
            self._try_clocks(Clocks.FAST, base)
        if self.checker.has_seen_changes:
            self._try_clocks(Clocks.SLOW, base)
            seconds.append(self.baseline(base).seconds)
        while self.checker.has_varying_answer and len(seconds) + 1 < _RUNS_FOR_A_SPREAD:
            seconds.append(self.baseline(base).seconds)
        return seconds

    def trial(
        self,
        environment: Mapping[str, str],
        flags: str = "",
        base: Layer | None = None,
        limit: float | None = None,
        start: Callable[[Run], ExitStatus] | None = None,
    ) -> Repeat:
        """`start` takes the place of the runner's own method."""
        with self._prepared(base) as run:
            ending = (start or self._program_runner.run)(
                replace(run.plus(environment), limit=limit)
            )
            self._note_time(ending)
            if ending.status:
                return Repeat(ending, Fault(joined(": ", f"it {ending}", run.error())))
            return Repeat(ending, self.checker.fault(run, self.runner, echo_of(environment, flags)))

    def _note_time(self, ending: ExitStatus) -> None:
        self._seconds += ending.seconds
        self._seconds_without_a_cpu += self._program_runner.seconds_without_a_cpu

    def _try_clocks(self, clocks: Clocks, base: Layer | None) -> None:
        """A program may refuse such clocks, and then nothing is learnt."""
        with self._prepared(base) as run:
            warped = run.plus({"OBJBLAS_CLOCKS": clocks.value}, "clocks")
            limit = 2 + _PATIENCE_WITH_OTHER_CLOCKS * self._longest
            if not self._program_runner.run(replace(warped, limit=limit)).status:
                self.checker.learn_with_clocks(run, clocks)

    @contextmanager
    def _prepared(self, base: Layer | None) -> Iterator[Run]:
        self.runs += 1
        run = Run(self.command, streams=self.runner.hidden_streams())
        if self.store is None:
            self.checker.before_run_in_place()
            yield run
            return
        with self.store.private(base) as layer:
            layer.copy_ahead(self._copied or ())
            yield replace(run, files=layer)
            if self._copied is None:
                self._copied = layer.copied_paths()
