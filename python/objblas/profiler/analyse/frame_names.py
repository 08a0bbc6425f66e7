"""The names of a stack's frames, as the user knows them."""

from functools import cache
from typing import NamedTuple

from ...results.call_tree import CHILD_PROCESS
from ..binary.functions import (
    INTERPRETER,
    WAITING,
    is_outlined,
    is_shared_by_entries,
    library_name,
    source_name,
)
from ..binary.libraries import is_standard_header, is_system_library
from ..binary.mpi_names import MPI_FILE
from ..recording.contents import ROOT, Frame, Site
from ..recording.index import RecordingIndex
from ..recording.library_calls import is_known_library
from .source_paths import Scope, SourcePaths


class FrameName(NamedTuple):
    name: str
    location: str | None = None  # of the call, for a library's function that the user called
    is_inside_library: bool = False


class FrameNames:
    """One frame may have several names, for what was inlined. It has none if it only starts a
    thread, or belongs to OpenMP's runtime or to Python's interpreter."""

    def __init__(self, index: RecordingIndex) -> None:
        self._index = index
        self._recording = index.recording
        self._frames = index.recording.samples.frames
        self.paths = cache(self._find_paths)

    def of_frame(self, frame: Frame) -> list[FrameName]:
        if frame.python_line is not None:
            return [FrameName(self._recording.python_lines[frame.python_line].function.name)]
        if frame.function is None:
            return [FrameName(CHILD_PROCESS)]
        if self._index.owners[frame.function] in (WAITING, INTERPRETER) or self._only_starts(frame):
            return []
        scope = self.paths(frame.function).scope_at(frame.return_address - 1)
        return self.of_code(frame.caller, frame.function, scope)

    def of_site(self, site: Site) -> list[FrameName]:
        scope = self.paths(site.function).scope_at(site.address)
        return self.of_code(site.caller, site.function, scope)

    def of_code(self, caller: int, number: int, scope: Scope) -> list[FrameName]:
        paths = self.paths(number)
        names = self._own_name(caller, number)
        for inlining in (paths.inlinings[each] for each in paths.enclosing(scope)):
            symbol = inlining.name
            if inlining.written_in:
                names.append(FrameName("(lambda)"))
            elif symbol and not is_shared_by_entries(symbol):
                name, _ = source_name(symbol, False)
                is_standard = is_standard_header(inlining.call_file) and not inlining.declared_at[1]
                names.append(FrameName(name, None, is_standard))
        return names

    def call_location(self, number: int, return_address: int) -> str | None:
        return self.paths(number).users_location(return_address - 1)

    def calling_line(self, site: Site) -> str | None:
        """For a site in a library. A line of Python serves where the native call has none."""
        call = self._index.call_of(site)
        location = call and self.call_location(call.function, call.return_address)
        if location or site.python_line is None:
            return location or None
        line = self._recording.python_lines[site.python_line]
        return f"{line.function.file}:{line.number}"

    def _find_paths(self, number: int) -> SourcePaths:
        return SourcePaths([self._recording.functions[number]], {})

    def _own_name(self, caller: int, number: int) -> list[FrameName]:
        index = self._index
        function = self._recording.functions[number]
        owner = index.owners[number]
        call = self._frames[caller] if caller >= 0 else None
        if not call or call.function is None or owner == WAITING:
            return [FrameName(index.name_of(owner))]
        calling_function = self._recording.functions[call.function]
        symbol = function.symbol or ""
        is_part_of_caller = is_outlined(symbol) or is_shared_by_entries(symbol)
        if is_part_of_caller and not self._only_starts(call):
            return []
        called = calling_function.imports.get(call.return_address)
        if index.owners[call.function] == WAITING:
            called = None
        file = index.file_of(function)
        if file.name == MPI_FILE:
            called = None
        if is_known_library(file) or not (file.is_program or file.has_debug_info):
            has_name = called or function.symbol
            name = library_name(has_name)[0] if has_name else index.name_of(owner)
            is_inside = not calling_function.lines and (
                calling_function.file == function.file
                or is_known_library(index.file_of(calling_function))
            )
            if not has_name and is_inside:
                name = owner.file_name or name
            location = self.call_location(call.function, call.return_address)
            return [FrameName(name, location, is_inside and self._is_folded(call, number))]
        return [FrameName(index.name_of(owner))]

    def _is_folded(self, call: Frame, number: int) -> bool:
        """A stripped program's own library has rows of its own, and so nodes too."""
        site = Site(call.function or 0, call.return_address, caller=call.caller)
        file = self._index.file_of(self._recording.functions[number])
        return is_known_library(file) or self._index.call_of(site) is not None

    def _only_starts(self, frame: Frame) -> bool:
        """Whether all from here outward only starts a program or a thread."""
        for each in (frame, *self._recording.samples.callers_of(frame)):
            if each.function is None:
                return each.python_line is None
            function = self._recording.functions[each.function]
            file = self._index.file_of(function)
            is_first = each.caller == ROOT or (
                each.caller >= 0 and self._frames[each.caller][1:] == Frame(0)[1:]
            )
            if is_first:
                return bool(file.path)
            if not is_system_library(file.name) and self._index.owners[each.function] != WAITING:
                return False
        return False
