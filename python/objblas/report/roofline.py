"""Result rows on the roofline."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from ..model.notices import warn
from ..results.row import CONFIGURATION, Row, label, shape_of
from .roofline_chart import Roof, Series, draw_roofline, rate_text
from .style import check_plot_path, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROOFLINES = 3
_LEAST_ARITHMETIC = (
    1e-3  # flops a byte at L1; a stray flop in other code would only stretch the axes
)


def plot(rows: Row | Iterable[Row], path: str | os.PathLike[str] | None = None) -> "Figure":
    """Draw rows under their roofs. Returns a matplotlib figure, and saves it if given a path."""
    if path is not None:
        check_plot_path(path)
    shown = drawable([rows] if isinstance(rows, Row) else rows)
    if not shown:
        raise ValueError("there is nothing to draw: no row has both an intensity and a rate")
    if doubts := [row.doubt for row in shown if row.doubt]:
        warn(f"{len(doubts)} of the rows drawn are doubtful, and marked ~: {doubts[0]}")
    places = dict.fromkeys(row.cpu or row.roof_source for row in shown)
    title = "Roofline" + "".join(f": {place}" for place in places if place and len(places) == 1)
    figure = draw_roofline(title, _roofs(shown), _series(shown))
    if path is not None:
        save_figure(figure, path)
    return figure


def drawable(rows: Iterable[Row]) -> list[Row]:
    timed = [row for row in rows if row.gflops and (row.oi or row.oi_llc or row.oi_l1)]
    return [
        row for row in timed if not row.time_share or (row.oi_l1 or 1) > _LEAST_ARITHMETIC
    ] or timed


def _series(rows: Sequence[Row]) -> list[Series]:
    """Named by what tells them apart. Sizes that differ in intensity need no name for that."""
    by_kernel = defaultdict(list)
    for row in rows:
        by_kernel[row.kernel].append(row)
    # The launches of one profile are parts of one run, as a program's functions are.
    launched = sum(row.seconds or 0 for row in rows if row.launch is not None)
    series: dict[str, Series] = {}
    for found in by_kernel.values():
        differing = [
            name for name in CONFIGURATION[1:-1] if len(found) > 1 and _differ(found, name)
        ]
        columns = tuple(name for name in CONFIGURATION if name in ("kernel", "variant", *differing))
        for row in found:
            name = "~" * bool(row.doubt) + label(row, columns)
            own = series.get(name) or series.setdefault(name, Series(name))
            levels = (("DRAM", row.oi), ("LLC", row.oi_llc), ("L1", row.oi_l1))
            own.measurements.append((row.gflops or 0, {level: oi for level, oi in levels if oi}))
            if row.launch is not None and launched:
                own.share = (own.share or 0) + (row.seconds or 0) / launched
            elif row.time_share:
                own.share = min(1, row.time_share)
    return sorted(series.values(), key=lambda each: -(each.share or 0))


def _differ(rows: Sequence[Row], column: str) -> bool:
    if column != "shape":
        return len(set(map(attrgetter(column), rows)) - {None}) > 1
    shapes: dict[object, dict[str, int]] = {}
    return any(shapes.setdefault(row.oi, shape_of(row)) != shape_of(row) for row in rows)


def _roofs(rows: Sequence[Row]) -> list[Roof]:
    """For each device, dtype and team, its latest peak and each level's highest bandwidth."""
    settings: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in rows:
        if row.peak_gflops:
            settings[row.cpu, row.roof_source, row.dtype, row.threads].append(row)
    kept = sorted(settings.values(), key=len, reverse=True)[:_MOST_ROOFLINES]
    teams = sorted({found[0].threads or 0 for found in kept}, reverse=True)
    roofs: dict[str, Roof] = {}
    for found in sorted(kept, key=lambda found: found[-1].peak_gflops or 0):
        last, peak = found[-1], found[-1].peak_gflops or 0
        team, threads = teams.index(last.threads or 0), label(last, ("threads",)) * (len(teams) > 1)
        name = " ".join(filter(None, ("Peak", label(last, ("dtype", "threads")))))
        roofs[name + str(peak)] = Roof(f"{name}: {rate_text(peak)}", peak, team=team)
        for level, rate in _bandwidths(found).items():
            name = f"{f'{level} {threads}'.strip()}: {rate_text(rate, 'B/s')}"
            roofs[name] = Roof(name, peak, rate, level != "DRAM", team)  # up to the highest peak
    return list(roofs.values())


def _bandwidths(rows: Sequence[Row]) -> dict[str, float]:
    rates: dict[str, float] = {}
    for row in rows:
        levels = {
            "DRAM": row.bandwidth_gbs,
            "LLC": row.bandwidth_llc_gbs,
            "L1": row.bandwidth_l1_gbs,
        }
        if (
            row.level_bound not in (None, "compute")
            and row.bandwidth_level_gbs not in levels.values()
        ):
            levels[row.level_bound or ""] = row.bandwidth_level_gbs
        for level, rate in levels.items():
            if rate and rate > rates.get(level, 0):
                rates[level] = rate
    return rates
