"""What follows directly from a recording, worked out once.

Seconds are CPU seconds, summed over the threads. For a Python function, they are those of one call.
For an MPI job, they are those of one host.
"""

import re
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from ..binary.functions import (
    INTERPRETER,
    MADE_AT_RUN_TIME,
    WAITING,
    Function,
    function_of,
    is_interpreter,
    library_name,
    only_waits,
)
from ..binary.instruction_sets import instruction_set
from ..binary.mpi_names import MPI_FILE
from ..binary.source import UNNAMED_REGION
from .contents import RecordedFile, RecordedFunction, Recording, Site
from .job_timeline import JobTimeline
from .library_calls import LibraryCalls
from .narrow_types import narrow_types
from .timeline import Timeline, Times

Part = TypeVar("Part", bound=Hashable)
_ALLOCATING = re.compile(
    r"(m|c|re|aligned_)alloc|posix_memalign|free|_*(m(un|re)?map|s?brk|madvise)|_Z(nw|na|dl|da)"
)


class RecordingIndex:
    """A function's `number` is its index in the recording. Once that grows, make a new index."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        samples = recording.samples
        sites = np.array(samples.site, int)
        microseconds = np.bincount(sites, samples.cpu_microseconds, len(samples.sites))
        seconds = (microseconds / 1e6 / samples.calls / samples.hosts).tolist()
        self.site_seconds: list[tuple[Site, float]] = list(zip(samples.sites, seconds))
        self.total_seconds: float = sum(seconds)
        self._library_calls = LibraryCalls(recording)
        self.call_of = self._library_calls.call_of

    @cached_property
    def timeline(self) -> Timeline:
        spins = [owner == WAITING for owner in self.site_owners]
        kind = JobTimeline if self.recording.samples.ranks else Timeline
        return kind(self.recording.samples, spins, self.recording.seconds)

    @cached_property
    def own_seconds(self) -> list[float]:
        """By a function's number."""
        found = [0.0] * len(self.recording.functions)
        for site, seconds in self.site_seconds:
            found[site.function] += seconds
        return found

    @cached_property
    def seconds_with_libraries(self) -> list[float]:
        """By a function's number, with the time in the libraries that it called."""
        found = list(self.own_seconds)
        for site, seconds in self.site_seconds:
            if call := self.call_of(site):
                found[call.function] += seconds
        return found

    @cached_property
    def inclusive_seconds(self) -> list[float]:
        """By a function's number, the elapsed time in it and in all that it called. A function that
        is on a stack twice gets that time twice."""
        samples = self.recording.samples
        found = [0.0] * len(self.recording.functions)
        for site, seconds in zip(samples.sites, self.timeline.seconds_by_site()):
            found[site.function] += seconds
        for frame, seconds in zip(samples.frames, self.frame_seconds):
            if frame.function is not None:
                found[frame.function] += seconds
        return found

    @cached_property
    def frame_seconds(self) -> list[float]:
        """The elapsed time under each frame."""
        samples = self.recording.samples
        found = [0.0] * len(samples.frames)
        for site, seconds in zip(samples.sites, self.timeline.seconds_by_site()):
            if site.caller >= 0:
                found[site.caller] += seconds
        for number, frame in reversed(list(enumerate(samples.frames))):
            if frame.caller >= 0:
                found[frame.caller] += found[number]
        return found

    @cached_property
    def python_line_seconds(self) -> list[float]:
        found = [0.0] * len(self.recording.python_lines)
        for site, seconds in self.site_seconds:
            if site.python_line is not None:
                found[site.python_line] += seconds
        return found

    @cached_property
    def instructions_run(self) -> list[int]:
        """By a function's number."""
        return [sum(x.times for x in function.executed) for function in self.recording.functions]

    @cached_property
    def owners(self) -> list[Function]:
        """By a function's number, the function of the source. A clone or an OpenMP body has that
        of its origin."""
        return [self._owner(function) for function in self.recording.functions]

    @cached_property
    def site_owners(self) -> list[Function]:
        """By a site's number. In a library, that is the function which the user's code called."""
        return [self._site_owner(site) for site in self.recording.samples.sites]

    def narrow_type(self, number: int, python_line: int | None = None) -> str | None:
        """The 16-bit type that a function's fp32 instructions stand in for, if any."""
        found = self._narrow_types
        return found.get((number, python_line), found.get((number, None)))

    @cached_property
    def _narrow_types(self) -> dict[tuple[int, int | None], str | None]:
        return narrow_types(self.recording, self.site_seconds)

    def name_of(self, owner: Function) -> str:
        """As the source spells it."""
        return self._main_program if owner.name == "MAIN__" else owner.name or owner.file_name

    @cached_property
    def _main_program(self) -> str:
        names = (x.source_name for x in self.recording.functions if x.symbol == "MAIN__")
        return next(names, None) or "main program"

    def file_of(self, function: RecordedFunction) -> RecordedFile:
        return self.recording.files[function.file]

    def is_in_mpi(self, site: Site) -> bool:
        return self.owners[site.function].file_name == MPI_FILE

    def has_arithmetic(self, function: RecordedFunction) -> bool:
        if not function.code:
            return False
        return instruction_set(self.file_of(function).machine).has_arithmetic(function.code)

    def called_name(self, site: Site) -> str | None:
        """For a site in a library, the symbol that the user's code called."""
        call = self.call_of(site)
        return call.symbol if call else None

    def is_for_fresh_pages(self, site: Site) -> bool:
        """Whether the kernel was handling a page fault there, or mapping memory."""
        if not site.in_kernel or self.is_in_mpi(site):
            return False
        function = self.recording.functions[site.function]
        if any(_ALLOCATING.match(name or "") for name in (self.called_name(site), function.symbol)):
            return True
        code_before = function.code[: max(0, site.address - function.start)]
        if not code_before:
            return True
        return not instruction_set(self.file_of(function).machine).ends_with_system_call(
            code_before
        )

    def times_by(self, parts: Sequence[Part]) -> dict[Part, Times]:
        """Elapsed times. `parts` says which part each site belongs to."""
        return self.timeline.times_by(parts)

    def teams(self, top: int) -> set[int]:
        """The numbers of threads that ran the `top` hottest functions, native and Python, and the
        lines of those."""
        by_function = self.times_by(self.site_owners)
        found = {by_function[function].threads for function in _hottest(by_function, top)}
        if self.recording.samples.ranks:  # a loop may run on fewer ranks than its function does
            by_site = self.times_by([site[:2] for site in self.recording.samples.sites])
            found |= {by_site[site].threads for site in _hottest(by_site, top)}
        lines = self.recording.python_lines
        if not lines:
            return found
        functions = [line.function for line in lines]
        by_python_function = self.python_times(functions)
        hottest = _hottest(by_python_function, top)
        found |= {by_python_function[function].threads for function in hottest}
        if self.recording.module_classes:  # whose modules have rows too
            found |= {
                1,
                *(x.threads for x in self.python_times([x.module for x in lines]).values()),
            }
        by_line = self.python_times([(line.function, line.number) for line in lines])
        return found | {x.threads for (function, _), x in by_line.items() if function in hottest}

    def python_times(self, parts: Sequence[Part]) -> dict[Part, Times]:
        """Elapsed times. `parts` says which part each line of Python belongs to."""
        by_site: list[Hashable] = []
        for site, owner in zip(self.recording.samples.sites, self.site_owners):
            if owner == WAITING:
                by_site.append(WAITING)
            elif self.is_in_mpi(site):  # its calls have rows of their own
                by_site.append(None)
            else:
                by_site.append(None if site.python_line is None else parts[site.python_line])
        times = self.times_by(by_site)
        return {part: times[part] for part in parts if part in times}

    def _site_owner(self, site: Site) -> Function:
        own = self.owners[site.function]
        if own.file_name == MPI_FILE:
            return own
        if self._library_calls.is_idle_worker(site):
            return WAITING
        call = self.call_of(site)
        if not call or (own == WAITING and not site.is_asleep):
            return own
        entry = self.owners[call.entry]
        if entry == WAITING:
            return WAITING
        names = library_name(call.symbol) if call.symbol else ()
        return Function(entry.file_name, *names)

    def _owner(self, function: RecordedFunction) -> Function:
        file = self.file_of(function)
        symbol = function.symbol
        if not file.path:
            return MADE_AT_RUN_TIME
        if self.recording.python_lines and is_interpreter(file.name):
            return INTERPRETER
        if symbol and symbol.startswith(UNNAMED_REGION):
            symbol = function.source_name or symbol
        if symbol:
            return function_of(file.name, symbol, file.is_fortran)
        if only_waits(file.name, None):
            return WAITING
        name = f"{file.name}+{function.start:#x}" if function.code else ""
        return Function(file.name, name, name)


def _hottest(times: dict[Part, Times], top: int) -> list[Part]:
    return sorted(times, key=lambda part: -times[part].share)[:top]
