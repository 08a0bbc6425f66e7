"""Result rows on the roofline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from ...base.formatting import counted, rate_text
from ...base.notices import warn
from ...base.text import joined
from ...model.levels import Level
from ...results.kernel_names import short_names
from ...results.labels import CONFIGURATION, label, level_names, shape_of
from ...results.row import Row
from ...results.scores import by_level
from .colours import VariantColours
from .panels import Mark, Panel
from .roofline import RoofLine, Series, chart_panel

_MOST_ROOFLINES = 3
# Flops a byte at L1. A stray flop in other code would only stretch the axes.
_LEAST_ARITHMETIC = 1e-3


def roofline_panel(rows: Sequence[Row], colours: VariantColours | None = None) -> Panel:
    """`colours` are those of the charts beside it."""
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
        remarks.append(f"not drawn: {counted(hidden, 'row')} without flops, bytes or a time")
    if more := len(settings[_MOST_ROOFLINES:]):
        remarks.append(f"not drawn: the roofs of {counted(more, 'more setting')}")
    names = level_names(shown)
    roofs = roof_lines(shown)
    series = _series(shown, names, colours or VariantColours(rows))
    return chart_panel(title, roofs, series, "\n".join(remarks))._replace(
        marks=lambda: _marks(shown)
    )


def roof_lines(rows: Sequence[Row]) -> list[RoofLine]:
    return _roofs(_settings(rows)[:_MOST_ROOFLINES], level_names(rows))


def _lack(rows: Sequence[Row]) -> str:
    if rows and not any(row.flops or row.gflops for row in rows):
        imported = any(row.counts_source == "counters" and row.flops is None for row in rows)
        return joined("; ", "no row has a count of flops", imported and "give one with `flops`")
    return "no row has both an intensity and a rate"


def _marks(rows: Sequence[Row]) -> Iterator[Mark]:
    for row in rows:
        yield from ((oi, row.gflops or 0, row) for oi in by_level(row, "oi{}").values() if oi)


def drawable(rows: Iterable[Row]) -> list[Row]:
    timed = [row for row in rows if row.gflops and (row.oi or any(by_level(row, "oi{}").values()))]
    return [
        row for row in timed if not row.time_share or (row.oi_l1 or 1) > _LEAST_ARITHMETIC
    ] or timed


def _series(rows: Sequence[Row], names: dict[Level, str], colours: VariantColours) -> list[Series]:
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
            if name not in series:
                series[name] = Series(name, sized=sized, colour_index=colours.index_of(row))
            own = series[name]
            if row.doubt:
                own.name = f"~{name}"
            intensities = {names[level]: oi for level, oi in by_level(row, "oi{}").items() if oi}
            own.measurements.append((row.gflops or 0, intensities))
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
    """The rows of each device, dtype and thread count: the most numerous and fastest first."""
    settings: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in rows:
        if row.peak_gflops:
            settings[row.cpu, row.roof_source, row.dtype, row.threads].append(row)
    return sorted(settings.values(), key=lambda own: (len(own), own[-1].peak_gflops), reverse=True)


def _roofs(kept: Sequence[list[Row]], names: dict[Level, str]) -> list[RoofLine]:
    """For each setting, its latest peak and each level's highest bandwidth."""
    teams = sorted({found[0].threads or 0 for found in kept}, reverse=True)
    roofs: dict[str, RoofLine] = {}
    for found in sorted(kept, key=lambda found: found[-1].peak_gflops or 0):
        last, peak = found[-1], found[-1].peak_gflops or 0
        team, threads = teams.index(last.threads or 0), len(teams) > 1 and label(last, ("threads",))
        name = joined(" ", "Peak", label(last, ("dtype", "threads")))
        roofs[name + str(peak)] = RoofLine(f"{name}: {rate_text(peak)}", peak, team=team)
        for level, rate in _bandwidths(found).items():
            name = f"{joined(' on ', names[level], threads)}: {rate_text(rate, 'B/s')}"
            # The last to be written reaches the highest peak.
            roofs[name] = RoofLine(name, peak, rate, level is not Level.DRAM, team)
    return list(roofs.values())


def _bandwidths(rows: Sequence[Row]) -> dict[Level, float]:
    holders = {level.cpu_name: level for level in Level}
    rates: dict[Level, float] = {}
    for row in rows:
        own = by_level(row, "bandwidth{}_gbs")
        if row.level_bound in holders and row.bandwidth_level_gbs:
            own[holders[row.level_bound]] = row.bandwidth_level_gbs
        rates |= {level: rate for level, rate in own.items() if rate > rates.get(level, 0)}
    return rates
