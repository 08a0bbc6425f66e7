"""This machine's roofs: measured when first needed, and again while they are in doubt."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property

from ...kernels.instruction_probes import MISS_PROBES, integer_peaks
from ..host import Host
from ..timer import Timer
from .cache import RoofCache
from .capacities import Capacities
from .contradictions import contradictions
from .known import KnownRoofs
from .probing import find_capacities, is_busy, probe_roofs
from .roof import PEAK_DTYPES, Roof

_ATTEMPTS, _PAUSE_SECONDS = 3, 0.5


class MeasuredRoofs(KnownRoofs):
    """`ranks` is the number of MPI ranks on this node, which share its memory and bandwidth. Such
    roofs hold for that job alone, and are not saved. Those saved before `since` are not used."""

    def __init__(
        self, timer: Timer, host: Host, since: float = 0, ranks: int | None = None
    ) -> None:
        self._timer, self.host, self._ranks = timer, host, ranks or 1
        self.cache = RoofCache(host, since, on_disk=not ranks)
        self.allowed_threads, self.fresh = host.allowed_threads, set()
        self.used: set[Roof] = set()
        self.doubts = {}
        self._disturbed: dict[Roof, str] = {}  # those with no undisturbed measurement yet
        self._fixed: set[Roof] = set()

    @cached_property
    def capacities(self) -> Capacities:  # type: ignore[override]
        return find_capacities(self.host, self._timer, self.cache, self._ranks)

    def rates(self, wanted: Iterable[Roof]) -> dict[Roof, float]:
        """Those of `wanted` that can be probed here."""
        roofs = [
            roof
            for roof in dict.fromkeys(wanted)
            if roof.dtype in (*PEAK_DTYPES, *integer_peaks())
            or (roof.level and roof.level in self.capacities.probe_sizes(roof.threads))
        ]
        missing = [roof for roof in roofs if roof not in self.cache.rates]
        # The peak of several threads is checked against that of one.
        serial = {roof._replace(threads=1) for roof in missing if roof.dtype and not roof.pattern}
        self._measure_until_sure([*missing, *(serial - {*missing, *self.cache.rates})])
        self.used.update(roofs)
        return {roof: self.cache.rates[roof] for roof in roofs}

    def remeasure(self, roofs: Iterable[Roof]) -> None:
        """A probe may have met a busy moment. Each roof keeps the best rate that it reached."""
        self._measure_until_sure(list(self.fresh.intersection(roofs) - self._fixed))

    def fix_used(self) -> None:
        """Rows have been scored on the roofs used so far, so later rows must get the same ones."""
        self._fixed |= self.used

    def raise_to(self, roof: Roof, rate: float) -> None:
        """Count a rate that was reached outside the probes."""
        if rate > self.cache.rates[roof]:
            self.cache.rates[roof] = rate
            self.cache.write(self.doubts)

    def _measure_until_sure(self, roofs: Sequence[Roof]) -> None:
        known = set(self.doubts)
        for attempt in range(_ATTEMPTS):
            if not roofs:
                return
            teams = sorted({roof.threads for roof in roofs})
            time.sleep(_PAUSE_SECONDS * attempt)
            if attempt and is_busy(self._timer, teams[-1]):
                continue
            for threads in teams:
                self._measure([roof for roof in roofs if roof.threads == threads], threads)
            self.doubts = contradictions(self.cache.rates, self.host.allowed_threads)
            self.doubts |= self._disturbed
            self.cache.write(self.doubts)
            roofs = [roof for roof in self.doubts if roof not in known | self._fixed]

    def _measure(self, roofs: Sequence[Roof], threads: int) -> None:
        needs_sizes = any(roof.level or roof.pattern in MISS_PROBES for roof in roofs)
        sizes = self.capacities.probe_sizes(threads) if needs_sizes else {}
        rates, complaint = probe_roofs(roofs, self._timer, sizes)
        for roof, rate in rates.items():
            # Threads that outnumber the CPUs wait for each other, and get a warning of their own.
            if not complaint or threads > self.host.allowed_threads:
                self._disturbed.pop(roof, None)
            elif roof not in self.cache.rates:
                self._disturbed[roof] = complaint
            self.cache.rates[roof] = max(self.cache.rates.get(roof, 0), rate)
            self.cache.times[roof] = time.time()
        self.fresh.update(roofs)
