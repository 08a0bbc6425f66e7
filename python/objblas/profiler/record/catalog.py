"""Numbers the files and functions that a recording mentions, and copies their facts into it."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..binary.elf import Binary, binary_at
from ..binary.source import source_of
from .recording import RecordedFile, RecordedFunction, Recording

_MOST_WITH_SOURCE = 60  # functions, since debug information is slow to read
_LEAST_IN_A_LIBRARY = 0.01  # of the time
_CONTEXT_LINES = 10
_LARGEST_SOURCE = 10**7


class Catalog:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._files = {file.path: number for number, file in enumerate(recording.files)}
        self._functions = {(x.file, x.start): n for n, x in enumerate(recording.functions)}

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
            self.recording.functions.append(function)
        return self._functions[file, start]

    def function_at(self, path: str, address: int) -> RecordedFunction:
        return self.recording.functions[self.function_number(path, address)]

    def binary_of(self, function: RecordedFunction) -> Binary | None:
        return binary_at(self.recording.files[function.file].path)

    def heat(self) -> Counter[int]:
        """The microseconds that were sampled in each function, or in what it called in libc."""
        samples, found = self.recording.samples, Counter[int]()
        weights = np.bincount(np.array(samples.place, int), samples.cpu_microseconds).tolist()
        for place, weight in zip(samples.places, weights):
            found[place.function] += round(weight)
            if place.calling_function is not None:
                found[place.calling_function] += round(weight)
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
        for file, numbers in wanted.items():
            if Path(file).is_file() and Path(file).stat().st_size <= _LARGEST_SOURCE:
                with suppress(OSError):
                    lines = enumerate(Path(file).read_text(errors="replace").split("\n"), 1)
                    self.recording.sources[file] = {n: text for n, text in lines if n in numbers}
