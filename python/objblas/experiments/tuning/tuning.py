"""`objblas tune`, from the user's command to rows and an answer."""

import math
import shlex
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...base.formatting import counted, format_seconds
from ...base.notices import note, warn
from ...base.text import joined
from ...host.contention import MOST_WAITING
from ...launch.answers.checking import Checker
from ...launch.answers.evidence import TOLERANCE
from ...launch.bindings import read_bindings, watching_bindings
from ...launch.files.views import REAL_FILES
from ...launch.job_command import job_command
from ...launch.job_runner import JobRunner
from ...launch.program import find_program, words_of
from ...launch.repeats import Repeats, refusing_unprotected
from ...launch.runner import running
from ...measure.ranking import timing_with_range
from ...measure.runner import BUSY
from ...measure.session import Progress, Session
from ...measure.timer import TimedSamples
from ...profiler.binary.elf import binary_at
from ...results.answers import FailedTrial
from ...results.measurement import Measurement
from ...results.parts import Configuration, Findings, Origin
from ...results.row import Row
from ...results.tuning import Tuned
from .builds import Builds, BuildsInPlace, PrivateBuilds, build_words, with_flags
from .environment import environment_settings
from .flags import FlagSettings, flag_settings
from .search import LEAST_PAIRS, Confirmation, Search
from .settings import BASELINE, Combination, Setting
from .trials import ProgramTrials, ResidualError, Trial

MOST_RUNS, BUDGET_SECONDS = 100, 600.0
LEAST_RUNS = 2 * LEAST_PAIRS + 12
_MOST_DRIFT = 1.3


def tune(
    command: Sequence[str],
    *,
    build: str | None = None,
    allow_rounding: bool = False,
    compare: Sequence[Path] = (),
    check: str | None = None,
    tolerance: float = TOLERANCE,
    budget: float = BUDGET_SECONDS,
    runs: int = MOST_RUNS,
    in_place: bool = False,
    progress: Progress | None = None,
) -> Tuned:
    if allow_rounding and build is None:
        raise ValueError("`allow_rounding` is for flags, and so needs `build`")
    if runs < LEAST_RUNS:
        raise ValueError(f"`runs` must be at least {LEAST_RUNS}, to try anything and confirm it")
    building = None if build is None else build_words(build)
    checking = [] if check is None else words_of(check, "check")
    session = Session(progress=progress)
    deadline = time.monotonic() + budget
    job = job_command(command)
    program = job.program if job else command
    name = Path(program[0]).name
    result = Tuned(list(command))
    with running() as runner, session.step(f"Tuning {name}"), refusing_unprotected(program[0]):
        job_runner = JobRunner(runner.folder, job) if job else None
        repeats = Repeats(
            runner, program, Checker(compare, checking, tolerance), in_place, job_runner
        )
        builds = builds_for(building, repeats) if building else None
        trials = ProgramTrials(repeats, builds, runs, deadline, session.timer.progress)
        try:
            environment, flags = prepare(trials, session, allow_rounding)
            search = Search(trials)
            confirmation = None
            if environment or flags:
                _announce(trials, budget)
                confirmation = _search(search, environment, flags, result)
        finally:
            if builds:
                builds.close()

    doubt = None
    if repeats.waiting_share > MOST_WAITING:
        doubt = (
            f"{BUSY}: the program spent {repeats.waiting_share:.0%} of the time waiting for a CPU"
        )
        warn(f"its rows were {doubt}")
    origin = replace(session.host.origin(), compiler=None, isa=None)  # ours did not build it
    result.rows = [
        _row(name, combination, trials, search, confirmation, origin, doubt)
        for combination in trials.trials
    ]
    result.failed = [
        FailedTrial(
            joined(" ", x.flags, x.assignments), trial.failure.text, trial.failure.is_difference
        )
        for x, trial in trials.trials.items()
        if trial.failure
    ]
    result.checks = repeats.checker.checks()
    result.runs = repeats.runs
    result.was_cut_short = search.was_cut_short
    result.could_change_rounding = bool(builds) and not allow_rounding
    if confirmation and confirmation.is_clear:
        result.environment = search.leader.environment
        result.flags = search.leader.flags
        result.gain = confirmation.gain
        result.gain_range = (confirmation.low, confirmation.high)
        warn_of_drift(trials.trials[BASELINE].seconds, len(confirmation.seconds))
        if building and result.flags:
            result.build = shlex.join(with_flags(building, result.flags))
    return result


def builds_for(words: list[str], repeats: Repeats) -> Builds:
    if repeats.store is None:
        return BuildsInPlace(words, repeats.runner)
    return PrivateBuilds(words, repeats.runner, repeats.store)


