"""Bandwidth against working set, with the caches marked."""

from typing import Any

from ...base.formatting import format_bytes, format_capacity, threads_text
from ...results.roof import Roof, roof_from
from .style import GREY, literal, new_figure, save_figure, series, tidy

_HALF_STEP = 2**0.25  # between the points of a curve


def plot_bandwidth(
    curves: dict[tuple[str, int], list[tuple[int, float, str]]], document: dict[str, Any], path: str
) -> None:
    figure, host = new_figure(8.5, 5.3), document["host"]
    axes, roofs = figure.subplots(), dict(map(roof_from, document["roofs"]))
    for index, ((pattern, threads), curve) in enumerate(curves.items()):
        name = f"{pattern}, {threads_text(threads)}"
        sizes, rates, levels = zip(*curve)
        axes.plot(sizes, rates, label=name, markersize=4, linewidth=1.3, **series(index))
        for level in dict.fromkeys(levels):
            if roof := roofs.get(Roof(threads, "", level, pattern)):
                held = [size for size, _, holder in curve if holder == level]
                span = (held[0] / _HALF_STEP, held[-1] * _HALF_STEP)
                axes.hlines(roof, *span, series(index)["color"], "--", linewidth=0.9)
    axes.plot([], [], "--", color=GREY, linewidth=0.9, label="the table's roofs")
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
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    save_figure(figure, path)
