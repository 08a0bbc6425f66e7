"""What every experiment starts from: the machine, the ranks, and whoever watches its progress."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..base.lists import joined_lists, several
from ..base.notices import warn
from ..base.quantities import parse_range
from ..host.mpi import join_ranks
from ..kernels.extension import pinned
from ..kernels.request import thread_count
from ..model.dtypes import dtype_name
from ..results.row import Row
from .host import describe_host
from .roofs.cautions import probe_cautions
from .roofs.measured import MeasuredRoofs
from .roofs.roof import PEAK_DTYPES
from .timer import Timer

Progress = Callable[[str, float], object]  # takes a step's name and how much of it is done
Each = Callable[[list[Row]], object]
MOST_REPS = 10**6


class Session:
    def __init__(
        self, refresh: bool = False, mpi: bool = False, progress: Progress | None = None
    ) -> None:
        self.ranks, self._step = join_ranks(bool(mpi)), ""
        self._progress = progress if progress and not self.ranks.rank else lambda *_: None
        self.timer = Timer(
            before_sample=self.ranks.meet, progress=lambda done: self._progress(self._step, done)
        )
        self.host, since = describe_host(), time.time() if refresh else 0
        self.roofs = MeasuredRoofs(self.timer, self.host, since, self.ranks.node_ranks)
        self.threads = self.ranks.threads(self.host.threads)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        self._step = name
        try:
            with pinned():
                yield
        finally:
            self._progress(name, 1)

    def teams(self, threads: Any, usual: Iterable[int]) -> list[int]:
        return teams_of(threads) or list(dict.fromkeys(usual))

    def warn_of_surroundings(self, teams: list[int]) -> None:
        if self.ranks.rank == 0:
            general = (*self.ranks.cautions, *self.host.cautions(max(teams)))
            for caution in (*general, *probe_cautions(self.roofs, teams)):
                warn(caution)


def teams_of(threads: Any) -> list[int]:
    return joined_lists(
        threads,
        lambda team: map(thread_count, parse_range(team) if isinstance(team, str) else [team]),
    )


def dtypes(dtype: Any) -> list[str]:
    return several(dtype, lambda name: dtype_name(name, PEAK_DTYPES)) or ["fp64"]
