"""Calls a Python function in forked processes, with the sampler or a counter loaded."""

import ctypes
import gc
import math
import os
import re
import resource
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar

from ...launch.exit_status import ExitStatus
from ...launch.files.store import FileStore
from ...launch.forking import run_in_fork
from ...launch.libraries import library_path
from ..binary.elf import Binary, binary_at
from .python.inside.owners import Owners
from .python.inside.watcher import Watcher
from .sample_files import AddressSpace, mappings_in
from .sampling import sampling

Result = TypeVar("Result")
_LONG_CALL = 2.0  # seconds, beside which warming up is nothing
_LEAST_COUNTED = 0.005  # seconds of calls, beside which the code that makes them is nothing
_ANONYMOUS_CODE = re.compile(r"^(\w+)-(\w+) r(.)xp 0+ 00:00 0 *(?:\[heap\])?$", re.MULTILINE)


@dataclass
class ForkedCalls:
    fn: Callable[[], object]
    name: str
    seconds: float  # of one call
    folder: Path
    users_code: Sequence[CodeType] = ()  # whose lines are told apart
    _watcher: Watcher | None = None

    @property
    def counted_calls(self) -> int:
        return math.ceil(_LEAST_COUNTED / self.seconds)

    def sample(self, seconds: float, settings: Mapping[str, str]) -> tuple[ExitStatus, int]:
        """For about so long. Returns the number of calls too."""

        def work() -> tuple[ExitStatus, int]:
            self._load("sampler", {**settings, **sampler_settings})
            self._warm_up()
            stopwatch = _Stopwatch()
            calls = 0
            while time.monotonic() < stopwatch.start + seconds:
                self._repeat(self.counted_calls)
                calls += self.counted_calls
            return stopwatch.read(), calls

        with sampling(self.folder) as sampler_settings:
            return self._in_fork(work)

    def addresses_that_run(self) -> Iterator[tuple[Binary, int]]:
        """One at least in every function, however brief. libc's are left out."""

        def work() -> tuple[list[int], str]:
            library = ctypes.CDLL(str(library_path("function_finder")))
            maps = _own_maps()
            count = ctypes.c_uint64.in_dll(library, "objblas_found_count")
            library.objblas_start_finding()
            self._repeat(1)
            return list((ctypes.c_uint64 * count.value).in_dll(library, "objblas_found")), maps

        addresses, maps = self._in_fork(work)
        process = AddressSpace({0: [x for x in mappings_in(maps) if x[3].startswith("/")]})
        for path, linked in (process.locate(address, 0) for address in set(addresses)):
            if binary := binary_at(path):
                yield binary, linked

    def count(self, library_name: str, settings: Mapping[str, str]) -> ExitStatus:
        def work() -> ExitStatus:
            generated = _ANONYMOUS_CODE.findall(
                _own_maps()
            )  # before the instrumented code is there too
            library = self._load(library_name, settings)
            for low, high, writable in generated:  # the library takes their right to run away
                start = ctypes.c_void_p(int(low, 16))
                size = int(high, 16) - int(low, 16)
                library.mprotect(start, ctypes.c_size_t(size), 7 if writable == "w" else 5)
            self._warm_up()
            if self._watcher:
                self._watcher.note_thread_limits()
            library.objblas_forget_tallies()
            stopwatch = _Stopwatch()
            self._repeat(self.counted_calls)
            return stopwatch.read()

        return self._in_fork(work)

    def _in_fork(self, work: Callable[[], Result]) -> Result:
        return run_in_fork(work, FileStore(self.folder), patience=3 + 2 * self.seconds)

    def _repeat(self, calls: int) -> None:
        fn = self.fn
        for _ in range(calls):
            fn()

    def _warm_up(self) -> None:
        """It starts the threads, copies the pages that are written, and fills the caches."""
        if self.seconds < _LONG_CALL:
            self._repeat(self.counted_calls)

    def _load(self, name: str, settings: Mapping[str, str]) -> Any:
        os.environ.update(settings)
        path = str(library_path(name))
        notes = settings.get("OBJBLAS_PYTHON_NOTES")
        library = ctypes.CDLL(path)
        library.objblas_take_over_process()
        watcher = Watcher(path, notes) if notes else None
        if watcher and watcher.start():
            self._watcher = watcher
            # What is under no function of the user's, as for a module or a ufunc, is under this.
            watcher.add(ForkedCalls._repeat.__code__, ("", self.name, 0))
            for code in self.users_code:
                watcher.add_with_inner(code)
        return library


def find_users_code(own_packages: Sequence[str]) -> list[CodeType]:
    owners = Owners(own_packages)
    functions = (each for each in gc.get_objects() if type(each) is FunctionType)
    return [
        each.__code__
        for each in functions
        if each.__globals__.get("__name__") == "__main__"
        or owners.is_users(each.__code__.co_filename)
    ]


class _Stopwatch:
    def __init__(self) -> None:
        self._usage = resource.getrusage(resource.RUSAGE_SELF)
        self.start = time.monotonic()

    def read(self) -> ExitStatus:
        seconds = time.monotonic() - self.start
        usage = resource.getrusage(resource.RUSAGE_SELF)
        user = usage.ru_utime - self._usage.ru_utime
        system = usage.ru_stime - self._usage.ru_stime
        return ExitStatus(0, seconds, user + system, system, self.start)


def _own_maps() -> str:
    return os.fsdecode(Path("/proc/self/maps").read_bytes())
