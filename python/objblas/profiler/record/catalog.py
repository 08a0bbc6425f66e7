"""Numbers the files and functions that a recording mentions, and copies their facts into it."""

import linecache
import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from ..binary.elf import Binary, binary_at
from ..binary.functions import NUMBA, PARALLEL_LOOP
from ..binary.source import source_of
from .recording import PythonFunction, PythonLine, RecordedFile, RecordedFunction, Recording

_MOST_WITH_SOURCE = 60  # functions, since debug information is slow to read
_LEAST_IN_A_LIBRARY = 0.01  # of the time
_CONTEXT_LINES = 10
_LARGEST_SOURCE = 10**7


class Catalog:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._files = {file.path: number for number, file in enumerate(recording.files)}
        self._functions = {(x.file, x.start): n for n, x in enumerate(recording.functions)}

        self._lines = {(x.function, x.number): n for n, x in enumerate(recording.python_lines)}

    def line_number(self, function: PythonFunction, line: int) -> int:
        for key in ((function, 0), (function, line)):
            if key not in self._lines:
                self._lines[key] = len(self._lines)
                self.recording.python_lines.append(PythonLine(*key))
        return self._lines[function, line]

    def file_number(self, path: str) -> int:
        if path not in self._files:
            self._files[path], file = len(self.recording.files), RecordedFile(path)
            if binary := binary_at(path):
                facts = (binary.is_program, binary.is_static, binary.is_stripped, binary.is_fortran)
                file = RecordedFile(path, binary.machine, *facts)
            self.recording.files.append(file)
        return self._files[path]

    def function_number(self, path: str, address: int) -> int:
        """All of a file that cannot be read is one function."""
        file, binary = self.file_number(path), binary_at(path)
        start, end = binary.span_at(address) if binary else (0, 0)
        if (file, start) not in self._functions:
            self._functions[file, start], function = len(self._functions), RecordedFunction(file)
            if binary:
                function = RecordedFunction(
                    file, start, binary.symbol_at(address), binary.read(start, end - start)
                )
            if function.symbol and PARALLEL_LOOP in function.symbol:
                function.symbol = _kernel_around(function.symbol, path)
            self.recording.functions.append(function)
        return self._functions[file, start]

    def function_at(self, path: str, address: int) -> RecordedFunction:
        return self.recording.functions[self.function_number(path, address)]

    def binary_of(self, function: RecordedFunction) -> Binary | None:
        return binary_at(self.recording.files[function.file].path)

    def heat(self) -> Counter[int]:
        """The microseconds that were sampled in each function, or in what it called in libc."""
        samples, found = self.recording.samples, Counter[int]()
        for place, seconds in zip(samples.places, samples.cpu_seconds()):
            for function in {place.function, place.calling_function} - {None}:
                found[function or 0] += round(1e6 * seconds * samples.calls)
        return found

    def add_sources(self) -> None:
        """The lines of the hottest functions, and the text of those that can still be read."""
        heat, functions = self.heat(), self.recording.functions
        ran = [sum(each.times for each in function.executed) for function in functions]
        order = sorted(range(len(functions)), key=lambda n: (heat[n], ran[n]), reverse=True)
        files, least = self.recording.files, _LEAST_IN_A_LIBRARY * heat.total()
        order = [n for n in order if files[functions[n].file].is_program or heat[n] >= least]
        described = [(functions[n], self.binary_of(functions[n])) for n in order]
        described = [(f, binary) for f, binary in described if binary and binary.has_debug_info]
        wanted: dict[str, set[int]] = defaultdict(set)
        for function, binary in described[:_MOST_WITH_SOURCE]:
            assert binary
            end = function.start + len(function.code)
            if source := source_of(binary, function.start, end):
                function.lines, function.inlinings, function.source_name, function.producer = source
                for _, file, line in source.lines:
                    wanted[file].update(range(line - _CONTEXT_LINES, line + _CONTEXT_LINES + 1))
        for each in self.recording.python_lines:
            line = each.number or each.function.first_line
            wanted[each.function.file].update(
                range(line - _CONTEXT_LINES, line + _CONTEXT_LINES + 1)
            )
        for file, numbers in wanted.items():
            if lines := _lines_of(file):
                self.recording.sources[file] = {
                    n: x for n, x in enumerate(lines, 1) if n in numbers
                }


def _kernel_around(parallel_loop: str, path: str) -> str:
    """The symbol of the function that a parallel loop of numba's was written in. That is the first
    function of the smallest other object file that refers to the loop."""
    name = re.search(rf"{PARALLEL_LOOP}_0x[0-9a-f]+", parallel_loop)
    others = sorted(Path(path).parents[1].glob(f"*/{NUMBA}"), key=lambda x: x.stat().st_size)
    for other in filter(None, (binary_at(str(each)) for each in others)):
        first = other.symbol_at(0)
        if name and other.names(name[0].encode()) and first and PARALLEL_LOOP not in first:
            return first
    return parallel_loop


def _lines_of(file: str) -> list[str]:
    with suppress(OSError):
        if not Path(file).is_file():  # a notebook keeps its cells' text in this cache
            return [line.rstrip("\n") for line in linecache.getlines(file)]
        if Path(file).stat().st_size <= _LARGEST_SOURCE:
            return Path(file).read_text(errors="replace").split("\n")
    return []