def _search(
    search: Search, environment: list[Setting], flags: FlagSettings | None, result: Tuned
) -> Confirmation | None:
    """What ends it early is noted in the result. A leader that was found by then is confirmed."""
    try:
        with _stopping_at_a_residual(result):
            search.explore(environment, flags)
        with _stopping_at_a_residual(result):
            return search.confirm()
    except (KeyboardInterrupt, ChildProcessError) as error:
        result.failure = error
    return None


@contextmanager
def _stopping_at_a_residual(result: Tuned) -> Iterator[None]:
    try:
        yield
    except ResidualError:
        result.stopped_at_residual = True
        warn(
            "a trial differs only in a number near zero. If that is a residual, any change of"
            " rounding changes it, so the search stops here; give a `check` that accepts it"
        )


def warn_of_drift(baseline: Sequence[float], pairs: int) -> None:
    """The gain's range covers only the last pairs of runs, so it cannot show a slow change."""
    early, late = statistics.median(baseline[:-pairs]), statistics.median(baseline[-pairs:])
    if max(early / late, late / early) > _MOST_DRIFT:
        warn(
            f"the baseline took {format_seconds(early)} during the search, but"
            f" {format_seconds(late)} when the gain was measured; on this machine the gain may vary"
            " by more than its range"
        )


def prepare(
    trials: ProgramTrials, session: Session, allow_rounding: bool
) -> tuple[list[Setting], FlagSettings | None]:
    """Builds and runs the baseline, and sees from that what is worth trying."""
    repeats, builds = trials.repeats, trials.builds
    if builds:
        builds.build_baseline()
    base = trials.base_for("")
    program = find_program(repeats.command[0], base or REAL_FILES).resolve()
    note(f"{repeats.command[0]} will run up to {trials.most_runs} times, with its output hidden.")
    first = repeats.baseline(base, watching_bindings(repeats.runner.folder))
    bindings = read_bindings(repeats.runner.folder)
    built = (
        builds.find_products([str(program), *repeats.command, *bindings.files]) if builds else []
    )
    binary = binary_at(str(program))
    environment = environment_settings(
        bindings, binary, first.page_faults, session.host, repeats.ranks
    )
    if not (environment or builds):
        trials.trials[BASELINE] = Trial([repeats.baseline().seconds])
        return [], None

    trials.trials[BASELINE] = Trial(repeats.learn_answer(base))
    if not repeats.checker.checks().covers_numbers:
        warn(
            "there is no number to compare, so a wrong answer could win; give a `check`"
            + (". No flag that changes the rounding is tried" if allow_rounding else "")
        )
        allow_rounding = False
    return environment, flag_settings(builds.words, built, allow_rounding) if builds else None


def _announce(trials: ProgramTrials, budget: float) -> None:
    each, left = statistics.median(trials.trials[BASELINE].seconds), trials.runs_left()
    if left < LEAST_RUNS - trials.repeats.runs:
        building = 8 * trials.builds.longest_seconds if trials.builds else 0
        raise ValueError(
            f"a run takes {format_seconds(each)}, so {budget:g} s is too little to try anything and"
            f" confirm it; give a smaller input, or a `budget` of {math.ceil(40 * each + building)}"
        )
    trials.most_runs = trials.repeats.runs + left
    builds = ", and the builds" if trials.builds else ""
    note(
        f"A run takes {format_seconds(each)}. At most {counted(left, 'more run')} will take about"
        f" {format_seconds(left * each)}{builds}."
    )
    if len(trials.trials[BASELINE].seconds) < 2:
        trials.seconds(BASELINE)


def _row(
    name: str,
    combination: Combination,
    trials: ProgramTrials,
    search: Search,
    confirmation: Confirmation | None,
    origin: Origin,
    doubt: str | None,
) -> Row:
    configuration = Configuration(
        kernel=name,
        input=name,
        environment=combination.assignments or None,
        flags=combination.flags or None,
    )
    measurement = Measurement(configuration, origin=origin)
    trial = trials.trials[combination]
    seconds = trial.seconds
    if trial.failure:
        measurement.findings = Findings(outcome=trial.failure.text)
        return measurement.row()
    if not seconds:
        outcome = "the same code as another" if combination in search.repeats else "not run"
        measurement.findings = Findings(outcome=outcome)
        return measurement.row()

    if combination == search.leader and confirmation:
        seconds, gain, low, high = confirmation
        outcome, place = ("confirmed", 1) if confirmation.is_clear else ("not confirmed", None)
        measurement.findings = Findings(
            outcome=outcome, place=place, gain=gain, gain_low=low, gain_high=high
        )
    else:
        outcome = {search.leader: "leading", BASELINE: "baseline"}.get(combination, "dropped")
        gain = statistics.median(trials.trials[BASELINE].seconds) / statistics.median(seconds)
        measurement.findings = Findings(outcome=outcome, gain=gain)
    measurement.timing = timing_with_range(TimedSamples(tuple(seconds)))
    measurement.doubt = doubt
    return measurement.row()
