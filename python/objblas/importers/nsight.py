"""Nsight Compute's CSV export, long or wide: from counters to a row for each launch."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from typing import Any

from ..model.notices import note, warn
from ..results.cells import unguard
from ..results.row import Draft
from ..results.sheet import Sheet, find_sheet
from .profile import Profile

_TENSOR = "sm__inst_executed_pipe_tensor.sum"
_CYCLES, _CLOCK = "sm__cycles_elapsed.avg", "sm__cycles_elapsed.avg.per_second"
_DURATION = "gpu__time_duration.sum"
_BYTES = {
    "bytes": "dram__bytes.sum",
    "bytes_llc": "lts__t_bytes.sum",
    "bytes_l1": "l1tex__t_bytes.sum",
}
_DRAM_HALVES = ("dram__bytes_read.sum", "dram__bytes_write.sum")
# Each precision's scalar counters.
_FLOPS = {
    dtype: [f"sm__sass_thread_inst_executed_op_{x}{op}_pred_on.sum" for op in ("add", "mul", "fma")]
    for x, dtype in (("d", "fp64"), ("f", "fp32"), ("h", "fp16"))
}
_SCALAR = [metric for metrics in _FLOPS.values() for metric in metrics]
METRICS = (_DURATION, *_BYTES.values(), _TENSOR, *_SCALAR)
_ALL_METRICS = set(METRICS)
_KNOWN = {*METRICS, *_DRAM_HALVES, _CYCLES, _CLOCK}
# The same counts summed over sub-partitions, and the time as the details page names it.
_ALIASES = {name.replace("sm__", "smsp__"): name for name in (*_SCALAR, _TENSOR)}
_ALIASES["duration"] = _DURATION
_NUMBER = re.compile(r"[\d.,]+")

_LARGE = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SMALL = {"": 1.0, "m": 1e-3, "u": 1e-6, "\u00b5": 1e-6, "n": 1e-9}
_SECONDS = {prefix + base: size for prefix, size in _SMALL.items() for base in ("s", "second")}
_HERTZ = {
    **{f"{prefix}hz": float(size) for prefix, size in _LARGE.items()},
    **{f"cycle/{name}": 1 / size for name, size in _SECONDS.items()},
}
_COUNTS = {
    prefix + base: size
    for prefix, size in _LARGE.items()
    for base in ("byte", "b", "inst", "cycle")
}


@dataclass(slots=True)
class _Launch:
    name: str
    number: int | None
    counters: dict[str, float] = field(default_factory=dict)
    failed: bool = False


def read(text: str, path: object) -> Profile | None:
    sheet = find_sheet(text, path, lambda names: names >= {"id", "kernel_name"}, "kernel")
    launches = _collect(sheet) if sheet else []
    failed = [launch for launch in launches if launch.failed and not launch.counters]
    if len(failed) == len(launches):
        _raise_if_failed(text, path)
        if launches:
            raise ValueError(f"{path}: the profile failed: every value is nan")
        return Profile([]) if sheet else None
    if failed:
        numbers = ", ".join(str(launch.number) for launch in failed[:10])
        warn(f"the profile failed for launch {numbers}; left out")
    good = [launch for launch in launches if launch.counters or not launch.failed]
    drafts = list(map(_draft, good))
    missing = {name: None for pair in zip(good, drafts) for name in _missing(*pair)}
    if missing:
        warn(f"missing counters, whose values are left empty: {', '.join(missing)}")
        note(f"Collect them with:  ncu --csv --metrics {','.join(METRICS)} ./your-program")
    return Profile(drafts, {launch.number for launch in good if launch.counters.get(_TENSOR)})


def _raise_if_failed(text: str, path: object) -> None:
    errors = re.findall(
        r"==(?:ERROR|WARNING(?=== No kernels))== *([^\r\n\"]*)", text, re.IGNORECASE
    )
    if errors:
        said = "; ".join(error.strip(",;\t ") for error in errors[:3])
        raise ValueError(f"{path}: the profile failed: {said}")


def _collect(sheet: Sheet) -> list[_Launch]:
    sheet.learn_marks(text for *_, readings in _readings(sheet) for *_, text in readings)
    launches: dict[tuple[str, ...], _Launch] = {}
    for line, cells, readings in _readings(sheet):
        key = (cells.get("process_id", ""), cells["id"], cells["kernel_name"])
        if key not in launches:
            number = sheet.number(line, "ID", cells["id"], whole=True)
            launches[key] = _Launch(unguard(key[2]), None if number is None else int(number))
        launch = launches[key]
        for name, unit, text in readings:
            metric, scale = _meaning(name, unit)
            if not metric:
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


@lru_cache(maxsize=4096)
def _meaning(name: str, unit: str) -> tuple[str | None, float | None]:
    """Our name for a metric that we use, and the size of its unit."""
    metric = _ALIASES.get(name, name)
    scales: Mapping[str, float] = {_DURATION: _SECONDS, _CLOCK: _HERTZ}.get(metric, _COUNTS)
    return metric if metric in _KNOWN else None, scales.get(unit)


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


def _draft(launch: _Launch) -> Any:
    counters = launch.counters
    draft = Draft(kernel=launch.name, launch=launch.number, counts_source="counters")
    for column, metric in _BYTES.items():
        setattr(draft, column, counters.get(metric))
    if draft.bytes is None and all(half in counters for half in _DRAM_HALVES):
        draft.bytes = sum(counters[half] for half in _DRAM_HALVES)
    draft.seconds = counters.get(_DURATION)
    if draft.seconds is None and _CYCLES in counters and counters.get(_CLOCK):
        draft.seconds = counters[_CYCLES] / counters[_CLOCK]

    # A precision counts only with all three of its counters, and half a precision spoils the sum.
    flops, seen = {}, 0
    for dtype, (add, multiply, fused) in _FLOPS.items():
        found = (counters.get(add), counters.get(multiply), counters.get(fused))
        seen += 3 - found.count(None)
        if None not in found:
            flops[dtype] = round(counters[add] + counters[multiply] + 2 * counters[fused])
    total = sum(flops.values())
    if seen == 3 * len(flops) and (total or len(flops) == 3) and not counters.get(_TENSOR):
        draft.flops, draft.dtype = total, max(flops, key=flops.__getitem__) if total else None
        draft.flops_fp64, draft.flops_fp32 = flops.get("fp64"), flops.get("fp32")
    return draft


def _missing(launch: _Launch, draft: Any) -> list[str]:
    if launch.counters.keys() >= _ALL_METRICS:
        return []
    found_otherwise = {_DURATION: draft.seconds, _BYTES["bytes"]: draft.bytes}
    return [
        name
        for name in METRICS
        if name not in launch.counters and found_otherwise.get(name) is None
    ]
