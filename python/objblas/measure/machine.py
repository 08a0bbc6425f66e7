"""This machine's roofs: measured when first needed, then cached."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from ..kernels.extension import team_size
from ..kernels.limits import available_memory
from ..kernels.probes import PATTERNS, Peak, Stream, stream_arena
from ..model.documents import VERSIONS
from ..model.quantities import format_bytes, format_capacity
from ..results.roof import Roof
from .host import Host, describe_host
from .levels import Levels, with_found_caches
from .roof_cache import Curve, read_cache, write_cache
from .timer import Task, Timer

PEAK_DTYPES = ("fp64", "fp32")
BYTE_COUNTING = (
    "Bytes are those the program loads and stores: 8 an element for read, 16 for copy, 24 for"
    " triad and update. The extra read that write-allocate adds to copy and triad is not counted."
)
_SAMPLES = 16
_DISORDER = 1.1  # how much faster an outer level must be before it is more than noise


class Machine:
    """`ranks` is the number of MPI ranks on this node, which then share its memory and bandwidth;
    such roofs hold for that job alone, and are not cached."""

    def __init__(
        self,
        timer: Timer | None = None,
        host: Host | None = None,
        *,
        refresh: bool = False,
        ranks: int | None = None,
    ) -> None:
        self.timer, self.host, self._ranks = timer or Timer(), host or describe_host(), ranks
        self.fresh: set[Roof] = set()
        self._rates, self._curve = ({}, []) if refresh or ranks else read_cache(self.host)

    @cached_property
    def levels(self) -> Levels:
        memory = available_memory(self.host.root) // 2 // (self._ranks or 1)
        levels = Levels(self.host.topology, memory)
        if levels.caches:
            return levels
        if not self._curve:
            self._curve = self.curve("read", 1, levels.beyond_caches())
            self._keep()
        return replace(levels, topology=with_found_caches(levels.topology, self._curve))

    def rates(self, wanted: Iterable[Roof], again: bool = False) -> dict[Roof, float]:
        """Those of `wanted` that can be probed here. `again` measures anew, and keeps the best."""
        roofs = [
            roof
            for roof in dict.fromkeys(wanted)
            if roof.dtype or roof.level in self.levels.probe_sizes(roof.threads)
        ]
        missing = [roof for roof in roofs if again or roof not in self._rates]
        for threads in sorted({roof.threads for roof in missing}):
            self._measure([roof for roof in missing if roof.threads == threads], threads)
        return {roof: self._rates[roof] for roof in roofs}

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

    def curve(self, pattern: str, threads: int, largest: int) -> Curve:
        """Bandwidth against working set, two points an octave."""
        sizes = [size for n in range(64) if (size := int(4096 * threads * 2 ** (n / 2))) <= largest]
        arena = stream_arena(largest, threads)
        streams = [Stream(pattern, size, threads, arena, shared=True) for size in sizes]
        timer = replace(self.timer, batch_seconds=self.timer.batch_seconds / 2, rounds=3)
        timings = timer.measure([Task(stream.run) for stream in streams], 3)
        return [(s.working_set, s.bytes / t.best / 1e9) for s, t in zip(streams, timings)]

    def cautions(self, teams: Sequence[int], roofs: dict[Roof, float] | None = None) -> list[str]:
        """What makes the roofs of these teams hard to trust."""
        found, roofs = self.host.cautions(max(teams)), roofs or {}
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
        for threads in teams:
            reads = [
                (r.level, x)
                for r, x in roofs.items()
                if (r.threads, r.pattern) == (threads, "read")
            ]
            for (inner, fast), (outer, slow) in pairwise(reads):
                if slow > fast * (1 if outer == "DRAM" else _DISORDER):
                    found.append(
                        f"on {threads} thread(s) {outer} came out faster than {inner}: the cache"
                        " sizes are wrong or the machine was busy; try `refresh`"
                    )
        return found

    def document(self, roofs: dict[Roof, float]) -> dict[str, Any]:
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
        entries = [roof.as_dict(rate) for roof, rate in roofs.items()]
        return {"format_version": VERSIONS["roofs"], "host": facts, "roofs": entries}

    def _measure(self, roofs: Sequence[Roof], threads: int) -> None:
        """A roof is the best sample of its probes: noise can only slow one."""
        sizes = self.levels.probe_sizes(threads) if any(roof.level for roof in roofs) else {}
        largest = max((size for roof in roofs for size in sizes.get(roof.level, [])), default=0)
        arena = stream_arena(largest, threads)
        probes: list[tuple[Roof, Task, float]] = []
        for roof in roofs:
            if roof.dtype:
                peak = Peak(roof.dtype, threads)
                probes.append((roof, Task(peak.run), peak.flops))
            for size in sizes.get(roof.level, []):
                stream = Stream(roof.pattern, size, threads, arena, roof.level not in ("L1", "L2"))
                probes.append((roof, Task(stream.run), stream.bytes))
        timer = replace(self.timer, rounds=_SAMPLES // 2)
        timings = timer.measure([task for _, task, _ in probes], _SAMPLES)
        for (roof, _, work), timing in zip(probes, timings):
            self._rates[roof] = max(self._rates.get(roof, 0), work / timing.best / 1e9)
        self.fresh.update(roofs)
        self._keep()

    def _keep(self) -> None:
        if not self._ranks:
            write_cache(self.host, {**read_cache(self.host)[0], **self._rates}, self._curve)


def bandwidth_roofs(level: str, threads: int, pattern: str | None = None) -> list[Roof]:
    return [Roof(threads, "", level, name) for name in ([pattern] if pattern else PATTERNS)]
