"""The `profile` experiment: a program's functions, timed in one run and counted in another."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..kernels.request import thread_count
from ..measure.callables import ambient_schedule
from ..measure.roof_cache import cache_path
from ..measure.session import Progress, Session
from ..model.notices import note, warn
from ..model.quantities import format_seconds, whole
from ..results.files import taking_turns
from ..results.row import Row, changed
from ..results.scores import with_rates
from . import launcher
from .advice import Finding, findings
from .binaries import Binary, binary_at
from .counting import Counts, Executed, count
from .doubts import doubt_of_counts, tell_of_gaps
from .functions import MADE_AT_RUN_TIME, WAITING, Function
from .program import Ending, find_program, running, team_settings
from .roofs import ProgramRoofs
from .sampling import Samples, sample
from .timeline import Times, function_times
from .valgrind import (
    INSTALL,
    CountingError,
    Valgrind,
    find_valgrind,
    run_callgrind,
    simulated_caches,
)

TOP = 20
ROUGH_TICKS = 50  # under this many, chance alone moves a time by 14% or more
_MATTERS = 0.05  # of the run, for advice
_LEAST_SAMPLES, _MOST_ADVISED = 5, 6
_OTHER_KERNELS = 0.1  # of a library's time, in functions that Valgrind never saw
_UNSAMPLED = 1e-3  # of all instructions, for a function with no sample to get a row
_LONG_SECONDS = 30


@dataclass
class Profile:
    ending: Ending
    sampled_share: float = 0  # of the run, in which some thread was on a CPU
    rows: list[Row] = field(default_factory=list)
    advice: dict[str, list[Finding]] = field(default_factory=dict)  # by a row's kernel
    failure: BaseException | None = None  # what cut it short; the rows hold what was measured


def profile(
    command: Sequence[str],
    *,
    threads: int | None = None,
    top: int = TOP,
    count_with: str | None = None,
    refresh: bool = False,
    output: Any = None,
    progress: Progress | None = None,
) -> Profile:
    """Runs the program twice. `output` is where the first run's standard output goes."""
    program, top = find_program(command[0]), whole("`top`", top)
    counted = [count_with or command[0], *command[1:]]
    find_program(counted[0])
    valgrind, session = find_valgrind(), Session(refresh, progress=progress)
    cpus = thread_count(threads) if threads else session.threads
    settings, roofs = (
        team_settings(threads),
        ProgramRoofs(session.machine, launcher.ranks_on_node()),
    )
    if launcher.rank() is not None:  # later, other ranks would be in the way
        _measure_in_turn(session, roofs, cpus)

    def home(binary: Binary) -> str:
        return program.resolve().name if count_with and binary.is_program else binary.name

    with running() as runner:
        _note(f"{command[0]} runs twice: natively for times, then under Valgrind for counts.")
        samples = sample(runner, command, settings, home, output=output)
        result, executed, doubt = Profile(samples.ending), None, None
        team = max((times.threads for times in function_times(samples).values()), default=1)
        caches = simulated_caches(session.machine.levels.topology, team)
        try:
            if samples.ending.status:
                raise ChildProcessError(f"{command[0]} {samples.ending}, so it was not counted")
            waiting = _announce(valgrind, samples.ending, progress)
            ending, files = run_callgrind(valgrind, runner, counted, settings, caches, waiting)
            executed, doubt = Executed(files, home), doubt_of_counts(samples.ending, ending)
        except (CountingError, ChildProcessError, KeyboardInterrupt) as failure:
            result.failure = failure
        finally:
            if progress:
                progress("", 1)
    tell_of_gaps(samples, binary_at(str(program.resolve())))

    merged = _merging(samples, executed)
    times = function_times(samples, merged)
    result.sampled_share = sum(each.share for each in times.values())
    shown = _hottest(times, executed, merged)[:top]
    common = {"input": Path(command[0]).name, "threads_asked": cpus, "rank": launcher.rank()}
    common |= {"schedule": ambient_schedule(), **session.machine.host.stamp(), "compiler": None}
    for function, name in zip(shown, source_names(shown, samples)):
        counts = None
        if executed and function not in (WAITING, MADE_AT_RUN_TIME):
            blocks = [
                b
                for own, found in executed.blocks.items()
                if merged(own) == function
                for b in found
            ]
            counts = count(blocks, caches.first[2]) if blocks else None
        row = _row(name, times.get(function), counts, doubt)
        if not executed and function.name and (place := samples.places.get(function)):
            row = changed(
                row, location=place[0].source_of(place[1])[0] if place[0].is_program else None
            )
        row = changed(row, **common)
        if not isinstance(result.failure, KeyboardInterrupt):
            with session.step("Measuring roofs"):
                row = _judged(row, function, counts, roofs, cpus, result)
        result.rows.append(row)
    session.machine.tell_of_roofs()
    return result


def _note(message: str) -> None:
    if not launcher.rank():
        note(message)


def _measure_in_turn(session: Session, roofs: ProgramRoofs, cpus: int) -> None:
    """The first rank measures, and the others find its roofs in the cache."""
    with taking_turns(cache_path(session.machine.host).parent), session.step("Measuring roofs"):
        session.machine.reread_cache()
        for team in {1, min(cpus, session.machine.host.allowed_threads)}:
            roofs.prepare(team)
            roofs.outer_cache(team)
    if roofs.ranks > 1 and not launcher.rank():
        warn(
            f"each rank is scored as if alone, but {roofs.ranks} share this node's memory, so"
            f" {1 / roofs.ranks:.0%} of a rank's DRAM roof may be all that it can get"
        )


