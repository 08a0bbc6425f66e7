"""OpenMP's settings ranked on a program, as text and as a chart."""

from collections.abc import Sequence

from ...base.formatting import figure
from ...base.text import paragraph, table
from ...results.row import Row, label, settings_of
from ..text.schedules import earliest_winner, rank_cell
from .style import COLOURS, GREY, draw_range, literal, new_figure, save_figure, tidy

_SETTING = ("schedule", "threads", "bind", "wait")


def ranking_text(rows: Sequence[Row]) -> str:
    fastest = min(row.seconds or 0 for row in rows)
    unit, scale = _unit(rows)
    lines = [
        (
            label(row, _SETTING),
            rank_cell(row, rows),
            figure(scale * (row.seconds or 0)),
            "-".join(figure(x and scale * x) for x in (row.seconds_low, row.seconds_high))
            if row.seconds_low
            else "-",
            f"{(row.seconds or 0) / fastest:.2f}x",
        )
        for row in _ranked(rows)
    ]
    headings = ("Setting", "Rank", f"Time, {unit}", "95% range", "Of fastest")
    ending = "= marks a tie: the samples cannot tell those settings apart. Use:"
    best = [f"{name}={value}" for name, value in settings_of(earliest_winner(rows)).items()]
    return "\n".join([paragraph(_title(rows)), table(headings, lines), "", ending, *best])


def plot_ranking(rows: Sequence[Row], path: str) -> None:
    chart, ranked, (unit, scale) = (
        new_figure(8.5, 1.4 + 0.27 * len(rows)),
        _ranked(rows),
        _unit(rows),
    )
    axes, most = chart.subplots(), 1.25 * scale * max(row.seconds or 0 for row in rows)
    for height, row in enumerate(ranked):
        middle, low, high = (
            scale * (x or row.seconds or 0)
            for x in (row.seconds, row.seconds_low, row.seconds_high)
        )
        colour = COLOURS[0] if row.place == 1 else GREY
        axes.plot(middle, height, "o", color=colour)
        draw_range(axes, height, (low, high), most, colour, upright=False)
    axes.set_yticks(range(len(ranked)), [label(row, _SETTING) for row in ranked])
    axes.set(xlim=(0, 1.03 * most), ylim=(len(ranked) - 0.4, -0.6))
    axes.set_xlabel(f"Median time and its 95% range, {unit} (blue: tied for first)")
    axes.set_title(literal(_title(rows), 90), loc="left", fontsize=11)
    tidy(axes)
    save_figure(chart, path)


def _title(rows: Sequence[Row]) -> str:
    whole = rows[0].kernel == rows[0].input
    return f"{rows[0].input}, by " + (
        "wall time" if whole else f"the sampled time of {rows[0].kernel}"
    )


def _ranked(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.place, row.seconds))


def _unit(rows: Sequence[Row]) -> tuple[str, float]:
    return ("s", 1) if min(row.seconds or 0 for row in rows) >= 1 else ("ms", 1e3)
