"""A plain table of names, counts and times."""

import math

from ..base.notices import warn
from ..base.sheets import Sheet, find_sheet
from ..model.dtypes import STORED_BYTES, dtype_name
from ..model.levels import Level
from ..results.files.cells import unguard
from ..results.files.omissions import is_total
from .launches import Launch

_NEEDED = ("flops", "bytes", "seconds")
_LEVELS = {level.column("bytes{}"): level for level in Level}
_FIGURES = ("flops", "seconds", "threads", *_LEVELS)
_BASE_UNITS = {"", "-", "flop", "flops", "b", "byte", "bytes", "s", "sec", "second", "seconds"}
# Each is also a fine name for a kernel, so its figures must bear it out.
_SUMMARIES = {"sum": False, "all": False, "overall": False, "mean": True, "average": True}


def read(text: str, path: object) -> list[Launch] | None:
    sheet = find_sheet(
        text, path, lambda s: s >= set(_NEEDED) and bool(s & {"name", "kernel"}), "flops"
    )
    if sheet is None:
        return None
    records, figures = list(sheet.records()), [name for name in _FIGURES if name in sheet.columns]
    sheet.learn_decimal_mark(cells.get(name, "") for _, cells in records for name in figures)
    if records and all(
        records[0][1].get(name, "").strip("[]()").lower() in _BASE_UNITS for name in _NEEDED
    ):
        records = records[1:] if any(map(records[0][1].get, _NEEDED)) else records
    launches: list[Launch] = []
    for line, cells in records:
        name = cells.get("name") or cells.get("kernel") or ""
        if len(records) > 1 and is_total(name):
            warn(f"{path}, line {line}: {name} is taken for a row of totals, and left out")
        elif _sums_up(launch := _launch(sheet, line, name, cells, figures), launches):
            warn(f"{path}, line {line}: {name} sums up the rows above it, and is left out")
        else:
            launches.append(launch)
    return launches


def finish(launches: list[Launch], sve_bits: int | None) -> list[Launch]:
    return launches


def _launch(
    sheet: Sheet, line: int, name: str, cells: dict[str, str], figures: list[str]
) -> Launch:
    values = {}
    for column in figures:
        value = sheet.number(line, column, cells.get(column, ""), whole=column != "seconds")
        if value is not None and (value < 0 or (value == 0 and column in ("seconds", "threads"))):
            raise sheet.problem(line, f"{column} must be greater than zero, not {value:g}")
        if value is not None:
            values[column] = value
    if isinstance(threads := values.pop("threads", None), float):
        raise sheet.problem(line, f"threads must be a whole number, not {threads:g}")
    if not name or not any(values.values()):
        raise sheet.problem(line, "the row has no figures" if name else "the name is empty")
    launch = Launch(
        unguard(name), None, values.pop("seconds", None), threads=threads, counts_source="given"
    )
    launch.flops = {None: values.pop("flops")} if "flops" in values else {}
    launch.traffic = {_LEVELS[column]: moved for column, moved in values.items()}
    try:
        launch.stated_dtype = (
            dtype_name(cells["dtype"], STORED_BYTES) if cells.get("dtype") else None
        )
    except ValueError as error:
        raise sheet.problem(line, str(error)) from None
    return launch


def _sums_up(launch: Launch, above: list[Launch]) -> bool:
    averaged = _SUMMARIES.get(launch.kernel.lower().rstrip(":"))
    if averaged is None or not 2 <= len(above) <= 10_000:
        return False
    columns = zip(
        *((x.total_flops, x.traffic.get(Level.DRAM), x.seconds) for x in (launch, *above))
    )
    times = len(above) if averaged else 1
    return all(
        own is None or math.isclose(own * times, sum(filter(None, others)), rel_tol=0.01)
        for own, *others in columns
    )
