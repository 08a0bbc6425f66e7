"""Saved results as one HTML page that needs no other file and runs no script."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from operator import attrgetter
from pathlib import Path

from ..model.quantities import format_seconds
from ..model.text import figure, percent, printable
from ..results.row import Row, label, own_roof
from .roofline import drawable, plot
from .style import rendered

_MOST_CHARTS = 6
_HOST = attrgetter("host", "cpu", "isa", "compiler", "version")
_HEAD = """<!doctype html>
<html lang="en"><head><meta name="generator" content="objblas"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>objblas report</title><style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 68rem; margin: auto; padding: 1rem; }
img { max-width: 100%; } div { overflow-x: auto; } p { color: #555; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100%; }
th, td { padding: .25rem .6rem; text-align: right; white-space: nowrap; }
tr { border-bottom: 1px solid #ddd; }
th:first-child, td:first-child { text-align: left; white-space: normal;
  overflow-wrap: anywhere; min-width: 12rem; }
</style></head><body><h1>objblas report</h1>"""


def is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'name="generator" content="objblas"' in file.read(200)


def page(rows: Sequence[Row], sources: Sequence[str]) -> str:
    parts = [_HEAD, f"<p>{len(rows):,} rows from {_text(', '.join(sources))}</p>"]
    # Rows of one chart share their roofs.
    settings = defaultdict(list)
    for row in drawable(rows):
        # A program's functions belong together, whatever their types and teams.
        own = (row.input,) if row.time_share else (row.dtype, row.threads)
        settings[row.cpu or row.roof_source, *own].append(row)
    for (place, *_), found in list(settings.items())[:_MOST_CHARTS]:
        setting = label(found[0], ("input",) if found[0].time_share else ("dtype", "threads"))
        title = _text(", ".join(filter(None, ("Roofline", place, setting))))
        picture = base64.b64encode(rendered(plot(found), "svg")).decode()
        parts.append(
            f'<h2>{title}</h2><img alt="{title}" src="data:image/svg+xml;base64,{picture}">'
        )
    if len(settings) > _MOST_CHARTS:
        parts.append(f"<p>{len(settings) - _MOST_CHARTS} more settings are in the table only.</p>")

    headings = ("Configuration", "Time", "GFLOPS", "GB/s", "Flop/byte", "Bound", "Of roofline")
    parts += [
        "<h2>Measurements</h2>",
        _table((*headings, "Own roof", "Of that roof", "Spread"), map(_cells, rows)),
    ]
    hosts = defaultdict(list)
    for row in rows:
        if row.host or row.cpu:
            hosts[_HOST(row)].append(row)
    if hosts:
        lines = [
            (
                *(fact or "-" for fact in host),
                ", ".join(sorted({row.blas for row in found if row.blas})),
                found[-1].timestamp or "-",
            )
            for host, found in hosts.items()
        ]
        names = ("Host", "CPU", "Path", "Compiler", "objblas", "BLAS", "Last run")
        parts += ["<h2>Hosts</h2>", _table(names, lines)]
    return "\n".join([*parts, "</body></html>\n"])


def _cells(row: Row) -> tuple[str, ...]:
    return (
        label(row) + (f" (doubtful: {row.doubt})" if row.doubt else ""),
        "-" if row.seconds is None else format_seconds(row.seconds),
        *map(figure, (row.gflops, row.gbs, row.oi)),
        row.bound or "-",
        percent(row.percent_of_roofline),
        own_roof(row) or "-",
        percent(row.percent_of_level),
        percent(None if row.spread is None else 100 * row.spread),
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join(f"<tr><td>{'</td><td>'.join(_texts(row))}</td></tr>" for row in rows)
    return f"<div><table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>"


def _texts(cells: Sequence[str]) -> Iterable[str]:
    """Few rows need escaping, and one look at the whole row tells."""
    whole = "".join(cells)
    return cells if _text(whole) == whole else map(_text, cells)


def _text(value: str) -> str:
    return escape(printable(value))
