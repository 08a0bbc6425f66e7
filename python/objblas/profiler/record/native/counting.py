"""The native counter's run: plan the copies, run the program with them, and read the tallies."""

import math
from collections import defaultdict
from functools import partial

from ....base.text import joined
from ....host.topology import Topology
from ...binary.elf import Binary, binary_at
from ...binary.functions import source_name
from ...launch.program import ExitStatus, find_program
from ..catalog import Catalog
from ..counted_run import CountedRun, CountingError
from ..preloading import run_preloaded
from .layout import CLASSES, LINE_BITS
from .planning import HotPlace, ObjectPlan, choose_functions, write_plan
from .tallies import SummedTallies

_SLOWDOWN = 2.5
_TAIL = 0.02  # of the time
_FAILURES = {
    "changed": "its code in memory was not that in its file",
    "room": "there was no free memory near it for its copy",
    "protected": "the system does not let a program's code be changed",
}
_USUAL_CACHES = {1: (2**15, 8), 2: (2**20, 16), 3: (0, 0)}  # bytes and ways, if they are hidden


class NativeCounter:
    name = "native"

    def expected_seconds(self, timed: ExitStatus) -> float:
        return _SLOWDOWN * timed.seconds

    def count(self, run: CountedRun, catalog: Catalog) -> ExitStatus:
        folder = run.runner.folder / "counts"
        folder.mkdir()
        program = binary_at(str(find_program(run.command[0]).resolve()))
        plans = choose_functions(_hot_addresses(catalog, program), program)
        written = write_plan(folder / "plan", plans, cache_shapes(run.topology, run.threads))
        settings = {**run.environment, "OBJBLAS_COUNTS": str(folder)}
        ending, said = run.start(
            partial(run_preloaded, run.runner, "counter.so", run.command, settings)
        )
        if ending.status:
            cause = joined(": ", f"when it was counted, the program {ending}", said)
            raise CountingError(f"{cause}. If it can run twice, try `counter` valgrind")
        tallies = SummedTallies(folder.glob("tallies-*"))
        if not tallies or any(folder.glob("failed-thread-*")):
            raise CountingError(
                "the counter could not start in the program. It may be static, clear its"
                " environment, or have no room for files; try `counter` valgrind"
            )
        for path in folder.glob("failed-*"):
            _, what, index = path.name.split("-")
            written[int(index)].refusals.append((0, 2**63, _FAILURES[what]))
        for plan in plans:
            _add_counts(plan, tallies, catalog)
        return ending


def cache_shapes(topology: Topology, threads: int) -> list[tuple[int, int]]:
    """Each level's sets for one class of lines, and its ways.

    Threads that must share a core's cache each get their part of it. All share one L3, as large as
    those that they can reach together.
    """
    shapes = []
    for level, (usual_size, usual_ways) in _USUAL_CACHES.items():
        sizes = topology.sizes(level)
        sharers = math.ceil(min(threads, len(topology.cpus)) / max(1, len(sizes)))
        size = sum(sizes[:threads]) if level == 3 else min(sizes, default=usual_size) // sharers
        pages = size // (CLASSES << LINE_BITS)
        sets = 1 if level == 1 else max(1, pages // (topology.ways(level) or usual_ways or 16))
        shapes.append((sets, pages // sets))
    return shapes


def _hot_addresses(catalog: Catalog, program: Binary | None) -> list[HotPlace]:
    """The hottest first. If another build is counted, its functions of the same names."""
    functions, files = catalog.recording.functions, catalog.recording.files
    namesakes = defaultdict(list)
    if program and files[catalog.file_number(program.path)].stands_for:
        for symbol, address in program.symbols():
            namesakes[source_name(symbol, program.is_fortran)].append(HotPlace(program, address))
    found, heat = [], catalog.heat()
    left, tail = heat.total(), _TAIL * heat.total()
    for number, own in heat.most_common():
        is_in_tail, left = left < tail, left - own
        function, file = functions[number], files[functions[number].file]
        if namesakes and file.is_program and function.symbol:
            found += namesakes[source_name(function.symbol, file.is_fortran)]
        elif binary := catalog.binary_of(function):
            found.append(HotPlace(binary, function.start, is_in_tail))
    return found


def _add_counts(plan: ObjectPlan, tallies: SummedTallies, catalog: Catalog) -> None:
    path = plan.binary.path
    for start, blocks in plan.blocks.items():
        if executed := [each for block in blocks for each in tallies.executed(block)]:
            catalog.function_at(path, start).executed += executed
    file = catalog.file_number(path)
    for function in catalog.recording.functions:
        for low, high, reason in plan.refusals if function.file == file else ():
            if low <= function.start < high:
                function.why_not_counted, function.executed = reason, []
