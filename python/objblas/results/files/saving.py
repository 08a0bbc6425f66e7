"""Writing rows: tidy CSV, the classic wide CSV, and JSON. An older format is migrated on append."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from io import FileIO
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any, BinaryIO

from ...base.documents import NewerFormatError, check_version, read_document
from ...base.files import append, copy_aside, is_stream, locked, move_aside, replace_file
from ...base.notices import note
from ..row import COLUMNS, Row, values_of
from . import json_rows
from .cells import CLASSIC, checked, guard, shape_cell
from .csv_rows import HEADER_LINES, migrated, version_of
from .loading import load, results_object, results_sheet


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
        body = b"".join(json_rows.joined(map(entry_of, rows)))
        return _save(path, [json_rows.HEAD, body, json_rows.TAIL], _extend_json, overwrite)
    body = _csv_lines(map(_checked_values, rows))
    return _save(path, [HEADER_LINES[2] + b"\n", body], _extend_tidy, overwrite)


def save_classic(rows: Sequence[Row], path: Path, *, overwrite: bool = False) -> Path | None:
    """One line for the four AXPY variants of one size."""
    rates = {row.variant: row.gflops for row in rows}
    lines = (["OI", *CLASSIC.values()], [rows[0].oi, *(rates[variant] for variant in CLASSIC)])
    return _save(path, [_csv_lines([line]) for line in lines], _extend_classic, overwrite)


def refuse_newer(path: Path) -> None:
    """Raise now, rather than after measuring, if a later release wrote the file."""
    with suppress(OSError), path.open("rb") if path.is_file() else io.BytesIO() as file:
        if file.read(len(json_rows.HEAD)) not in (json_rows.HEAD, b"") and not version_of(file):
            with suppress(_ForeignError):
                _if_readable(lambda: load(path))


def entry_of(row: Row) -> dict[str, Any]:
    return dict(zip(COLUMNS, _checked_values(row)))


def _checked_values(row: Row) -> list[Any]:
    """What `load` would refuse is refused now, before anything is written."""
    place = f"cannot save the row of {row.kernel!r:.60}"
    check_version("results", row.format_version, place)
    try:
        if row.kernel is None:
            raise ValueError("kernel is empty")
        return [
            value if value is None else checked(name, _as_its_kind(name, value))
            for name, value in zip(COLUMNS, values_of(row))
        ]
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _as_its_kind(name: str, value: Any) -> Any:
    """A row checks no types, so a date may stand for a text, or a text for a number."""
    if COLUMNS[name] is str:
        return str(value)
    with suppress(ValueError, TypeError):
        if COLUMNS[name] in (int, float) and not isinstance(value, (float, int, Real)):
            return float(value)
    return value


class _ForeignError(Exception):
    """The file holds something other than rows that these could join."""


def _save(
    path: Path, pieces: list[bytes], extend: Callable[..., Path | None], overwrite: bool
) -> Path | None:
    """`pieces` make a new file; `extend` adds them to one that is there."""
    if is_stream(path):
        replace_file(path, pieces)
        return None
    moved = None
    while True:
        with locked(path) as file, path.open("rb") as earlier:
            if overwrite and file.seek(0, os.SEEK_END):
                replace_file(path, pieces)
            elif not file.seek(0, os.SEEK_END):
                append(file, b"".join(pieces))
            else:
                try:
                    moved = extend(path, file, earlier, *pieces) or moved
                except _ForeignError:
                    moved = move_aside(path)
                    continue
            return moved


def _extend_classic(path: Path, file: FileIO, earlier: BinaryIO, head: bytes, body: bytes) -> None:
    if earlier.readline(2 * len(head)).removeprefix(b"\xef\xbb\xbf").rstrip() != head.rstrip():
        raise _ForeignError
    _append_lines(file, body)


def _extend_tidy(
    path: Path, file: FileIO, earlier: BinaryIO, head: bytes, body: bytes
) -> Path | None:
    version = version_of(earlier)
    if version == 2:
        _append_lines(file, body)
    elif version:
        replace_file(path, chain([head], migrated(earlier), [body]))
    else:
        # A spreadsheet saved it. Its rows go on, and a copy keeps whatever else was added.
        rows = _if_readable(lambda: _versioned_rows(path))
        kept = copy_aside(path)
        replace_file(path, [head, _csv_lines(map(_checked_values, rows)), body])
        note(f"{len(rows)} earlier rows of {path} were carried over")
        return kept
    return None


def _versioned_rows(path: Path) -> list[Row]:
    sheet = results_sheet(read_document(path), path)
    if sheet is None or "format_version" not in sheet.columns:
        raise _ForeignError
    return load(path)


def _extend_json(
    path: Path, file: FileIO, earlier: BinaryIO, head: bytes, body: bytes, tail: bytes
) -> None:
    def rewrite(entries: Iterable[Any], more: dict[str, Any]) -> None:
        # Entries pass through unchecked: one bad value must not cost the history.
        empty = dict.fromkeys(COLUMNS) | {"format_version": 1}
        filled = (empty | entry if isinstance(entry, dict) else entry for entry in entries)
        added = json_rows.read_entries(io.BytesIO(head + body + tail))
        replace_file(path, json_rows.document(chain(filled, added), more))

    rows_bytes = earlier.seek(0, os.SEEK_END) - len(head) - len(tail)
    ends = os.pread(file.fileno(), len(tail), len(head) + max(0, rows_bytes))
    if (os.pread(file.fileno(), len(head), 0), ends) == (head, tail):
        joint = b",\n" * bool(rows_bytes and body)
        replace_file(
            path, chain(_first_bytes(earlier, len(head) + rows_bytes), [joint, body, tail])
        )
        return
    with suppress(ValueError, RecursionError):
        rewrite(json_rows.read_entries(earlier), {})
        return
    document = _if_readable(lambda: results_object(read_document(path), path))
    document.pop("format_version", None)
    rewrite(document.pop("rows"), document)


def _if_readable(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except NewerFormatError:
        raise
    except ValueError:
        raise _ForeignError from None


def _first_bytes(file: BinaryIO, count: int) -> Iterator[bytes]:
    file.seek(0)
    while block := file.read(min(2**20, count - file.tell())):
        yield block


def _append_lines(file: FileIO, body: bytes) -> None:
    file.seek(-1, os.SEEK_END)
    append(file, body if file.read(1) == b"\n" else b"\n" + body)


def _csv_lines(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return guard(value)
    if isinstance(value, dict):
        return shape_cell(value)
    return str(value).lower() if isinstance(value, bool) else value
