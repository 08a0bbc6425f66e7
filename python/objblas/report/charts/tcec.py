"""Each tensor-core method's error, against its speed and against k."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

from ...results.row import Row
from .panels import Panel
from .style import COLOURS, GREY, MARKERS, legend_below, tidy

_LEGEND_INCHES = 0.6


def speed_panel(rows: Sequence[Row], tolerance: float) -> Panel | None:
    drawn = [row for row in rows if row.error and (row.gflops or row.roofline_gflops)]
    if not drawn:
        return None
    title = f"Error against speed, in {rows[0].isa} arithmetic"
    draw = partial(_draw_speeds, drawn, _styles(row.variant or "" for row in rows), tolerance)
    return Panel(title, draw, legend_inches=_LEGEND_INCHES)


def error_panel(curves: dict[str, list[tuple[int, float]]], arch: str) -> Panel | None:
    if not any(curves.values()):
        return None
    title = f"Error of a float32 product in {arch} arithmetic"
    return Panel(title, partial(_draw_curves, curves), legend_inches=_LEGEND_INCHES)


def _styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A name starts with its type, which gives the colour. The first is the plain product."""
    names = list(names)
    types = dict.fromkeys(name.split()[0] for name in names)
    colours = dict(zip(types, cycle(("black", *COLOURS))))
    return {
        name: {"color": colours[name.split()[0]], "marker": marker, "markerfacecolor": "none"}
        for name, marker in zip(names, cycle(MARKERS))
    }


def _draw_speeds(
    rows: list[Row], styles: dict[str, dict[str, Any]], tolerance: float, axes: Any
) -> None:
    for row in rows:
        name, rate = row.variant or "", (row.gflops or row.roofline_gflops or 0) / 1e3
        label = f"{name} (recommended)" if row.place == 1 else name
        style = styles[name] | (
            {"markerfacecolor": styles[name]["color"]} if row.place == 1 else {}
        )
        axes.plot(rate, row.error, label=label, linestyle="", markersize=8, **style)
    if tolerance:
        axes.axhline(tolerance, color=GREY, linestyle=":", label="tolerance")
    axes.set_xscale("log")
    axes.xaxis.get_major_locator().set_params(subs=(1, 2, 3, 5))  # rates span little over a decade
    kind = "Measured" if any(row.gflops for row in rows) else "Modelled ceiling,"
    _finish(axes, f"{kind} TFLOP/s")


def _draw_curves(curves: dict[str, list[tuple[int, float]]], axes: Any) -> None:
    for name, style in _styles(curves).items():
        if curves[name]:
            axes.plot(*zip(*curves[name]), label=name, linewidth=1, **style)
    axes.set_xscale("log", base=2)
    _finish(axes, "k, the length of each sum")


def _finish(axes: Any, across: str) -> None:
    axes.set(yscale="log", xlabel=across, ylabel="Relative error")
    tidy(axes)
    axes.yaxis.set_major_formatter(lambda error, _: f"{error:.0e}")
    legend_below(axes, ncols=3)
