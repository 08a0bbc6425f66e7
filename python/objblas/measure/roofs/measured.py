"""This machine's roofs: measured when first needed, then cached unless they are in doubt."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ...base.documents import VERSIONS
from ...base.formatting import format_age, format_bytes, format_capacity
from ...base.notices import note, warn
from ...host.contention import ContentionWatch
from ...host.limits import available_memory
from ...kernels.extension import pinned, team_size
from ...kernels.probes import PATTERNS, Peak, Stream, stream_arena
from ...results.roof import Roof
from ..host import Host, describe_host, timestamp
from ..timer import Task, Timer
from .cache import Cached, Curve, read_cache, write_cache
from .capacities import Levels, with_found_caches
from .contradictions import contradictions

PEAK_DTYPES = ("fp64", "fp32")
BYTE_COUNTING = (
    "Bytes are those the program loads and stores: 8 an element for read, 16 for copy, 24 for"
    " triad and update. The extra read that write-allocate adds to copy and triad is not counted."
)
_SAMPLES = 16
_ATTEMPTS, _PAUSE_SECONDS = 3, 0.5
_OLD_SECONDS = 30 * 86400


class Machine:
    """`ranks` is the number of MPI ranks on this node, which then share its memory and bandwidth;
    such roofs hold for that job alone, and are not cached. Cached roofs older than `since` are
    measured anew."""

    def __init__(
        self,
        timer: Timer | None = None,
        host: Host | None = None,
        *,
        since: float = 0,
        ranks: int | None = None,
    ) -> None:
        self.timer, self.host, self._ranks = timer or Timer(), host or describe_host(), ranks
        self.fresh: set[Roof] = set()
        self.doubts: dict[Roof, str] = {}
        self.since = since
        cached = Cached({}, {}, []) if ranks else read_cache(self.host, since)
        self._rates, self._times, self._curve = cached
        self._disturbed: dict[Roof, str] = {}  # those with no undisturbed measurement yet
        self._used: set[Roof] = set()
        self._settled: set[Roof] = set()

    @cached_property
    def levels(self) -> Levels:
        memory = available_memory(self.host.root) // 2 // (self._ranks or 1)
        levels = Levels(self.host.topology, memory)
        if levels.caches:
            return levels
        if not self._curve:
            watch, curve = ContentionWatch(), self.curve("read", 1, levels.beyond_caches())
            if watch.complaint():
                return replace(levels, topology=with_found_caches(levels.topology, curve))
            self._curve = curve
            self._keep()
        return replace(levels, topology=with_found_caches(levels.topology, self._curve))

    def rates(self, wanted: Iterable[Roof]) -> dict[Roof, float]:
        """Those of `wanted` that can be probed here."""
        roofs = [
            roof
            for roof in dict.fromkeys(wanted)
            if roof.dtype or roof.level in self.levels.probe_sizes(roof.threads)
        ]
        missing = [roof for roof in roofs if roof not in self._rates]
        # A team's peak is checked against one thread's.
        witnesses = {
            roof._replace(threads=1) for roof in missing if roof.dtype and not roof.pattern
        }
        self._measure_until_sure([*missing, *(witnesses - {*missing, *self._rates})])
        self._used.update(roofs)
        return {roof: self._rates[roof] for roof in roofs}

    def reread_cache(self) -> None:
        if not (self.fresh or self._ranks):
            self._rates, self._times, self._curve = read_cache(self.host, self.since)

    def look_again(self, roofs: Iterable[Roof]) -> None:
        """A probe may have met a busy moment. A roof is the best that it ever reached."""
        self._measure_until_sure(list(self.fresh.intersection(roofs) - self._settled))

    def settle(self) -> None:
        """Rows have been scored on the roofs used so far. Later rows must get the same ones."""
        self._settled |= self._used

    def raise_to(self, roof: Roof, rate: float) -> None:
        """Count a rate that was reached outside the probes."""
        if rate > self._rates[roof]:
            self._rates[roof] = rate
            self._keep()

    def doubt_of(self, roofs: Iterable[Roof]) -> str | None:
        reason = next(filter(None, map(self.doubts.get, roofs)), None)
        return reason and f"the roofs were measured on a busy machine: {reason}"

    def tell_of_roofs(self, age: bool = True) -> None:
        """How far the roofs that were used can be trusted."""
        if doubt := self.doubt_of(sorted(self._used)):
            warn(f"{doubt}. They were not cached, and scores against them may be wrong")
        ages = [time.time() - self._times[roof] for roof in self._used - self.fresh]
        if ages and age:
            (warn if max(ages) > _OLD_SECONDS else note)(
                f"Cached roofs were used, {format_age(max(ages))} old; `refresh` measures anew."
            )

    def peak(self, dtype: str, threads: int) -> float:
        roof = Roof(threads, dtype)
        return self.rates([roof])[roof]

    def bandwidth(self, level: str, threads: int, pattern: str | None = None) -> float | None:
        """Under one pattern, or else the level's highest roof."""
        return max(self.rates(bandwidth_roofs(level, threads, pattern)).values(), default=None)

    def every_roof(self, teams: Iterable[int]) -> dict[Roof, float]:
        wanted = []
        for threads in map(team_size, teams):
            wanted += [Roof(threads, dtype) for dtype in PEAK_DTYPES]
            for level in self.levels.probe_sizes(threads):
                wanted += bandwidth_roofs(level, threads)
        return self.rates(wanted)

    @pinned()
    def curve(self, pattern: str, threads: int, largest: int) -> Curve:
        """Bandwidth against working set, two points an octave."""
        sizes = [size for n in range(64) if (size := int(4096 * threads * 2 ** (n / 2))) <= largest]
        arena = stream_arena(largest, threads)
        streams = [Stream(pattern, size, threads, arena, shared=True) for size in sizes]
        timer = replace(self.timer, batch_seconds=self.timer.batch_seconds / 2, rounds=3)
        timings = timer.measure([Task(stream.run) for stream in streams], 3)
        return [(s.working_set, s.bytes / t.best / 1e9) for s, t in zip(streams, timings)]

    def cautions(self, teams: Sequence[int]) -> list[str]:
        """What makes the roofs of these teams hard to trust."""
        found = self.host.cautions(max(teams))
        if not self.host.topology.caches:
            sizes = (f"L{n} {format_capacity(self.levels.most(n, 1))}" for n in self.levels.caches)
            found.append(
                "the system gives no cache sizes, so they were estimated from the steps in the"
                f" bandwidth curve: {', '.join(sizes) or 'none found'}"
            )
        if self.levels.beyond_caches() == self.levels.memory:
            lost = any("DRAM" not in self.levels.probe_sizes(threads) for threads in teams)
            found.append(
                f"the memory limit holds the DRAM probe to {format_bytes(self.levels.memory)}, so "
                + ("DRAM was not measured" if lost else "the caches may lift the DRAM roofs")
            )
        return found

    def document(self, roofs: Iterable[Roof]) -> dict[str, Any]:
        host, topology = self.host, self.levels.topology
        facts = {
            **{key: getattr(host, key) for key in ("name", "cpu", "isa", "compiler", "version")},
            "cpus": sorted(topology.cpus),
            "cores": topology.cores,
            "numa_nodes": topology.numa_nodes,
            "cache_bytes": {f"L{level}": topology.sizes(level) for level in self.levels.caches},
            "cache_source": "sysfs" if host.topology.caches else "bandwidth curve",
            "byte_counting": BYTE_COUNTING,
        }
        entries = [
            roof.as_dict(self._rates[roof])
            | {"timestamp": timestamp(self._times[roof])}
            | ({"doubt": self.doubt_of([roof])} if roof in self.doubts else {})
            for roof in roofs
        ]
        return {"format_version": VERSIONS["roofs"], "host": facts, "roofs": entries}

    def _measure_until_sure(self, roofs: Sequence[Roof]) -> None:
        known = set(self.doubts)
        for attempt in range(_ATTEMPTS):
            if not roofs:
                return
            time.sleep(_PAUSE_SECONDS * attempt)
            if attempt and self._is_busy(max(roofs).threads):
                continue
            for threads in sorted({roof.threads for roof in roofs}):
                self._measure([roof for roof in roofs if roof.threads == threads], threads)
            self.doubts = contradictions(self._rates, self.host.allowed_threads) | self._disturbed
            self._keep()
            roofs = [roof for roof in self.doubts if roof not in known | self._settled]

    def _is_busy(self, threads: int) -> bool:
        """A short look, since all the probes take very long on a busy machine."""
        watch = ContentionWatch()
        [timing] = self.timer.measure([Task(Peak("fp64", threads).run)], _SAMPLES)
        return bool(watch.complaint(threads, timing.busy_cpus))

    @pinned()
    def _measure(self, roofs: Sequence[Roof], threads: int) -> None:
        """A roof is the best sample of its probes: noise can only slow one."""
        sizes = self.levels.probe_sizes(threads) if any(roof.level for roof in roofs) else {}
        largest = max((size for roof in roofs for size in sizes.get(roof.level, [])), default=0)
        arena = stream_arena(largest, threads)
        probes: list[tuple[Roof, Task, float]] = []
        for roof in roofs:
            if roof.dtype:
                peak = Peak(roof.dtype, threads, roof.pattern)
                probes.append((roof, Task(peak.run), peak.flops))
            for size in sizes.get(roof.level, []):
                stream = Stream(roof.pattern, size, threads, arena, roof.level not in ("L1", "L2"))
                probes.append((roof, Task(stream.run), stream.bytes))
        timer = replace(self.timer, rounds=_SAMPLES // 2)
        watch = ContentionWatch()
        timings = timer.measure([task for _, task, _ in probes], _SAMPLES)
        complaint = watch.complaint(threads, sum(t.busy_cpus for t in timings) / len(timings))
        for roof in roofs:
            # A team that outnumbers the CPUs waits for itself, and has a caution of its own.
            if not complaint or threads > self.host.allowed_threads:
                self._disturbed.pop(roof, None)
            elif roof not in self._rates:
                self._disturbed[roof] = complaint
        for (roof, _, work), timing in zip(probes, timings):
            self._rates[roof] = max(self._rates.get(roof, 0), work / timing.best / 1e9)
            self._times[roof] = time.time()
        self.fresh.update(roofs)

    def _keep(self) -> None:
        if self._ranks:
            return
        rates, times, curve = read_cache(self.host)  # another process may have added some
        sure = {roof: rate for roof, rate in self._rates.items() if roof not in self.doubts}
        times |= {roof: self._times[roof] for roof in sure}
        write_cache(self.host, Cached(rates | sure, times, self._curve or curve))


def bandwidth_roofs(level: str, threads: int, pattern: str | None = None) -> list[Roof]:
    return [Roof(threads, "", level, name) for name in ([pattern] if pattern else PATTERNS)]
