"""Records a program: its times in one run, its counts in another, and this machine's roofs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..base.formatting import format_seconds
from ..base.garbage import without_garbage_collection
from ..base.notices import note, warn
from ..host import launchers
from ..kernels.request import thread_count
from ..kernels.schedule import ambient_schedule
from ..measure.roofs.cache import cache_folder
from ..measure.session import Progress, Session
from ..results.parts import Configuration
from .analyse.analysis import TOP, teams_in
from .binary.elf import binary_at
from .launch.program import ExitStatus, find_program, running, team_settings
from .record import two_launches
from .record.catalog import Catalog
from .record.choosing import choose_counter
from .record.counted_run import CountedRun, CountingError, WorkCounter
from .record.machine import record_machine
from .record.python.notes import PythonNotes
from .record.recording import Recording
from .record.sampling import add_samples, sample

COUNTERS = ("auto", "native", "valgrind", "none")
_LONG_SECONDS = 30


class Recorded(NamedTuple):
    recording: Recording
    failure: BaseException | None  # what cut it short; the recording holds what was measured


@without_garbage_collection()
def record_program(
    command: Sequence[str],
    *,
    threads: int | None = None,
    top: int = TOP,
    counter: str = "auto",
    count_with: str | None = None,
    refresh: bool = False,
    output: Any = None,
    progress: Progress | None = None,
) -> Recorded | None:
    """`output` is where the first run's standard output goes. None means that the second run needs
    a launch of its own."""
    if count_with and counter == "none":
        raise ValueError("`count_with` has no use with `counter` none")
    program, counted = find_program(command[0]).resolve(), [count_with or command[0], *command[1:]]
    counted_program = find_program(counted[0]).resolve()
    chosen = choose_counter(counter, binary_at(str(counted_program)))
    session, settings = Session(refresh, progress=progress), team_settings(threads)
    cpus, failure = thread_count(threads) if threads else session.threads, None
    if chosen and launchers.rank() is not None:  # later, other ranks would be in the way
        _measure_in_turn(session, cpus)

    with running() as runner:
        kept = two_launches.path_for(command, program, cpus)
        recording = two_launches.take(kept) if chosen else None
        if recording is None:
            if chosen:
                _note(f"{command[0]} runs twice: once for its times, and once for its counts.")
            watched = settings | PythonNotes(runner.folder).environment()
            ending, folder = sample(runner, command, watched, output=output, whole=True)
            catalog = Catalog(
                recording := new_recording(Path(command[0]).name, cpus, session, ending)
            )
            recording.command = list(command)
            catalog.file_number(str(program))
            add_samples(folder, catalog)
            if (
                chosen
                and not ending.status
                and two_launches.are_needed(recording, binary_at(str(program)))
            ):
                two_launches.keep(kept, recording)
                _note("The times are kept. This launcher lets a rank start MPI only once, so")
                _note("launch the same command again for the counts.")
                return None
        catalog, teams = Catalog(recording), teams_in(recording, top)
        try:
            if recording.timed.status:
                outcome = f"{command[0]} {recording.timed}"
                raise ChildProcessError(f"{outcome}, so it was not counted" if chosen else outcome)
            if chosen:
                if counted_program != program:
                    recording.files[
                        catalog.file_number(str(counted_program))
                    ].stands_for = program.name
                waiting = _announce(chosen, recording.timed, progress)
                topology = session.roofs.capacities.topology
                run = CountedRun(
                    runner, counted, settings, topology, max(teams, default=1), waiting
                )
                with session.step("Counting"):
                    recording.counted, recording.counter = chosen.count(run, catalog), chosen.name
                if recording.python_lines and not threads:  # OMP_NUM_THREADS may be its obstacle
                    cpus = session.host.allowed_threads
                recording.machine = record_machine(session, teams, cpus)
        except (CountingError, ChildProcessError, KeyboardInterrupt) as error:
            failure = error
        catalog.add_sources()
    return Recorded(recording, failure)


def new_recording(name: str, cpus: int, session: Session, ending: ExitStatus) -> Recording:
    configuration = Configuration(
        kernel=name,
        input=name,
        threads_asked=cpus,
        schedule=ambient_schedule(),
        rank=launchers.rank(),
    )
    origin = replace(session.host.origin(), compiler=None)  # ours did not build it
    return Recording(configuration, origin, ending)


def _note(message: str) -> None:
    if not launchers.rank():
        note(message)


def _measure_in_turn(session: Session, cpus: int) -> None:
    """The first rank measures, and the others find its roofs in the cache."""
    with launchers.taking_turns(cache_folder()):
        session.roofs.cache.read()
        record_machine(session, [cpus], cpus)
    if (ranks := launchers.ranks_on_node()) > 1 and not launchers.rank():
        warn(
            f"each rank is scored as if alone, but {ranks} share this node's memory, so"
            f" {1 / ranks:.0%} of a rank's DRAM roof may be all that it can get"
        )


def _announce(
    counter: WorkCounter, timed: ExitStatus, progress: Progress | None
) -> Callable[[float], None]:
    expected, told = counter.expected_seconds(timed), [0.0]
    _note(
        f"It took {format_seconds(timed.seconds)}. Counting will take about {_rounded(expected)}."
    )
    _note("That run writes the program's files again, so Ctrl-C may leave them cut short.")
    _note("For the times alone, from one run, use `counter` none.")

    def waiting(seconds: float) -> None:
        if progress:  # nothing says how far the program is, so this only nears the end
            progress("Counting (estimated)", math.tanh(1.2 * seconds / expected) * 0.99)
        if seconds > max(told[-1] + _LONG_SECONDS, 1.3 * told[-1]):
            told.append(seconds)
            _note(f"Still counting: {_rounded(seconds)} of an estimated {_rounded(expected)}.")

    return waiting


def _rounded(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("h", 3600), ("min", 60)) if seconds >= 2 * s), ("s", 1))
    return f"{max(1, seconds / size):.0f} {unit}"
