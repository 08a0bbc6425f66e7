"""Bandwidth against working set, with the caches marked."""

from functools import partial
from typing import Any

from ...base.formatting import counted, format_bytes, format_capacity
from ...model.levels import Level
from ...results.files.roof_files import roof_file
from .panels import Panel
from .style import GREY, legend_below, mark_boundary, series, tidy

_HALF_STEP = 2**0.25  # between the points of a curve


_Curves = dict[tuple[str, int], list[tuple[int, float, Level]]]


def bandwidth_panel(curves: _Curves, document: dict[str, Any]) -> Panel:
    """A curve is of one pattern and thread count, and has working sets, rates and levels."""
    host, rows = roof_file(document)
    roofs = {(row.kernel, row.variant, row.threads): row.gbs for row in rows}
    return Panel(f"Bandwidth: {host['cpu']}", partial(_draw, curves, roofs, host["cache_bytes"]))


def _draw(curves: _Curves, roofs: dict[Any, Any], caches: dict[str, list[int]], axes: Any) -> None:
    for index, ((pattern, threads), curve) in enumerate(curves.items()):
        name = f"{pattern}, {counted(threads, 'thread')}"
        sizes, rates, levels = zip(*curve)
        axes.plot(sizes, rates, label=name, markersize=4, linewidth=1.3, **series(index))
        for level in dict.fromkeys(levels):
            if roof := roofs.get((level.cpu_name, pattern, threads)):
                held = [size for size, _, holder in curve if holder == level]
                span = (held[0] / _HALF_STEP, held[-1] * _HALF_STEP)
                axes.hlines(roof, *span, series(index)["color"], "--", linewidth=0.9)
    axes.plot([], [], "--", color=GREY, linewidth=0.9, label="the table's roofs")
    axes.set(xscale="log", xlabel="Working set, all threads together", ylabel="GB/s")
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    tidy(axes)
    axes.xaxis.set_major_formatter(lambda size, _: format_bytes(size))
    for name, (size, *_) in caches.items():
        mark_boundary(axes, size, f" one {name}, {format_capacity(size)}", "left")
    legend_below(axes)
