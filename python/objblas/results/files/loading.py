"""Reading saved rows: quickly if the file is as we wrote it, else as people may have left it."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...base.documents import check_version, parse_object, read_document
from ...base.sheets import Sheet, find_sheet
from ..row import COLUMNS, Draft, Row, frozen
from .cells import CLASSIC, checked, shape_from, unguard
from .csv_rows import read_csv, version_of
from .json_rows import read_entries, rows_from
from .omissions import Omissions, is_total
from .roof_files import RoofFile, RoofsNotRowsError, roof_file

_NUMERIC = [name for name, kind in COLUMNS.items() if kind in (int, float)]
_TRUTH = dict.fromkeys(("true", "yes", "1", "wahr", "vrai", "verdadero"), True)
_TRUTH.update(dict.fromkeys(("false", "no", "0", "falsch", "faux", "falso"), False))
_CLASSIC = {column.lower(): variant for variant, column in CLASSIC.items()}


def load(path: str | os.PathLike[str]) -> list[Row]:
    """The rows of a file that objblas wrote, even after a spreadsheet has saved it again."""
    with without_collection():
        found = None
        if Path(path).is_file():  # a pipe can be read only once
            with suppress(OSError, ValueError, RecursionError):  # the other reader gives the cause
                found = _untouched(Path(path))
        rows, losses = found or _touched(path)
    losses.tell()
    return rows


def load_either(path: str | os.PathLike[str]) -> list[Row] | RoofFile:
    """Results, or the roofs that `objblas machine` saved."""
    try:
        return load(path)
    except RoofsNotRowsError as error:
        return roof_file(error.document, path)


@contextmanager
def without_collection() -> Iterator[None]:
    """Rows form no cycles, and the collector would walk all of them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def results_object(text: str, path: object) -> dict[str, Any]:
    document = parse_object(text, path)
    if "roofs" in document and "rows" not in document:
        raise RoofsNotRowsError(document, path)
    check_version("results", document.get("format_version", 1), path)
    if not isinstance(document.get("rows"), list):
        raise ValueError(f"{path} is not a results file: it has no list of rows")
    return document


def results_sheet(text: str, path: object) -> Sheet | None:
    def is_header(names: set[str]) -> bool:
        tidy = "kernel" in names and "gflops" in names
        return tidy or "format_version" in names or names >= {"oi", *_CLASSIC}

    return find_sheet(text, path, is_header)


def _untouched(path: Path) -> tuple[list[Row], Omissions]:
    with path.open("rb") as file:
        if version_of(file):
            losses = Omissions(path)
            return read_csv(file, losses), losses
        losses = Omissions(path, "row")
        return list(rows_from(read_entries(file), path, losses)), losses


def _touched(path: str | os.PathLike[str]) -> tuple[list[Row], Omissions]:
    text = read_document(path)
    if text.lstrip().startswith("{"):
        losses = Omissions(path, "row")
        return list(rows_from(results_object(text, path)["rows"], path, losses)), losses
    sheet, losses = results_sheet(text, path), Omissions(path)
    if sheet is None:
        raise ValueError(
            f"{path} is not a results file: no line names the columns kernel and gflops."
            " For a profiler's file or a table of your own, use `objblas import`"
        )
    numeric = [name for name in (*_NUMERIC, *_CLASSIC) if name in sheet.columns]
    sheet.learn_marks(cells.get(name, "") for _, cells in sheet.records() for name in numeric)
    rows = _from_classic(sheet) if "gflops_blas" in sheet.columns else _from_tidy(sheet, losses)
    return list(rows), losses


def _from_tidy(sheet: Sheet, losses: Omissions) -> Iterator[Row]:
    for line, cells in sheet.records():
        if "format_version" in sheet.columns:  # first, as a newer format may differ in anything
            # A spreadsheet sums the versions too.
            summed = any(map(is_total, cells.values())) and cells.get("format_version") not in (
                "1",
                "2",
            )
            if summed or not any(map(str.isdigit, cells.get("format_version", ""))):
                losses.add_unversioned(line, cells.values())
                continue
            version = sheet.number(line, "format_version", cells["format_version"])
            check_version("results", version, f"{sheet.path}, line {line}")
        values: dict[str, Any] = {}
        for name, cell in cells.items():
            kind = COLUMNS.get(name)
            if cell and kind in (int, float):
                figure = sheet.number(line, name, cell, whole=kind is int)
                as_percent = cell.endswith("%") and name.endswith(("spread", "_share"))
                values[name] = figure / 100 if figure and as_percent else figure
            elif cell and kind:
                values[name] = _TRUTH.get(cell.lower(), cell) if kind is bool else unguard(cell)
        yield _row(values, sheet, line)


def _from_classic(sheet: Sheet) -> Iterator[Row]:
    """The layout holds no size or time. Each line counts as a run."""
    for run, (line, cells) in enumerate(sheet.records(), 1):
        for column, variant in _CLASSIC.items():
            oi, rate = (sheet.number(line, name, cells.get(name, "")) for name in ("oi", column))
            if oi is None or rate is None:
                raise sheet.problem(line, f"{'OI' if oi is None else column.upper()} is empty")
            values = {"kernel": "axpy", "variant": variant, "oi": oi, "gflops": rate}
            yield _row({**values, "run_id": f"classic-{run}"}, sheet, line)


def _row(values: dict[str, Any], sheet: Sheet, line: int) -> Row:
    if "kernel" not in values:
        raise sheet.problem(line, "kernel is empty")
    try:
        if "shape" in values:
            values["shape"] = shape_from(values["shape"])
        known = {name: checked(name, value) for name, value in values.items() if value is not None}
    except ValueError as error:
        raise sheet.problem(line, str(error)) from None
    return frozen(Draft(**known))
