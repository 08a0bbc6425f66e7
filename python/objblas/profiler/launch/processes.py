"""The processes of a run, wherever they have gone."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from ...base.notices import note
from ...host.topology import read_text

MARK = "OBJBLAS_RUN"  # in the environment, by which those that lost their parent are found
_POLL_SECONDS, _IDLE_POLLS, _PATIENCE_SECONDS = 0.005, 20, 2


def kill_all(folder: Path, first: int | None) -> None:
    """Those that carry this run's mark, `first`, and all their descendants."""
    waiting = [*_marked(folder), *([first] if first else [])]
    while waiting:
        process = waiting.pop()
        with suppress(OSError):
            os.kill(process, signal.SIGSTOP)  # so that it starts no more
            for children in Path(f"/proc/{process}").glob("task/*/children"):
                waiting += map(int, read_text(children).split())
            os.kill(process, signal.SIGKILL)


def wait_for_leftovers(folder: Path) -> float | None:
    """Returns when one was last seen working, if any was. One that only sleeps is left alone."""
    start, last_busy, idle_polls = time.monotonic(), None, 0
    while idle_polls < _IDLE_POLLS and (processes := _marked(folder)):
        idle_polls += 1
        if any(map(_is_working, processes)):
            if (last_busy or start) < start + _PATIENCE_SECONDS <= time.monotonic():
                note("The program has ended, but left a process working. Waiting for that too.")
            last_busy, idle_polls = time.monotonic(), 0
        time.sleep(_POLL_SECONDS)
    return last_busy and last_busy + _POLL_SECONDS


def _marked(folder: Path) -> list[int]:
    mark, found = os.fsencode(f"{MARK}={folder}\0"), []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark in (process / "environ").read_bytes():
                found.append(int(process.name))
    return found


def _is_working(process: int) -> bool:
    with suppress(OSError):
        threads = Path(f"/proc/{process}").glob("task/*/stat")
        return any(read_text(x).rpartition(") ")[2][:1] in ("R", "D") for x in threads)
    return False
