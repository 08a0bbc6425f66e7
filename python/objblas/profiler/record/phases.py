"""A phase is all that happens under calls of one function. This finds it, and keeps only it."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ...base.arrays import Array
from ...base.notices import warn
from ..binary.functions import WAITING, is_outlined
from ..binary.libraries import is_system_library
from ..recording.contents import Frame, Phase, PythonFunction, Site
from ..recording.index import RecordingIndex
from .call_limit import CallLimit
from .catalog import Catalog
from .phase_names import PhaseName, spellings

_WORTH_A_WARNING = 0.1  # of the run's CPU time, on threads that are never in the phase


class NoSuchPhaseError(ValueError):
    pass


@dataclass
class PhaseCode:
    """Where a thread enters the phase. Addresses are by their file's path."""

    entries: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    # Where it was inlined; and calls of it, if it is a library's.
    ranges: dict[str, set[tuple[int, int]]] = field(default_factory=lambda: defaultdict(set))
    python_functions: set[PythonFunction] = field(default_factory=set)
    symbols: set[str] = field(default_factory=set)  # of the entries
    callers: set[tuple[str, int]] = field(default_factory=set)  # functions that it returns to
    has_workers: bool = False  # other threads work for the one that is in it
    is_inlined: bool = False
    limit: CallLimit | None = None

    def counts_calls_of(self, path: str, start: int) -> bool:
        return bool(self.limit and path == self.limit.path and start in self.limit.entries)


