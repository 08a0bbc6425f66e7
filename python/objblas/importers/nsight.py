"""Nsight Compute's CSV export, long or wide: from counters to a row for each launch."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat

from ..base.notices import warn
from ..base.sheets import Sheet, find_sheet
from ..model.levels import Level
from ..results.files.cells import unguard
from .launches import Launch, warn_about_missing_counters
from .nsight_counts import (
    BYTES,
    DURATION,
    METRICS,
    SCALAR_METRICS,
    TENSOR,
    are_all_rates,
    meaning,
    totals,
    work,
)

_NUMBER = re.compile(r"[\d.,]+")
_COMMAND = f"ncu --csv --metrics {','.join(METRICS)} ./your-program"


@dataclass(slots=True)
class _LaunchCounters:
    name: str
    number: int | None
    capability: str
    counters: dict[str, float] = field(default_factory=dict)
    failed: bool = False


def read(text: str, path: object) -> list[_LaunchCounters] | None:
    sheet = find_sheet(text, path, lambda names: names >= {"id", "kernel_name"}, "kernel")
    launches = _collect(sheet) if sheet else []
    failed = [launch for launch in launches if launch.failed and not launch.counters]
    if len(failed) == len(launches):
        _raise_if_failed(text, path)
        if launches:
            raise ValueError(f"{path}: the profile failed: every value is nan")
        return [] if sheet else None
    if failed:
        numbers = ", ".join(str(launch.number) for launch in failed[:10])
        warn(f"the profile failed for launch {numbers}; left out")
    return [launch for launch in launches if launch.counters or not launch.failed]


def finish(found: list[_LaunchCounters], sve_bits: int | None) -> list[Launch]:
    launches, missing = [], dict[str, None]()
    for own in found:
        counts = totals(own.counters)
        if has_only_rates := DURATION not in counts and are_all_rates(own.counters):
            counts = totals(own.counters | {DURATION: 1})
            missing[DURATION] = None
        flops, unit, doubt = work(counts, own.name, own.capability)
        launch = Launch(
            own.name, own.number, counts.get(DURATION), flops, _traffic(counts), unit, doubt=doubt
        )
        launch.has_only_rates = has_only_rates
        launches.append(launch)
        missing |= dict.fromkeys(_missing(counts, launch))
    for doubt in dict.fromkeys(launch.doubt for launch in launches if launch.doubt):
        numbers = [str(launch.number) for launch in launches if launch.doubt == doubt]
        warn(f"launch {', '.join(numbers[:10])}: {doubt}")
    warn_about_missing_counters(missing, _COMMAND)
    return launches


def _raise_if_failed(text: str, path: object) -> None:
    errors = re.findall(
        r"==(?:ERROR|WARNING(?=== No kernels))== *([^\r\n\"]*)", text, re.IGNORECASE
    )
    if errors:
        said = "; ".join(error.strip(",;\t ") for error in errors[:3])
        raise ValueError(f"{path}: the profile failed: {said}")


def _collect(sheet: Sheet) -> list[_LaunchCounters]:
    sheet.learn_decimal_mark(text for *_, readings in _readings(sheet) for *_, text in readings)
    launches: dict[tuple[str, ...], _LaunchCounters] = {}
    for line, cells, readings in _readings(sheet):
        key = (cells.get("process_id", ""), cells["id"], cells["kernel_name"])
        if key not in launches:
            number = sheet.number(line, "ID", cells["id"], whole=True)
            capability = cells.get("cc", "").replace(",", ".")
            launches[key] = _LaunchCounters(
                unguard(key[2]), None if number is None else int(number), capability
            )
        launch = launches[key]
        for name, unit, text in readings:
            metric, scale = meaning(name, unit)
            if not metric or text == "no data":
                continue
            value = sheet.number(line, metric, text, unit in ("byte", "inst"))
            if value is None:
                launch.failed |= "nan" in text.lower()
            elif scale is None:
                raise sheet.problem(
                    line, f"{metric} has the unit {unit!r}, which is not one we know"
                )
            elif value < 0:
                raise sheet.problem(line, f"{metric} is negative")
            else:
                launch.counters.setdefault(metric, value * scale)
    return list(launches.values())


def _readings(sheet: Sheet) -> Iterator[tuple[int, dict[str, str], Iterable[tuple[str, str, str]]]]:
    """Each line, its cells, and its metrics' names, units and values, in either form of export."""
    long_form = "metric_name" in sheet.columns
    metrics, units = [name for name in sheet.columns if "__" in name], list[str]()
    for line, cells in sheet.records(ragged=True):
        if not (cells.get("id") and cells.get("kernel_name")):
            # The wide form's row of units; or output that the program wrote in between.
            if not any(units):
                units = [cells.get(name, "").lower() for name in metrics]
        elif not _NUMBER.fullmatch(cells["id"]):
            continue
        elif long_form:
            if cells.get("metric_name") and "metric_value" not in cells:
                raise sheet.problem(line, "the row has no Metric Value; was it cut short?")
            name, unit = (cells.get(key, "").lower() for key in ("metric_name", "metric_unit"))
            yield line, cells, [(name, unit, cells.get("metric_value", ""))]
        else:
            yield (
                line,
                cells,
                zip(metrics, units or repeat(""), map(cells.get, metrics, repeat(""))),
            )


def _traffic(counts: dict[str, float]) -> dict[Level, float]:
    return {
        level: round(sum(size * counts[name] for name, size in source.items()))
        for level, sources in BYTES.items()
        for source in reversed(sources)  # so that the best comes last, and stays
        if counts.keys() >= source.keys()
    }


def _missing(counts: dict[str, float], launch: Launch) -> list[str]:
    """What would fill the row's empty cells, or settle its doubt."""
    wanted = [next(iter(BYTES[level][0])) for level in BYTES if level not in launch.traffic]
    if launch.doubt or not launch.flops:
        wanted.append(TENSOR)
    scalar = SCALAR_METRICS if not launch.flops and launch.unit != "matrix" else []
    return [name for name in (*wanted, DURATION, *scalar) if name not in counts]
