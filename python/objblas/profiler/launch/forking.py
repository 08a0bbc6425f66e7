"""Runs a function in a copy of this process, which is then thrown away."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from threadpoolctl import ThreadpoolController

from ...host.topology import read_text
from .processes import kill_all
from .program import ExitStatus

Result = TypeVar("Result")
_POLL_SECONDS, _STARTING_SECONDS = 0.002, 0.02
_SET_SIGNAL_AT_PARENTS_DEATH = 1


def run_in_copy(work: Callable[[], Result], folder: Path, patience: float) -> Result:
    """Raises ChildProcessError if the copy fails, or uses no CPU for `patience` seconds."""
    outcome = folder / "outcome"
    outcome.unlink(missing_ok=True)
    _end_gnu_openmp_threads()
    child = None
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads
            if not (child := os.fork()):
                _be_the_copy(work, outcome)
        _wait(child, patience)
    except BaseException:
        if child:
            kill_all(folder, child)
            os.waitpid(child, 0)
        raise
    result: Result | str = pickle.loads(outcome.read_bytes()) if outcome.exists() else "it exited"
    if isinstance(result, str):
        raise ChildProcessError(result)
    return result


def _end_gnu_openmp_threads() -> None:
    """A copy would wait for ever for them. They start again when they are next needed."""
    for runtime in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if hasattr(runtime.dynlib, "omp_pause_resource_all"):
            runtime.dynlib.omp_pause_resource_all(1)


def _be_the_copy(work: Callable[[], object], outcome: Path) -> NoReturn:
    try:
        gc.freeze()  # or it might finalise the user's garbage, such as a temporary folder
        _end_with_parent()
        # numba ends a direct child that uses OpenMP, not knowing that its threads were ended.
        if grandchild := os.fork():
            if status := os.waitstatus_to_exitcode(os.waitpid(grandchild, 0)[1]):
                outcome.write_bytes(pickle.dumps(f"it {ExitStatus(status, 0, 0, 0)}"))
        else:
            _end_with_parent()
            sys.stdin = sys.stdout = sys.stderr = silence = Path(os.devnull).open("r+")  # noqa: SIM115
            for descriptor in range(3):
                os.dup2(silence.fileno(), descriptor)
            if len(list(Path("/proc/self/task").iterdir())) > 1:
                time.sleep(_STARTING_SECONDS)  # for a pool that the fork has started again
            outcome.write_bytes(pickle.dumps(work()))
    except BaseException as error:
        said = traceback.format_exception_only(error)[-1].strip()
        outcome.write_bytes(pickle.dumps(f"it raised {said}"))
    finally:
        os._exit(0)


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_SET_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)


def _wait(child: int, patience: float) -> None:
    used, last_seen_working, next_look = -1, time.monotonic(), time.monotonic() + patience / 10
    while not os.waitpid(child, os.WNOHANG)[0]:
        time.sleep(_POLL_SECONDS)
        if (now := time.monotonic()) < next_look:
            continue
        next_look, before, used = now + patience / 10, used, _cpu_ticks(child)
        if used != before:
            last_seen_working = now
        elif now - last_seen_working > patience:
            raise ChildProcessError(
                "it stopped working. It may wait for threads that it did not start itself, such as"
                " a ThreadPoolExecutor's or JAX's"
            )


def _cpu_ticks(process: int) -> int:
    """With those of its descendants."""
    folder = Path(f"/proc/{process}")
    own = sum(map(int, read_text(folder / "stat").rpartition(") ")[2].split()[11:15]))
    children = (x for path in folder.glob("task/*/children") for x in read_text(path).split())
    return own + sum(_cpu_ticks(int(each)) for each in children)
