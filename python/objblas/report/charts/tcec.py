"""Each tensor-core method's error against k."""

from functools import partial
from typing import Any

from .panels import Panel
from .style import COLOURS, MARKERS, legend_below, tidy

_COLOURS = {"float32": "black", "fp16": COLOURS[0], "tf32": COLOURS[1]}
_DASHES = {"plain": ":", "rz": "--"}


def error_panel(curves: dict[str, list[tuple[int, float]]], arch: str) -> Panel:
    if not any(curves.values()):
        raise ValueError("there is nothing to draw: no method has a finite error above zero")
    return Panel(f"Error of a float32 product in {arch} arithmetic", partial(_draw, curves))


def _draw(curves: dict[str, list[tuple[int, float]]], axes: Any) -> None:
    for marker, (name, curve) in zip(MARKERS, curves.items()):
        words = name.split()
        style = {"color": _COLOURS[words[0]], "linestyle": _DASHES.get(words[-1], "-")}
        if curve:
            axes.plot(*zip(*curve), label=name, marker=marker, markerfacecolor="none", **style)
    axes.set_xscale("log", base=2)
    axes.set(
        yscale="log", xlabel="k, the length of each sum", ylabel="Relative error against float64"
    )
    tidy(axes)
    axes.yaxis.set_major_formatter(lambda error, _: f"{error:.0e}")
    legend_below(axes)
