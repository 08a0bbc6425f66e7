"""Nsight Compute's --csv export, long or wide: from counters to a row for each launch."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from .layouts import unguard
from .row import Row
from .sheet import Sheet

_TENSOR = "sm__inst_executed_pipe_tensor.sum"
_CYCLES, _CLOCK = "sm__cycles_elapsed.avg", "sm__cycles_elapsed.avg.per_second"
_DURATION = "gpu__time_duration.sum"
_BYTES = {
    "bytes": "dram__bytes.sum",
    "bytes_llc": "lts__t_bytes.sum",
    "bytes_l1": "l1tex__t_bytes.sum",
}
_DRAM_HALVES = ("dram__bytes_read.sum", "dram__bytes_write.sum")
# Each scalar counter's precision, and the flops in one instruction.
_FLOPS = {
    f"sm__sass_thread_inst_executed_op_{letter}{operation}_pred_on.sum": (dtype, flops)
    for letter, dtype in (("d", "fp64"), ("f", "fp32"), ("h", "fp16"))
    for operation, flops in (("add", 1), ("mul", 1), ("fma", 2))
}
METRICS = (_DURATION, *_BYTES.values(), _TENSOR, *_FLOPS)
_KNOWN = {*METRICS, *_DRAM_HALVES, _CYCLES, _CLOCK}
# The same counts summed over sub-partitions, and the time as the details page names it.
_ALIASES = {name.replace("sm__", "smsp__"): name for name in (*_FLOPS, _TENSOR)}
_ALIASES["duration"] = _DURATION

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


@dataclass
class _Launch:
    name: str
    number: int | None
    counters: dict[str, float] = field(default_factory=dict)
    failed: bool = False


def is_nsight_header(names: set[str]) -> bool:
    return names >= {"id", "kernel_name"}


def report_failure(text: str, path: object) -> None:
    """Raise if the profiler said that it failed."""
    errors = re.findall(
        r"==(?:ERROR|WARNING(?=== No kernels))== *([^\r\n\"]*)", text, re.IGNORECASE
    )
    if errors:
        said = "; ".join(error.strip(",;\t ") for error in errors[:3])
        raise ValueError(f"{path}: the profile failed: {said}")


def read_launches(sheet: Sheet, text: str) -> tuple[list[Row], list[str], set[int | None], bool]:
    """Rows, notes, the launches that used tensor cores, and whether counters are missing."""
    launches = _collect(sheet)
    good = [launch for launch in launches if launch.counters or not launch.failed]
    if not good:
        report_failure(text, sheet.path)
        if launches:
            raise ValueError(f"{sheet.path}: the profile failed: every value is nan")
    notes = []
    if len(good) < len(launches):
        failed = [
            str(launch.number) for launch in launches if launch.failed and not launch.counters
        ]
        notes.append(f"the profile failed for launch {', '.join(failed[:10])}; left out")
    rows = [_row(launch) for launch in good]
    missing = Counter(name for launch, row in zip(good, rows) for name in _missing(launch, row))
    if missing:
        notes.append(f"missing counters, whose values are left empty: {', '.join(missing)}")
    tensor = {launch.number for launch in good if launch.counters.get(_TENSOR)}
    return rows, notes, tensor, bool(missing)


def _collect(sheet: Sheet) -> list[_Launch]:
    sheet.learn_marks(value for *_, value in _readings(sheet))
    launches: dict[tuple[str, ...], _Launch] = {}
    for line, cells, metric, unit, text in _readings(sheet):
        key = (cells.get("process_id", ""), cells["id"], cells["kernel_name"])
        if key not in launches:
            number = sheet.number(line, "ID", cells["id"], whole=True)
            launches[key] = _Launch(unguard(key[2]), None if number is None else int(number))
        launch, metric = launches[key], _ALIASES.get(metric, metric)
        if metric not in _KNOWN:
            continue
        launch.failed |= "nan" in text.lower()
        whole = unit in ("byte", "inst")
        value = sheet.number(line, metric, text, whole)
        if value is None:
            continue
        scale = {_DURATION: _SECONDS, _CLOCK: _HERTZ}.get(metric, _COUNTS).get(unit)
        if scale is None:
            raise sheet.problem(line, f"{metric} has the unit {unit!r}, which is not one we know")
        if value < 0:
            raise sheet.problem(line, f"{metric} is negative")
        launch.counters.setdefault(metric, value * scale)
    return list(launches.values())


def _readings(sheet: Sheet) -> Iterator[tuple[int, dict[str, str], str, str, str]]:
    """Each line, its cells, and a metric's name, unit and value, in either form of the export."""
    long_form = "metric_name" in sheet.columns
    metrics = [name for name in sheet.columns if "__" in name]
    units: dict[str, str] = {}
    for line, cells in sheet.records(ragged=True):
        if not (cells.get("id") and cells.get("kernel_name")):
            # The wide form's row of units; or output that the program wrote in between.
            units = units or (cells if any(cells.get(name) for name in metrics) else {})
        elif not re.fullmatch(r"[\d.,]+", cells["id"]):
            continue
        elif long_form:
            if cells.get("metric_name") and "metric_value" not in cells:
                raise sheet.problem(line, "the row has no Metric Value; was it cut short?")
            name, unit = (cells.get(key, "").lower() for key in ("metric_name", "metric_unit"))
            yield line, cells, name, unit, cells.get("metric_value", "")
        else:
            for name in metrics or [""]:
                yield line, cells, name, units.get(name, "").lower(), cells.get(name, "")


def _row(launch: _Launch) -> Row:
    counters = launch.counters
    moved = {column: counters.get(metric) for column, metric in _BYTES.items()}
    if moved["bytes"] is None and all(half in counters for half in _DRAM_HALVES):
        moved["bytes"] = sum(counters[half] for half in _DRAM_HALVES)
    seconds = counters.get(_DURATION)
    if seconds is None and _CYCLES in counters and counters.get(_CLOCK):
        seconds = counters[_CYCLES] / counters[_CLOCK]

    # A precision counts only with all three of its counters, and half a precision spoils the sum.
    flops: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    for metric, (dtype, weight) in _FLOPS.items():
        if metric in counters:
            flops[dtype] += round(weight * counters[metric])
            seen[dtype] += 1
    total = sum(flops.values())
    countable = set(seen.values()) == {3} and (total > 0 or len(seen) == 3)
    countable = countable and not counters.get(_TENSOR)
    return Row(
        kernel=launch.name,
        launch=launch.number,
        dtype=flops.most_common(1)[0][0] if countable and total else None,
        flops=total if countable else None,
        seconds=seconds,
        **moved,  # type: ignore[arg-type]
    )


def _missing(launch: _Launch, row: Row) -> list[str]:
    found_otherwise = {_DURATION: row.seconds, _BYTES["bytes"]: row.bytes}
    return [
        name
        for name in METRICS
        if name not in launch.counters and found_otherwise.get(name) is None
    ]
