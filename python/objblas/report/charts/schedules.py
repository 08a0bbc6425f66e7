"""Ranked schedules: a workload's speed-up, chunk sizes and timelines, or a program's times."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from ...base.formatting import counted, format_seconds
from ...results.labels import label, marked
from ...results.row import Row
from ..text.schedules import SETTING, by_rank, program_title
from .panels import Panel
from .style import (
    COLOURS,
    GREY,
    draw_range,
    legend_below,
    series,
    tidy,
)

_KINDS = ("static", "dynamic", "guided", "auto")
_DASHES = ("-", "--", ":", "-.")
_MOST_WORKLOADS = 12
_ROOM = 1.25  # for error bars, over the slowest median
_WIDEST_LINEAR = 5


def workload_panels(outcomes: Sequence[tuple[Row, Any]]) -> list[Panel]:
    """Each outcome is a row and its events: the thread, start and finish of every iteration."""
    workloads, panels = defaultdict(list), list[Panel]()
    for row, events in outcomes:
        workloads[label(row, ("kernel", "dtype", "shape", "bind", "wait"))].append((row, events))
    for name, found in list(workloads.items())[:_MOST_WORKLOADS]:
        most = max(row.threads or 1 for row, _ in found)
        widest = [(row, events) for row, events in found if row.threads == most]
        drawings = {
            name: partial(_draw_speedup, [row for row, _ in found], not panels),
            "Time against chunk size": partial(_draw_chunks, [row for row, _ in widest]),
            "What each thread ran": partial(_draw_timelines, widest, most),
        }
        panels += (
            Panel(_titled(title, [row for row, _ in found]), draw, per_row=3, legend_inches=0.5)
            for title, draw in drawings.items()
        )
    return panels


def program_panel(rows: Sequence[Row]) -> Panel:
    height = 1.4 + 0.27 * len(rows)
    return Panel(
        _titled(program_title(rows), rows), partial(_draw_times, by_rank(rows)), height=height
    )


def _titled(title: str, rows: Sequence[Row]) -> str:
    return f"~{title} (in doubt)" if any(row.doubt for row in rows) else title


def _draw_times(ranked: Sequence[Row], axes: Any) -> None:
    most = _ROOM * max(row.seconds or 0 for row in ranked)
    for height, row in enumerate(ranked):
        colour, time = COLOURS[0] if row.place == 1 else GREY, row.seconds or 0
        axes.plot(time, height, "o", color=colour)
        ends = (row.seconds_low or time, row.seconds_high or time)
        draw_range(axes, height, ends, most, colour, upright=False)
    axes.set_yticks(range(len(ranked)), [marked(label(row, SETTING), row.doubt) for row in ranked])
    axes.set(xlim=(0, 1.03 * most), ylim=(len(ranked) - 0.4, -0.6))
    axes.set_xlabel("Median time and its 95% range (blue: tied for first)")
    tidy(axes)
    axes.xaxis.set_major_formatter(lambda time, _: format_seconds(time) if time else "0")


def _draw_speedup(rows: Sequence[Row], with_legend: bool, axes: Any) -> None:
    fewest = min(row.threads or 1 for row in rows)
    base = min(row.seconds or 0 for row in rows if row.threads == fewest)
    lines, seen = defaultdict(list), defaultdict[str, int](int)
    for row in rows:
        lines[row.schedule or ""].append((row.threads, base / (row.seconds or 1)))
    for schedule, points in lines.items():
        kind = _parts(schedule)[0].split(":")[-1]
        style = {**series(seen[kind]), "color": _colour(kind), "linestyle": _DASHES[seen[kind] % 4]}
        seen[kind] += 1
        axes.plot(*zip(*sorted(points)), label=schedule, markersize=4, linewidth=1.1, **style)
    teams = sorted({row.threads or 1 for row in rows})
    axes.plot(teams, [team / fewest for team in teams], color="#bbbbbb", zorder=0, label="ideal")
    axes.set(xticks=teams, xlabel="Threads", ylabel=f"Speed-up over {counted(fewest, 'thread')}")
    tidy(axes)
    if with_legend:  # every workload has the same schedules
        legend_below(axes, ncols=3, fontsize=8)
    axes.yaxis.set_major_formatter(lambda speedup, _: f"{speedup:g}x")


def _parts(schedule: str) -> tuple[str, int]:
    """The kind, and the chunk: 0 where the kind has no fixed one."""
    kind, _, chunk = schedule.partition(",")
    return kind, int(chunk or kind.endswith(("dynamic", "guided")))


def _colour(kind: str) -> str:
    return COLOURS[_KINDS.index(kind.split(":")[-1])]


def _draw_chunks(rows: Sequence[Row], axes: Any) -> None:
    kinds, times = defaultdict(list), [row.seconds or 0 for row in rows]
    most = _ROOM * max(times)
    for row, time in zip(rows, times):
        kind, chunk = _parts(row.schedule or "")
        if chunk:
            kinds[kind].append((chunk, time))
            ends = (row.seconds_low or time, row.seconds_high or time)
            draw_range(axes, chunk, ends, most, _colour(kind), upright=True)
        else:
            name = f"plain {kind}"
            axes.axhline(time, color=_colour(kind), linestyle="--", linewidth=1, label=name)
    for index, (kind, points) in enumerate(kinds.items()):
        style = {**series(index), "color": _colour(kind), "markersize": 4}
        axes.plot(*zip(*sorted(points)), label=kind, **style)
    axes.set_xscale("log", base=2)
    axes.set(
        xlabel="Chunk size (iterations)",
        ylabel=f"Time on {counted(rows[0].threads or 1, 'thread')}",
    )
    if max(times) > _WIDEST_LINEAR * min(times):  # one very slow schedule would flatten it too
        axes.set(yscale="log", ylim=(min(times) / _ROOM, 1.1 * most))
        axes.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
    else:
        axes.set_ylim(0, 1.05 * most)
    legend_below(axes, ncols=3, fontsize=8)
    tidy(axes)
    axes.yaxis.set_major_formatter(lambda time, _: format_seconds(time) if time else "0")


def _draw_timelines(found: Sequence[tuple[Row, Any]], team: int, axes: Any) -> None:
    """The fastest schedule above the slowest. Shade is the iteration's number."""
    from matplotlib import colormaps

    ordered = sorted(found, key=lambda pair: pair[0].seconds or 0)
    pairs = [ordered[0], ordered[-1]][: len(ordered)]
    for place, (row, events) in enumerate(pairs):
        top, zero = place * 1.45 * team, events[:, 1].min()
        shades = colormaps["cividis"]([index / len(events) for index in range(len(events))])
        for thread in range(team):
            own = events[:, 0] == thread
            spans = [(1e6 * (start - zero), 1e6 * (end - start)) for _, start, end in events[own]]
            axes.broken_barh(
                spans, (top + thread + 0.1, 0.8), facecolors=shades[own], antialiased=False
            )
        name = f" {('fastest', 'slowest')[place]}: {row.schedule}"
        axes.text(0, top, name, fontsize=9, va="bottom")
    lanes = [(place, thread) for place in range(len(pairs)) for thread in sorted({0, team - 1})]
    axes.set_yticks(
        [p * 1.45 * team + t + 0.5 for p, t in lanes], [f"thread {t}" for _, t in lanes]
    )
    axes.set(ylim=((1.45 * len(pairs) - 0.4) * team, -0.4 * team), xlim=(0, None))
    axes.set_xlabel("Microseconds (dark: first iterations; light: last)")
    axes.tick_params(axis="y", length=0, labelcolor=GREY)
    axes.spines[["top", "right", "left"]].set_visible(False)
