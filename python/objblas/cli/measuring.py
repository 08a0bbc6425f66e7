"""What the measuring commands share: a progress bar, a prompt Ctrl-C, and MPI."""

import argparse
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..model.names import dtype_name
from ..results.row import Row, label
from .console import count, option, report_failure, warn

if TYPE_CHECKING:
    from ..measure.cluster import Alone

_GRACE_SECONDS = 2


def add_team_options(parser: argparse.ArgumentParser, default: str, mpi: bool = True) -> None:
    parser.add_argument(
        "--threads", nargs="+", type=count, metavar="N", help=f"team sizes (default {default})"
    )
    parser.add_argument("--refresh", action="store_true", help="measure the roofs anew")
    if mpi:
        parser.add_argument("--mpi", action="store_true", help="measure together on all MPI ranks")


def add_dtype(parser: argparse.ArgumentParser) -> None:
    kind = option(lambda text: dtype_name(text, ("fp64", "fp32")))
    parser.add_argument("--dtype", nargs="+", type=kind, default=["fp64"], help="fp64 or fp32")


def warn_of_noise(rows: list[Row], columns: tuple[str, ...]) -> None:
    from ..measure.timer import NOISY_SPREAD

    noisy = [row for row in rows if (row.spread or 0) > NOISY_SPREAD]
    if noisy:
        names = dict.fromkeys(label(row, columns) for row in noisy)
        warn(
            f"noisy timings (spread up to {max(row.spread or 0 for row in noisy):.0%}) for"
            f" {', '.join(names)}; stop other jobs, raise --reps, or set OMP_PROC_BIND=close"
        )


class Session:
    def __init__(self, options: argparse.Namespace, ranks: "Alone") -> None:
        from ..measure.machine import Machine
        from ..measure.timer import Timer

        self.ranks = ranks
        self._step: Any = None
        timer = Timer(before_sample=ranks.meet, progress=self._advance)
        self.machine: Machine = Machine(timer, refresh=options.refresh, ranks=ranks.node_ranks)
        self.threads = ranks.threads(self.machine.host.threads)

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        """A bar at a terminal, redrawn between samples: a thread of its own would be noise."""
        if self.ranks.rank or not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
            self._step = (bar, bar.add_task(description, total=1), time.monotonic())
            try:
                yield
            finally:
                self._step = None

    def _advance(self, fraction: float) -> None:
        if self._step and time.monotonic() - self._step[2] > 0.1:
            bar, task, _ = self._step
            bar.update(task, completed=fraction, refresh=True)
            self._step = (bar, task, time.monotonic())


@contextmanager
def session(options: argparse.Namespace) -> Iterator[Session]:
    """Under MPI, a rank that fails ends the job with its message."""
    from ..measure.cluster import Alone, Cluster

    cluster = Cluster() if getattr(options, "mpi", False) else None
    try:
        with _prompt_interrupt():
            yield Session(options, cluster or Alone())
    except BaseException as error:
        if cluster is None:
            raise
        status = report_failure(error, f"objblas, rank {cluster.rank}")
        time.sleep(0.2)  # the launcher drops output that it has not yet forwarded
        cluster.abort(status)
        raise SystemExit(status) from None


@contextmanager
def _prompt_interrupt() -> Iterator[None]:
    """Python handles a signal only between calls, and one call of a naive GEMM can take minutes."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    previous, left = signal.set_wakeup_fd(writer), threading.Event()

    def watch() -> None:
        while number := os.read(reader, 1):
            if number[0] in (signal.SIGINT, signal.SIGTERM) and not left.wait(_GRACE_SECONDS):
                sys.stderr.write("\x1b[?25h\n" * sys.stderr.isatty())  # the bar hid the cursor
                os._exit(report_failure(KeyboardInterrupt()))
        os.close(reader)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        left.set()
        signal.set_wakeup_fd(previous)
        os.close(writer)
