"""OpenMP's settings, ranked on the user's own program."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ...base.formatting import format_seconds
from ...base.lists import several
from ...base.notices import note, warn
from ...host.contention import MOST_WAITING
from ...kernels.schedule import parse_schedule
from ...launch.answers.checking import Checker
from ...launch.answers.evidence import TOLERANCE, Fault
from ...launch.bindings import read_bindings, watching_bindings
from ...launch.exit_status import ExitStatus
from ...launch.program import find_program, words_of
from ...launch.repeats import Repeats, refusing_unprotected
from ...launch.runner import Run, Runner, running
from ...measure.ranking import places, timing_with_range
from ...measure.runner import BUSY, warn_of_noise
from ...measure.session import Progress, Session
from ...measure.timer import TimedSamples
from ...profiler import thresholds
from ...profiler.analyse.function_parts import function_parts
from ...profiler.binary.elf import binary_at
from ...profiler.record.catalog import Catalog
from ...profiler.record.sampling import add_samples, sample
from ...profiler.record.sources import SourceReader
from ...profiler.recording.contents import Recording
from ...profiler.recording.index import RecordingIndex
from ...results.answers import AnswerChecks, FailedTrial
from ...results.labels import label, openmp_settings
from ...results.measurement import Measurement
from ...results.parts import Configuration, Findings, Origin
from ...results.row import Row
from .settings import SCHEDULES, bindings_and_waits, checked_reps

RUNS = 9
_SETTING = ("schedule", "threads", "bind", "wait")


class RankedProgram(NamedTuple):
    rows: list[Row]  # of the settings that gave the right answer
    failed: list[FailedTrial]
    checks: AnswerChecks


def rank_program(
    command: Sequence[str],
    *,
    function: str | None = None,
    schedule: Any = None,
    threads: Any = None,
    bind: Any = None,
    wait: Any = None,
    reps: int | None = None,
    compare: Sequence[Path] = (),
    check: str | None = None,
    tolerance: float = TOLERANCE,
    in_place: bool = False,
    progress: Progress | None = None,
) -> RankedProgram:
    """Every combination runs in turn, and all are ranked together, by wall time or `function`'s."""
    program = find_program(command[0])
    checker = Checker(compare, [] if check is None else words_of(check, "check"), tolerance)
    session = Session(progress=progress)
    reps = checked_reps(reps or RUNS)
    teams = sorted(session.teams(threads, [session.threads]))
    entrants = [
        Configuration(
            kernel=function or program.name,
            input=program.name,
            schedule=str(kind),
            bind=binding,
            wait=waiting,
            threads=team,
            threads_asked=team,
        )
        for team, (binding, waiting), kind in product(
            teams, bindings_and_waits(bind, wait), several(schedule or SCHEDULES, parse_schedule)
        )
    ]
    for caution in session.host.cautions(max(teams)):
        warn(caution)

    with running() as runner, refusing_unprotected(command[0]):
        repeats = Repeats(runner, command, checker, in_place)
        once = repeats.baseline(watching=watching_bindings(runner.folder))
        _check_reads_schedule(runner, command[0], program)
        runs = (len(entrants) + 1) * reps
        note(
            f"{command[0]} will run about {runs} more times: {format_seconds(runs * once.seconds)}."
        )
        repeats.learn_answer()
        # The first also races itself, which shows how far apart equals land.
        with session.step(f"Timing {program.name}"):
            *outcomes, twin = _time_in_turns(
                repeats, [*entrants, entrants[0]], reps, function, session
            )

    doubt = None
    # Threads that outnumber the CPUs wait for each other, which says nothing of other jobs.
    if repeats.waiting_share > MOST_WAITING and max(teams) <= session.host.allowed_threads:
        doubt = (
            f"{BUSY}: the program spent {repeats.waiting_share:.0%} of the time waiting for a CPU"
        )
    if isinstance(twin, Fault):
        outcomes[0] = twin
    right = [(x, times) for x, times in zip(entrants, outcomes) if not isinstance(times, Fault)]
    failed = [
        FailedTrial(label(entrant, _SETTING), fault.text, fault.is_difference)
        for entrant, fault in zip(entrants, outcomes)
        if isinstance(fault, Fault)
    ]
    origin = replace(session.host.origin(), compiler=None, isa=None)  # ours did not build it
    again = [] if isinstance(twin, Fault) or isinstance(outcomes[0], Fault) else twin
    ranks = places([times for _, times in right], again) if right else []
    rows = [
        Measurement(
            entrant,
            timing=timing_with_range(TimedSamples(tuple(times))),
            findings=Findings(place=place),
            origin=origin,
            doubt=doubt,
        ).row()
        for (entrant, times), place in zip(right, ranks)
    ]
    warn_of_noise(rows, ("kernel",))
    return RankedProgram(rows, failed, checker.checks())


