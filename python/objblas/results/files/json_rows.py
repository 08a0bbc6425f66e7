"""Results as JSON: one object, with a list of rows that are written one to a line."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ...base.documents import VERSIONS, check_version, lower_keys, parse_object
from ..row import COLUMNS, Row, row_from
from .cells import ImpossibleFigureError, checked
from .migration import migrate
from .omissions import Omissions

HEAD, TAIL = b'{"format_version": %d, "rows": [\n' % VERSIONS["results"], b"\n]}\n"


def json_document(entries: Iterable[object], more: Mapping[str, object] = {}) -> Iterator[bytes]:
    """The pieces of a file with these rows, and then any other keys."""
    yield HEAD
    yield from json_lines(entries)
    extra = (f", {json.dumps(key)}: {json.dumps(value)}" for key, value in more.items())
    yield TAIL.replace(b"]", b"]" + "".join(extra).encode())


def json_lines(entries: Iterable[object]) -> Iterator[bytes]:
    for index, entry in enumerate(entries):
        yield (b",\n" if index else b"") + json.dumps(entry).encode()


def rows_in(document: dict[str, Any], path: object) -> list[Any]:
    check_version("results", document.get("format_version", 1), path)
    if not isinstance(rows := document.get("rows"), list):
        raise ValueError(f"{path} is not a results file: it has no list of rows")
    return rows


def parse_with_rows(text: str, path: object) -> dict[str, Any]:
    """Each sound row becomes a Row as it is parsed, since a dictionary is far larger."""

    def build_object(pairs: list[tuple[str, Any]]) -> Any:
        entry = dict(pairs)
        if len(entry) < len(pairs) or not entry.keys() <= COLUMNS.keys():
            entry = lower_keys(pairs)
        if "kernel" in entry:
            with suppress(ValueError):
                return _row_from(entry, "", lambda cause: None, strict=True)
        return entry

    return parse_object(text, path, build_object)


def read_json_rows(document: dict[str, Any], path: object) -> list[Row]:
    omissions, rows = Omissions(path, "row"), []
    for number, entry in enumerate(rows_in(document, path), 1):
        if not isinstance(entry, Row):
            entry = _row_from(entry, f"{path}, row {number}", partial(omissions.add, number))
        rows.append(entry)
    omissions.warn()
    return rows


def _row_from(entry: Any, place: str, omit: Callable[[str], None], strict: bool = False) -> Row:
    if not isinstance(entry, dict) or entry.get("kernel") is None:
        cause = "kernel is empty" if isinstance(entry, dict) else "a row must be an object"
        raise ValueError(f"{place}: {cause}")
    if entry.get("format_version") is not None:
        check_version("results", entry["format_version"], place)
    values = {}
    for name, value in entry.items():
        try:
            if value is not None and name in COLUMNS:
                values[name] = checked(name, value)
        except ValueError as error:
            from_format_1 = entry.get("format_version") == 1
            if strict or not (from_format_1 and isinstance(error, ImpossibleFigureError)):
                raise ValueError(f"{place}: {error}") from None
            omit(f"{name} is {value}, and is read as empty")
    return row_from(migrate(values))
