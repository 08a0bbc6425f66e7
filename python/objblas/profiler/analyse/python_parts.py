"""Divides a Python program's time and work among the user's functions and lines."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ..binary.functions import INTERPRETER, WAITING, Function
from ..binary.libraries import is_system_library
from ..recording.contents import PythonFunction, Site
from ..recording.index import RecordingIndex
from .gaps import sites_hiding_flops
from .parts import ProgramPart
from .work import CountedWork, work_under_line

IN_INTERPRETER = "interpreter"
FAULTING = "page faults"
IN_SYSTEM_CALLS = "system calls"
_BLAS = re.compile(r"blas|blis|mkl|dnnl", re.IGNORECASE)
_NUMPY_LOOP = re.compile(
    r"^(BOOL|U?(BYTE|SHORT|INT|LONG|LONGLONG)|C?(FLOAT|DOUBLE))_(?![gs]etitem)"
)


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
    in_kernels: float = 0  # in native functions that work on elements or copy memory
    in_blas: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by file
    in_pow: float = 0
    calls_of_pow: int = 0
    uncounted: float = 0  # in native functions whose arithmetic was not counted
    executions: int = 0
    fresh_blocks: int = 0
    fresh_bytes: int = 0


def python_parts(index: RecordingIndex) -> list[PythonPart]:
    """The functions, the hottest first."""
    recording = index.recording
    functions: dict[PythonFunction, PythonPart] = {}
    by_number: dict[tuple[PythonFunction, int], PythonPart] = {}
    lines = []
    with_flops: set[int] = set()
    for number, line in enumerate(recording.python_lines):
        if line.function not in functions:
            functions[line.function] = _new_part(line.function, None)
        if (line.function, line.number) not in by_number:
            by_number[line.function, line.number] = _new_part(line.function, line.number)
            if line.number:
                functions[line.function].lines.append(by_number[line.function, line.number])
        own = by_number[line.function, line.number]
        lines.append(own)
        with_flops |= _add_work(index, number, (own, functions[line.function]))
    if not lines:
        return []

    uses = _TimeUses(index, with_flops)
    for (site, seconds), owner in zip(index.site_seconds, index.site_owners):
        if site.python_line is not None and owner != WAITING and not index.is_in_mpi(site):
            own = lines[site.python_line]
            uses.add(own, site, owner, seconds)
            uses.add(functions[own.function], site, owner, seconds)
    for parts in (lines, [functions[own.function] for own in lines]):
        for each, times in index.python_times(parts).items():
            each.part.times = times
    for each in functions.values():
        each.lines.sort(key=lambda line: -line.part.share)
    return sorted((x for x in functions.values() if x.part.share), key=lambda x: -x.part.share)


def _new_part(function: PythonFunction, number: int | None) -> PythonPart:
    location = f"{function.file}:{number or function.first_line}" if function.file else None
    part = ProgramPart(function.name, location, None, Function(function.file, function.name), [])
    return PythonPart(part, function, number)


def _add_work(index: RecordingIndex, number: int, parts: Sequence[PythonPart]) -> set[int]:
    """Returns the recorded functions that did arithmetic."""
    line = index.recording.python_lines[number]
    if line.executions is None:
        return set()
    pieces = work_under_line(index, number)
    in_pow = (executed for n, executed in line.executed.items() if n in _functions_of_pow(index))
    calls_of_pow = max((each.times for executed in in_pow for each in executed), default=0)
    for each in parts:
        each.calls_of_pow += calls_of_pow
        each.part.work = sum(pieces.values(), each.part.work or CountedWork())
        each.executions += line.executions
        each.fresh_blocks += line.fresh_blocks
        each.fresh_bytes += line.fresh_bytes
    return {number for number, work in pieces.items() if work.operations}


@lru_cache(maxsize=1)
def _functions_of_pow(index: RecordingIndex) -> set[int]:
    """libm's own functions have no names, so they are known by what was called."""
    sites = zip(index.recording.samples.sites, index.site_owners)
    return {site.function for site, owner in sites if _is_pow(owner)}


def _is_pow(owner: Function) -> bool:
    return owner.name == "pow" and is_system_library(owner.file_name)


class _TimeUses:
    """Says what a site's time was used for."""

    def __init__(self, index: RecordingIndex, with_flops: set[int]) -> None:
        self._index = index
        self._with_flops = with_flops
        self._hiding_flops = sites_hiding_flops(index)

    def add(self, part: PythonPart, site: Site, owner: Function, seconds: float) -> None:
        owners = self._index.owners
        call = self._index.call_of(site)
        caller = owners[call.function] if call else None
        part.cpu += seconds
        if self._index.is_for_fresh_pages(site):
            part.uses[FAULTING] += seconds
        elif site.in_kernel:
            part.uses[IN_SYSTEM_CALLS] += seconds
        elif INTERPRETER in (owners[site.function], caller):
            part.uses[IN_INTERPRETER] += seconds
        else:
            self._add_native(part, site.function, owner, seconds)
            part.uncounted += seconds * (site in self._hiding_flops)

    def _add_native(self, part: PythonPart, number: int, owner: Function, seconds: float) -> None:
        part.native[owner] += seconds
        moves_memory = is_system_library(owner.file_name) and "mem" in owner.name
        if _is_pow(owner):
            part.in_pow += seconds
        if moves_memory or number in self._with_flops or _NUMPY_LOOP.search(owner.name):
            part.in_kernels += seconds
        if _BLAS.search(owner.file_name) or _BLAS.match(owner.name):
            part.in_blas[owner.file_name] += seconds
