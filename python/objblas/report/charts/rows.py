"""Result rows on the roofline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from ...base.formatting import rate_text
from ...base.notices import warn
from ...results.row import CONFIGURATION, Row, label, shape_of
from ..kernel_names import short_names
from .panels import Mark, Panel
from .roofline import RoofLine, Series, chart_panel

_MOST_ROOFLINES = 3
# Flops a byte at L1. A stray flop in other code would only stretch the axes.
_LEAST_ARITHMETIC = 1e-3


def roofline_panel(rows: Sequence[Row]) -> Panel:
    shown = drawable(rows)
    if not shown:
        raise ValueError(f"there is nothing to draw: {_lack(rows)}")
    if doubts := [row.doubt for row in shown if row.doubt]:
        warn(f"{len(doubts)} of the rows drawn are doubtful, and marked ~: {doubts[0]}")
    places = dict.fromkeys(row.cpu or row.roof_source for row in shown)
    title = "Roofline" + "".join(f": {place}" for place in places if place and len(places) == 1)
    settings = _settings(shown)
    remarks = []
    if hidden := len(rows) - len(shown):
        remarks.append(f"not drawn: {hidden:,} row(s) with no flops, bytes or time to place")
    if settings[_MOST_ROOFLINES:]:
        remarks.append(f"not drawn: the roofs of {len(settings) - _MOST_ROOFLINES} more setting(s)")
    panel = chart_panel(
        title, _roofs(settings[:_MOST_ROOFLINES]), _series(shown), "\n".join(remarks)
    )
    return panel._replace(marks=lambda: _marks(shown))


def _lack(rows: Sequence[Row]) -> str:
    if rows and not any(row.flops or row.gflops for row in rows):
        return "no row has a count of flops" + "; give one with `flops`" * any(
            row.counts_source == "counters" and row.flops is None for row in rows
        )
    return "no row has both an intensity and a rate"


def _marks(rows: Sequence[Row]) -> Iterator[Mark]:
    for row in rows:
        yield from ((oi, row.gflops or 0, row) for oi in (row.oi, row.oi_llc, row.oi_l1) if oi)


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
    launched = sum(row.seconds or 0 for row in rows if _is_imported(row))
    series: dict[str, Series] = {}
    short = short_names(by_kernel)
    for found in by_kernel.values():
        differing = [
            name for name in CONFIGURATION[1:-1] if len(found) > 1 and _differ(found, name)
        ]
        columns = tuple(name for name in CONFIGURATION if name in ("variant", *differing))
        sized = "shape" not in differing and len({str(shape_of(row)) for row in found}) > 1
        for row in found:
            name = f"{short[row.kernel]} {label(row, columns)}".rstrip()
            own = series.get(name) or series.setdefault(name, Series(name, sized=sized))
            if row.doubt:
                own.name = f"~{name}"
            levels = (("DRAM", row.oi), ("LLC", row.oi_llc), ("L1", row.oi_l1))
            own.measurements.append((row.gflops or 0, {level: oi for level, oi in levels if oi}))
            if _is_imported(row) and launched:
                own.share = (own.share or 0) + (row.seconds or 0) / launched
            elif row.time_share:
                own.share = min(1, row.time_share)
    return sorted(series.values(), key=lambda each: -(each.share or 0))


def _is_imported(row: Row) -> bool:
    """Such rows are parts of one run, as a program's functions are."""
    return row.launch is not None or (row.counts_source in ("counters", "given") and not row.reps)


def _differ(rows: Sequence[Row], column: str) -> bool:
    if column != "shape":
        return len(set(map(attrgetter(column), rows)) - {None}) > 1
    shapes: dict[object, dict[str, int]] = {}
    return any(shapes.setdefault(row.oi, shape_of(row)) != shape_of(row) for row in rows)


def _settings(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each device, dtype and team: the most numerous first, and then the fastest."""
    settings: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in rows:
        if row.peak_gflops:
            settings[row.cpu, row.roof_source, row.dtype, row.threads].append(row)
    return sorted(settings.values(), key=lambda own: (len(own), own[-1].peak_gflops), reverse=True)


def _roofs(kept: Sequence[list[Row]]) -> list[RoofLine]:
    """For each setting, its latest peak and each level's highest bandwidth."""
    teams = sorted({found[0].threads or 0 for found in kept}, reverse=True)
    roofs: dict[str, RoofLine] = {}
    for found in sorted(kept, key=lambda found: found[-1].peak_gflops or 0):
        last, peak = found[-1], found[-1].peak_gflops or 0
        team, threads = teams.index(last.threads or 0), label(last, ("threads",)) * (len(teams) > 1)
        name = " ".join(filter(None, ("Peak", label(last, ("dtype", "threads")))))
        roofs[name + str(peak)] = RoofLine(f"{name}: {rate_text(peak)}", peak, team=team)
        for level, rate in _bandwidths(found).items():
            name = f"{f'{level} {threads}'.strip()}: {rate_text(rate, 'B/s')}"
            roofs[name] = RoofLine(
                name, peak, rate, level != "DRAM", team
            )  # up to the highest peak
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