def _time_in_turns(
    repeats: Repeats,
    entrants: Sequence[Configuration],
    reps: int,
    function: str | None,
    session: Session,
) -> list[list[float] | Fault]:
    """Each entrant's times; or why one of its runs was wrong, after which it runs no more."""
    outcomes: list[list[float] | Fault] = [[] for _ in entrants]
    timer = _FunctionTimer(repeats.runner, function) if function else None
    for turn in range(reps):
        for index in random.Random(turn).sample(range(len(entrants)), len(entrants)):
            times = outcomes[index]
            if isinstance(times, Fault):
                continue
            ending, fault = repeats.trial(
                openmp_settings(entrants[index]), start=timer and timer.run
            )
            if fault and fault.is_near_zero:
                raise ValueError(
                    f"with {label(entrants[index], _SETTING)}, {fault.text}. If that is a residual,"
                    " every schedule changes it; give a `check` that accepts it"
                )
            if fault:
                outcomes[index] = fault
            else:
                times.append(timer.seconds(ending) if timer else ending.seconds)
        session.timer.progress((turn + 1) / reps)
    return outcomes


def _check_reads_schedule(runner: Runner, name: str, program: Path) -> None:
    bindings = read_bindings(runner.folder)
    binary = binary_at(str(program.resolve()))
    # With the runtime inside it, the linker sees no call. A stripped file may hide that it has one.
    if binary and (binary.names(b"gomp_team_start") or (binary.is_static and binary.is_stripped)):
        warn(f"OpenMP is linked into {program.name}, so whether it reads the schedule is unknown")
    elif not bindings.reads_schedule:
        raise ValueError(
            f"{name} ran no loop that reads OMP_SCHEDULE, so there is nothing to rank. Put"
            " schedule(runtime) on its parallel loops, and build it with -fopenmp"
        )
    if bindings.calls("omp_set_schedule_?"):
        warn(f"{program.name} calls omp_set_schedule, which overrides the schedules that are tried")


class _FunctionTimer(NamedTuple):
    runner: Runner
    function: str

    def run(self, run: Run) -> ExitStatus:
        return sample(self.runner, run)

    def seconds(self, ending: ExitStatus) -> float:
        """In the last run."""
        recording = Recording(Configuration(kernel=self.function), Origin(), ending)
        catalog = Catalog(recording)
        add_samples(self.runner.folder, catalog)
        if any(each.symbol == "MAIN__" for each in recording.functions):
            SourceReader(catalog).add_lines()  # which have a Fortran program's own name
        parts = function_parts(RecordingIndex(recording))
        times = {part.name: part.times for part in parts if part.times}
        found = times.get(self.function) or times.get(self.function.lower())
        if found is None:
            hottest = sorted(times, key=lambda name: -times[name].seconds)[:10]
            raise ValueError(
                f"no sample fell in {self.function}: it may be inlined, or too short. The most fell"
                f" in {', '.join(hottest) or 'nothing'}"
            )
        if found.ticks < thresholds.ROUGH_TICKS:
            warn(f"{self.function} gets few samples in a run, so small differences will not show")
        return found.seconds
