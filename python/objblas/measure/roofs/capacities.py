"""The sizes of the caches: which level holds a working set, and how large each probe must be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...host.topology import Cache, Topology
from ...model.levels import CPU_CACHES, Level

# A cache still serves part of a working set this many times its size, so the roof beyond it
# would be no bound there.
_NEAR = 2
_OUTGROW = 4
_LEAST_MEMORY_PROBE = 256 * 10**6  # in case the system hides a level
_STEP = 1.2  # the least drop in bandwidth that counts as leaving a cache


@dataclass(frozen=True)
class Capacities:
    topology: Topology
    memory: int  # the most that a probe may allocate

    @property
    def caches(self) -> list[int]:
        """The numbers of the cache levels that there are."""
        return sorted({cache.level for cache in self.topology.caches})

    def reachable(self, cache: int, threads: int) -> int:
        """The bytes that `threads` threads have at a level, if they are spread out."""
        return sum(self.topology.sizes(cache)[:threads])

    def assured(self, cache: int, threads: int) -> int:
        """The bytes that they are sure to have there, wherever they run."""
        busy = min(threads, len(self.topology.cpus))
        return max(self.topology.sizes(cache)[-1], busy * (self.topology.share(cache) or 0))

    def holding(self, working_set: float, threads: int) -> Level:
        """Near a boundary, the faster level."""
        for cache in self.caches:
            # The last cache's share of the hits fades slowly, and counts for much beside DRAM.
            reach = _OUTGROW if cache == self.caches[-1] else _NEAR
            if working_set <= reach * self.reachable(cache, threads):
                return CPU_CACHES[cache]
        return Level.DRAM

    def beyond_caches(self) -> int:
        """A working set that outgrows every cache in reach put together, if memory allows."""
        everything = sum(cache.size for cache in self.topology.caches)
        return min(max(_OUTGROW * everything, _LEAST_MEMORY_PROBE), self.memory)

    def probe_sizes(self, threads: int) -> dict[Level, list[int]]:
        """Working sets for each level that can be probed. Its roof is the best among them."""
        sizes, inner = {}, 0
        for cache in self.caches:
            roomy = self.assured(cache, threads) // 2
            # Just past the inner level, where `holding` starts to name this one; and well inside.
            wanted = {min(_NEAR * inner, inner + roomy), max(roomy, inner + roomy // 2)} - {0}
            sizes[CPU_CACHES[cache]] = sorted(size for size in wanted if size <= self.memory)
            inner = self.reachable(cache, threads)
        sizes[Level.DRAM] = [self.beyond_caches()] if self.beyond_caches() >= _NEAR * inner else []
        return {level: found for level, found in sizes.items() if found}


def with_found_caches(topology: Topology, curve: Sequence[tuple[int, float]]) -> Topology:
    """Caches from the steps in one thread's bandwidth curve. The last is taken to be shared."""
    capacities = find_steps(curve)
    caches = [
        Cache(level, size, cpus)
        for level, size in enumerate(capacities, 1)
        for cpus in (
            [topology.cpus]
            if level == len(capacities) > 1
            else [frozenset({cpu}) for cpu in sorted(topology.cpus)]
        )
    ]
    return replace(topology, caches=tuple(caches))


def find_steps(curve: Sequence[tuple[int, float]]) -> list[int]:
    """The working sets after which bandwidth falls most steeply: three at most, well apart."""
    sizes = [size for size, _ in curve]
    # Noise only ever slows a sample, so each point is at least as fast as any larger one.
    rates = [max(rate for _, rate in curve[index:]) for index in range(len(curve))]
    falls = [
        (rates[i] / rates[min(i + 2, len(rates) - 1)], rates[i] / rates[i + 1], sizes[i])
        for i in range(len(rates) - 1)
    ]
    steps: list[int] = []
    for fall, _, size in sorted(falls, key=lambda fall: fall[0] * fall[1], reverse=True):
        if fall >= _STEP and all(max(size / step, step / size) > 4.5 for step in steps):
            steps.append(size)
    return sorted(steps[:3])
