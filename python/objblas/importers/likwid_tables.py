"""likwid-perfctr's output, as tables or as -O's CSV: a section for each region and group."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from ..base.sheets import split_line

_TITLE = re.compile(r"(?:Region <?(?P<region>.*?)>?, )?Group \d+: (?P<group>\S+)")
_CSV_TITLE = re.compile(r"Group \d+ Raw", re.IGNORECASE)
_MPI_TITLE = re.compile(r"Region: (?P<region>.*)|Group: \d+")
_HEADINGS = {"region info": "info", "event": "events", "metric": "metrics"}
_THREAD = re.compile(r"(?:hwthread|core|gpu) ?\d+|.+:\d+:\d+", re.IGNORECASE)
_MISSING = re.compile(r"-|[+-]?(?:nan|inf)|", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:\.\d*)?(?:[eE][+-]?\d{1,3})?")


class Figure(NamedTuple):
    value: float
    error: float  # half of the last digit that was printed


Line = list[Figure | None]  # one for each thread


@dataclass
class Section:
    path: object
    region: str | None
    group: str
    cpu: str | None = None
    info: dict[str, Line] = field(default_factory=dict)
    metrics: dict[str, Line] = field(default_factory=dict)
    # A list, since one event may be on many counters.
    events: list[tuple[str, Line]] = field(default_factory=list)


def sections(text: str, path: object) -> list[Section]:
    found: list[Section] = []
    cpu, table, threads, boxed, title = None, None, 0, False, None
    for number, cells, in_box in _lines(text):
        first = cells[0].lower()
        if first.startswith(("cpu name:", "cpu type:")):
            words = " ".join(" ".join(cells).split()[2:])
            if "name" in first[:8] or not cpu:
                cpu = words
            elif "64FX" in words:  # only the type tells of its 512-bit vectors
                cpu = f"{cpu} ({words})"
        elif named := _title(cells, title):
            title, table = named, None
        elif first in _HEADINGS and len(cells) > 1:
            columns = cells[1 + (first == "event") :]
            # The STAT tables sum and average rates and intensities, which means nothing.
            table = _HEADINGS[first] if columns and all(map(_THREAD.fullmatch, columns)) else None
            threads, boxed = len(columns), in_box
            if table and (title or not found):
                found.append(Section(path, *(title or (None, "")), cpu))
                title = None
            elif table and getattr(found[-1], table):
                raise ValueError(f"{path}, line {number}: no title says whose table this is")
        elif table and in_box == boxed and len(cells) == threads + 1 + (table == "events"):
            line = _figures(cells[-threads:], f"{path}, line {number}: {cells[0]}", boxed)
            if line and table == "events":
                found[-1].events.append((cells[0], line))
            elif line:
                getattr(found[-1], table)[cells[0]] = line
    return found


def _lines(text: str) -> Iterator[tuple[int, list[str], bool]]:
    """Each line's cells, and whether it is a row of a drawn table."""
    text = "\n".join(text.replace("\u00a0", " ").splitlines())
    heading = re.search(r'(?im)^"?(?:event|metric)"? *([,;\t])', text)
    delimiter = heading[1] if heading else None
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        boxed = line.startswith("|")
        if boxed:  # a name may hold a bar too, but with no space before it
            cells = re.split(r"\s\|", line[1:])
        else:
            cells = split_line(line, delimiter) if delimiter and not _TITLE.match(line) else [line]
        cells = [cell.strip() for cell in cells]
        if delimiter not in (None, ","):
            cells = [re.sub(r"^(\d+),(?=\d)", r"\1.", cell) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells, boxed


def _title(
    cells: list[str], pending: tuple[str | None, str] | None
) -> tuple[str | None, str] | None:
    """The region and the group, if this line starts a section."""
    if found := _TITLE.fullmatch(cells[0]):
        return found["region"], found["group"]
    if found := _MPI_TITLE.fullmatch(cells[0]):
        return found["region"] or (pending and pending[0]), ""
    for index, cell in enumerate(cells[:-1] if cells[0].upper() == "TABLE" else ()):
        if _CSV_TITLE.fullmatch(cell):
            region = ",".join(cells[1:index]).removeprefix("Region ")
            return region.removeprefix("<").removesuffix(">") or None, cells[index + 1]
    return None


def _figures(cells: list[str], where: str, boxed: bool) -> Line | None:
    """None for a line of the program's own output."""
    line: Line = []
    for cell in cells:
        if _NUMBER.fullmatch(cell) and math.isfinite(float(cell)):
            last_digit = float(f"1e{Decimal(cell).as_tuple().exponent}")
            # LIKWID drops the decimals only of a figure that is exactly whole.
            line.append(
                Figure(int(cell), 0) if cell.isdecimal() else Figure(float(cell), last_digit / 2)
            )
        elif _MISSING.fullmatch(cell) or _NUMBER.fullmatch(cell.lstrip("-")):
            line.append(None)
        elif boxed:
            raise ValueError(f"{where} is {cell!r}, which is not a number")
        else:
            return None
    return line
