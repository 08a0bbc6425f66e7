"""Each node on each night, against the usual time of the nodes that are like it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...results.compare.trend import Nights
from .panels import Panel
from .style import literal

_MOST_NAMED, _MOST_NIGHTS = 60, 1500
_WIDEST = 30  # percent, at which the colours end


def heat_map_panels(nights: Nights, first: Sequence[str]) -> list[Panel]:
    """The nodes in `first` lead. Where there are too many to name, a second map has them all."""
    hosts = list(dict.fromkeys([*first, *sorted(nights.cpus)]))
    start = max(nights.days[0], nights.days[-1] - _MOST_NIGHTS)
    table = np.full((len(hosts), nights.days[-1] - start + 1), np.nan)
    place = {host: index for index, host in enumerate(hosts)}
    for peers in (x for nodes in nights.series.values() for x in nights.like_peers(nodes)):
        usual = np.median(
            [np.median(node.log_times[: max(3, len(node.days) // 4)]) for node in peers]
        )
        for node in peers:
            shown = node.days >= start
            cells = place[node.host], node.days[shown] - start
            table[cells] = np.fmax(table[cells], 100 * np.expm1(node.log_times[shown] - usual))
    named = hosts[:_MOST_NAMED]
    title = (
        "Each node's time, night by night" if named == hosts else f"The first {len(named)} nodes"
    )
    panels = [
        Panel(
            title,
            partial(_draw, table[: len(named)], named, start),
            per_row=1,
            height=1.6 + 0.16 * len(named),
        )
    ]
    if named != hosts:
        panels.append(
            Panel(
                f"All {len(hosts):,} nodes", partial(_draw, table, [], start), per_row=1, height=9
            )
        )
    return panels


def _draw(table: Any, names: Sequence[str], start: int, axes: Any) -> None:
    from matplotlib import colormaps, dates

    colours = colormaps["RdBu_r"].with_extremes(bad="#999999")
    extent = (start - 0.5, start + table.shape[1] - 0.5, len(table) - 0.5, -0.5)
    picture = axes.imshow(
        table,
        colours,
        vmin=-_WIDEST,
        vmax=_WIDEST,
        aspect="auto",
        extent=extent,
        interpolation="none",
    )
    axes.set_yticks(range(len(names)), [literal(name, 30) for name in names], fontsize=8)
    days: Any = dates
    axes.xaxis.set_major_locator(locator := days.AutoDateLocator(minticks=2, maxticks=9))
    axes.xaxis.set_major_formatter(days.ConciseDateFormatter(locator))
    axes.figure.colorbar(picture, label="% slower than usual (grey: no run)", extend="both")
