"""A chart on a page, with spots that tell of the rows under the pointer."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from ...base.formatting import figure, format_seconds, rate_text
from ...base.text import joined
from ...results.compare.history import date_of
from ...results.labels import label, level_names, own_roof, roof_phrase
from ...results.row import Row
from ...results.scores import by_level
from ..charts.panels import Mark, Panel, figure_of
from ..charts.style import rendered

MOST_MARKS = 1500
_MOST_ROWS = 8  # in one spot
_SAME_SPOT = 9  # pixels of the figure, within which points cannot be told apart by a pointer


class Spot(NamedTuple):
    left: float  # in percent of the picture, as is `top`
    top: float
    lines: list[str]


class Chart(NamedTuple):
    title: str
    svg_base64: str
    spots: list[Spot]
    thinned: bool  # it has more than MOST_MARKS points, and only the longest-running have spots


def chart_of(panel: Panel) -> Chart:
    figure, marks = figure_of([panel]), list(panel.marks())
    picture, thinned = base64.b64encode(rendered(figure, "svg")).decode(), len(marks) > MOST_MARKS
    if thinned:
        marks = sorted(marks, key=lambda mark: -(mark[2].seconds or 0))[:MOST_MARKS]
    spots = []
    for place, rows in _gathered(figure.axes[0], marks):
        across, up = 100 * place / figure.bbox.size
        spots.append(Spot(across, 100 - up, list(_hover_lines(rows))))
    return Chart(panel.title, picture, spots, thinned)


def _gathered(axes: Any, marks: Sequence[Mark]) -> list[tuple[Any, list[Row]]]:
    """Points that overlap share a spot, so that none is hidden under another."""
    import numpy as np

    spots: list[tuple[Any, list[Row]]] = []
    centres = np.empty((0, 2))
    for x, y, row in marks:
        place = axes.transData.transform((x, y))
        distances = np.hypot(*(centres - place).T)
        if distances.size and distances.min() < _SAME_SPOT:
            rows = spots[distances.argmin()][1]
            if row is not rows[-1]:  # two of one row's levels may coincide
                rows.append(row)
        elif axes.bbox.contains(*place):
            spots.append((place, [row]))
            centres = np.vstack([centres, place])
    return spots


def _hover_lines(rows: Sequence[Row]) -> Iterator[str]:
    """A whole name may be very long, so rows that share one have it once."""
    name = None
    for row in rows[:_MOST_ROWS]:
        if label(row) != name:
            name = label(row)
            yield joined(" ", name, row.location and f"({row.location})")
        facts = list(filter(None, _facts(row)))
        yield from (f"    {line}" for line in (facts[:1] if len(rows) > 4 else facts))
    if len(rows) > _MOST_ROWS:
        yield f"and {len(rows) - _MOST_ROWS} more, which the tables have"


def _facts(row: Row) -> Iterator[str]:
    timed = row.seconds and (row.bytes or row.flops or not (row.gflops or row.gbs))
    yield _joined(
        row.launch is not None and f"launch {row.launch}",
        row.gflops and rate_text(row.gflops),
        row.gbs and rate_text(row.gbs, "B/s"),
        timed and format_seconds(row.seconds or 0),
        row.time_share and f"{row.time_share:.1%} of the run",
        row.doubt and "in doubt",
    )
    names, intensities = level_names([row]), by_level(row, "oi{}").items()
    yield _joined(*(oi and f"{figure(oi, 3)} flop/byte at {names[x]}" for x, oi in intensities))
    if row.percent_of_level:
        yield f"{row.percent_of_level:.0f}% of the {roof_phrase(own_roof(row))}"
    elif row.percent_of_roofline:
        yield _joined(
            row.bound and f"{row.bound} bound", f"{row.percent_of_roofline:.0f}% of the roofline"
        )
    yield _joined(row.host, row.timestamp and date_text(row))
    yield row.doubt or ""


def latest_date(rows: Iterable[Row]) -> str:
    return date_text(max(rows, key=lambda row: row.timestamp or ""))


def date_text(row: Row) -> str:
    date = date_of(row)
    return f"{date:%Y-%m-%d %H:%M} UTC" if date else row.timestamp or "-"


_joined = partial(joined, ", ")
