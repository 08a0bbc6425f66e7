"""The one reader of results as CSV, whether objblas or a spreadsheet saved them last."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from itertools import compress
from operator import call
from typing import Any

from ...base.documents import VERSIONS, check_version
from ...base.sheets import Sheet, column_name, find_sheet, is_comment
from ..row import COLUMNS, Row, header_of, row_from
from .cells import CLASSIC, ImpossibleFigureError, checked, shape_from, unguard
from .migration import migrate
from .omissions import Omissions, is_total

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_CLASSIC = {column.lower(): variant for variant, column in CLASSIC.items()}
Columns = tuple[str, ...]

_MOST_DIGITS = 300  # of a count that is sure to fit a float
_RELEASED = {
    str(version): tuple(header_of(version)) for version in range(1, VERSIONS["results"] + 1)
}
_SHARED_VALUES = 256  # most cells repeat, so rows share the latest values of each column
_NOT_A_ROW = re.compile(r"\D*")


def results_sheet(text: str, path: object) -> Sheet:
    def is_header(names: set[str]) -> bool:
        tidy = "format_version" in names or names >= {"kernel", "gflops"}
        return tidy or names >= {"oi", *_CLASSIC}

    sheet = find_sheet(text, path, is_header)
    if sheet is None:
        raise ValueError(
            f"{path} is not a results file: no line names the columns kernel and gflops."
            " For a profiler's file or a table of your own, use `objblas import`"
        )
    numeric = [COLUMNS.get(name) in (int, float) or name in _CLASSIC for name in sheet.columns]
    sheet.learn_decimal_mark(x for _, cells in sheet.rows() for x in compress(cells, numeric) if x)
    return sheet


def read_csv_rows(sheet: Sheet) -> list[Row]:
    if "gflops_blas" in sheet.columns:
        return list(_classic_rows(sheet))
    reader, rows = CsvRowReader(sheet), []
    for line, columns, cells in reader.lines():
        if not is_comment(cells) and (values := reader.values(line, columns, cells)):
            rows.append(row_from(values))
    reader.omissions.warn()
    return rows


class CsvRowReader:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self.omissions = sheet, Omissions(sheet.path)
        self._converters = cache(partial(_converters, sheet))

    def lines(self) -> Iterator[tuple[int, Columns, list[str]]]:
        """Each line's number, columns and cells. Files joined by `cat` have several headers."""
        columns = tuple(self._sheet.columns)
        for line, cells in self._sheet.rows(once=True):
            if cells[-1] in _RELEASED and columns[-1] == "format_version":
                # A job of an older release may have appended to a file of ours.
                is_older = len(cells) == len(_RELEASED[cells[-1]]) < len(columns)
                yield line, _RELEASED[cells[-1]] if is_older else columns, cells
            elif _is_header(cells):
                columns = tuple(map(column_name, cells))
            else:
                yield line, columns, cells

    def values(self, line: int, columns: Columns, cells: list[str]) -> dict[str, Any] | None:
        """A line's values by column. None for a line that is no whole row."""
        sheet, (converters, version_at), version = self._sheet, self._converters(columns), ""
        if version_at is not None:
            version = cells[version_at] if version_at < len(cells) else ""
            if version not in _RELEASED:
                if _NOT_A_ROW.fullmatch(version) or any(map(is_total, cells)):
                    self.omissions.add(line, _why_no_row(cells))
                    return None
                # Before all else, as a newer format may differ in anything.
                number = sheet.number(line, "format_version", version)
                check_version("results", number, f"{sheet.path}, line {line}")
        sheet.check_width(line, cells, len(columns))
        try:
            filled = map(call, compress(converters, cells), filter(None, cells))
            values = dict(zip(compress(columns, cells), filled))
        except ValueError as error:
            if version != "1" or not isinstance(error, ImpossibleFigureError):
                raise sheet.problem(line, str(error)) from None
            at = columns.index(error.column)
            self.omissions.add(line, f"{error.column} is {cells[at]}, and is read as empty")
            return self.values(line, columns, [*cells[:at], "", *cells[at + 1 :]])
        if values.get("kernel") is None:
            raise sheet.problem(line, "kernel is empty")
        return migrate(values)


def _converters(sheet: Sheet, columns: Columns) -> tuple[list[Callable[[str], Any]], int | None]:
    """One for each column, and the place of the format_version."""
    share = lru_cache(_SHARED_VALUES)
    found = [share(partial(_converted, sheet, name, COLUMNS.get(name))) for name in columns]
    return list(found), columns.index("format_version") if "format_version" in columns else None


def _converted(sheet: Sheet, name: str, kind: type | None, cell: str) -> Any:
    cell = cell.strip()
    if not (cell and kind):
        return None
    if kind is str:
        return unguard(cell)
    if kind is dict:
        return shape_from(cell)
    if kind is bool:
        return checked(name, _TRUTH.get(cell.lower(), cell))
    if cell.isdecimal() and len(cell) < _MOST_DIGITS:
        return int(cell)
    if kind is float and cell[-4:-3] != ".":
        try:  # the form that objblas writes, which no locale reads in another way
            number = float(cell)
        except ValueError:
            pass
        else:
            return number if 0 <= number < math.inf else checked(name, number)
    value = sheet.value(name, cell, whole=kind is int)
    if value and cell.endswith("%") and name.endswith(("spread", "_share")):
        value /= 100
    return value and checked(name, value)


def _is_header(cells: list[str]) -> bool:
    return {"kernel", "gflops"} <= {cell.strip().lower() for cell in cells}


def _why_no_row(cells: list[str]) -> str:
    filled = [cell for cell in cells if cell.strip()]
    if any(map(is_total, filled)):
        return "a row of totals is left out"
    if len(filled) > 1 and not re.search(r"(?<![a-zA-Z])\d|fp\d", " ".join(filled)):
        return "a row without figures, such as one of units, is left out"
    return "a torn row is left out: it was cut short before its format_version"


def _classic_rows(sheet: Sheet) -> Iterator[Row]:
    """The layout holds no size or time. Each line counts as a run."""
    for run, (line, cells) in enumerate(sheet.records(), 1):
        figures = {
            name: sheet.number(line, name, cells.get(name, "")) for name in ("oi", *_CLASSIC)
        }
        for name, value in figures.items():
            if value is None or value < 0:
                raise sheet.problem(line, f"{name.upper()} is empty or negative")
        shared: dict[str, Any] = {"kernel": "axpy", "oi": figures["oi"], "run_id": f"classic-{run}"}
        for column, variant in _CLASSIC.items():
            yield Row(**shared, variant=variant, gflops=figures[column])
