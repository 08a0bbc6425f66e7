"""Plain text for an 80-column terminal. Names may wrap; a number is never cut."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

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


def joined(separator: str, *parts: object) -> str:
    """Joins the parts that are there: None, False and empty ones are left out."""
    return separator.join(str(part) for part in parts if part)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        break_long_words=False,
    )


def continued(command: str) -> str:
    """A shell's command, on several lines if need be. A quoted word is never broken."""
    lines = [""]
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", command):
        if lines[-1] and len(lines[-1]) + len(word) > WIDTH - 5:
            lines.append("")
        lines[-1] = joined(" ", lines[-1], word)
    return " \\\n  ".join(lines)


def bullets(title: str, items: Iterable[str]) -> str:
    return "\n".join([title, *(paragraph(item, "  - ") for item in items)])


def facts(pairs: Iterable[tuple[str, object]]) -> str:
    shown = list(pairs)
    width = max(len(name) for name, _ in shown) + 2
    return "\n".join(paragraph(str(value), f"  {name + ':':{width}}") for name, value in shown)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], wrap: bool = True) -> str:
    """The first column is a name, set left; the others are set right. A long name is wrapped in its
    column, or else stands on a line of its own above its figures. A heading may have two lines."""
    upper, _, lower = zip(*(heading.rpartition("\n") for heading in headings))
    head = [upper, lower] if any(upper) else [lower]
    columns = [_printable_column(column) for column in zip(*head, *rows)]
    widths = [max(map(len, column)) for column in columns]
    rest = sum(widths[1:]) + 2 * (len(widths) - 1)
    room = widths[0] = min(widths[0], max(_NARROWEST_NAME if wrap else len(lower[0]), WIDTH - rest))
    layout = "  ".join([f"%-{room}s", *(f"%{width}s" for width in widths[1:])])
    output = []
    for line in zip(*columns):
        if len(line[0]) <= room:
            output.append((layout % line).rstrip())
        elif not wrap:
            output += [*_wrapped(line[0], WIDTH), (layout % ("", *line[1:])).rstrip()]
        else:
            first, *more = _wrapped(line[0], room)
            output.append("\n".join([(layout % (first, *line[1:])).rstrip(), *more]))
    output.insert(len(head), "  ".join("-" * width for width in widths).rstrip())
    return "\n".join(output)


def _printable_column(cells: Iterable[object]) -> list[str]:
    texts = list(map(str, cells))
    return texts if "".join(texts).isprintable() else list(map(printable, texts))


def _wrapped(name: str, room: int) -> list[str]:
    """As textwrap would, but quick enough for a table of 100,000 names."""
    lines = []
    while len(name) > room:
        space = name.rfind(" ", 1, room + 1)
        lines.append(name[: space if space > 0 else room])
        name = name[len(lines[-1]) :].lstrip()
    return [*lines, name] if name else lines
