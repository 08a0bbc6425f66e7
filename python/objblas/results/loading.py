"""Reading saved rows: tidy CSV, the classic wide CSV, and JSON."""

import math
import os
from collections.abc import Iterator
from typing import Any

from ..model.documents import FORMAT_VERSION, check_version, parse_object, read_document
from .layouts import CLASSIC, unguard
from .row import COLUMNS, Row
from .sheet import Sheet, find_sheet

_NUMERIC = [name for name, kind in COLUMNS.items() if kind in (int, float)]
_TRUTH = dict.fromkeys(("true", "yes", "1", "wahr", "vrai", "verdadero"), True)
_TRUTH.update(dict.fromkeys(("false", "no", "0", "falsch", "faux", "falso"), False))
_CLASSIC = {column.lower(): variant for variant, column in CLASSIC.items()}


def load(path: str | os.PathLike[str]) -> list[Row]:
    """The rows of a file that objblas wrote, even after a spreadsheet has saved it again."""
    text = read_document(path)
    if text.lstrip().startswith("{"):
        return list(_from_json(parse_object(text, path), path))
    sheet = find_sheet(text, path, _is_header)
    if sheet is None:
        raise ValueError(
            f"{path} is not a results file: no line names the columns kernel and gflops."
            " For a profiler's file or a table of your own, use `objblas import`"
        )
    numeric = [name for name in (*_NUMERIC, *_CLASSIC) if name in sheet.columns]
    sheet.learn_marks(cells.get(name, "") for _, cells in sheet.records() for name in numeric)
    return list(_from_classic(sheet) if "gflops_blas" in sheet.columns else _from_tidy(sheet))


def _is_header(names: set[str]) -> bool:
    tidy = "kernel" in names and "gflops" in names
    return tidy or "format_version" in names or names >= {"oi", *_CLASSIC}


def _from_tidy(sheet: Sheet) -> Iterator[Row]:
    for line, cells in sheet.records():
        if "format_version" in sheet.columns:  # first, as a newer format may differ in anything
            if not cells.get("format_version"):
                raise sheet.problem(line, "the row has no format_version; was it cut short?")
            version = sheet.number(line, "format_version", cells["format_version"])
            check_version(version, f"{sheet.path}, line {line}")
        values: dict[str, Any] = {}
        for name, cell in cells.items():
            kind = COLUMNS.get(name)
            if not cell or kind is None:
                continue
            if kind is str:
                values[name] = unguard(cell)
            elif kind is bool:
                values[name] = _TRUTH.get(cell.lower(), cell)
            else:
                values[name] = sheet.number(line, name, cell, whole=kind is int)
                if name == "spread" and cell.endswith("%"):
                    values[name] /= 100
        yield _checked(values, f"{sheet.path}, line {line}")


def _from_classic(sheet: Sheet) -> Iterator[Row]:
    """The layout holds no size or time. Each line counts as a run."""
    for run, (line, cells) in enumerate(sheet.records(), 1):
        for column, variant in _CLASSIC.items():
            oi, rate = (sheet.number(line, name, cells.get(name, "")) for name in ("oi", column))
            if oi is None or rate is None:
                raise sheet.problem(line, f"{'OI' if oi is None else column.upper()} is empty")
            values = {"kernel": "axpy", "variant": variant, "oi": oi, "gflops": rate}
            yield _checked({**values, "run_id": f"classic-{run}"}, f"{sheet.path}, line {line}")


def _from_json(document: dict[str, Any], path: object) -> Iterator[Row]:
    if not isinstance(document.get("rows"), list):
        raise ValueError(f"{path} is not a results file: it has no list of rows")
    for index, entry in enumerate(document["rows"], 1):
        place = f"{path}, row {index}"
        if not isinstance(entry, dict):
            raise ValueError(f"{place}: a row must be an object")
        check_version(entry.get("format_version", FORMAT_VERSION), place)
        yield _checked({name: value for name, value in entry.items() if name in COLUMNS}, place)


def _checked(values: dict[str, Any], place: str) -> Row:
    if not values.get("kernel"):
        raise ValueError(f"{place}: kernel is empty")
    for name, value in values.items():
        kind = COLUMNS[name]
        if value is None or (kind in (str, bool) and type(value) is kind):
            continue
        if kind in (str, bool) or type(value) not in (int, float):
            wanted = {str: "text", bool: "true or false"}.get(kind, "a number")
            raise ValueError(f"{place}: {name} must be {wanted}, not {value!r}")
        if not 0 <= value < math.inf:
            raise ValueError(f"{place}: {name} must be finite and not negative, but is {value}")
        if kind is int:
            if value != int(value):
                raise ValueError(f"{place}: {name} must be a whole number, not {value}")
            values[name] = int(value)
    return Row(**values)
