"""Writing rows: tidy CSV, the classic wide CSV, and JSON."""

import csv
import io
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..model.documents import FORMAT_VERSION
from .files import append, is_stream, locked, move_aside, replace_file
from .layouts import CLASSIC, guard
from .loading import load
from .row import COLUMNS, Row


def save(
    rows: Row | Iterable[Row],
    path: str | os.PathLike[str] = "results.csv",
    *,
    overwrite: bool = False,
) -> Path | None:
    """Append rows to a CSV file, or to a JSON one if the name ends in .json.

    A file there that holds something else is moved aside, and its new path returned.
    """
    rows, path = [rows] if isinstance(rows, Row) else list(rows), Path(path)
    if not all(isinstance(row, Row) for row in rows):
        raise TypeError("rows must be a Row, or several")
    if path.suffix.lower() == ".json":
        return _save_json(rows, path, overwrite)
    return _save_csv(list(COLUMNS), [row.as_dict().values() for row in rows], path, overwrite)


def save_classic(rows: Sequence[Row], path: Path, *, overwrite: bool = False) -> Path | None:
    """One line for the four AXPY variants of one size."""
    rates = {row.variant: row.gflops for row in rows}
    line = [rows[0].oi, *(rates[variant] for variant in CLASSIC)]
    return _save_csv(["OI", *CLASSIC.values()], [line], path, overwrite)


def rows_document(rows: Iterable[Row]) -> dict[str, object]:
    return {"format_version": FORMAT_VERSION, "rows": [row.as_dict() for row in rows]}


def _save_csv(
    header: list[str], lines: Sequence[Iterable[object]], path: Path, overwrite: bool
) -> Path | None:
    head, body = _encoded([header]), _encoded(lines)
    if is_stream(path):
        path.write_bytes(head + body)
        return None
    moved = None
    while True:
        with locked(path) as file:
            file.seek(0)
            first = file.read(2 * len(head)).removeprefix(b"\xef\xbb\xbf").split(b"\n")[0]
            size = file.seek(0, os.SEEK_END)
            if size == 0:
                append(file, head + body)
            elif overwrite:
                replace_file(path, head + body)
            elif first.rstrip(b"\r") == head.rstrip():
                file.seek(size - 1)
                append(file, body if file.read(1) == b"\n" else b"\n" + body)
            else:
                moved = move_aside(path)
                continue
            return moved


def _save_json(rows: list[Row], path: Path, overwrite: bool) -> Path | None:
    moved = None
    while True:
        with locked(path) as file:
            earlier: list[Row] = []
            if file.seek(0, os.SEEK_END) and not overwrite:
                try:
                    earlier = load(path)
                except ValueError:
                    moved = move_aside(path)
                    continue
            text = json.dumps(rows_document(earlier + rows), indent=1)
            replace_file(path, text.encode() + b"\n")
            return moved


def _encoded(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return guard(value) if isinstance(value, str) else value
