"""The elapsed times of an MPI job, whose samples were summed for each rank, thread and site.

A share is the mean over the ranks. Seconds and threads are those of one host, like the counts.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...results.job import RankSpread
from .. import thresholds
from .contents import Samples
from .timeline import Part, Timeline, Times


class RankSeconds(NamedTuple):
    """Columns, with an entry for each sum of samples, and then for each wait."""

    rank: Array
    site: Array
    seconds: Array
    late_seconds: Array


class JobTimeline(Timeline):
    def __init__(self, samples: Samples, spins: Sequence[bool], seconds: float) -> None:
        super().__init__(samples, spins, seconds)
        self._ranks = len(samples.ranks)
        self.working_seconds /= self._ranks
        self.asleep_seconds /= self._ranks
        self.running_seconds /= self._ranks

    def _share_out_moments(self) -> None:
        self._counts = np.array(self._samples.count, int)
        self.elapsed = np.array(self._samples.elapsed_microseconds) / 1e6
        self.working_seconds = float(self.elapsed[~self._is_spinning].sum())
        self.running_seconds = float(self.elapsed.sum())

    @cached_property
    def entries(self) -> RankSeconds:
        samples = self._samples
        waits = samples.waits
        late = [*samples.late_microseconds, *(wait.late_microseconds for wait in waits)]
        return RankSeconds(
            np.array([*samples.rank, *(wait.rank for wait in waits)], int),
            np.append(self._site, [wait.site for wait in waits]).astype(int),
            np.append(self.elapsed, [wait.microseconds / 1e6 for wait in waits]),
            np.array(late) / 1e6,
        )

    def seconds_by_site(self) -> list[float]:
        return [seconds / self._ranks for seconds in super().seconds_by_site()]

    def times_by(self, parts: Sequence[Part]) -> dict[Part, Times]:
        summed = super().times_by(parts)
        numbers = {part: number for number, part in enumerate(summed)}
        entries = self.entries
        owners = np.array([numbers.get(part, -1) for part in parts], int)[entries.site]
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.searchsorted(owners[order], range(1, len(summed))))
        return {
            part: self._of_one_host(times, entries.rank[own], entries.seconds[own])
            for (part, times), own in zip(summed.items(), groups)
        }

    def _of_one_host(self, summed: Times, ranks: Array, seconds: Array) -> Times:
        by_rank = np.bincount(ranks, seconds, self._ranks)
        members = int((by_rank >= thresholds.TEAM_MEMBER_SHARE * by_rank.max()).sum())
        hosts = self._samples.hosts
        on_a_host = max(1, round(members / hosts))
        slowest = self._samples.ranks[int(by_rank.argmax())].number
        figures = float(by_rank.mean()), float(by_rank.min()), float(by_rank.max())
        return summed._replace(
            seconds=summed.seconds / (on_a_host * hosts),
            share=summed.share / self._ranks,
            threads=summed.threads * on_a_host,
            asleep_seconds=summed.asleep_seconds / (on_a_host * hosts),
            spread=RankSpread(*figures, slowest),
        )
