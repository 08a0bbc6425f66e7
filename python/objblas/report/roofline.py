"""Result rows on the roofline."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from ..model.notices import warn
from ..model.quantities import format_figure
from ..results.row import CONFIGURATION, Row, label, shape_of
from .roofline_chart import Slope, draw_roofline
from .style import check_plot_path, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROOFLINES = 3


def plot(rows: Row | Iterable[Row], path: str | os.PathLike[str] | None = None) -> "Figure":
    """Draw rows under their roofs. Returns a matplotlib figure, and saves it if given a path."""
    if path is not None:
        check_plot_path(path)
    shown = drawable([rows] if isinstance(rows, Row) else rows)
    if not shown:
        raise ValueError("there is nothing to draw: no row has both an intensity and a rate")
    if doubts := [row.doubt for row in shown if row.doubt]:
        warn(f"{len(doubts)} of the rows drawn are marked as doubtful: {doubts[0]}")
    places = dict.fromkeys(row.cpu or row.roof_source for row in shown)
    title = "Roofline" + "".join(f": {place}" for place in places if place and len(places) == 1)
    figure = draw_roofline(title, "GFLOPS", *_roofs(shown), _points(shown))
    if path is not None:
        save_figure(figure, path)
    return figure


def drawable(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.oi and row.gflops]


def _points(rows: Sequence[Row]) -> dict[str, list[tuple[float, float]]]:
    """Named by what tells them apart. Sizes that differ in intensity need no name for that."""
    by_kernel = defaultdict(list)
    for row in rows:
        by_kernel[row.kernel].append(row)
    points = defaultdict(list)
    for found in by_kernel.values():
        differing = [
            name for name in CONFIGURATION[1:-1] if len(found) > 1 and _differ(found, name)
        ]
        columns = tuple(name for name in CONFIGURATION if name in ("kernel", "variant", *differing))
        for row in found:
            name = label(row, columns) + " (doubtful)" * bool(row.doubt)
            points[name].append((row.oi or 0, row.gflops or 0))
            for level, oi in (("LLC", row.oi_llc), ("L1", row.oi_l1)):
                if oi:
                    points[f"at {level}: {name}"].append((oi, row.gflops or 0))
    return points


def _differ(rows: Sequence[Row], column: str) -> bool:
    if column != "shape":
        return len(set(map(attrgetter(column), rows)) - {None}) > 1
    shapes: dict[object, dict[str, int]] = {}
    return any(shapes.setdefault(row.oi, shape_of(row)) != shape_of(row) for row in rows)


def _roofs(rows: Sequence[Row]) -> tuple[dict[str, float], list[Slope]]:
    """For each device, dtype and team, its latest peak and each level's highest bandwidth."""
    settings: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in rows:
        if row.peak_gflops:
            settings[row.cpu, row.roof_source, row.dtype, row.threads].append(row)
    kept = sorted(settings.values(), key=len, reverse=True)[:_MOST_ROOFLINES]
    peaks: dict[str, float] = {}
    slopes: dict[tuple[str, float], Slope] = {}
    for found in kept:
        peak = found[-1].peak_gflops or 0
        which = label(found[-1], ("dtype", "threads"))
        peaks[f"Peak {which}: {format_figure(peak, 3)} GFLOPS".replace(" :", ":")] = peak
        rates: dict[str, float] = defaultdict(float)
        for row in found:
            levels = {
                "DRAM": row.bandwidth_gbs,
                "LLC": row.bandwidth_llc_gbs,
                "L1": row.bandwidth_l1_gbs,
            }
            if row.level_bound not in (None, "compute", *levels):
                levels[row.level_bound or ""] = row.bandwidth_level_gbs
            for level, rate in levels.items():
                if rate and rate > rates[level]:
                    rates[level] = rate
        for level, rate in rates.items():
            if rate and ((level, rate) not in slopes or slopes[level, rate].peak < peak):
                team = f" {label(found[-1], ('threads',))}".rstrip() if len(kept) > 1 else ""
                name = f"{level}{team}: {format_figure(rate, 3)} GB/s"
                slopes[level, rate] = Slope(name, rate, peak, level != "DRAM")
    return peaks, list(slopes.values())
