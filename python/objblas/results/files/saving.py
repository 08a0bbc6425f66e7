"""Writing rows as tidy CSV, classic CSV or JSON. An older format is migrated on append."""

import codecs
import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from io import FileIO
from itertools import chain
from pathlib import Path
from typing import Any

from ...base.documents import NewerFormatError, has_packed_name, parse_object
from ...base.sheets import Sheet, split_line
from ..row import COLUMNS, Row
from .cells import CLASSIC, cell_of, checked_values
from .csv_rows import CsvRowReader, results_sheet
from .json_rows import HEAD, TAIL, json_document, json_lines, rows_in
from .loading import load, read_results
from .locking import locked
from .migration import migrate
from .writing import append, copy_aside, is_stream, move_aside, replace_file

_LONGEST_HEADER = 2**16


class _ForeignFileError(Exception):
    """The file holds something other than rows that these could join."""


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
        body = b"".join(json_lines(map(checked_values, rows)))
        return _save(path, [HEAD, body, TAIL], partial(_extend_json, body), overwrite)
    table = [list(map(cell_of, checked_values(row).values())) for row in rows]
    return _save(path, [_csv([COLUMNS, *table])], partial(_extend_tidy, table), overwrite)


def save_classic(rows: Sequence[Row], path: Path, *, overwrite: bool = False) -> Path | None:
    """One line for the four AXPY variants of one size."""
    rates = {row.variant: row.gflops for row in rows}
    header = ["OI", *CLASSIC.values()]
    line = list(map(cell_of, [rows[0].oi, *(rates[variant] for variant in CLASSIC)]))

    def extend(path: Path, file: FileIO) -> None:
        if not _append_under_header(file, header, [line]):
            raise _ForeignFileError

    return _save(path, [_csv([header, line])], extend, overwrite)


def refuse_packed(path: Path) -> None:
    if has_packed_name(path):
        raise ValueError(f"rows are appended, and so are not packed; name {path} without .gz")


def refuse_newer(path: Path) -> None:
    """Raise now, rather than after measuring, if a later release wrote the file."""
    with suppress(OSError, _ForeignFileError), FileIO(path if path.is_file() else "") as file:
        if file.read(len(HEAD)) not in (HEAD, b"") and _first_line(file) != list(COLUMNS):
            with _unless_foreign():
                load(path)


def _save(
    path: Path, pieces: list[bytes], extend: Callable[[Path, FileIO], Path | None], overwrite: bool
) -> Path | None:
    """`pieces` make a new file; `extend` adds the same rows to one that is there."""
    refuse_packed(path)
    if is_stream(path):
        replace_file(path, pieces)
        return None
    moved = None
    while True:
        with locked(path) as file:
            if not file.seek(0, os.SEEK_END):
                append(file, b"".join(pieces))
            elif overwrite:
                replace_file(path, pieces)
            else:
                try:
                    moved = extend(path, file) or moved
                except _ForeignFileError:
                    moved = move_aside(path)
                    continue
            return moved


@contextmanager
def _unless_foreign() -> Iterator[None]:
    try:
        yield
    except NewerFormatError:
        raise
    except ValueError:
        raise _ForeignFileError from None


def _first_line(file: FileIO) -> list[str]:
    """To find our own columns in. They are ASCII, and so the same in UTF-8 and Windows-1252."""
    start = os.pread(file.fileno(), _LONGEST_HEADER, 0).decode("utf-8-sig", "replace")
    return split_line(start.partition("\n")[0].rstrip("\r"), ",")


def _append_under_header(file: FileIO, names: Sequence[str], table: list[list[str]]) -> bool:
    """If the file has these columns in this order, and would still have one encoding. Columns
    that a user added stay empty."""
    path = Path(os.fsdecode(file.name))
    header = _first_line(file)
    if [heading for heading in header if heading in names] != list(names):
        return False
    body = _csv(
        [cells.get(x, "") for x in header] for cells in (dict(zip(names, t)) for t in table)
    )
    if not body.isascii() and not read_results(path).is_utf8:
        return False
    if names[-1] == "format_version" and header != list(names):
        _check_versions(path)
    file.seek(-1, os.SEEK_END)
    last_byte = file.read(1)
    if names[-1] == "format_version" and not last_byte.isascii():
        return False  # it may be half a letter, which must not stay in the middle of the file
    append(file, body if last_byte == b"\n" else b"\n" + body)
    return True


