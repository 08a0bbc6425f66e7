"""From samples to each function's elapsed time, and the threads that it used."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kernels.request import Array
from ..binary.functions import WAITING, Function
from ..record.sampling import Samples

_LEAST_PART = 0.02  # of the busiest thread's time, for another to count as one of the team


class Times(NamedTuple):
    seconds: float
    share: float  # of the run
    threads: int
    imbalance: float  # the team's whole time over the time that it worked
    samples: int
    ticks: float  # threads are sampled together, so these are what `seconds` rests on


def function_times(
    samples: Samples, merged: Callable[[Function], Function] = lambda function: function
) -> dict[Function, Times]:
    """Each moment is shared among the threads that were working in it, so shares add up to the run.
    Waiting gets only the moments in which no thread worked."""
    functions = list(dict.fromkeys(map(merged, samples.functions)))
    number = {function: index for index, function in enumerate(functions)}
    owner = np.array([number[merged(each)] for each in samples.functions], int)[samples.function]
    if not len(owner):
        return {}
    cpu = samples.table["cpu"] / 1e6
    end = (samples.table["time"] - samples.table["time"].min()) / 1e9
    working = owner != number.get(WAITING, -1)
    elapsed = np.zeros(len(owner))
    elapsed[working] = _parts(end[working] - cpu[working], end[working])
    found, tick = {}, float(np.median(cpu))
    for index in np.unique(owner):
        function = functions[index]
        own = owner == index
        part = float(elapsed[own].sum())
        if function == WAITING:
            part = max(0.0, float(_parts(end - cpu, end).sum() - elapsed.sum()))
            team, busiest = 1, 0.0
        else:
            team, busiest = _team(samples.table["thread"][own], cpu[own], elapsed[own])
        # Beside other functions on other threads, its part is less than the time that it took.
        seconds = max(part, busiest)
        imbalance = max(1.0, team * seconds / float(cpu[own].sum()))
        share = part / samples.ending.seconds
        found[function] = Times(seconds, share, team, imbalance, int(own.sum()), seconds / tick)
    return found


def _parts(start: Array, end: Array) -> Array:
    """Each interval's length, where a stretch that n of them cover counts 1/n for each."""
    edges = np.concatenate([start, end])
    order = np.argsort(edges, kind="stable")
    covering = np.cumsum(np.repeat([1, -1], len(start))[order])[:-1]
    passed = np.zeros(len(edges))
    passed[order[1:]] = np.cumsum(np.diff(edges[order]) / np.maximum(covering, 1))
    lengths: Array = passed[len(start) :] - passed[: len(start)]
    return lengths


def _team(threads: Array, cpu: Array, elapsed: Array) -> tuple[int, float]:
    """The threads that ran a function together, and the least time that they could have taken."""
    each = np.bincount(np.unique(threads, return_inverse=True)[1], cpu)
    # Threads that come and go, or that outnumber the CPUs, never all run at once.
    together = np.quantile(cpu / elapsed, 0.99, method="higher")
    team = max(1, min(int((each >= _LEAST_PART * each.max()).sum()), round(together)))
    return team, float(cpu.sum()) / team
