"""Timing the probes. A roof is a probe's best sample, since noise can only slow one."""

from collections.abc import Sequence
from dataclasses import replace

from ...host.contention import ContentionWatch
from ...host.limits import available_memory
from ...kernels.extension import pinned
from ...kernels.instruction_probes import (
    MISS_PROBES,
    InstructionProbe,
    IntegerPeak,
    MissProbe,
    instruction_probes,
    integer_peaks,
)
from ...kernels.probes import Peak, Stream, stream_arena
from ...model.levels import Level
from ..host import Host
from ..timer import Task, Timer
from .cache import Curve, RoofCache
from .capacities import Capacities, with_found_caches
from .roof import Roof

_SAMPLES = 16
_SMALLEST_CHASE = 2**14  # bytes, for a level that this machine lacks


@pinned()
def probe_roofs(
    roofs: Sequence[Roof], timer: Timer, sizes: dict[Level, list[int]]
) -> tuple[dict[Roof, float], str | None]:
    """Roofs of one number of threads. Returns their rates, and any sign of a busy machine."""
    threads = roofs[0].threads
    largest = max((size for roof in roofs if roof.level for size in sizes[roof.level]), default=0)
    arena = stream_arena(largest, threads)
    probes: list[tuple[Roof, Task, float]] = []
    for roof in roofs:
        if roof.level:
            shared = roof.level in (Level.LLC, Level.DRAM)
            streams = (Stream(roof.pattern, n, threads, arena, shared) for n in sizes[roof.level])
            probes += [(roof, Task(stream.run), stream.bytes) for stream in streams]
        elif roof.pattern in MISS_PROBES:
            level = MISS_PROBES[roof.pattern]
            # Other work may hold much of the last cache.
            choose = min if level is Level.LLC else max
            size = choose(sizes.get(level, [_SMALLEST_CHASE]))
            misses = MissProbe(roof.pattern, size)
            probes.append((roof, Task(misses.run), misses.instructions))
        elif roof.pattern in instruction_probes():
            single = InstructionProbe(roof.pattern)
            probes.append((roof, Task(single.run), single.instructions))
        elif roof.dtype in integer_peaks():
            integers = IntegerPeak(roof.dtype, threads)
            probes.append((roof, Task(integers.run), integers.operations))
        else:
            peak = Peak(roof.dtype, threads, roof.pattern)
            probes.append((roof, Task(peak.run), peak.flops))
    watch = ContentionWatch()
    timings = replace(timer, rounds=_SAMPLES // 2).measure([x for _, x, _ in probes], _SAMPLES)
    complaint = watch.complaint(threads, sum(t.busy_cpus for t in timings) / len(timings))
    rates = dict.fromkeys(roofs, 0.0)
    for (roof, _, work), timing in zip(probes, timings):
        rates[roof] = max(rates[roof], work / timing.best / 1e9)
    return rates, complaint


def is_busy(timer: Timer, threads: int) -> bool:
    """A short look, since all the probes take very long on a busy machine."""
    watch = ContentionWatch()
    [timing] = timer.measure([Task(Peak("fp64", threads).run)], _SAMPLES)
    return bool(watch.complaint(threads, timing.busy_cpus))


@pinned()
def bandwidth_curve(timer: Timer, pattern: str, threads: int, largest: int) -> Curve:
    """Bandwidth against working set, at two points for each doubling."""
    sizes = [size for n in range(64) if (size := int(4096 * threads * 2 ** (n / 2))) <= largest]
    arena = stream_arena(largest, threads)
    streams = [Stream(pattern, size, threads, arena, shared=True) for size in sizes]
    timer = replace(timer, batch_seconds=timer.batch_seconds / 2, rounds=3)
    timings = timer.measure([Task(stream.run) for stream in streams], 3)
    return [(s.working_set, s.bytes / t.best / 1e9) for s, t in zip(streams, timings)]


def find_capacities(host: Host, timer: Timer, cache: RoofCache, ranks: int) -> Capacities:
    """From the system; or, where it hides them, from the steps in the bandwidth curve."""
    capacities = Capacities(host.topology, available_memory(host.root) // 2 // ranks)
    if capacities.caches:
        return capacities
    watch = ContentionWatch()
    curve = cache.curve or bandwidth_curve(timer, "read", 1, capacities.beyond_caches())
    if not (cache.curve or watch.complaint()):
        cache.curve = curve
        cache.write(doubtful=cache.rates)  # the curve alone
    return replace(capacities, topology=with_found_caches(host.topology, curve))
