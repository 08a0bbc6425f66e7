"""`objblas tune`, from the user's command to rows and an answer."""

import math
import shlex
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...base.formatting import counted, format_seconds
from ...base.notices import note, warn
from ...host.contention import MOST_WAITING
from ...measure.ranking import timing_with_range
from ...measure.runner import BUSY
from ...measure.session import Progress, Session
from ...measure.timer import TimedSamples
from ...profiler.binary.elf import binary_at
from ...profiler.launch.bindings import read_bindings, watching_bindings
from ...profiler.launch.program import find_program, running
from ...results.measurement import Measurement
from ...results.parts import Configuration, Findings, Origin
from ...results.row import Row
from ...results.tuning import Tuned
from .answers import TOLERANCE
from .builds import Builds, build_words, with_flags, words_of
from .checking import Checker
from .environment import environment_settings
from .flags import FlagSettings, flag_settings
from .search import LEAST_PAIRS, Confirmation, Search
from .settings import BASELINE, Setting
from .trials import ProgramTrials, Trial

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
    progress: Progress | None = None,
) -> Tuned:
    if allow_rounding and build is None:
        raise ValueError("`allow_rounding` is for flags, and so needs `build`")
    if runs < LEAST_RUNS:
        raise ValueError(f"`runs` must be at least {LEAST_RUNS}, to try anything and confirm it")
    building = None if build is None else build_words(build)
    checking = [] if check is None else words_of(check, "check")
    session, deadline, name = (
        Session(progress=progress),
        time.monotonic() + budget,
        Path(command[0]).name,
    )
    with running() as runner, session.step(f"Tuning {name}"):
        builds = Builds(building, runner.folder) if building else None
        checker = Checker(runner.folder, compare, checking, tolerance)
        trials = ProgramTrials(
            command, runner, checker, builds, runs, deadline, session.timer.progress
        )
        environment, flags = prepare(trials, session, allow_rounding)
        result, search, confirmation = Tuned(list(command)), Search(trials), None
        try:
            if environment or flags:
                _announce(trials, budget)
                search.explore(environment, flags)
                confirmation = search.confirm()
        except (KeyboardInterrupt, ChildProcessError) as error:
            result.failure = error
        finally:
            if builds:
                builds.restore()

    starved, doubt = runner.seconds_without_a_cpu / runner.seconds, None
    if starved > MOST_WAITING:
        doubt = f"{BUSY}: the program spent {starved:.0%} of the time waiting for a CPU"
        warn(f"its rows were {doubt}")
    origin = replace(session.host.origin(), compiler=None, isa=None)  # ours did not build it
    result.rows = _rows(name, trials, search, confirmation, origin, doubt)
    result.checks, result.runs, result.was_cut_short = (
        checker.summary(),
        trials.runs,
        search.was_cut_short,
    )
    result.could_change_rounding = bool(builds) and not allow_rounding
    if confirmation and confirmation.is_clear:
        result.environment, result.flags = search.leader.environment, search.leader.flags
        result.gain, result.gain_range = confirmation.gain, (confirmation.low, confirmation.high)
        warn_of_drift(trials.trials[BASELINE].seconds, len(confirmation.seconds))
        if building and result.flags:
            result.build = shlex.join(with_flags(building, result.flags))
    return result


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
    builds, folder = trials.builds, trials.runner.folder
    if builds:
        builds.build_baseline(trials.command[0])
    program = find_program(trials.command[0]).resolve()
    note(f"{trials.command[0]} will run up to {trials.most_runs} times, with its output hidden.")
    first = trials.run_baseline(watching_bindings(folder))
    bindings, flags = read_bindings(folder), None
    if builds:
        built = builds.find_products([str(program), *trials.command, *bindings.files])
        flags = flag_settings(builds.words, built, allow_rounding)
    environment = environment_settings(
        bindings, binary_at(str(program)), first.page_faults, session.host
    )
    trials.trials[BASELINE] = Trial()
    trials.seconds(BASELINE)
    return environment, flags


def _announce(trials: ProgramTrials, budget: float) -> None:
    each, left = statistics.median(trials.trials[BASELINE].seconds), trials.runs_left()
    if left < LEAST_RUNS - trials.runs:
        building = 8 * trials.builds.longest_seconds if trials.builds else 0
        raise ValueError(
            f"a run takes {format_seconds(each)}, so {budget:g} s is too little to try anything and"
            f" confirm it; give a smaller input, or a `budget` of {math.ceil(40 * each + building)}"
        )
    trials.most_runs = trials.runs + left
    builds = ", and the builds" if trials.builds else ""
    note(
        f"A run takes {format_seconds(each)}. At most {counted(left, 'more run')} will take about"
        f" {format_seconds(left * each)}{builds}."
    )
    trials.seconds(BASELINE)
    if not trials.checker.compares_anything:
        warn("there is nothing to compare, so a wrong answer could win; give `compare` or `check`")


def _rows(
    name: str,
    trials: ProgramTrials,
    search: Search,
    confirmation: Confirmation | None,
    origin: Origin,
    doubt: str | None,
) -> list[Row]:
    usual, rows = statistics.median(trials.trials[BASELINE].seconds), []
    for combination, trial in trials.trials.items():
        configuration = Configuration(
            kernel=name,
            input=name,
            environment=combination.assignments or None,
            flags=combination.flags or None,
        )
        measurement, seconds = Measurement(configuration, origin=origin), trial.seconds
        if trial.failure or not seconds:
            is_repeat = combination in search.repeats and not trial.failure
            outcome = "the same code as another" if is_repeat else trial.failure or "not run"
            measurement.findings, seconds = Findings(outcome=outcome), []
        elif combination == search.leader and confirmation:
            seconds, gain, low, high = confirmation
            outcome, place = ("confirmed", 1) if confirmation.is_clear else ("not confirmed", None)
            measurement.findings = Findings(
                outcome=outcome, place=place, gain=gain, gain_low=low, gain_high=high
            )
        else:
            outcome = (
                "baseline"
                if combination == BASELINE
                else "leading"
                if combination == search.leader
                else "dropped"
            )
            measurement.findings = Findings(
                outcome=outcome, gain=usual / statistics.median(seconds)
            )
        if seconds:
            measurement.timing, measurement.doubt = (
                timing_with_range(TimedSamples((*seconds,))),
                doubt,
            )
        rows.append(measurement.row())
    return rows
