"""A log-log roofline from roofs and points, whatever they came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..model.quantities import format_figure
from .style import COLOURS, GREY, literal, new_figure, series, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LABELS = 24
_MOST_VECTOR_POINTS = 2000
_STEPS_AN_E_FOLD = 500


@dataclass(frozen=True)
class Slope:
    name: str
    bandwidth: float  # in the chart's rate, per flop a byte
    peak: float
    cache: bool = False


def draw_roofline(
    title: str,
    unit: str,
    peaks: dict[str, float],
    slopes: Sequence[Slope],
    points: dict[str, list[tuple[float, float]]],
) -> "Figure":
    """`points` holds each name's (intensity, rate) pairs."""
    from .labels import place_labels

    figure = new_figure(8.5, 5.4)
    axes = figure.subplots()
    everything = [point for found in points.values() for point in found]
    xs = [x for x, _ in everything] + [slope.peak / slope.bandwidth for slope in slopes] or [1]
    left, right = min(xs) / 6, max(xs) * 12
    ys = [y for _, y in everything] + list(peaks.values())
    bottom = min([*ys, *(2 * left * slope.bandwidth for slope in slopes)]) / 2.5
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, 2.5 * max(ys)))
    axes.set(xlabel="Operational intensity (flop/byte)", ylabel=unit)
    axes.set_title(literal(title, 90), loc="left", fontsize=11)
    tidy(axes)

    lines, labels = [], []
    for name, peak in peaks.items():
        start = min((peak / s.bandwidth for s in slopes if s.peak >= peak), default=left)
        lines.append([(start, peak), (right, peak)])
        axes.plot(*zip(*lines[-1]), color="black", linewidth=1.6)
        labels.append((right / 1.05, 1.17 * peak, literal(name), GREY))
    for slope in slopes:
        ridge = slope.peak / slope.bandwidth
        lines.append([(left, left * slope.bandwidth), (ridge, slope.peak)])
        colour, dashes, width = (GREY, "--", 1.1) if slope.cache else ("black", "-", 1.6)
        axes.plot(*zip(*lines[-1]), color=colour, linestyle=dashes, linewidth=width)
        at = math.exp(0.3 * math.log(left) + 0.7 * math.log(ridge))
        labels.append((at, at * slope.bandwidth, literal(slope.name), GREY))
    labels += _draw_points(axes, points, len(everything))
    place_labels(axes, labels, lines)
    return figure


def _draw_points(
    axes: Any, points: dict[str, list[tuple[float, float]]], count: int
) -> list[tuple[float, float, str, str]]:
    marks = {"linestyle": "", "markersize": 6, "rasterized": count > _MOST_VECTOR_POINTS}
    named, labels = list(points.items()), []
    others = [point for _, found in named[_MOST_LABELS:] for point in found]
    if others:
        axes.plot(*_distinct(others), **{**marks, "markersize": 3}, marker=".", color="#aaaaaa")
        note = f"{len(named) - _MOST_LABELS:,} more in grey"
        axes.text(0.99, 0.02, note, transform=axes.transAxes, ha="right", color=GREY, fontsize=8.5)
    for index, (name, found) in enumerate(named[:_MOST_LABELS]):
        axes.plot(
            *_distinct(found),
            **marks,
            **series(index),
            markeredgecolor="white",
            markeredgewidth=0.4,
        )
        rate = f": {format_figure(found[0][1], 3)}" if len(found) == 1 and ":" not in name else ""
        labels.append((*max(found), literal(name, 44) + rate, COLOURS[index % len(COLOURS)]))
    return labels


def _distinct(points: list[tuple[float, float]]) -> Any:
    """The intensities and the rates, without points that would fall on the same pixel."""
    import numpy as np

    table = np.array(points)
    cells = np.rint(np.log(table) * _STEPS_AN_E_FOLD) @ [1, 1j]
    return table[np.sort(np.unique(cells, return_index=True)[1])].T
