"""OpenMP's settings, ranked on the user's own program."""

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from ...base.formatting import format_seconds
from ...base.lists import several
from ...base.notices import note, warn
from ...base.text import joined
from ...host.contention import MOST_WAITING
from ...host.topology import read_text
from ...kernels.schedule import parse_schedule
from ...measure.ranking import places, timing_with_range
from ...measure.runner import BUSY, warn_of_noise
from ...measure.session import Progress, Session
from ...measure.timer import Task, Timer
from ...profiler.analyse.function_parts import function_parts
from ...profiler.analyse.timeline import ROUGH_TICKS, Times
from ...profiler.binary.elf import binary_at
from ...profiler.launch.bindings import read_bindings, watching_bindings
from ...profiler.launch.program import ExitStatus, Runner, find_program, running
from ...profiler.record.catalog import Catalog
from ...profiler.record.recording import Recording
from ...profiler.record.sampling import add_samples, sample
from ...results.labels import label, openmp_settings
from ...results.measurement import Measurement
from ...results.parts import Configuration, Findings, Origin
from ...results.row import Row
from .settings import (
    SCHEDULES,
    bindings_and_waits,
    checked_reps,
)

RUNS = 9


def rank_program(
    command: Sequence[str],
    *,
    function: str | None = None,
    schedule: Any = None,
    threads: Any = None,
    bind: Any = None,
    wait: Any = None,
    reps: int | None = None,
    progress: Progress | None = None,
) -> list[Row]:
    """Every combination runs in turn, and all are ranked together, by wall time or `function`'s."""
    program, session = find_program(command[0]), Session(progress=progress)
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

    with running() as runner:
        once = _check(runner, command, entrants[-1], program)
        runs = (len(entrants) + 1) * reps
        note(
            f"{command[0]} will run {runs} more times: about {format_seconds(runs * once.seconds)}."
        )
        elapsed = [0.0]  # the timer's clock advances by what each run measured

        def run(entrant: Configuration, calls: int) -> None:
            elapsed[0] += _seconds(runner, command, entrant, function)

        timer = Timer(
            0, reps, shuffled=True, progress=session.timer.progress, clock=lambda: elapsed[0]
        )
        # The first also races itself, which shows how far apart equals land.
        tasks = [Task(partial(run, entrant)) for entrant in (*entrants, entrants[0])]
        with session.step(f"Timing {program.name}"):
            *timings, twin = timer.measure(tasks, reps)

    starved, doubt = runner.seconds_without_a_cpu / runner.seconds, None
    # Threads that outnumber the CPUs wait for each other, which says nothing of other jobs.
    if starved > MOST_WAITING and max(teams) <= session.host.allowed_threads:
        doubt = f"{BUSY}: the program spent {starved:.0%} of the time waiting for a CPU"
    origin = replace(session.host.origin(), compiler=None, isa=None)  # ours did not build it
    ranks = places([timed.samples for timed in timings], twin.samples)
    rows = [
        Measurement(
            entrant,
            timing=timing_with_range(timed),
            findings=Findings(place=place),
            origin=origin,
            doubt=doubt,
        ).row()
        for entrant, timed, place in zip(entrants, timings, ranks)
    ]
    warn_of_noise(rows, ("kernel",))
    return rows


def _check(
    runner: Runner, command: Sequence[str], entrant: Configuration, program: Path
) -> ExitStatus:
    watching = watching_bindings(runner.folder)
    ending = _quietly(
        runner, command, entrant, partial(runner.run, command, openmp_settings(entrant) | watching)
    )
    bindings = read_bindings(runner.folder)
    binary = binary_at(str(program.resolve()))
    # With the runtime inside it, the linker sees no call. A stripped file may hide that it has one.
    if binary and (binary.names(b"gomp_team_start") or (binary.is_static and binary.is_stripped)):
        warn(f"OpenMP is linked into {program.name}, so whether it reads the schedule is unknown")
    elif not bindings.reads_schedule:
        raise ValueError(
            f"{command[0]} ran no loop that reads OMP_SCHEDULE, so there is nothing to rank. Put"
            " schedule(runtime) on its parallel loops, and build it with -fopenmp"
        )
    if bindings.calls("omp_set_schedule_?"):
        warn(f"{program.name} calls omp_set_schedule, which overrides the schedules that are tried")
    return ending


def _seconds(
    runner: Runner, command: Sequence[str], entrant: Configuration, function: str | None
) -> float:
    if function is None:
        return _quietly(
            runner, command, entrant, partial(runner.run, command, openmp_settings(entrant))
        ).seconds
    times: dict[str, Times] = {}

    def sampled(**streams: Any) -> ExitStatus:
        ending, folder = sample(runner, command, openmp_settings(entrant), **streams)
        recording = Recording(entrant, Origin(), ending)
        add_samples(folder, catalog := Catalog(recording))
        if any(each.symbol == "MAIN__" for each in recording.functions):
            catalog.add_sources()  # which have a Fortran program's own name
        times.update((part.name, part.times) for part in function_parts(recording) if part.times)
        return ending

    _quietly(runner, command, entrant, sampled)
    hottest = sorted(times, key=lambda name: -times[name].seconds)[:10]
    name = next((name for name in (function, function.lower()) if name in times), None)
    if name is None:
        raise ValueError(
            f"no sample fell in {function}: it may be inlined, or too short. The most fell in"
            f" {', '.join(hottest) or 'nothing'}"
        )
    if times[name].ticks < ROUGH_TICKS:
        warn(f"{name} gets few samples in a run, so small differences will not show")
    return times[name].seconds


def _quietly(
    runner: Runner, command: Sequence[str], entrant: Configuration, run: Callable[..., ExitStatus]
) -> ExitStatus:
    with (runner.folder / "errors").open("wb") as errors:
        ending = run(output=subprocess.DEVNULL, errors=errors)
    if ending.status:
        said = " ".join(read_text(runner.folder / "errors").splitlines()[-3:])[-300:]
        setting = label(entrant, ("schedule", "threads", "bind", "wait"))
        raise ChildProcessError(joined(": ", f"with {setting}, {command[0]} {ending}", said))
    return ending
