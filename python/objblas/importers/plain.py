"""A plain table of names, counts and times."""

import math
from typing import Any

from ..base.notices import warn
from ..base.sheets import Sheet, find_sheet
from ..model.dtypes import dtype_name
from ..results.files.cells import unguard
from ..results.files.omissions import is_total
from ..results.row import Draft
from .launches import Profile

_NEEDED = ("flops", "bytes", "seconds")
_FIGURES = (*_NEEDED, "bytes_llc", "bytes_l1", "threads")
_BASE_UNITS = {"", "-", "flop", "flops", "b", "byte", "bytes", "s", "sec", "second", "seconds"}
# Each is also a fine name for a kernel, so its figures must bear it out.
_SUMMARIES = {"sum": False, "all": False, "overall": False, "mean": True, "average": True}


def read(text: str, path: object) -> list[Any] | None:
    sheet = find_sheet(
        text, path, lambda s: s >= set(_NEEDED) and bool(s & {"name", "kernel"}), "flops"
    )
    if sheet is None:
        return None
    records, figures = list(sheet.records()), [name for name in _FIGURES if name in sheet.columns]
    sheet.learn_marks(cells.get(name, "") for _, cells in records for name in figures)
    if records and all(
        records[0][1].get(name, "").strip("[]()").lower() in _BASE_UNITS for name in _NEEDED
    ):
        records = records[1:] if any(map(records[0][1].get, _NEEDED)) else records
    drafts: list[Any] = []
    for line, cells in records:
        name = cells.get("name") or cells.get("kernel") or ""
        if len(records) > 1 and is_total(name):
            warn(f"{path}, line {line}: {name} is taken for a row of totals, and left out")
        elif _sums_up(draft := _draft(sheet, line, name, cells, figures), drafts):
            warn(f"{path}, line {line}: {name} sums up the rows above it, and is left out")
        else:
            drafts.append(draft)
    return drafts


def finish(drafts: list[Any], sve_bits: int | None) -> Profile:
    return Profile(drafts)


def _draft(sheet: Sheet, line: int, name: str, cells: dict[str, str], figures: list[str]) -> Any:
    draft = Draft(kernel=unguard(name), counts_source="given")
    for column in figures:
        value = sheet.number(line, column, cells.get(column, ""), whole=column != "seconds")
        if value is not None and (value < 0 or (value == 0 and column in ("seconds", "threads"))):
            raise sheet.problem(line, f"{column} must be greater than zero, not {value:g}")
        setattr(draft, column, value)
    if not name or not (
        draft.flops or draft.bytes or draft.seconds or draft.bytes_llc or draft.bytes_l1
    ):
        raise sheet.problem(line, "the row has no figures" if name else "the name is empty")
    if isinstance(draft.threads, float):
        raise sheet.problem(line, f"threads must be a whole number, not {draft.threads:g}")
    try:
        draft.dtype = dtype_name(cells["dtype"]) if cells.get("dtype") else None
    except ValueError as error:
        raise sheet.problem(line, str(error)) from None
    return draft


def _sums_up(draft: Any, above: list[Any]) -> bool:
    averaged = _SUMMARIES.get(draft.kernel.lower().rstrip(":"))
    if averaged is None or not 2 <= len(above) <= 10_000:
        return False
    given = {name: value for name in _NEEDED if (value := getattr(draft, name)) is not None}
    totals = {name: sum(getattr(row, name) or 0 for row in above) for name in given}
    times = len(above) if averaged else 1
    return all(math.isclose(given[name] * times, totals[name], rel_tol=0.01) for name in given)
