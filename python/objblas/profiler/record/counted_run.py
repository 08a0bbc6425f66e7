"""What a counter is: it runs the program a second time, and adds what ran to the recording."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from ...host.topology import Topology, read_text
from ..launch.program import ExitStatus, Runner
from .catalog import Catalog


class CountingError(Exception):
    """The times stand, but there are no counts."""


class CountedRun(NamedTuple):
    runner: Runner
    command: Sequence[str]
    environment: Mapping[str, str]
    topology: Topology
    threads: int  # the most that worked at once in the timed run
    waiting: Callable[[float], object] | None = None

    def start(self, launch: Callable[..., ExitStatus]) -> tuple[ExitStatus, str]:
        """With its output hidden. Returns the last of what it wrote to standard error too."""
        log = self.runner.folder / "errors"
        with log.open("wb") as errors:
            ending = launch(
                output=subprocess.DEVNULL, errors=errors, waiting=self.waiting, whole=True
            )
        return ending, " ".join(read_text(log).splitlines()[-3:])[-300:]


class WorkCounter(Protocol):
    name: str

    def expected_seconds(self, timed: ExitStatus) -> float: ...

    def count(self, run: CountedRun, catalog: Catalog) -> ExitStatus:
        """Raises CountingError, with the cause and a remedy."""
