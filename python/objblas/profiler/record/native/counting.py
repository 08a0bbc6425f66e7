"""The native counter's run: make a plan, run the program with it, and read the tallies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ....host.topology import Topology
from ....launch.exit_status import ExitStatus
from ....launch.program import find_program
from ... import thresholds
from ...binary.counter_layout import TALLY_BITS
from ...binary.elf import binary_at
from ...binary.functions import is_interpreter
from ...binary.instruction_sets import instruction_set
from ...binary.tallies import TallyAllocator
from ...recording.contents import Recording
from ...recording.index import RecordingIndex
from ...recording.library_calls import is_known_library
from ..catalog import Catalog
from ..counted_run import CountedRun, CountingError, counts_folder
from ..forked_calls import ForkedCalls
from ..phases import PhaseCode
from ..preloading import run_preloaded
from ..python.notes import PythonNotes
from .caches import SimulatedCaches, simulated_caches
from .gathering import TallyReader, blocks_in_files, blocks_made_at_run_time
from .generated import serving_requests
from .hot_functions import HotFunction, hot_functions, with_arithmetic
from .planning import FilePlan, choose_functions, plan_bytes
from .trace_targets import TraceChoice
from .tracing import Tracer

Launch = Callable[[str, Mapping[str, str]], ExitStatus]  # takes a library, and settings

# These four are from bench/profiler.py.
_SLOWDOWN = 2.7
_START_SECONDS = 0.5
_BYTES_PLANNED_A_SECOND = 200_000
_USUAL_MOST_BYTES = 400_000
_FAILURES = {
    "changed": "its code in memory was not that in its file",
    "room": "there was no free memory near it for the instrumented code",
    "protected": "the system does not let a program's code be changed",
}


class NativeCounter:
    name = "native"

    def expected_seconds(self, index: RecordingIndex) -> float:
        """Time asleep, in the kernel or in MPI stays as it is."""
        recording = index.recording
        sites = zip(recording.samples.sites, index.timeline.seconds_by_site())
        slowed = sum(
            seconds
            for site, seconds in sites
            if not (site.is_asleep or site.in_kernel or index.is_in_mpi(site))
        )
        sampled = zip(recording.functions, index.own_seconds)
        code_bytes = min(sum(len(x.code) for x, seconds in sampled if seconds), _USUAL_MOST_BYTES)
        planning = _START_SECONDS + code_bytes / _BYTES_PLANNED_A_SECOND
        return planning + recording.sampled_seconds + (_SLOWDOWN - 1) * slowed

    def count(self, run: CountedRun, catalog: Catalog) -> ExitStatus:
        def launch(library: str, settings: Mapping[str, str]) -> ExitStatus:
            with ThreadPoolExecutor(1) as meanwhile:
                meanwhile.submit(_decode_ahead, catalog.recording)
                return run.start(
                    lambda plain: run_preloaded(run.runner, library, plain.plus(settings)),
                    "when it was counted",
                )

        program = binary_at(str(find_program(run.run.command[0]).resolve()))
        hot = [*_around_phase(run.phase), *hot_functions(catalog)]
        plans = choose_functions(hot, program, catalog.recording.sampled_seconds)
        caches = simulated_caches(run.topology, run.threads)
        return _count(plans, launch, run.runner.folder, caches, catalog, phase=run.phase)


def _decode_ahead(recording: Recording) -> None:
    """The analysis will need these functions' operations, and the decoder keeps them."""
    index = RecordingIndex(recording)
    least = thresholds.SHARE_FOR_LOOPS * index.total_seconds
    for function, seconds in zip(recording.functions, index.seconds_with_libraries):
        file = index.file_of(function)
        is_small = 0 < len(function.code) < thresholds.LARGEST_FUNCTION_BYTES
        if seconds > least and is_small and not is_known_library(file):
            instruction_set(file.machine).decode_operations(function.code, function.start)


def _around_phase(phase: PhaseCode | None) -> Iterator[HotFunction]:
    """The functions in which a thread enters it or leaves it."""
    if not phase:
        return
    entries = ((path, start) for path, starts in phase.entries.items() for start in starts)
    for path, start in (*entries, *sorted(phase.callers)):
        binary = binary_at(path)
        if binary and not binary.is_generated:
            yield HotFunction(binary, start)


