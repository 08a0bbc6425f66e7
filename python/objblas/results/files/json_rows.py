"""Rows as JSON, one to a line, written and read a block at a time so that memory stays small."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, repeat
from typing import Any, BinaryIO

from ...base.documents import VERSIONS, check_version
from ..row import COLUMNS, Draft, Row, frozen
from .cells import ImpossibleFigureError, checked
from .omissions import Omissions

HEAD, TAIL = b'{"format_version": %d, "rows": [\n' % VERSIONS["results"], b"\n]}\n"
_ANY_HEAD = re.compile(rb'\{\s*"format_version": [12],\s*"rows": \[')
_ANY_TAIL = re.compile(rb"\]\s*\}\s*\Z")
_BETWEEN_ROWS = (b"},\n{", b"},\n  {")  # format 1 is indented
_BLOCK_BYTES, _BATCH = 2**18, 128


def document(entries: Iterable[object], more: Mapping[str, object] = {}) -> Iterator[bytes]:
    """The pieces of a file with these rows, and then any other keys."""
    yield HEAD
    yield from joined(entries)
    extra = (f", {json.dumps(key)}: {json.dumps(value)}" for key, value in more.items())
    yield TAIL.replace(b"]", b"]" + "".join(extra).encode())


def joined(entries: Iterable[object]) -> Iterator[bytes]:
    for index, entry in enumerate(entries):
        yield b",\n" * bool(index) + json.dumps(entry).encode()


def read_entries(file: BinaryIO) -> Iterator[Any]:
    """Each row's object. Raises ValueError if the file is not laid out as objblas writes it."""
    file.seek(0)
    text = file.read(_BLOCK_BYTES)
    head = _ANY_HEAD.match(text)
    if not head:
        raise ValueError("not our layout")
    text = text[head.end() :]
    while block := file.read(_BLOCK_BYTES):
        text += block
        if (end := max(map(text.rfind, _BETWEEN_ROWS))) >= 0:
            yield from json.loads(b"[%b}]" % text[:end])
            text = text[end + 2 :]
    yield from json.loads(b"[%b]" % _ANY_TAIL.sub(b"", text) if _ANY_TAIL.search(text) else b"")


def rows_from(entries: Iterable[Any], path: object, losses: Omissions) -> Iterator[Row]:
    remaining, first = iter(entries), 1
    while batch := list(islice(remaining, _BATCH)):
        for number, entry in enumerate(batch, first):
            if not isinstance(entry, dict) or entry.get("kernel") is None:
                cause = "kernel is empty" if isinstance(entry, dict) else "a row must be an object"
                raise ValueError(f"{path}, row {number}: {cause}")
            if entry.setdefault("format_version", None) not in (None, 1, 2):
                check_version("results", entry["format_version"], f"{path}, row {number}")
        columns = [_column(name, batch, first, path, losses) for name in COLUMNS]
        columns[-1] = [version or VERSIONS["results"] for version in columns[-1]]
        yield from map(frozen, map(Draft, *columns))
        first += len(batch)


def _column(name: str, batch: list[Any], first: int, path: object, losses: Omissions) -> list[Any]:
    values: list[Any] = list(map(dict.get, batch, repeat(name)))
    kinds = set(map(type, values))
    if kinds == {type(None)} or kinds == {bool} == {COLUMNS[name]}:
        return values
    if kinds == {str} == {COLUMNS[name]}:
        return list(map(sys.intern, values))
    if kinds <= {int, COLUMNS[name]} and COLUMNS[name] in (int, float):
        with suppress(OverflowError):
            if min(values) >= 0 and math.isfinite(sum(values)):
                return [values[0]] * len(values) if len(set(values)) == 1 else values
    for index, value in enumerate(values):
        try:
            values[index] = value if value is None else checked(name, value)
        except ValueError as error:
            if not (isinstance(error, ImpossibleFigureError) and batch[index]["format_version"]):
                raise ValueError(f"{path}, row {first + index}: {error}") from None
            losses.add(first + index, f"{name} is {value}, and is read as empty")
            values[index] = None
    return values
