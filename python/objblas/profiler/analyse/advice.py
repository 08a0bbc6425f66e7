"""What is in a function's way, and the most that mending it could gain."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...base.formatting import format_figure
from ...measure.scorer import Scorer
from ...model.levels import Level
from ...model.roofline import Limit
from ...results.measurement import Measurement
from ...results.row import Row
from .ceilings import Ceilings
from .work import CountedWork

_AT_ROOF, _FAR_UNDER = 0.65, 0.35
_WORTH_SAYING = 1.15
_LEAST_ARITHMETIC = 0.01  # of its instructions, for a function to count as numerical
_SLOTS_A_DIVISION = 26  # multiply-adds that could start while one is awaited: a guess
_LESS_TRAFFIC = "only less traffic helps: fuse loops, block for the cache, or use a narrower type."


class Finding(NamedTuple):
    obstacle: str
    gain: float  # times faster, at most; infinite where no roof limits it
    text: str


def diagnose(
    measurement: Measurement, counts: CountedWork | None, scorer: Scorer, roofs: Ceilings, cpus: int
) -> list[Finding]:
    """The likeliest obstacle first."""
    row = measurement.row()
    on_all_cpus = replace(
        measurement, configuration=replace(measurement.configuration, threads=cpus)
    )
    of_threads = list(_in_the_team(row, scorer.limit(on_all_cpus) if counts else None, cpus))
    if not (counts and row.percent_of_level):
        return of_threads
    # Idle threads are an obstacle of their own. But they leave DRAM to those that work.
    near = row.percent_of_level / 100 * (1 if row.level_bound == "DRAM" else row.imbalance or 1)
    if at_roof := _at_a_roof(row, counts, roofs, near, partial(scorer.limit, measurement)):
        return [at_roof, *of_threads]
    if counts.fused + counts.unfused < _LEAST_ARITHMETIC * counts.instructions:
        text = "It does next to no floating-point work, and no roof holds it back."
        return [Finding("no arithmetic", math.inf, text)]
    found = [*_under_the_roofs(row, counts, roofs, near), *of_threads]
    # Where threads wait for much of the time, the rest is judged on little.
    return sorted(found, key=lambda each: each.obstacle != "imbalance" or each.gain < 1 / near)


def program_gain(share: float, gain: float) -> float:
    """Amdahl's law."""
    return 1 / max(1e-3, 1 - share + share / gain)


def _at_a_roof(
    row: Row,
    counts: CountedWork,
    roofs: Ceilings,
    near: float,
    limit_without: Callable[[Level], Limit | None],
) -> Finding | None:
    seconds, room = row.seconds or 0, max(1, 1 / near)
    # Reading alone is slower than the mix of reads and writes that sets DRAM's roof.
    reading = counts.dram_read / seconds / 1e9 / (roofs.memory_reads() or math.inf)
    if max(near, reading) < _AT_ROOF:
        return None
    level = row.level_bound if near >= _AT_ROOF else "DRAM"
    if level == "compute":
        return Finding(
            "compute", room, "It is at the compute roof: tuning has little left to give."
        )
    following = limit_without(Level(level))
    gain = max(room, seconds / following.seconds) if following else room
    if near < _AT_ROOF:
        text = f"It mostly reads, at {reading:.0%} of DRAM's roof for reads, so {_LESS_TRAFFIC}"
        return Finding("memory", gain, text)
    if level == "DRAM":
        return Finding("memory", gain, f"It is at the DRAM roof, so {_LESS_TRAFFIC}")
    how = "keep values in registers" if level == "L1" else "block for L1"
    return Finding("cache", gain, f"It is at the {level} roof, so only less traffic helps: {how}.")


def _under_the_roofs(
    row: Row, counts: CountedWork, roofs: Ceilings, near: float
) -> Iterator[Finding]:
    seconds, room = row.seconds or 0, 1 / near
    issuing = roofs.issue_seconds(counts.fused, counts.unfused) * (row.imbalance or 1) / seconds
    dividing = roofs.issue_seconds(_SLOTS_A_DIVISION * counts.divisions) / seconds
    # Of a build with wider vectors than the counted one, only scalar code is still known.
    narrow = issuing > _WORTH_SAYING * near and (counts.as_timed or (row.vector_share or 0) < 0.5)
    if dividing >= _FAR_UNDER:
        text = (
            "It has divisions or square roots enough to take much of its time. Multiply by a"
            " reciprocal where you can."
        )
        yield Finding("division", room, text)
    elif narrow and issuing >= _FAR_UNDER:
        pass
    else:
        text = (
            "It is under every roof, so suspect latency: a chain of"
            " dependent operations such as one running sum, strided or indirect loads, branches, or"
            " the first touch of fresh memory."
        )
        yield Finding("latency", room, text)
    if narrow:
        yield _narrow(row, counts, 8 * roofs.vector_bytes, issuing, room)


def _narrow(row: Row, counts: CountedWork, widest: int, issuing: float, room: float) -> Finding:
    """Its own mix of instructions has a ceiling under the roofline."""
    ceiling = f"caps it at {format_figure((row.gflops or 0) / issuing, 3)} GFLOPS"
    usual = counts.vector_bits.most_common(1)[0][0]
    if (row.vector_share or 0) < 0.5:
        text = (
            f"{1 - (row.vector_share or 0):.0%} of its flops are scalar, which {ceiling}. Let the"
            " compiler vectorise it: -O3 and a -march for this CPU, unit strides, and"
            " `omp simd` on sums."
        )
        return Finding("scalar", room, text)
    if usual < widest:
        text = (
            f"It uses {usual}-bit vectors of this CPU's {widest}, which {ceiling}."
            " Build with a -march for this CPU."
        )
        return Finding("narrow vectors", room, text)
    text = (
        f"Only {row.fused_share or 0:.0%} of its flops are fused multiply-adds, and its mix of"
        f" instructions {ceiling}. Allow FMA, and write sums of products."
    )
    return Finding("unfused", room, text)


def _in_the_team(row: Row, whole: Limit | None, cpus: int) -> Iterator[Finding]:
    """`whole` is what the roofs would allow on all the CPUs."""
    threads = row.threads or 1
    most = (row.seconds or 0) / whole.seconds if whole else math.inf
    if (gain := min(cpus / threads, most)) >= _WORTH_SAYING:
        ran = "is serial" if threads == 1 else f"runs on {threads} threads"
        yield Finding("serial", gain, f"It {ran}, though {cpus} CPUs are available.")
    if (gain := min(row.imbalance or 1, most)) >= _WORTH_SAYING:
        text = (
            f"It is imbalanced: its threads wait {1 - 1 / (row.imbalance or 1):.0%} of the time."
            " With schedule(runtime), `objblas schedules` finds a better schedule."
        )
        yield Finding("imbalance", gain, text)
