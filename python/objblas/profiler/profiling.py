"""The `profile` experiment: a program's functions, timed in one run and counted in another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..base.formatting import format_seconds
from ..base.notices import note, warn
from ..base.quantities import whole
from ..host import launchers
from ..kernels.request import thread_count
from ..kernels.schedule import ambient_schedule
from ..measure.roofs.cache import cache_folder
from ..measure.session import Progress, Session
from ..results.row import Row, changed
from .analyse.advice import Finding, findings
from .analyse.gaps import doubt_of_counts, warn_about_missing_samples
from .analyse.matching import matched_rows
from .analyse.roofs import ProgramRoofs
from .analyse.timeline import function_times
from .binary.elf import Binary, binary_at
from .binary.functions import WAITING
from .launch.program import ExitStatus, find_program, running, team_settings
from .record import two_launches
from .record.callgrind import CallgrindOutput, FunctionCounts
from .record.sampling import sample
from .record.valgrind import (
    INSTALL,
    CountingError,
    Valgrind,
    find_valgrind,
    run_callgrind,
    simulated_caches,
)

TOP = 20
_MATTERS = 0.05  # of the run, for advice
_LEAST_SAMPLES, _MOST_ADVISED = 5, 6
_LONG_SECONDS = 30


@dataclass
class ProgramProfile:
    ending: ExitStatus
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
) -> ProgramProfile | None:
    """Runs the program twice. `output` is where the first run's standard output goes.
    None means that the second run needs a launch of its own."""
    program, top = find_program(command[0]).resolve(), whole("`top`", top)
    counted = [count_with or command[0], *command[1:]]
    find_program(counted[0])
    valgrind, session = find_valgrind(), Session(refresh, progress=progress)
    cpus = thread_count(threads) if threads else session.threads
    settings, roofs = (
        team_settings(threads),
        ProgramRoofs(session.machine, launchers.ranks_on_node()),
    )
    if launchers.rank() is not None:  # later, other ranks would be in the way
        _measure_in_turn(session, roofs, cpus)

    def home(binary: Binary) -> str:
        return program.name if count_with and binary.is_program else binary.name

    with running() as runner:
        kept = two_launches.folder_for(command, program, cpus)
        samples = two_launches.take(kept, home)
        if samples is None:
            _note(f"{command[0]} runs twice: natively for times, then under Valgrind for counts.")
            samples = sample(runner, command, settings, home, output=output)
            if not samples.ending.status and two_launches.are_needed(
                samples, binary_at(str(program))
            ):
                two_launches.keep(kept, runner, samples)
                _note("The times are kept. This launcher lets a rank start MPI only once, so")
                _note("launch the same command again for the counts.")
                return None
        times = function_times(samples)
        result = ProgramProfile(samples.ending, sum(each.share for each in times.values()))
        executed = doubt = None
        team = max((each.threads for each in times.values()), default=1)
        caches = simulated_caches(session.machine.levels.topology, team)
        try:
            if samples.ending.status:
                raise ChildProcessError(f"{command[0]} {samples.ending}, so it was not counted")
            with session.step("Counting"):
                waiting = _announce(valgrind, samples.ending, progress)
                ending, files = run_callgrind(valgrind, runner, counted, settings, caches, waiting)
            executed = CallgrindOutput(files, home, line_bytes=caches.first[2])
            doubt = doubt_of_counts(samples.ending, ending)
        except (CountingError, ChildProcessError, KeyboardInterrupt) as failure:
            result.failure = failure
    warn_about_missing_samples(samples, times, binary_at(str(program)))

    common = {"input": Path(command[0]).name, "threads_asked": cpus, "rank": launchers.rank()}
    common |= {"schedule": ambient_schedule(), **session.machine.host.stamp(), "compiler": None}
    for row, counts in matched_rows(samples, times, executed, top):
        if counts and count_with:
            counts.as_timed = False
        row = changed(row, **common, doubt=(counts and doubt) or row.doubt)
        if not isinstance(result.failure, KeyboardInterrupt):
            with session.step("Measuring roofs"):
                row = _judged(row, counts, roofs, cpus, result)
        result.rows.append(row)
    session.machine.tell_of_roofs()
    return result


def _note(message: str) -> None:
    if not launchers.rank():
        note(message)


def _measure_in_turn(session: Session, roofs: ProgramRoofs, cpus: int) -> None:
    """The first rank measures, and the others find its roofs in the cache."""
    with launchers.taking_turns(cache_folder()), session.step("Measuring roofs"):
        session.machine.reread_cache()
        for team in {1, min(cpus, session.machine.host.allowed_threads)}:
            roofs.prepare(team)
            roofs.outer_cache(team)
    if roofs.ranks > 1 and not launchers.rank():
        warn(
            f"each rank is scored as if alone, but {roofs.ranks} share this node's memory, so"
            f" {1 / roofs.ranks:.0%} of a rank's DRAM roof may be all that it can get"
        )


def _announce(
    valgrind: Valgrind, native: ExitStatus, progress: Progress | None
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


def _judged(
    row: Row, counts: FunctionCounts | None, roofs: ProgramRoofs, cpus: int, result: ProgramProfile
) -> Row:
    if counts and row.seconds:
        roofs.prepare(min(row.threads or 1, roofs.machine.host.allowed_threads))
        row = roofs.score(row)
    matters = (row.time_share or 0) >= _MATTERS and (row.reps or 0) >= _LEAST_SAMPLES
    if not matters or row.kernel == WAITING.name or len(result.advice) == _MOST_ADVISED:
        return row
    # Under a launcher, the other CPUs are the other ranks'.
    spare = min(cpus, max(row.threads or 1, roofs.machine.host.allowed_threads // roofs.ranks))
    found = result.advice[row.kernel] = findings(row, counts, roofs, spare)
    gain = found[0].gain if found and math.isfinite(found[0].gain) else None
    return changed(row, obstacle=found[0].obstacle, gain=gain) if found else row
