"""Roofs that are already known, such as those in a recording."""

from collections.abc import Iterable

from ...kernels.probes import PATTERNS
from ...model.levels import Level
from .capacities import Capacities
from .roof import Roof, bandwidth_roofs


class KnownRoofs:
    def __init__(
        self,
        rates: dict[Roof, float],
        capacities: Capacities,
        allowed_threads: int,
        doubts: dict[Roof, str],
    ) -> None:
        self._rates, self.capacities = rates, capacities
        self.allowed_threads, self.doubts = allowed_threads, doubts
        self.fresh: set[Roof] = set()  # measured in this run

    def rates(self, wanted: Iterable[Roof]) -> dict[Roof, float]:
        """Those of `wanted` that can be had."""
        return {roof: self._rates[roof] for roof in wanted if roof in self._rates}

    def peak(self, dtype: str, threads: int, form: str = "") -> float:
        roof = Roof(threads, dtype, None, form)
        return self.rates([roof])[roof]

    def bandwidth(
        self, level: Level, threads: int, patterns: Iterable[str] = PATTERNS
    ) -> float | None:
        """The highest under any of the patterns."""
        return max(self.rates(bandwidth_roofs(level, threads, patterns)).values(), default=None)

    def doubt_of(self, roofs: Iterable[Roof]) -> str | None:
        reason = next(filter(None, map(self.doubts.get, roofs)), None)
        return reason and f"the roofs were measured on a busy machine: {reason}"

    def remeasure(self, roofs: Iterable[Roof]) -> None:
        """These cannot change, so there is nothing to do here or in `fix_used`."""

    def fix_used(self) -> None:
        pass
