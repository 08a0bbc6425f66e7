"""Runs the program under a combination, checks its answer, and keeps to the budget."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ...base.text import joined
from ...host.topology import read_text
from ...profiler.launch.program import ExitStatus, Runner
from .builds import BuildError, Builds
from .checking import Checker
from .settings import BASELINE, Combination

_SLOWEST = 3  # times the baseline, and a second; a run is stopped there


@dataclass
class Trial:
    seconds: list[float] = field(default_factory=list)
    failure: str | None = None  # why it cannot win


@dataclass
class ProgramTrials:
    """The `Trials` of search.py, on a real program."""

    command: Sequence[str]
    runner: Runner
    checker: Checker
    builds: Builds | None
    most_runs: int
    deadline: float  # by the monotonic clock
    progress: Callable[[float], object]
    runs: int = 0
    trials: dict[Combination, Trial] = field(default_factory=dict)
    _overhead: float = 0  # of a run beyond the program's time: swapping builds, and checking

    def runs_left(self) -> int:
        each = statistics.median(self.trials[BASELINE].seconds) + self._overhead
        building = 2 * self.builds.longest_seconds if self.builds else 0  # the next, and the last
        in_time = (self.deadline - time.monotonic() - building) / each
        return max(0, min(self.most_runs - self.runs, int(in_time)))

    def identity(self, combination: Combination) -> object:
        """None if it cannot be built."""
        trial = self.trials.setdefault(combination, Trial())
        try:
            code = (
                self.builds.identity(combination.flags) if self.builds and not trial.failure else ""
            )
        except BuildError as error:
            trial.failure = str(error)
        return None if trial.failure else (code, combination.assignments)

    def seconds(self, combination: Combination) -> float | None:
        """Of one more run. None if it has failed, now or before."""
        if self.identity(combination) is None:
            return None
        start, trial = time.monotonic(), self.trials[combination]
        if self.builds:
            self.builds.put_in_place(combination.flags)
        if combination == BASELINE:
            ending = self.run_baseline({})
        else:
            limit = 1 + _SLOWEST * max(self.trials[BASELINE].seconds)
            limit = min(limit, max(0.1, self.deadline - start))
            ending = self._run(combination.environment, limit)
            if ending.seconds >= limit:
                trial.failure = "stopped, as too slow"
            elif fault := (f"it {ending}" if ending.status else self.checker.fault()):
                trial.failure = f"wrong: {fault}"
        self._overhead = time.monotonic() - start - ending.seconds
        if trial.failure:
            return None
        trial.seconds.append(ending.seconds)
        return ending.seconds

    def run_baseline(self, environment: Mapping[str, str]) -> ExitStatus:
        ending = self._run(environment, None)
        if ending.status:
            # Many scientific codes print their errors among their output.
            printed = read_text(self.checker.errors).strip() or read_text(self.checker.output)
            said = " ".join(printed.splitlines()[-3:])[-300:]
            raise ChildProcessError(
                joined(": ", f"with your own settings, {self.command[0]} {ending}", said)
            )
        self.checker.learn(max(ending.seconds, ending.cpu_seconds))
        return ending

    def _run(self, environment: Mapping[str, str], limit: float | None) -> ExitStatus:
        self.checker.before_run()
        with self.checker.output.open("wb") as output, self.checker.errors.open("wb") as errors:
            ending = self.runner.run(self.command, environment, output, errors, limit=limit)
        self.runs += 1
        self.progress(min(0.99, self.runs / self.most_runs))
        return ending
