"""Signs that other work had the machine while we measured."""

import time
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path

from ..kernels.topology import read_text
from ..results.roof import Roof

_LEVELS = ("L1", "L2", "L3", "DRAM")
_LEAST_CPU_SHARE, _MOST_WAITING = 0.7, 0.2
# Neighbouring levels can be level with each other, and threads can share one core or one bus.
_DISORDER, _LEAST_PEAK_GAIN, _LEAST_BANDWIDTH_GAIN, _BEYOND_LINEAR = 1.25, 0.8, 0.6, 1.5


class Watch:
    """How long this process's threads have been ready to run, but without a CPU."""

    def __init__(self) -> None:
        self._start, self._before = time.perf_counter(), _waits()

    def complaint(self, threads: int = 1, busy_cpus: float | None = None) -> str | None:
        """`busy_cpus` is CPU time over wall time, for work that keeps all its threads busy."""
        elapsed = time.perf_counter() - self._start
        waits = [wait - self._before.get(thread, 0) for thread, wait in _waits().items()]
        if busy_cpus is not None and busy_cpus < _LEAST_CPU_SHARE * threads:
            return f"{threads} thread(s) got the time of only {busy_cpus:.1f} CPUs"
        if max(waits, default=0) > _MOST_WAITING * max(elapsed, 0.05):
            return (
                f"a thread spent {min(1, max(waits) / elapsed):.0%} of the time waiting for a CPU"
            )
        return None


def contradictions(rates: Mapping[Roof, float], cpus: int) -> dict[Roof, str]:
    """Roofs that cannot both be true of an idle machine with that many CPUs."""
    found = {}
    for first, second in combinations(sorted(rates, key=_inner_first), 2):
        if second.threads <= cpus and (reason := _contradiction(first, second, rates)):
            found[first] = found[second] = reason
    return found


def _inner_first(roof: Roof) -> tuple[int, int]:
    return roof.threads, _LEVELS.index(roof.level) if roof.level in _LEVELS else -1


def _contradiction(first: Roof, second: Roof, rates: Mapping[Roof, float]) -> str | None:
    gain = rates[second] / rates[first]
    if first._replace(threads=second.threads) == second:
        what = f"{first.level} {first.pattern}" if first.level else f"the {first.dtype} peak"
        least = _LEAST_BANDWIDTH_GAIN if first.level else _LEAST_PEAK_GAIN
        # More threads bring more cache, but no faster cores.
        if gain < least or (first.dtype and gain > _BEYOND_LINEAR * second.threads / first.threads):
            return (
                f"{what} came out at {rates[first]:.3g} on {first.threads} thread(s), and"
                f" {rates[second]:.3g} on {second.threads}"
            )
    most = 1 if (first.level, second.level) == ("L1", "DRAM") else _DISORDER
    if first.level and first._replace(level=second.level) == second and gain > most:
        return f"on {first.threads} thread(s), {second.level} came out faster than {first.level}"
    return None


def _waits() -> dict[str, float]:
    found = {}
    for task in Path("/proc/self/task").glob("*"):
        figures = read_text(task / "schedstat").split()
        if len(figures) == 3:
            found[task.name] = int(figures[1]) / 1e9
    return found
