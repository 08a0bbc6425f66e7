"""Loops on the roofline, each with an arrow from where it was before."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from ...model.levels import Level
from ...results.compare.loops import LoopChange
from ...results.scores import by_level
from .panels import Panel
from .roofline import Series, chart_panel
from .rows import roof_lines
from .style import COLOURS

_MOST_LOOPS, _LEAST_SHARE = 8, 0.02
_MOST_INTENSE = 1e3  # flops a byte, beyond which a level's few bytes say nothing


def changes_panel(changes: Sequence[LoopChange]) -> Panel | None:
    """Each is drawn at the furthest level that served it both times."""
    arrows: list[tuple[tuple[float, float], tuple[float, float]]] = []
    rows, series = [], []
    for change in changes:
        if not (change.before and change.after) or len(arrows) == _MOST_LOOPS:
            continue
        old, new = change.before.row, change.after.row
        at = [by_level(row, "oi{}") for row in (old, new)]
        levels = [x for x in Level if all(1e-3 < own.get(x, 0) < _MOST_INTENSE for own in at)]
        if (
            levels
            and old.gflops
            and new.gflops
            and max(old.time_share or 0, new.time_share or 0) >= _LEAST_SHARE
        ):
            level = levels[-1]
            points = [
                (row.gflops or 0, {level.cpu_name: own[level]}) for row, own in zip((old, new), at)
            ]
            series.append(Series(change.after.name, [*points]))
            arrows.append(((at[0][level], old.gflops), (at[1][level], new.gflops)))
            rows += [old, new]
    if not arrows:
        return None
    panel = chart_panel("Roofline, before and after", roof_lines(rows), series)

    def draw(axes: Any) -> Callable[[], None] | None:
        for index, (start, end) in enumerate(arrows):
            style = {"arrowstyle": "-|>", "color": COLOURS[index % len(COLOURS)], "linewidth": 1.4}
            axes.annotate("", end, start, arrowprops=style | {"shrinkA": 3, "shrinkB": 3})
        return panel.draw(axes)

    marks = [(*point, row) for point, row in zip(chain.from_iterable(arrows), rows)]
    return panel._replace(draw=draw, marks=lambda: marks)
