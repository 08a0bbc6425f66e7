"""Divides a Python program's time and work among the user's functions and lines."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ..binary.functions import INTERPRETER, WAITING, Function, is_system_library
from ..record.recording import Place, PythonFunction, PythonLine, Recording
from .gaps import may_hide_flops
from .naming import source_functions
from .parts import ProgramPart
from .regions import is_for_fresh_pages
from .timeline import times_by_part
from .work import CountedWork

IN_INTERPRETER, FAULTING, IN_SYSTEM_CALLS = "interpreter", "page faults", "system calls"
_BLAS = re.compile(r"blas|blis|mkl|dnnl", re.IGNORECASE)


@dataclass(eq=False)
class PythonPart:
    """A function of the user's, or one of its lines. Times are CPU seconds, over all threads."""

    part: ProgramPart
    function: PythonFunction
    number: int | None = None  # of a line
    lines: list["PythonPart"] = field(default_factory=list)  # of a function, the hottest first
    cpu: float = 0
    uses: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # outside libraries
    native: dict[Function, float] = field(default_factory=lambda: defaultdict(float))
    in_kernels: float = 0  # in native functions that do arithmetic or copy memory
    in_blas: float = 0
    uncounted: float = 0  # in native functions whose arithmetic was not counted
    executions: int = 0
    fresh_blocks: int = 0
    fresh_bytes: int = 0

    @property
    def share(self) -> float:
        return self.part.times.share if self.part.times else 0


def python_parts(recording: Recording) -> list[PythonPart]:
    """The functions, the hottest first."""
    functions: dict[PythonFunction, PythonPart] = {}
    lines, with_flops = [], set[int]()
    for line in recording.python_lines:
        if line.function not in functions:
            functions[line.function] = _new_part(line.function, None)
        lines.append(own := _new_part(line.function, line.number))
        if line.number:
            functions[line.function].lines.append(own)
        with_flops |= _add_work(recording, line, (own, functions[line.function]))

    samples, owners = recording.samples, source_functions(recording)
    hiding = {
        number
        for number in {place.function for place in samples.places}
        if recording.counter == "native" and may_hide_flops(recording, recording.functions[number])
    }
    homes: list[Sequence[Hashable]] = []
    for place, seconds in zip(samples.places, samples.cpu_seconds()):
        if owners[place.function] == WAITING or place.python_line is None:
            homes.append([WAITING if owners[place.function] == WAITING else None] * 2)
            continue
        homes.append(both := (own := lines[place.python_line], functions[own.function]))
        for each in both:
            _add_time(each, place, seconds, recording, owners, with_flops, hiding)
    for level, parts in enumerate((lines, functions.values())):
        times = times_by_part(samples, [home[level] for home in homes], recording.timed.seconds)
        for each in parts:
            each.part.times = times.get(each)
    for each in functions.values():
        each.lines.sort(key=lambda line: -line.share)
    return sorted((x for x in functions.values() if x.share), key=lambda x: -x.share)


def _new_part(function: PythonFunction, number: int | None) -> PythonPart:
    location = f"{function.file}:{number or function.first_line}" if function.file else None
    part = ProgramPart(function.name, location, None, Function(function.file, function.name), [])
    return PythonPart(part, function, number)


def _add_work(recording: Recording, line: PythonLine, parts: Sequence[PythonPart]) -> set[int]:
    """Returns the recorded functions that did arithmetic."""
    if line.executions is None:
        return set()
    pieces = {number: CountedWork() for number in line.executed}
    for number, work in pieces.items():
        function = recording.functions[number]
        work.add(recording.files[function.file].machine, function, line.executed[number])
    for each in parts:
        each.part.work = sum(pieces.values(), each.part.work or CountedWork())
        each.executions += line.executions
        each.fresh_blocks += line.fresh_blocks
        each.fresh_bytes += line.fresh_bytes
    return {number for number, work in pieces.items() if work.flops.total()}


def _add_time(
    to: PythonPart,
    place: Place,
    seconds: float,
    recording: Recording,
    owners: Sequence[Function],
    with_flops: set[int],
    hiding: set[int],
) -> None:
    owner = owners[place.function]
    caller = None if place.calling_function is None else owners[place.calling_function]
    to.cpu += seconds
    if place.in_kernel:
        to.uses[FAULTING if is_for_fresh_pages(place, recording) else IN_SYSTEM_CALLS] += seconds
    elif INTERPRETER in (owner, caller):
        to.uses[IN_INTERPRETER] += seconds
    else:
        to.native[owner] += seconds
        is_copy = is_system_library(owner.home) and "mem" in owner.name
        to.in_kernels += seconds if place.function in with_flops or is_copy else 0
        to.in_blas += seconds if _BLAS.search(owner.home) or _BLAS.match(owner.name) else 0
        to.uncounted += seconds if place.function in hiding else 0
