"""The user's program, and running it so that nothing of it is left behind."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...base.text import joined
from ...kernels.extension import unpinned
from .mpi_relay import Connection
from .standard_input import ReplayedInput

_MARK = "OBJBLAS_RUN"  # in the environment, by which processes that left our group are found
_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")


class ExitStatus(NamedTuple):
    status: int  # negative for a signal
    seconds: float
    cpu_seconds: float
    system_seconds: float

    def __str__(self) -> str:
        if self.status >= 0:
            return f"exited with status {self.status}"
        return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"


class Runner:
    """Runs commands in turn, with one folder for what they leave and one standard input."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._input, self.connection = folder, ReplayedInput(folder), Connection()

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        output: Any = None,
        errors: Any = None,
        waiting: Callable[[float], object] | None = None,
    ) -> ExitStatus:
        """`waiting` is called now and then with the seconds that have passed."""
        with self._input.replayed() as source, self.connection.for_one_run() as launcher:
            settings = {**os.environ, **environment, **launcher, _MARK: str(self.folder)}
            streams = {"stdin": source, "stdout": output, "stderr": errors, "close_fds": False}
            child, ended = None, threading.Event()
            try:
                with unpinned():
                    start = time.perf_counter()
                    child = subprocess.Popen(command, env=settings, process_group=0, **streams)
                if waiting:
                    threading.Thread(target=_remind, args=(waiting, ended), daemon=True).start()
                _, status, usage = os.wait4(child.pid, 0)
                seconds = time.perf_counter() - start
                child.returncode = os.waitstatus_to_exitcode(status)
            except BaseException:
                self._kill(child)
                raise
            finally:
                ended.set()
        return ExitStatus(
            child.returncode, seconds, usage.ru_utime + usage.ru_stime, usage.ru_stime
        )

    def _kill(self, child: "subprocess.Popen[bytes] | None") -> None:
        if child:
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        mark = os.fsencode(f"{_MARK}={self.folder}\0")
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (process / "environ").read_bytes():
                    os.kill(int(process.name), signal.SIGKILL)


def _remind(waiting: Callable[[float], object], ended: threading.Event) -> None:
    start = time.perf_counter()
    while not ended.wait(0.25):
        waiting(time.perf_counter() - start)


@contextmanager
def running() -> Iterator[Runner]:
    with tempfile.TemporaryDirectory(prefix="objblas-", ignore_cleanup_errors=True) as folder:
        runner = Runner(Path(folder))
        try:
            yield runner
        finally:
            runner.connection.close()


def find_program(name: str) -> Path:
    found = shutil.which(name)
    if found:
        with Path(found).open("rb") as file:
            if file.read(4).startswith((b"\x7fELF", b"#!")):
                return Path(found)
        raise ValueError(f"{name} is neither a Linux program nor a script that starts with #!")
    if not Path(name).is_file():
        hint = (
            " " in name and "it is not run by a shell, so give each argument as a word of its own"
        )
        raise ValueError(joined("; ", f"there is no program {name}", hint))
    if os.access(name, os.X_OK):
        raise ValueError(f"{name} is not on the path; write ./{name}")
    remedy = "put python before it" if name.endswith(".py") else f"run chmod +x {name}"
    raise ValueError(f"{name} is not executable; {remedy}")


def team_settings(threads: int | None) -> dict[str, str]:
    return {f"{pool}_NUM_THREADS": str(threads) for pool in _THREAD_COUNTS if threads}
