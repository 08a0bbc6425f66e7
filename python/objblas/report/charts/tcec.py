"""Each tensor-core method's error against k."""

from typing import Any

from .style import COLOURS, MARKERS, new_figure, save_figure, tidy

_COLOURS = {"float32": "black", "fp16": COLOURS[0], "tf32": COLOURS[1]}
_DASHES = {"plain": ":", "rz": "--"}


def plot_errors(curves: dict[str, list[tuple[int, float]]], arch: str, path: str) -> None:
    if not any(curves.values()):
        raise ValueError("there is nothing to draw: no method has a finite error above zero")
    figure = new_figure(8.5, 5)
    axes = figure.subplots()
    for marker, (name, curve) in zip(MARKERS, curves.items()):
        words = name.split()
        style: dict[str, Any] = {
            "color": _COLOURS[words[0]],
            "linestyle": _DASHES.get(words[-1], "-"),
        }
        if curve:
            axes.plot(*zip(*curve), label=name, marker=marker, markerfacecolor="none", **style)
    axes.set_xscale("log", base=2)
    axes.set(yscale="log", xlabel="k", ylabel="Relative error against float64")
    axes.set_title(f"Error of a float32 product in {arch} arithmetic", loc="left", fontsize=11)
    tidy(axes)
    axes.yaxis.set_major_formatter(lambda error, _: f"{error:.0e}")
    figure.legend(loc="outside right center", frameon=False)
    save_figure(figure, path)