class PhaseFinder:
    def __init__(self, name: str, catalog: Catalog) -> None:
        self.name = name
        self._catalog = catalog
        self._recording = catalog.recording
        self._index = RecordingIndex(catalog.recording)
        self._name = PhaseName(name, any(file.is_fortran for file in catalog.recording.files))
        self._names_at = cache(self._find_names_at)
        samples = self._recording.samples
        frames: list[bool] = []
        for frame in samples.frames:
            frames.append((frame.caller >= 0 and frames[frame.caller]) or self._is_phase(frame))
        self._is_within = np.array(
            [(x.caller >= 0 and frames[x.caller]) or self._is_phase(x) for x in samples.sites], bool
        )

    def check(self) -> None:
        """Raises NoSuchPhaseError if no sample was in the phase."""
        if self._is_within.any():
            return
        seen = {name for step in self._steps() for name in self._names(step)}
        similar = difflib.get_close_matches(self.name, seen)
        raise NoSuchPhaseError(
            f"no sample fell within {self.name}, so only the whole run's times are given. "
            + (f"Did you mean {' or '.join(similar)}?" if similar else "Use a name from the tree.")
            + " An inlined function has a name only if it was built with -g"
        )

    def code(self) -> PhaseCode:
        recording = self._recording
        found = PhaseCode(has_workers=self._has_workers())
        found.python_functions = {
            line.function
            for line in recording.python_lines
            if self._name.matches(line.function.name)
        }
        self._enter_unsampled_versions()
        for function in recording.functions:
            path = recording.files[function.file].path
            symbol = function.symbol or ""
            if is_outlined(symbol) or ".cold" in symbol:
                continue
            if self._name.matches_symbol(symbol) or self._name.matches(function.source_name or ""):
                found.entries[path].add(function.start)
                found.symbols.add(symbol)
            for inlining in function.inlinings:
                if self._name.matches_symbol(inlining.name):
                    found.ranges[path].update(inlining.ranges)
                    found.is_inlined = True
            for after, called in function.imports.items():
                if self._name.matches_symbol(called):
                    found.ranges[path].add((after - 1, after))
                    found.callers.add((path, function.start))
        found.callers.update(self._callers())
        return found

    def keep_only_the_phase(self) -> None:
        recording = self._recording
        samples = recording.samples
        kept = self._is_within[np.array(samples.site, int)]
        self._warn_of_other_threads(kept)
        other_cpu_seconds = float(np.array(samples.cpu_microseconds)[~kept].sum()) / 1e6
        samples.preempted_seconds *= float(kept.mean()) if len(kept) else 0
        numbers = np.cumsum(kept) - 1
        snapshots = (each for each in samples.snapshots if kept[each.sample])
        samples.snapshots = [x._replace(sample=int(numbers[x.sample])) for x in snapshots]
        for column in samples.columns():
            column[:] = np.array(column)[kept].tolist()
        samples.waits = [wait for wait in samples.waits if self._is_within[wait.site]]
        samples.drop_unused_sites()
        timeline = RecordingIndex(recording).timeline
        seconds = timeline.running_seconds + timeline.asleep_seconds
        recording.phase = Phase(self.name, seconds, other_cpu_seconds)

    def _steps(self) -> list[Site | Frame]:
        return [*self._recording.samples.frames, *self._recording.samples.sites]

    def _is_phase(self, step: Site | Frame) -> bool:
        return any(map(self._name.matches, self._names(step)))

    def _names(self, step: Site | Frame) -> list[str]:
        if isinstance(step, Site):
            return self._names_at(step.function, step.address, False)
        if step.python_line is not None:
            return [self._recording.python_lines[step.python_line].function.name]
        if step.function is None:
            return []
        return self._names_at(step.function, step.return_address - 1, True)

    def _find_names_at(self, number: int, address: int, is_call: bool) -> list[str]:
        function = self._recording.functions[number]
        inlined = (x for x in function.inlinings if any(a <= address < b for a, b in x.ranges))
        symbols = [function.symbol, *(each.name for each in inlined)]
        if is_call:
            symbols.append(function.imports.get(address + 1))
        names = [name for symbol in symbols if symbol for name in spellings(symbol)]
        return [self._index.name_of(self._index.owners[number]), *names]

    def _enter_unsampled_versions(self) -> None:
        """A compiler may have made several, and some may be too brief for a sample."""
        for function in list(self._recording.functions):
            binary = self._catalog.binary_of(function)
            if binary and self._name.matches_symbol(function.symbol or ""):
                for _, start in self._name.symbols_in(binary):
                    self._catalog.function_number(binary.path, start)
                return

    def _callers(self) -> Iterator[tuple[str, int]]:
        """The functions that call it, or have it inlined."""
        recording = self._recording
        samples = recording.samples
        for step in self._steps():
            if step.function is None or not self._is_phase(step):
                continue
            caller = samples.frames[step.caller].function if step.caller >= 0 else None
            for number in (n for n in (step.function, caller) if n is not None):
                function = recording.functions[number]
                file = recording.files[function.file]
                if not is_system_library(file.name):
                    yield file.path, function.start

    def _has_workers(self) -> bool:
        """Whether a parallel region or a library's threads are under it, and not it under them."""
        samples = self._recording.samples
        for site in (x for x, is_within in zip(samples.sites, self._is_within) if is_within):
            steps: list[Site | Frame] = [site, *samples.callers_of(site)]
            outermost = max(n for n, step in enumerate(steps) if self._is_phase(step))
            around = (step.function for step in steps[outermost + 1 :] if step.function is not None)
            if any(self._index.owners[number] == WAITING for number in around):
                return False
        within = self._is_within[np.array(samples.site, int)]
        return len(np.unique(np.array(samples.thread)[within])) > 1

    def _warn_of_other_threads(self, kept: Array) -> None:
        """A thread that the program starts itself has no callers beyond its own first function."""
        samples = self._recording.samples
        is_working = np.array([owner != WAITING for owner in self._index.site_owners], bool)
        threads = np.array(samples.thread)
        cpu = np.array(samples.cpu_microseconds)
        others = is_working[np.array(samples.site, int)] & ~np.isin(threads, threads[kept])
        if cpu[others].sum() > _WORTH_A_WARNING * cpu.sum():
            warn(
                f"{cpu[others].sum() / cpu.sum():.0%} of the CPU time was on threads that were"
                f" never within {self.name}, and is left out. Those of OpenMP and of libraries"
                " belong to a phase, but those that the program starts itself do not"
            )


def find_phase(name: str, catalog: Catalog) -> PhaseFinder:
    """Raises NoSuchPhaseError."""
    finder = PhaseFinder(name, catalog)
    finder.check()
    return finder
