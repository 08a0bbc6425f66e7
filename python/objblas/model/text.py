"""Plain text for an 80-column terminal. Names may wrap; a number is never cut."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

from .quantities import format_figure

WIDTH = 80
_NARROWEST_NAME = 14


def printable(text: object) -> str:
    """Text from a file, with nothing left in it that a terminal would obey."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter)[0] == "C" else letter for letter in text
    )


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def figure(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else format_figure(value, digits)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"


def paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        break_long_words=False,
    )


def facts(pairs: Iterable[tuple[str, object]]) -> str:
    shown = list(pairs)
    width = max(len(name) for name, _ in shown) + 2
    return "\n".join(paragraph(str(value), f"  {name + ':':{width}}") for name, value in shown)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The first column is a name, set left; the others are set right."""
    lines = [list(headings), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headings))]
    rest = sum(widths[1:]) + 2 * (len(widths) - 1)
    widths[0] = min(widths[0], max(_NARROWEST_NAME, WIDTH - rest))
    lines.insert(1, ["-" * width for width in widths])
    output = []
    for name, *cells in lines:
        first, *more = [name] if len(name) <= widths[0] else textwrap.wrap(name, widths[0]) or [""]
        right = (cell.rjust(width) for cell, width in zip(cells, widths[1:]))
        output += ["  ".join([first.ljust(widths[0]), *right]).rstrip(), *more]
    return "\n".join(output)
