"""Which call of the user's a sample in a library belongs to."""

from collections.abc import Iterator
from typing import NamedTuple

from ..binary.functions import is_interpreter, only_waits
from ..binary.libraries import (
    is_library_entry_point,
    is_numerical_library,
    is_openmp_runtime,
    is_system_library,
)
from ..binary.mpi_names import MPI_FILE
from .contents import ROOT, Frame, RecordedFile, Recording, Site


class LibraryCall(NamedTuple):
    symbol: str | None  # that was called
    entry: int  # the library's outermost function
    function: int  # that made the call
    return_address: int


def is_known_library(file: RecordedFile) -> bool:
    """A numerical one is the user's own if it has debug information, and is not installed."""
    is_being_developed = file.has_debug_info and not file.is_installed
    if is_numerical_library(file.name) and not is_being_developed:
        return True
    return is_system_library(file.name) or is_openmp_runtime(file.name) or file.name == MPI_FILE


class LibraryCalls:
    """Code is a library's if its file is a known one; or if it has no lines, and the call that led
    to it from another file has."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        files = [recording.files[function.file] for function in recording.functions]
        self._files = files
        self._is_known = [is_known_library(file) for file in files]
        self._is_interpreter = [is_interpreter(file.name) for file in files]
        self._has_any_lines = any(function.lines for function in recording.functions)
        self._found: dict[tuple[int, int], LibraryCall | None] = {}

    def call_of(self, site: Site) -> LibraryCall | None:
        key = site.function, site.caller
        if key not in self._found:
            self._found[key] = self._call_with_lines(site) or self._call_of_known_library(site)
        return self._found[key]

    def is_idle_worker(self, site: Site) -> bool:
        """Whether a library's thread is in the function that it started with, which only waits for
        work. In a stripped library, no name says so."""
        if not self._is_known[site.function]:
            return False
        frames = list(self._recording.samples.callers_of(site))
        if not frames or frames[-1].caller != ROOT:
            return False
        numbers = [site.function, *(frame.function for frame in frames)]
        names = ["" if number is None else self._files[number].name for number in numbers]
        others = [name for name in names if not is_system_library(name)]
        return len(others) == 1 and is_numerical_library(others[0])

    def _calls(self, site: Site) -> Iterator[LibraryCall]:
        """From the innermost, as far as they are native ones of this process."""
        callee = site.function
        for frame in self._recording.samples.callers_of(site):
            if frame.function is None:
                return
            yield self._call(frame, frame.function, callee)
            callee = frame.function

    def _call(self, frame: Frame, caller: int, callee: int) -> LibraryCall:
        functions = self._recording.functions
        symbol = functions[caller].imports.get(frame.return_address) or functions[callee].symbol
        if self._files[callee].name == MPI_FILE:  # whichever language called it
            symbol = functions[callee].symbol
        return LibraryCall(symbol, callee, caller, frame.return_address)

    def _call_of_known_library(self, site: Site) -> LibraryCall | None:
        if not self._is_known[site.function]:
            return None
        calls = (call for call in self._calls(site) if not self._is_known[call.function])
        call = next(calls, None)
        return call if call and not self._is_dispatcher(call.entry, site) else None

    def _call_with_lines(self, site: Site) -> LibraryCall | None:
        if not self._has_any_lines or self._has_lines(site.function):
            return None
        for call in self._calls(site):
            if self._is_interpreter[call.entry] or self._is_interpreter[call.function]:
                return None
            if self._has_lines(call.function):
                is_linked_in = self._files[call.entry].is_program
                is_library = not is_linked_in or is_library_entry_point(call.symbol or "")
                return call if is_library and not self._is_dispatcher(call.entry, site) else None
            if self._files[call.entry].is_program and not self._files[call.function].is_program:
                return None  # the library calls the program back
        return None

    def _has_lines(self, number: int) -> bool:
        file = self._files[number]
        if file.is_program or file.is_generated:
            return file.is_generated or bool(self._recording.functions[number].lines)
        return file.has_debug_info and not self._is_known[number]

    def _is_dispatcher(self, entry: int, site: Site) -> bool:
        """A runtime only passes on work that is not its own. A thread may sleep in it, though."""
        function = self._recording.functions[entry]
        return only_waits(self._files[entry].name, function.symbol) and not site.is_asleep
