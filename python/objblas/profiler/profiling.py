"""The `profile` experiment: a program's functions, timed in one run and counted in another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..base.formatting import format_seconds
from ..base.notices import note, warn
from ..base.quantities import whole
from ..host import launchers
from ..kernels.request import thread_count
from ..kernels.schedule import ambient_schedule
from ..measure.roofs.cache import cache_folder
from ..measure.roofs.cautions import warn_about_used_roofs
from ..measure.scorer import Scorer
from ..measure.session import Progress, Session
from ..results.measurement import Measurement
from ..results.parts import Findings
from ..results.row import Row
from .analyse.advice import Finding, diagnose
from .analyse.ceilings import Ceilings
from .analyse.gaps import doubt_of_counts, warn_about_missing_samples
from .analyse.matching import matched_rows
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
_WELL_ABOVE = 120  # percent of a roof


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
    settings = team_settings(threads)
    if launchers.rank() is not None:  # later, other ranks would be in the way
        _measure_in_turn(session, cpus)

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
        caches = simulated_caches(session.roofs.capacities.topology, team)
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

    common: dict[str, Any] = {"input": Path(command[0]).name, "threads_asked": cpus}
    common |= {"schedule": ambient_schedule(), "rank": launchers.rank()}
    origin = replace(session.host.origin(), compiler=None)  # ours did not build it
    for each, counts in matched_rows(samples, times, executed, top):
        if counts:
            counts.as_timed &= not count_with
            each.doubt = doubt or each.doubt
        each.configuration, each.origin = replace(each.configuration, **common), origin
        if not isinstance(result.failure, KeyboardInterrupt):
            with session.step("Measuring roofs"):
                _judge(each, counts, Scorer(session.roofs), cpus, result)
        result.rows.append(each.row())
    warn_about_used_roofs(session.roofs)
    return result


def _note(message: str) -> None:
    if not launchers.rank():
        note(message)


def _measure_in_turn(session: Session, cpus: int) -> None:
    """The first rank measures, and the others find its roofs in the cache."""
    with launchers.taking_turns(cache_folder()), session.step("Measuring roofs"):
        session.roofs.cache.read()
        for threads in {1, cpus}:
            Ceilings(session.roofs, threads).prepare()
    if (ranks := launchers.ranks_on_node()) > 1 and not launchers.rank():
        warn(
            f"each rank is scored as if alone, but {ranks} share this node's memory, so"
            f" {1 / ranks:.0%} of a rank's DRAM roof may be all that it can get"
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


def _judge(
    each: Measurement,
    counts: FunctionCounts | None,
    scorer: Scorer,
    cpus: int,
    result: ProgramProfile,
) -> None:
    name, timing = each.configuration.kernel, each.timing
    if counts and timing.seconds:
        Ceilings(scorer.roofs, each.threads).prepare()
        scorer.score([each])
    if (each.scores.percent_of_level or 0) >= _WELL_ABOVE:
        each.doubt = each.doubt or "it is above its roof"
        warn(
            f"{name} is above its roof. The simulated caches may miss more than the real ones,"
            " which can skip the read before a store; or the roofs are too low: try `refresh`"
        )
    matters = (timing.time_share or 0) >= _MATTERS and (timing.reps or 0) >= _LEAST_SAMPLES
    if not matters or name == WAITING.name or len(result.advice) == _MOST_ADVISED:
        return
    # Under a launcher, the other CPUs are the other ranks'.
    own_cpus = scorer.roofs.host.allowed_threads // launchers.ranks_on_node()
    found = result.advice[name] = diagnose(
        each, counts, scorer, min(cpus, max(each.threads, own_cpus))
    )
    if found:
        gain = found[0].gain if math.isfinite(found[0].gain) else None
        each.findings = Findings(obstacle=found[0].obstacle, gain=gain)