def _check_entries(phase: PhaseCode, plans: Sequence[FilePlan]) -> None:
    """A library's function is entered where it is called, and so needs no probe of its own."""
    instrumented = {plan.binary.path: plan.blocks for plan in plans}
    entries = ((path, start) for path, starts in phase.entries.items() for start in starts)
    if phase.limit and not phase.limit.entries <= instrumented.get(phase.limit.path, {}).keys():
        raise CountingError("that function cannot be instrumented, so its calls cannot be counted")
    has_entry = any(start in instrumented.get(path, ()) for path, start in entries)
    if not (has_entry or phase.python_functions or any(phase.ranges.values())):
        raise CountingError(
            "that function cannot be instrumented, so its calls cannot be counted apart. Name one"
            " that calls it"
        )


def count_calls(calls: ForkedCalls, topology: Topology, team: int, catalog: Catalog) -> ExitStatus:
    # Samples would miss a brief kernel among slow code, and with it all the flops.
    ran = (
        (binary, at) for binary, at in calls.addresses_that_run() if not is_interpreter(binary.name)
    )
    brief = list(with_arithmetic(ran))
    for function in brief:
        catalog.function_number(function.binary.path, function.address)
    sampled = hot_functions(catalog)
    hottest = [function for function in sampled if not function.is_in_tail]
    tail = [function for function in sampled if function.is_in_tail]
    plans = choose_functions([*hottest, *brief, *tail], None)
    caches = simulated_caches(topology, team)
    return _count(plans, calls.count, calls.folder, caches, catalog, calls.counted_calls)


def _count(
    plans: Sequence[FilePlan],
    launch: Launch,
    runs_folder: Path,
    caches: SimulatedCaches,
    catalog: Catalog,
    calls: int | None = None,
    phase: PhaseCode | None = None,
) -> ExitStatus:
    """`calls` is how often a Python function is called, where that is the whole program."""
    recording = catalog.recording
    folder = counts_folder(runs_folder)
    folder.mkdir()
    notes = PythonNotes(runs_folder)
    lines = notes.choose_contexts(recording, phase.python_functions if phase else ())
    tallies = TallyAllocator(contexts=1 + len(lines) + bool(phase))
    tracer = Tracer(
        TraceChoice(catalog, plans), tallies, recording.sampled_seconds / recording.samples.calls
    )
    tracer.write(folder / "trace")
    for each in plans:
        for start, body in each.bodies.items():
            body.trace = tracer.traces.get((each.binary, start))
    objects = [(plan, plan.instrument(tallies, phase)) for plan in plans]
    objects = [(plan, data) for plan, data in objects if data]
    if phase:
        _check_entries(phase, plans)
    has_generated_code = lines and any(file.is_generated for file in recording.files)
    generates = bool(calls or (has_generated_code and recording.samples.hosts == 1))
    room = 1 << TALLY_BITS if generates else tallies.size
    plan = plan_bytes(
        [data for _, data in objects], room, tallies.contexts, generates, caches, phase
    )
    (folder / "plan").write_bytes(plan)

    settings = {"OBJBLAS_COUNTS": str(folder), **(notes.environment() if lines else {})}
    with serving_requests(folder, tallies) as generated:
        ending = launch("python_counter" if lines or calls else "counter", settings)
    files = list(folder.glob("tallies-*"))
    if not any(file.stat().st_size for file in files) or any(folder.glob("failed-thread-*")):
        raise CountingError(
            "the counter could not start in the program. It may be static, clear its"
            " environment, or have no room for files; try `counter` valgrind"
        )

    blocks = [*blocks_in_files(plans), *blocks_made_at_run_time(generated, notes, catalog)]
    TallyReader(files, tallies.size, room, blocks, calls or recording.samples.hosts).add_counts(
        lines, catalog, phase
    )
    recording.thread_limits = notes.thread_limits()
    recording.observations = tracer.read(folder / "trace", catalog)
    _note_failures(folder, [plan for plan, _ in objects], catalog)
    for each in plans:
        _note_refusals(each, catalog)
    return ending


def _note_failures(folder: Path, installed: Sequence[FilePlan], catalog: Catalog) -> None:
    for path in folder.glob("failed-*"):
        _, what, index = path.name.partition(".")[0].split("-")
        if what == "generated":
            catalog.function_at("", 0).why_not_counted = "some of it could not be instrumented"
        else:
            installed[int(index)].refuse_all(_FAILURES[what])


def _note_refusals(plan: FilePlan, catalog: Catalog) -> None:
    file = catalog.file_number(plan.binary.path)
    for function in catalog.recording.functions:
        if function.file != file:
            continue
        for refusal in plan.refusals:
            if refusal.start <= function.start < refusal.end:
                function.why_not_counted = refusal.reason
                function.executed = []
