"""Adds to a recording the lines of its functions, and their text."""

import linecache
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ...base.formatting import counted
from ...base.notices import warn
from .. import thresholds
from ..binary.functions import is_interpreter
from ..binary.source import source_of
from ..recording.conditionals import compiled_lines
from ..recording.contents import RecordedFunction
from ..recording.index import RecordingIndex
from ..recording.library_calls import is_known_library
from ..recording.statements import loop_statements
from .catalog import Catalog
from .python.blocks import blocks_around

_PATIENCE_SECONDS = 20  # for debug information, which is slow to read
_CONTEXT_LINES = 10
_LARGEST_SOURCE = 10**7


class SourceReader:
    """Lines are read before counting, which needs them, and again for what only counting found."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._recording = catalog.recording
        self._tried: set[int] = set()
        self._unread: list[int] = []
        self._seconds_left: float = _PATIENCE_SECONDS
        self._missing_split_files: dict[str, None] = {}

    def add_lines(self) -> None:
        for number in self._wanted_functions():
            self._tried.add(number)
            if self._seconds_left < 0:
                self._unread.append(number)
                continue
            start = time.monotonic()
            self._add_lines_of(self._recording.functions[number])
            self._seconds_left -= time.monotonic() - start

    def add_text(self) -> None:
        """It also says what could not be found."""
        recording = self._recording
        wanted = defaultdict[str, set[int]](set)
        with_code = defaultdict[str, set[int]](set)
        for function in recording.functions:
            calls = {(each.call_file, each.call_line) for each in function.inlinings}
            for file, line in {line[1:] for line in function.lines} | calls:
                wanted[file].update(_around(line))
                with_code[file].add(line)
        of_python = defaultdict[str, set[int]](set)
        for each in recording.python_lines:
            of_python[each.function.file].add(each.number or each.function.first_line)
        for file, numbers in of_python.items():
            blocks = recording.python_blocks[file] = blocks_around(numbers, _lines_of(file))
            wanted[file].update(near for number in numbers for near in _around(number))
            wanted[file].update(n for first, last in blocks for n in range(first, last + 1))
        for file, numbers in wanted.items():
            if lines := dict(enumerate(_lines_of(file), 1)):
                recording.sources[file] = {n: text for n, text in lines.items() if n in numbers}
                statements = loop_statements(file, compiled_lines(lines, with_code[file]))
                recording.loop_statements[file] = [x for x in statements if _meets(x, numbers)]
        self._warn_of_gaps()

    def _add_lines_of(self, function: RecordedFunction) -> None:
        binary = self._catalog.binary_of(function)
        source = binary and source_of(binary, function.start, function.start + len(function.code))
        if not source:
            return
        function.lines = source.lines
        function.inlinings = source.inlinings
        function.source_name = source.name
        function.producer = source.producer
        if source.missing_file:
            self._missing_split_files[source.missing_file] = None

    def _wanted_functions(self) -> Iterator[int]:
        """The hottest first."""
        index = RecordingIndex(self._recording)
        seconds = index.inclusive_seconds
        least_run = thresholds.UNSAMPLED_FUNCTION_SHARE * sum(index.instructions_run)
        watched = {each.instruction[0] for each in self._recording.observations.accesses}
        numbers = set(range(len(seconds))) - self._tried
        for number in sorted(numbers, key=lambda n: (-seconds[n], -index.instructions_run[n])):
            function = self._recording.functions[number]
            file = index.file_of(function)
            if function.lines or not file.has_debug_info:
                continue
            if is_known_library(file) or is_interpreter(file.name):
                continue
            if self._recording.python_lines and file.is_installed:
                matters = seconds[number] >= thresholds.SHARE_THAT_MATTERS * index.total_seconds
            else:
                matters = (
                    seconds[number] > 0
                    or number in watched
                    or index.instructions_run[number] > least_run
                )
            if matters:
                yield number

    def _warn_of_gaps(self) -> None:
        index = RecordingIndex(self._recording)
        if self._unread:
            share = sum(index.own_seconds[n] for n in self._unread) / (index.total_seconds or 1)
            warn(
                f"{counted(len(self._unread), 'function')} with {share:.0%} of the time got no"
                f" lines, since debug information is read for only {_PATIENCE_SECONDS} s"
            )
        if self._missing_split_files:
            warn(
                "inlined functions have no names, since the build's split debug information was"
                f" not found. It was looked for beside the program, and at"
                f" {_listed(self._missing_split_files)}"
            )
        if missing := self._files_without_text(index):
            warn(
                f"some source was not found, so its loops may be misnamed, and have no listing. It"
                f" was looked for where the debug information says: {_listed(missing)}"
            )

    def _files_without_text(self, index: RecordingIndex) -> dict[str, None]:
        """Those of the user's hot functions."""
        least = thresholds.SHARE_THAT_MATTERS * index.total_seconds
        found: dict[str, None] = {}
        for function, seconds in zip(self._recording.functions, index.seconds_with_libraries):
            is_users = not index.file_of(function).is_installed
            if function.lines and seconds > least and is_users:
                file = function.lines[0].file
                if file not in self._recording.sources and not file.endswith(">"):
                    found[file] = None
        return found


def _meets(statement: tuple[int, ...], numbers: set[int]) -> bool:
    first, _, last, *_ = statement
    return not numbers.isdisjoint(range(first, last + 1))


def _listed(files: Iterable[str]) -> str:
    first, *others = files
    return f"{first}, and {counted(len(others), 'other file')}" if others else first


def _around(line: int) -> range:
    return range(line - _CONTEXT_LINES, line + _CONTEXT_LINES + 1)


def _lines_of(file: str) -> list[str]:
    with suppress(OSError):
        if not Path(file).is_file():  # a notebook keeps its cells' text in this cache
            return [line.rstrip("\n") for line in linecache.getlines(file)]
        if Path(file).stat().st_size <= _LARGEST_SOURCE:
            return Path(file).read_text(errors="replace").split("\n")
    return []
