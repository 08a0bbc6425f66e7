"""For each workload: speed-up against threads, time against chunk size, and who ran what."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...base.formatting import format_seconds, threads_text
from ...results.row import Row, label
from .style import COLOURS, GREY, draw_range, literal, new_figure, save_figure, series, tidy

_KINDS = ("static", "dynamic", "guided", "auto")
_DASHES = ("-", "--", ":", "-.")
_MOST_WORKLOADS = 12
_ROOM = 1.25  # for error bars, over the slowest median
_WIDEST_LINEAR = 5


def plot_schedules(outcomes: Sequence[tuple[Row, Any]], path: str) -> None:
    """Each outcome is a row and its events: the thread, start and finish of every iteration."""
    workloads = defaultdict(list)
    for row, events in outcomes:
        workloads[label(row, ("kernel", "dtype", "shape", "bind", "wait"))].append((row, events))
    shown = list(workloads.items())[:_MOST_WORKLOADS]
    figure = new_figure(13, 0.7 + 3 * len(shown))
    grid = figure.subplots(len(shown), 3, squeeze=False, width_ratios=(1, 1, 1.3))
    for (name, found), (scaling, chunks, timeline) in zip(shown, grid):
        rows = [row for row, _ in found]
        team = max(row.threads or 1 for row in rows)
        _draw_speedup(scaling, rows)
        scaling.set_title(literal(name), loc="left", fontsize=11, fontweight="bold")
        _draw_chunks(chunks, [row for row in rows if row.threads == team])
        _draw_timelines(timeline, [pair for pair in found if pair[0].threads == team], team)
    figure.legend(
        *grid[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    save_figure(figure, path)


def _draw_speedup(axes: Any, rows: Sequence[Row]) -> None:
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
    axes.set(xticks=teams, xlabel="Threads", ylabel=f"Over the best on {threads_text(fewest)}")
    tidy(axes)
    axes.yaxis.set_major_formatter(lambda speedup, _: f"{speedup:g}x")


def _parts(schedule: str) -> tuple[str, int]:
    """The kind, and the chunk: 0 where the kind has no fixed one."""
    kind, _, chunk = schedule.partition(",")
    return kind, int(chunk or kind.endswith(("dynamic", "guided")))


def _colour(kind: str) -> str:
    return COLOURS[_KINDS.index(kind.split(":")[-1])]


def _draw_chunks(axes: Any, rows: Sequence[Row]) -> None:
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
        xlabel="Chunk size (iterations)", ylabel=f"Time on {threads_text(rows[0].threads or 1)}"
    )
    if max(times) > _WIDEST_LINEAR * min(times):  # one very slow schedule would flatten it too
        axes.set(yscale="log", ylim=(min(times) / _ROOM, 1.1 * most))
        axes.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
    else:
        axes.set_ylim(0, 1.05 * most)
    axes.legend(fontsize=8, ncols=3, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    tidy(axes)
    axes.yaxis.set_major_formatter(lambda time, _: format_seconds(time) if time else "0")


def _draw_timelines(axes: Any, found: Sequence[tuple[Row, Any]], team: int) -> None:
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
    axes.set_xlabel("One traced run, us (dark: first iterations; light: last)")
    axes.tick_params(axis="y", length=0, labelcolor=GREY)
    axes.spines[["top", "right", "left"]].set_visible(False)
