"""Roofs that cannot all be true of an idle machine."""

from collections.abc import Mapping
from itertools import combinations

from ...base.formatting import counted
from ...model.levels import Level
from .roof import Roof

# Neighbouring levels can be level with each other, and threads can share one core or one bus.
_DISORDER, _LEAST_PEAK_GAIN, _LEAST_BANDWIDTH_GAIN, _BEYOND_LINEAR = 1.25, 0.8, 0.6, 1.5


def contradictions(rates: Mapping[Roof, float], cpus: int) -> dict[Roof, str]:
    """Roofs that cannot both be true of an idle machine with that many CPUs."""
    found = {}
    for first, second in combinations(sorted(rates, key=_inner_first), 2):
        if second.threads <= cpus and (reason := _contradiction(first, second, rates)):
            found[first] = found[second] = reason
    return found


def _inner_first(roof: Roof) -> tuple[int, int]:
    return roof.threads, list(Level).index(roof.level) if roof.level else -1


def _contradiction(first: Roof, second: Roof, rates: Mapping[Roof, float]) -> str | None:
    gain = rates[second] / rates[first]
    if first._replace(threads=second.threads) == second:
        what = (
            f"{first.level.cpu_name} {first.pattern}" if first.level else f"the {first.dtype} peak"
        )
        least = _LEAST_BANDWIDTH_GAIN if first.level else _LEAST_PEAK_GAIN
        # More threads bring more cache, but no faster cores.
        if gain < least or (first.dtype and gain > _BEYOND_LINEAR * second.threads / first.threads):
            return (
                f"{what} came out at {rates[first]:.3g} on {counted(first.threads, 'thread')}, and"
                f" {rates[second]:.3g} on {second.threads}"
            )
    most = 1 if (first.level, second.level) == (Level.L1, Level.DRAM) else _DISORDER
    if (
        first.level
        and second.level
        and first._replace(level=second.level) == second
        and gain > most
    ):
        outer, inner = second.level.cpu_name, first.level.cpu_name
        return f"on {counted(first.threads, 'thread')}, {outer} came out faster than {inner}"
    return None
