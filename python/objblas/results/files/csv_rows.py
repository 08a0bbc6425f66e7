"""The quick reader, for a CSV file that is still as objblas wrote it."""

import math
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, BinaryIO

from ...base.sheets import split_line
from ..row import COLUMNS, Draft, Row, frozen
from .cells import HEADERS, ImpossibleFigureError, checked, shape_from, unguard
from .omissions import Omissions

HEADER_LINES = {version: ",".join(names).encode() for version, names in HEADERS.items()}
_ADDED = len(HEADERS[2]) - len(HEADERS[1])
_WIDTH, _MOST_DIGITS = len(COLUMNS), 300
_BLOCK_BYTES = 2**16  # its cells stay in cache while they are turned into columns


def version_of(file: BinaryIO) -> int | None:
    """The format whose header the file starts with."""
    file.seek(0)
    first = file.readline(2**12).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
    return next((version for version, line in HEADER_LINES.items() if first == line), None)


def migrated(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Format 1's lines under format 2's header. No cell is parsed, so none can be lost."""
    for line in lines:
        line = line.rstrip(b"\r\n")
        if line == HEADER_LINES[1]:
            line = HEADER_LINES[2]
        yield (line[:-1] + b"," * _ADDED + b"1" if line.endswith(b",1") else line) + b"\n"


def read_csv(file: BinaryIO, losses: Omissions) -> list[Row]:
    """The rows after the header. Raises ValueError at anything that objblas never wrote."""
    rows: list[Row] = []
    read, open_at, known = 1, -1, {name: {"": None} for name in COLUMNS}
    while block := file.read(_BLOCK_BYTES) + file.readline():
        text = block.decode(errors="surrogateescape").replace("\r", "").removesuffix("\n")
        whole, numbers = [], []
        for number, line in enumerate(text.split("\n"), read + 1):
            cells = split_line(line, ",") if '"' in line else line.split(",")
            if len(cells) == len(HEADERS[1]) and cells[-1] == "1":
                cells[-1:-1] = [""] * _ADDED
            if len(cells) == _WIDTH and cells[-1] in ("1", "2") and cells[0]:
                whole += cells
                numbers.append(number)
            elif cells not in HEADERS.values() and line.strip(", \t") and line[0] != "#":
                # After an open quote, a whole row means a torn one; anything else, a line break.
                if any(cells[_WIDTH - 1 :]) or number == open_at + 1:
                    raise ValueError("not a row of ours")
                open_at = number if cells[-1].endswith("\n") else open_at
                losses.add_unversioned(number, cells)
        read = number
        if whole:
            columns = [
                _column(name, whole[index::_WIDTH], known[name], numbers, losses)
                for index, name in enumerate(COLUMNS)
            ]
            rows += map(frozen, map(Draft, *columns))
    return rows


def _column(
    name: str, cells: list[str], known: dict[str, Any], lines: list[int], losses: Omissions
) -> Iterable[Any]:
    """Most cells repeat, so each is converted once, and rows share its value."""
    first, kind = cells[0], COLUMNS[name]
    if first in known and first == cells[-1] and cells.count(first) == len(cells):
        return repeat(known[first], len(cells))
    varied = kind in (int, float) and first not in known and all(cells)
    if varied and (figures := _figures(cells, kind)):
        known[first] = figures[0]
        return figures
    if len(known) > 2**12:
        known.clear()
        known[""] = None
    for cell in set(cells).difference(known):
        try:
            known[cell] = _value(name, kind, cell)
        except ImpossibleFigureError:
            for line, found in zip(lines, cells):
                if found == cell:
                    losses.add(line, f"{name} is {cell}, and is read as empty")
    return map(known.get, cells)


def _figures(cells: list[str], kind: type) -> list[Any] | None:
    """A column of plain numbers, all at once."""
    counts = list(map(str.isdecimal, cells))
    if all(counts):
        return list(map(int, cells)) if max(map(len, cells)) < _MOST_DIGITS else None
    if kind is int or any(counts):  # as floats, large counts would be rounded
        return None
    figures = list(map(float, cells))
    return figures if math.isfinite(sum(figures)) and min(figures) >= 0 else None


def _value(name: str, kind: type, cell: str) -> Any:
    if kind is str:
        cell.encode()  # raises if the file is not UTF-8
        return unguard(cell)
    if kind is dict:
        return shape_from(cell)
    if kind is bool:
        return checked(name, {"true": True, "false": False}.get(cell, cell))
    if cell.isdecimal() and len(cell) < _MOST_DIGITS:
        return int(cell)
    if kind is int and cell.endswith(".000"):
        raise ValueError("the point may group thousands")
    return checked(name, float(cell))
