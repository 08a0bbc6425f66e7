"""The user's program, and running it so that nothing of it is left behind."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ...base.text import joined
from ...host.contention import seconds_waited
from ...kernels.extension import unpinned
from .mpi_relay import Connection
from .processes import MARK, kill_all, wait_for_leftovers
from .standard_input import ReplayedInput

_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")


class ExitStatus(NamedTuple):
    status: int  # negative for a signal
    seconds: float
    cpu_seconds: float
    system_seconds: float
    started: float = 0  # by the monotonic clock
    clock_reads: int | None = None  # by its main thread, where they were counted
    page_faults: int = 0

    def __str__(self) -> str:
        if self.status >= 0:
            return f"exited with status {self.status}"
        return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"


class Runner:
    """Runs commands in turn, with one folder for what they leave and one standard input."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._input, self.connection = folder, ReplayedInput(folder), Connection()
        # Over all runs so far: their length, and how long their main threads waited for a CPU.
        self.seconds = self.seconds_without_a_cpu = 0.0

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        output: Any = None,
        errors: Any = None,
        waiting: Callable[[float], object] | None = None,
        whole: bool = False,
        limit: float | None = None,
    ) -> ExitStatus:
        """`waiting` is called now and then with the seconds that have passed. A `whole` run lasts
        while any process that it left behind is still working. After `limit` seconds, it is killed.

        The program stays in our process group, so the terminal and Ctrl-Z reach it as usual.
        """
        with self._input.replayed() as source, self.connection.for_one_run() as launcher:
            settings = {**os.environ, **environment, **launcher, MARK: str(self.folder)}
            streams = {"stdin": source, "stdout": output, "stderr": errors, "close_fds": False}
            child, ended = None, threading.Event()
            try:
                with unpinned():
                    start = time.monotonic()
                    child = subprocess.Popen(command, env=settings, **streams)
                if waiting:
                    threading.Thread(target=_remind, args=(waiting, ended), daemon=True).start()
                if limit:
                    watch = (self.folder, child.pid, limit, ended)
                    threading.Thread(target=_kill_after, args=watch, daemon=True).start()
                os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
                end = time.monotonic()
                self.seconds += end - start
                self.seconds_without_a_cpu += seconds_waited(Path(f"/proc/{child.pid}"))
                _, status, usage = os.wait4(child.pid, 0)
                child.returncode = os.waitstatus_to_exitcode(status)
                if whole:
                    end = wait_for_leftovers(self.folder) or end
            except BaseException:
                kill_all(self.folder, child.pid if child and child.returncode is None else None)
                if child:
                    child.wait()
                raise
            finally:
                ended.set()
        cpu = usage.ru_utime + usage.ru_stime
        return ExitStatus(
            child.returncode, end - start, cpu, usage.ru_stime, start, None, usage.ru_minflt
        )


def _kill_after(folder: Path, process: int, seconds: float, ended: threading.Event) -> None:
    if not ended.wait(seconds):
        kill_all(folder, process)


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
