"""Turns raw registers into what the diagnosis needs of them: how each loop's addresses move.

A register can hold a key or a password, so only this is kept in a recording.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .. import thresholds
from ..binary.counter_layout import LINE_BYTES
from ..binary.dataflow import ITERATIONS, follow
from ..binary.functions import is_interpreter
from ..binary.instruction_sets import instruction_set
from ..binary.loops import find_loops
from ..binary.operation import Operation
from .contents import Recording, RegisterSnapshot, Snapshot
from .library_calls import is_known_library

_MOST_THREADS = 8
_PAGE = 4096

Accesses = dict[int, tuple[int, int]]


def derive_snapshots(recording: Recording, raw: Sequence[RegisterSnapshot]) -> list[Snapshot]:
    samples = recording.samples
    by_function = defaultdict(list)
    for each in raw:
        by_function[samples.sites[samples.site[each.sample]].function].append(each)
    accesses: dict[int, Accesses] = {}
    for number, own in by_function.items():
        if len(own) >= thresholds.SHARE_FOR_TRACING * len(raw):
            for path in _innermost_paths(recording, number):
                accesses |= _disguised(_accesses_in(path, own, recording))
    return [
        Snapshot(
            x.sample, x.process, x.subnormal_doubles, x.subnormal_floats, accesses.get(x.sample)
        )
        for x in raw
    ]


def _innermost_paths(recording: Recording, number: int) -> Iterator[list[Operation]]:
    function = recording.functions[number]
    file = recording.files[function.file]
    is_users = not (is_known_library(file) or is_interpreter(file.name))
    if is_users and 0 < len(function.code) < thresholds.LARGEST_FUNCTION_BYTES:
        operations = instruction_set(file.machine).decode_operations(function.code, function.start)
        loops = find_loops(operations, {each.address: each.times for each in function.executed})
        paths = (loop.usual_path() for loop in loops if not loop.children)
        yield from (path for path in paths if len(path) <= thresholds.LONGEST_PATH)


def _accesses_in(
    path: list[Operation], snapshots: Sequence[RegisterSnapshot], recording: Recording
) -> dict[int, Accesses]:
    """By the sample, for each thread's first one on this path."""
    samples = recording.samples
    order = {each.address: index for index, each in enumerate(path)}
    threads = set[tuple[int, int]]()
    found = {}
    for snapshot in snapshots:
        index = order.get(samples.sites[samples.site[snapshot.sample]].address)
        thread = (snapshot.process, samples.thread[snapshot.sample])
        if index is None or thread in threads or len(threads) == _MOST_THREADS:
            continue
        threads.add(thread)
        flow = follow([*path[index:], *path[:index]], lambda _: 1, snapshot.registers)
        found[snapshot.sample] = {
            instruction: (pattern.first, pattern.step)
            for instruction, pattern in flow.patterns.items()
            if pattern.step is not None and abs(pattern.step) < thresholds.LARGEST_STEP
            if not pattern.is_indirect
        }
    return found


def _disguised(found: dict[int, Accesses]) -> dict[int, Accesses]:
    """Addresses that could meet within a few iterations keep their distance. Of others, only the
    position in a cache line is kept."""
    pairs = [pair for accesses in found.values() for pair in accesses.values()]
    reach = _PAGE + ITERATIONS * max((abs(step) for _, step in pairs), default=0)
    gap = _PAGE * (2 * reach // _PAGE + 1)
    new: dict[int, int] = {}
    previous = None
    for address in sorted({first for first, _ in pairs}):
        if previous is not None and address - previous <= reach:
            new[address] = new[previous] + address - previous
        else:
            start = (0 if previous is None else new[previous]) // _PAGE * _PAGE + gap
            new[address] = start + address % LINE_BYTES
        previous = address
    return {
        sample: {instruction: (new[first], step) for instruction, (first, step) in own.items()}
        for sample, own in found.items()
    }
