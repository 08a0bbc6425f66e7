"""Reading other people's measurements: Nsight Compute's CSV, and a plain table of counts."""

import os
from dataclasses import dataclass, field

from ..model.documents import read_document
from ..model.names import dtype_name
from .layouts import unguard
from .nsight import is_nsight_header, read_launches, report_failure
from .row import Row
from .sheet import Sheet, find_sheet

_PLAIN = ("flops", "bytes", "seconds")


@dataclass
class Profile:
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    on_tensor_cores: set[int | None] = field(default_factory=set)  # launch numbers
    missing_metrics: bool = False


def read_profile(path: str | os.PathLike[str]) -> Profile:
    text = read_document(path)
    sheet = find_sheet(text, path, lambda names: is_nsight_header(names) or _is_plain(names))
    if sheet is None:
        report_failure(text, path)
        raise ValueError(
            f"{path}: found no header of `ncu --csv`, nor the columns name, flops, bytes, seconds"
        )
    if _is_plain(set(sheet.columns)):
        profile = Profile(_plain_rows(sheet))
    else:
        profile = Profile(*read_launches(sheet, text))
    if not profile.rows:
        raise ValueError(f"{path} has a header but no rows")
    return profile


def _is_plain(names: set[str]) -> bool:
    return names >= set(_PLAIN) and bool(names & {"name", "kernel"})


def _plain_rows(sheet: Sheet) -> list[Row]:
    sheet.learn_marks(cells.get(name, "") for _, cells in sheet.records() for name in _PLAIN)
    rows = []
    for line, cells in sheet.records():
        values = {}
        for column in (*_PLAIN, "bytes_llc", "bytes_l1"):
            value = sheet.number(line, column, cells.get(column, ""), whole=column != "seconds")
            if value is not None and (value < 0 or (value == 0 and column == "seconds")):
                raise sheet.problem(line, f"{column} must be greater than zero, not {value:g}")
            values[column] = value
        name = cells.get("name") or cells.get("kernel")
        if not name or not any(values.values()):
            raise sheet.problem(line, "the row has no figures" if name else "the name is empty")
        try:
            dtype = dtype_name(cells["dtype"]) if cells.get("dtype") else None
        except ValueError as error:
            raise sheet.problem(line, str(error)) from None
        rows.append(Row(kernel=unguard(name), dtype=dtype, **values))  # type: ignore[arg-type]
    return rows