def _announce(
    valgrind: Valgrind, native: Ending, progress: Progress | None
) -> Callable[[float], None]:
    expected, told = valgrind.expected_seconds(native.cpu_seconds), [0.0]
    _note(
        f"It took {format_seconds(native.seconds)}. Counting will take some {_rounded(expected)}."
    )
    if expected > _LONG_SECONDS and not valgrind.is_recent:
        _note(f"A newer Valgrind would be several times faster; {INSTALL}.")
    if expected > 10 * _LONG_SECONDS:
        _note("Fewer steps of the same problem would do. Ctrl-C keeps the times.")

    def waiting(seconds: float) -> None:
        if progress:  # Valgrind cannot say how far it is, so this only nears the end
            progress("Counting (estimated)", math.tanh(1.2 * seconds / expected) * 0.99)
        if seconds > max(told[-1] + _LONG_SECONDS, 1.3 * told[-1]):
            told.append(seconds)
            _note(f"Still counting: {_rounded(seconds)} of an estimated {_rounded(expected)}.")

    return waiting


def _rounded(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("h", 3600), ("min", 60)) if seconds >= 2 * s), ("s", 1))
    return f"{seconds / size:.0f} {unit}"


def _merging(samples: Samples, executed: Executed | None) -> Callable[[Function], Function]:
    """A library that ran other kernels under Valgrind can be matched only as a whole."""
    unseen, whole_time = defaultdict[str, float](float), defaultdict[str, float](float)
    for function, times in function_times(samples).items() if executed else ():
        place = samples.places.get(function)
        if executed and function.home and place and not place[0].is_program:
            whole_time[function.home] += times.seconds
            unseen[function.home] += times.seconds * (function not in executed.blocks)
    libraries = {home for home in unseen if unseen[home] > _OTHER_KERNELS * whole_time[home]}
    return lambda function: Function(function.home) if function.home in libraries else function


def _hottest(
    times: dict[Function, Times], executed: Executed | None, merged: Callable[[Function], Function]
) -> list[Function]:
    ran = Counter[Function]()
    for function, instructions in executed.instructions.items() if executed else ():
        ran[merged(function)] += instructions * (function not in (WAITING, MADE_AT_RUN_TIME))
    busy = [function for function in ran if ran[function] >= _UNSAMPLED * ran.total()]
    timed = [function for function in times if times[function].share > 0]
    order = {f: (times[f].share if f in times else 0, ran[f]) for f in (*timed, *busy)}
    return sorted(order, key=order.__getitem__, reverse=True)


def source_names(shown: Sequence[Function], samples: Samples) -> list[str]:
    """As the source spells them, with more where two would be alike."""
    names = [function.name or function.home for function in shown]
    for index, function in enumerate(shown):
        if function.name == "MAIN__":
            place = samples.places.get(function)
            names[index] = (place and place[0].source_of(place[1])[1]) or "main program"
    for longer in (lambda f: f.qualified or f.home, lambda f: f"{f.qualified} in {f.home}"):
        names = [longer(f) if names.count(name) > 1 else name for f, name in zip(shown, names)]
    return names


def _row(name: str, times: Times | None, counts: Counts | None, doubt: str | None) -> Row:
    row = Row(kernel=name)
    if times and times.seconds:
        rough = f"its time is rough, from {times.samples} samples" * (times.ticks < ROUGH_TICKS)
        figures = {"seconds": times.seconds, "time_share": times.share, "reps": times.samples}
        row = changed(
            row, **figures, threads=times.threads, imbalance=times.imbalance, doubt=rough or None
        )
    if counts:
        flops, dtypes = counts.flops.total(), {64: "fp64", 32: "fp32", 16: "fp16"}
        if counts.undecoded > 0.01 * counts.instructions:
            doubt = (
                f"{counts.undecoded / counts.instructions:.0%} of its instructions were not decoded"
            )
        row = changed(
            row,
            dtype=dtypes[counts.flops.most_common(1)[0][0]] if flops else None,
            flops=flops,
            flops_fp64=counts.flops[64],
            flops_fp32=counts.flops[32],
            vector_share=counts.vector_flops / flops if flops else None,
            fused_share=counts.fused_flops / flops if flops else None,
            bytes=counts.bytes_memory,
            bytes_llc=counts.bytes_beyond_l1,
            bytes_l1=counts.bytes_l1,
            counts_source="simulated",
            location=counts.location,
            doubt=doubt or row.doubt,
        )
    return with_rates(row)


def _judged(
    row: Row,
    function: Function,
    counts: Counts | None,
    roofs: ProgramRoofs,
    cpus: int,
    result: Profile,
) -> Row:
    if counts and row.seconds:
        roofs.prepare(min(row.threads or 1, roofs.machine.host.allowed_threads))
        row = roofs.score(row)
    matters = (row.time_share or 0) >= _MATTERS and (row.reps or 0) >= _LEAST_SAMPLES
    if not matters or function == WAITING or len(result.advice) == _MOST_ADVISED:
        return row
    # Under a launcher, the other CPUs are the other ranks'.
    spare = min(cpus, max(row.threads or 1, roofs.machine.host.allowed_threads // roofs.ranks))
    found = result.advice[row.kernel] = findings(row, counts, roofs, spare)
    gain = found[0].gain if found and math.isfinite(found[0].gain) else None
    return changed(row, obstacle=found[0].obstacle, gain=gain) if found else row
