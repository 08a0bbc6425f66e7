"""The geometry of a roofline whose points are links, for a template to draw as SVG."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ...base.formatting import counted, rate_text
from ...results.row import Row
from ...results.scores import by_level

WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN = 640, 400, 58, 44, 12
_MOST_INTENSE = 1e3  # flops a byte; a point further right is under the peak alone, and is left out
_LOWEST = 1e-4  # of the peak


class Line(NamedTuple):
    name: str
    start: tuple[float, float]
    end: tuple[float, float]


class Points(NamedTuple):
    """One row: it has one rate, and an intensity at each level."""

    number: int
    height: float
    across: dict[str, float]  # by the level's name
    radius: float


class LinkedRoofline(NamedTuple):
    caption: str
    roofs: list[Line]
    points: list[Points]
    ticks_across: list[tuple[float, str]]
    ticks_up: list[tuple[float, str]]
    frame: tuple[int, int, int, int] = (LEFT, MARGIN, WIDTH - MARGIN, HEIGHT - BOTTOM)


def linked_roofline(rows: Mapping[int, Row]) -> LinkedRoofline | None:
    """The roofs are those of the row with the most time."""
    scored = [row for row in rows.values() if row.peak_gflops]
    if not scored:
        return None
    first, peak = scored[0], scored[0].peak_gflops or 0
    bandwidths = by_level(first, "bandwidth{}_gbs")
    rows = {n: row for n, row in rows.items() if (row.gflops or 0) > _LOWEST * peak}
    intensities = {
        n: {x.cpu_name: oi for x, oi in by_level(row, "oi{}").items() if 0 < oi < _MOST_INTENSE}
        for n, row in rows.items()
    }
    xs = [oi for own in intensities.values() for oi in own.values()]
    xs += [peak / bandwidth for bandwidth in bandwidths.values()]
    ys = [peak / 30, peak, *(row.gflops or 0 for row in rows.values())]
    left, right, bottom, top = min(xs) / 4, max(xs) * 4, min(ys) / 3, max(ys) * 2.5

    def across(intensity: float) -> float:
        return round(LEFT + (WIDTH - LEFT - MARGIN) * math.log(intensity / left, right / left), 1)

    def up(rate: float) -> float:
        return round(MARGIN + (HEIGHT - BOTTOM - MARGIN) * math.log(top / rate, top / bottom), 1)

    roofs = []
    for level, rate in bandwidths.items():
        start = max(left, bottom / rate)
        ends = (across(start), up(start * rate)), (across(peak / rate), up(peak))
        roofs.append(Line(f"{level.cpu_name} {rate_text(rate, 'B/s')}", *ends))
    ridge = min((line.end for line in roofs), default=(LEFT, up(peak)))
    roofs.append(Line(f"Peak {rate_text(peak)}", ridge, (across(right), up(peak))))
    points = [
        Points(
            n,
            up(row.gflops or 0),
            {x: across(oi) for x, oi in intensities[n].items()},
            round(3 + 6 * (row.time_share or 0) ** 0.5, 1),
        )
        for n, row in rows.items()
        if intensities[n]
    ]
    caption = f"The roofs are for {first.dtype} on {counted(first.threads or 1, 'thread')}."
    ticks = (
        [(place(x), f"{x:g}") for x in _decades(*ends)]
        for place, ends in ((across, (left, right)), (up, (bottom, top)))
    )
    return LinkedRoofline(caption, roofs, points, next(ticks), next(ticks))


def _decades(low: float, high: float) -> list[float]:
    return [10.0**n for n in range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)]