def _check_versions(path: Path) -> None:
    """Columns that we do not know may be a user's, or a later release's."""
    sheet = results_sheet(read_results(path).text, path)
    reader = CsvRowReader(sheet)
    for line in reader.lines():
        with suppress(_ForeignFileError), _unless_foreign():
            reader.values(*line)


def _extend_tidy(table: list[list[str]], path: Path, file: FileIO) -> Path | None:
    if _append_under_header(file, list(COLUMNS), table):
        return None
    with _unless_foreign():
        decoded = read_results(path)
        sheet = results_sheet(decoded.text, path)
    if "format_version" not in sheet.columns:
        raise _ForeignFileError
    is_plain = _first_line(file) == sheet.headings and decoded.is_utf8
    earlier = list(_migrated_lines(sheet))
    # The user's own columns, by name, with their headings as the user wrote them.
    headings = {name: x for name, x in zip(sheet.columns, sheet.headings) if name}
    headings |= {x: "" if x.isdigit() else x for line in earlier for x in line if x not in headings}
    headings = {name: heading for name, heading in headings.items() if name not in COLUMNS}
    lines = ([line.get(name, "") for name in (*COLUMNS, *headings)] for line in earlier)
    padded = (line + [""] * len(headings) for line in table)
    content = _csv(chain([[*COLUMNS, *headings.values()]], lines, padded))
    if not content.isascii() and (decoded.has_byte_order_mark or not decoded.is_utf8):
        content = codecs.BOM_UTF8 + content  # or Excel, which saved it, would garble the accents
    # A spreadsheet's title, separators and encoding cannot stay, so a copy keeps them.
    kept = None if is_plain else copy_aside(path)
    replace_file(path, content)
    return kept


def _migrated_lines(sheet: Sheet) -> Iterator[Mapping[str, str]]:
    """Cells by column, or by number where there is no heading. A line that cannot be read, and
    a cell that a user added, pass through as they are: one bad value must not cost the history."""
    reader = CsvRowReader(sheet)
    for line, columns, cells in reader.lines():
        names = (name or str(index) for index, name in enumerate([*columns, *[""] * len(cells)]))
        texts = {name: cell.rstrip("\n") for name, cell in zip(names, cells) if cell}
        with suppress(_ForeignFileError), _unless_foreign():
            values = reader.values(line, columns, cells) or {}
            texts |= {name: cell_of(value) for name, value in values.items() if name in COLUMNS}
        yield texts


def _extend_json(body: bytes, path: Path, file: FileIO) -> None:
    size = file.seek(0, os.SEEK_END)
    tail = os.pread(file.fileno(), len(TAIL), max(0, size - len(TAIL)))
    if (
        tail == TAIL and os.pread(file.fileno(), len(HEAD), 0) == HEAD
    ):  # then the earlier rows need no parsing
        joint = b",\n" if body and size > len(HEAD + TAIL) else b""
        replace_file(path, chain(_first_bytes(file, size - len(TAIL)), [joint, body, TAIL]))
        return
    with _unless_foreign():
        document = parse_object(read_results(path).text, path)
        entries = [*map(_migrated_entry, rows_in(document, path)), *json.loads(b"[%b]" % body)]
    more = {key: value for key, value in document.items() if key not in ("format_version", "rows")}
    replace_file(path, json_document(entries, more))


def _migrated_entry(entry: Any) -> Any:
    """It is not checked: one bad value must not cost the history."""
    with suppress(TypeError):
        return migrate(dict.fromkeys(COLUMNS) | {"format_version": 1} | entry)
    return entry


def _first_bytes(file: FileIO, count: int) -> Iterator[bytes]:
    for start in range(0, count, 2**20):
        yield os.pread(file.fileno(), min(2**20, count - start), start)


def _csv(lines: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue().encode()
