"""Bandwidth against working set, with the caches marked."""

from typing import Any

from ..model.quantities import format_bytes, format_capacity
from .style import GREY, literal, new_figure, save_figure, series, tidy


def plot_bandwidth(
    curves: dict[tuple[str, int], list[tuple[int, float]]], document: dict[str, Any], path: str
) -> None:
    figure, host = new_figure(8.5, 5), document["host"]
    axes = figure.subplots()
    for index, ((pattern, threads), curve) in enumerate(curves.items()):
        name = f"{pattern}, {threads} thread{'s' * (threads > 1)}"
        axes.plot(*zip(*curve), label=name, markersize=4, linewidth=1.3, **series(index))
    axes.set(xscale="log", xlabel="Working set, all threads together", ylabel="GB/s")
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.set_title(literal(f"Bandwidth: {host['cpu']}", 90), loc="left", fontsize=11)
    tidy(axes)
    axes.xaxis.set_major_formatter(lambda size, _: format_bytes(size))
    for level, sizes in host["cache_bytes"].items():
        axes.axvline(sizes[0], color=GREY, linestyle=":", linewidth=1)
        place: dict[str, Any] = {
            "transform": axes.get_xaxis_transform(),
            "va": "top",
            "color": GREY,
            "fontsize": 9,
        }
        axes.text(sizes[0], 0.99, f" one {level}, {format_capacity(sizes[0])}", **place)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    save_figure(figure, path)
