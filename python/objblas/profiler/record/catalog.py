"""Numbers the files and functions that a recording mentions, and copies their facts into it."""

import re
import zlib
from functools import cache
from pathlib import Path

from ..binary.elf import Binary, binary_at
from ..binary.functions import NUMBA, PARALLEL_LOOP
from ..binary.mpi_names import MPI_FILE
from ..recording.contents import (
    Frame,
    PythonFunction,
    PythonLine,
    RecordedFile,
    RecordedFunction,
    Recording,
)


class Catalog:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._binary_at = cache(binary_at)
        self._files = {file.path: number for number, file in enumerate(recording.files)}
        self._functions = {(x.file, x.start): n for n, x in enumerate(recording.functions)}
        self._lines = {
            (x.function, x.number, x.module): n for n, x in enumerate(recording.python_lines)
        }
        self._frames = {frame: number for number, frame in enumerate(recording.samples.frames)}

    def frame_number(self, frame: Frame) -> int:
        frames = self.recording.samples.frames
        number = self._frames.setdefault(frame, len(frames))
        if number == len(frames):
            frames.append(frame)
        return number

    def line_number(self, function: PythonFunction, line: int, module: str = "") -> int:
        for key in ((function, 0, ""), (function, line, ""), (function, line, module)):
            if key not in self._lines:
                self._lines[key] = len(self._lines)
                self.recording.python_lines.append(PythonLine(function, key[1], module=key[2]))
        return self._lines[function, line, module]

    def file_number(self, path: str) -> int:
        if path not in self._files:
            self._files[path] = len(self.recording.files)
            self.recording.files.append(_recorded_file(path))
        return self._files[path]

    def function_number(self, path: str, address: int) -> int:
        """All of a file that cannot be read is one function."""
        file = self.file_number(path)
        binary = self._binary_at(path)
        start, end = binary.span_at(address) if binary else (0, 0)
        if (file, start) not in self._functions:
            function = RecordedFunction(file, start)
            if binary:
                function.symbol = binary.symbol_at(address)
                function.code = binary.read(start, end - start)
            if function.symbol and PARALLEL_LOOP in function.symbol:
                function.symbol = _kernel_around(function.symbol, path)
            self._functions[file, start] = len(self.recording.functions)
            self.recording.functions.append(function)
        return self._functions[file, start]

    def mpi_function_number(self, name: str) -> int:
        key = self.file_number(MPI_FILE), zlib.crc32(name.encode())
        if key not in self._functions:
            self._functions[key] = len(self.recording.functions)
            self.recording.functions.append(RecordedFunction(*key, name))
        return self._functions[key]

    def function_at(self, path: str, address: int) -> RecordedFunction:
        return self.recording.functions[self.function_number(path, address)]

    def binary_of(self, function: RecordedFunction) -> Binary | None:
        return self._binary_at(self.recording.files[function.file].path)


def _recorded_file(path: str) -> RecordedFile:
    binary = binary_at(path)
    if not binary:
        return RecordedFile(path)
    return RecordedFile(
        path,
        binary.machine,
        is_program=binary.is_program,
        is_static=binary.is_static,
        is_stripped=binary.is_stripped,
        is_fortran=binary.is_fortran,
        has_debug_info=binary.has_debug_info,
        compilers=binary.compilers,
    )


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
