"""A log-log roofline from roofs and points, whatever they came from. Rates are in GFLOP/s."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .style import COLOURS, GREY, literal, new_figure, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARKERS = {"DRAM": "o", "LLC": "s", "L1": "^"}
_MOST_NAMED, _MOST_NUMBERED = 8, 50  # series whose names stand beside them; and in a legend
_MOST_POINTS = 400  # of a series, beyond which they are a cloud
_STEPS_AN_E_FOLD = 100
_TEAM_DASHES = ("-", (0, (5, 2)), (0, (1, 1.5)))


@dataclass(frozen=True)
class Roof:
    name: str
    peak: float
    bandwidth: float | None = None  # in GB/s; none for the peak's own line
    cache: bool = False
    team: int = 0  # which of the chart's teams it is of, the largest first


@dataclass
class Series:
    """One kernel. A measurement is a rate, and its intensity at any of the levels in MARKERS."""

    name: str
    measurements: list[tuple[float, Mapping[str, float]]] = field(default_factory=list)
    share: float | None = None  # of the time

    def anchor(self) -> tuple[float, float]:
        return max((max(levels.values()), rate) for rate, levels in self.measurements)


def rate_text(rate: float, unit: str = "FLOP/s") -> str:
    """From billions a second."""
    prefixes = (("P", 1e6), ("T", 1e3), ("G", 1.0), ("M", 1e-3), ("k", 1e-6))
    prefix, size = next((pair for pair in prefixes if rate >= 0.9995 * pair[1]), ("", 1e-9))
    return f"{rate / size:.3g} {prefix}{unit}"


def draw_roofline(title: str, roofs: Sequence[Roof], series: Sequence[Series]) -> "Figure":
    from .labels import Space

    shown, others = series[:_MOST_NUMBERED], series[_MOST_NUMBERED:]
    numbered = len(shown) > _MOST_NAMED or any(len(each.name) > 44 for each in shown)
    legend_rows = -(-len(shown) // 2) if numbered else 0
    figure = new_figure(8.5, 5.4 + 0.165 * legend_rows)
    axes = figure.subplots()
    axes.set_title(literal(title, 90), loc="left", fontsize=11)
    left, right = _frame(axes, roofs, series)
    lines = [_draw_roof(axes, roof, roofs, left, right) for roof in roofs]
    points = [point for index, each in enumerate(shown) for point in _draw(axes, each, index)]
    if others:
        cloud = _distinct([each.anchor() for each in others])
        axes.plot(*cloud, ".", markersize=3, color="#aaaaaa", zorder=1, rasterized=True)
    _legends(axes, shown, numbered, len(others))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # what follows is measured in pixels
        space = Space(axes, points, lines)
        for roof, line in zip(roofs, lines):
            space.label_line(line, literal(roof.name), GREY if roof.cache else "black")
        # From the top down, so that labels of points that share an intensity keep their order.
        for index, each in sorted(enumerate(shown), key=lambda pair: -pair[1].anchor()[1]):
            words = str(index + 1) if numbered else _caption(each)
            space.label_point(each.anchor(), words, COLOURS[index % len(COLOURS)])
    return figure


def _frame(axes: Any, roofs: Sequence[Roof], series: Sequence[Series]) -> tuple[float, float]:
    measurements = [measurement for each in series for measurement in each.measurements]
    xs = [x for _, levels in measurements for x in levels.values()]
    xs += [roof.peak / roof.bandwidth for roof in roofs if roof.bandwidth]
    left, right = min(xs, default=1) / 12, max(xs, default=1) * 12
    ys = [rate for rate, _ in measurements] + [roof.peak for roof in roofs]
    bottom = min([*ys, *(2 * left * roof.bandwidth for roof in roofs if roof.bandwidth)]) / 2.5
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, 2.5 * max(ys)))
    axes.set_xlabel("Operational intensity (flop/byte)")
    tidy(axes)
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.0f}" if 1 <= x < 1e7 else f"{x:g}")
    axes.yaxis.set_major_formatter(lambda rate, _: rate_text(rate))
    return left, right


def _draw_roof(
    axes: Any, roof: Roof, roofs: Sequence[Roof], left: float, right: float
) -> list[tuple[float, float]]:
    """Returns its ends, the one at the chart's edge first."""
    if roof.bandwidth:
        line = [(left, left * roof.bandwidth), (roof.peak / roof.bandwidth, roof.peak)]
    else:
        slopes = (r.bandwidth for r in roofs if r.bandwidth and r.team == roof.team)
        line = [(right, roof.peak), (max(left, roof.peak / max(slopes, default=1e99)), roof.peak)]
    colour, width = ("#999999", 1.0) if roof.cache else ("black", 1.5)
    dashes = _TEAM_DASHES[roof.team % len(_TEAM_DASHES)]
    axes.plot(*zip(*line), color=colour, linewidth=width, linestyle=dashes)
    return line


def _draw(axes: Any, series: Series, index: int) -> list[tuple[float, float]]:
    """Returns the points that labels must keep off."""
    colour, cloud = COLOURS[index % len(COLOURS)], len(series.measurements) > _MOST_POINTS
    size = 3 if cloud else 6.5 if series.share is None else 4.5 + 8 * series.share**0.5
    style = {"markersize": size, "markeredgewidth": 0.4 * (not cloud), "markeredgecolor": "white"}
    drawn = []
    for level, marker in MARKERS.items():
        if points := [(at[level], rate) for rate, at in series.measurements if level in at]:
            axes.plot(*_distinct(points), marker, color=colour, zorder=3, rasterized=cloud, **style)
            drawn += points[:: 1 + len(points) // _MOST_POINTS]
    spans = [
        (rate, min(at.values()), max(at.values()))
        for rate, at in series.measurements
        if len(at) > 1
    ]
    if spans and not cloud:
        axes.hlines(*zip(*spans), color=colour, linewidth=0.8, zorder=2.6)
    return drawn


def _legends(axes: Any, shown: Sequence[Series], numbered: bool, others: int) -> None:
    from matplotlib.lines import Line2D

    def key(name: str, marker: str, colour: str) -> Line2D:
        return Line2D([], [], label=name, marker=marker, color=colour, linestyle="", markersize=6)

    levels = {level for each in shown for _, at in each.measurements for level in at}
    keys = [
        key(f"at {x}", marker, GREY) for x, marker in MARKERS.items() if x in levels != {"DRAM"}
    ]
    if any(each.share is not None for each in shown):
        keys.append(key("larger: more of the time", "", GREY))
    if others:
        keys.append(key(f"{others:,} more", ".", "#aaaaaa"))
    if keys:
        axes.legend(handles=keys, loc="lower right", fontsize=8.5, frameon=False, handletextpad=0.2)
    if numbered:
        keys = [
            key(f"{index + 1}  {_caption(each)}", "o", COLOURS[index % len(COLOURS)])
            for index, each in enumerate(shown)
        ]
        style = {"fontsize": 8, "frameon": False, "labelspacing": 0.35, "handletextpad": 0.1}
        axes.figure.legend(handles=keys, loc="outside lower center", ncols=2, **style)


def _caption(series: Series) -> str:
    alone = len(series.measurements) == 1
    return literal(series.name, 44) + f": {rate_text(series.measurements[0][0])}" * alone


def _distinct(points: list[tuple[float, float]]) -> Any:
    """The intensities and the rates, without points that would fall on the same pixel."""
    import numpy as np

    table = np.array(points)
    cells = np.rint(np.log(table) * _STEPS_AN_E_FOLD) @ [1, 1j]
    return table[np.sort(np.unique(cells, return_index=True)[1])].T
