"""The parts of a page that is one file, needs no network and runs no script."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from ...base.text import printable, shortened
from ...results.row import Row
from ..charts.panels import Mark, Panel, figure_of
from ..charts.style import rendered
from .hover import hover_text

_MOST_MARKS = 1500
_LONGEST_CELL = 130
_SAME_SPOT = 9  # pixels of the figure, within which points cannot be told apart by a pointer
_HEAD = """<!doctype html>
<html lang="en"><head><meta name="generator" content="objblas"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 80rem; margin: auto;
  padding: 1rem 1rem 10rem; color: #111; background: white; }
p { color: #555; overflow-wrap: anywhere; } h2 { margin-top: 2.2rem; }
.wide { overflow-x: auto; margin: .8rem 0; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .45rem; text-align: right; white-space: nowrap; }
tr { border-bottom: 1px solid #ddd; }
.named :is(th, td):first-child { text-align: left; white-space: normal; overflow-wrap: anywhere;
  min-width: 16rem; }
figure { position: relative; width: fit-content; margin: .8rem 0; }
img { display: block; max-width: 100%; }
figure b { position: absolute; width: 16px; height: 16px; margin: -8px; border-radius: 50%; }
figure b:is(:hover, :focus) { outline: 2px solid black; z-index: 1; }
figure span { display: none; position: absolute; top: 20px; left: 0; width: max-content;
  max-width: min(34rem, 48vw); padding: .4rem .6rem; font: 13px/1.35 system-ui, sans-serif;
  background: white; border: 1px solid #888; box-shadow: 0 2px 6px #0003; pointer-events: none;
  white-space: pre-wrap; overflow-wrap: anywhere; }
figure .left { left: auto; right: 0; }
figure b:is(:hover, :focus) span { display: block; }
header { padding: .1rem 1rem; border-left: .5rem solid #007a59; }
header p, header li { color: #111; overflow-wrap: anywhere; }
summary { cursor: pointer; } body > details > summary { padding: .2rem 0; font-weight: 600; }
.bad { background: #fbe3dc; } .unsure { background: #fdf3d4; } .good { background: #e0f3ea; }
header.bad { border-color: #b3301a; } header.unsure { border-color: #b98200; }
</style>"""


def is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'name="generator" content="objblas"' in file.read(200)


def document(title: str, parts: Iterable[str]) -> str:
    return "\n".join([_HEAD, f"{element('title', title)}</head><body>", *parts, "</body></html>\n"])


def element(tag: str, words: object) -> str:
    return f"<{tag}>{text(words)}</{tag}>"


def text(words: object) -> str:
    return escape(printable(words))


def table(
    headings: Sequence[str],
    lines: Iterable[Sequence[str]],
    tones: Sequence[str] = (),
    named: bool = True,
) -> str:
    """A tone is bad, unsure or nothing, for each line. If `named`, the first column is a name."""
    starts = iter(f'<tr class="{tone}">' if tone else "<tr>" for tone in tones)
    body = "\n".join(
        f"{next(starts, '<tr>')}<td>{'</td><td>'.join(_texts(line))}</td></tr>" for line in lines
    )
    head = "".join(element("th", heading) for heading in headings)
    return (
        f'<div class="wide{" named" * named}"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>\n{body}\n</tbody></table></div>"
    )


def _texts(cells: Sequence[str]) -> Iterable[str]:
    """Few lines need escaping, and one look at the whole line tells."""
    whole = "".join(cells)
    return cells if text(whole) == whole and len(cells[0]) <= _LONGEST_CELL else map(_cell, cells)


def _cell(words: str) -> str:
    """A C++ kernel's whole name can fill a screen, so it is folded."""
    if len(words) <= _LONGEST_CELL:
        return text(words)
    start = element("summary", shortened(words, _LONGEST_CELL // 2))
    return f"<details>{start}{text(words)}</details>"


def chart(panel: Panel) -> str:
    """A picture, under spots that show their points' names and figures on hover or focus."""
    figure, marks = figure_of([panel]), list(panel.marks())
    picture = base64.b64encode(rendered(figure, "svg")).decode()
    parts = [f'<figure><img alt="{text(panel.title)}" src="data:image/svg+xml;base64,{picture}">']
    longest = sorted(marks, key=lambda mark: -(mark[2].seconds or 0))[:_MOST_MARKS]
    for place, rows in _spots(figure.axes[0], longest if marks[_MOST_MARKS:] else marks):
        across, up = 100 * place / figure.bbox.size
        words = "\n".join(map(text, hover_text(rows)))
        side = ' class="left"' if across > 50 else ""
        parts.append(
            f'<b tabindex="0" style="left:{across:.2f}%;top:{100 - up:.2f}%">'
            f"<span{side}>{words}</span></b>"
        )
    parts.append("</figure>")
    if marks[_MOST_MARKS:]:
        parts.append(
            element("p", f"Only the {_MOST_MARKS:,} longest points answer to the pointer.")
        )
    return "\n".join(parts)


def _spots(axes: Any, marks: Sequence[Mark]) -> list[tuple[Any, list[Row]]]:
    """Points that overlap share a spot, so that none is hidden under another."""
    import numpy as np

    spots: list[tuple[Any, list[Row]]] = []
    centres = np.empty((0, 2))
    for x, y, row in marks:
        place = axes.transData.transform((x, y))
        distances = np.hypot(*(centres - place).T)
        if distances.size and distances.min() < _SAME_SPOT:
            spots[distances.argmin()][1].append(row)
        elif axes.bbox.contains(*place):
            spots.append((place, [row]))
            centres = np.vstack([centres, place])
    return spots
