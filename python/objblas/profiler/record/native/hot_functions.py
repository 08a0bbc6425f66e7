"""Which functions of a recording's timed run are worth counting."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from ... import thresholds
from ...binary.elf import Binary
from ...binary.functions import is_interpreter
from ...binary.instruction_sets import instruction_set
from ...recording.contents import PYTHON_OVERHEADS, RecordedFunction
from ...recording.index import RecordingIndex
from ..catalog import Catalog

_LONGEST_FLOAT_METHOD = 2048  # bytes


class HotFunction(NamedTuple):
    binary: Binary
    address: int
    is_in_tail: bool = False  # with cold functions that together have little of the time


def hot_functions(catalog: Catalog) -> list[HotFunction]:
    """The hottest first."""
    index = RecordingIndex(catalog.recording)
    skips_interpreter = _interpreter_is_idle(index)
    sampled = [
        pair for pair in zip(catalog.recording.functions, index.seconds_with_libraries) if pair[1]
    ]
    sampled.sort(key=lambda pair: -pair[1])
    tail = _tail([x for x in sampled if index.file_of(x[0]).path not in PYTHON_OVERHEADS])
    found = []
    for function, _ in sampled:
        binary = catalog.binary_of(function)
        if skips_interpreter and is_interpreter(index.file_of(function).name):
            function.why_not_counted = "it has too little of the time to be worth slowing down"
        elif binary and not binary.is_generated:
            found.append(HotFunction(binary, function.start, id(function) in tail))
    if catalog.recording.python_lines:
        for interpreter in {x.binary for x in found if is_interpreter(x.binary.name)}:
            found += _float_methods(interpreter)
    return found


def _tail(sampled: Sequence[tuple[RecordedFunction, float]]) -> set[int]:
    """The identities of the cold functions that have the most code for their time."""
    whole = sum(seconds for _, seconds in sampled)
    cold = [pair for pair in sampled if pair[1] < thresholds.SHARE_OF_A_COLD_FUNCTION * whole]
    cold.sort(key=lambda pair: pair[1] / (1 + len(pair[0].code)))
    sums = accumulate(seconds for _, seconds in cold)
    return {id(x) for (x, _), so_far in zip(cold, sums) if so_far < thresholds.TAIL_SHARE * whole}


def with_arithmetic(addresses: Iterable[tuple[Binary, int]]) -> Iterator[HotFunction]:
    """The functions at these addresses that have any floating-point instruction."""
    spans = ((binary, binary.function_at(address)) for binary, address in addresses)
    for binary, span in dict.fromkeys(spans):
        if span:
            start, end = span
            if instruction_set(binary.machine).has_arithmetic(binary.read(start, end - start)):
                yield HotFunction(binary, start)


def _interpreter_is_idle(index: RecordingIndex) -> bool:
    interpreting = 0.0
    for site, seconds in index.site_seconds:
        file = index.file_of(index.recording.functions[site.function])
        if site.python_line is not None and is_interpreter(file.name):
            interpreting += seconds
    return interpreting < thresholds.BUSY_INTERPRETER_SHARE * sum(index.python_line_seconds)


def _float_methods(interpreter: Binary) -> Iterator[HotFunction]:
    """While its lines are traced, Python calls these for arithmetic that it otherwise does inline.
    So the timed run has no sample in them, and a stripped Python does not name them."""
    spans = pairwise(interpreter.function_starts.tolist())
    short = (start for start, end in spans if end - start <= _LONGEST_FLOAT_METHOD)
    return with_arithmetic((interpreter, start) for start in short)
