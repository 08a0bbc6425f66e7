"""Roofs that other tools measured, as a preset's document."""

from __future__ import annotations

import re
from typing import Any

from ..base.sheets import find_sheet

# rocprof-compute's columns, in GB/s and in billions of operations a second.
_AMD_LEVELS = {"hbmbw": "memory", "l2bw": "llc", "l1bw": "l1"}
_AMD_PEAK = re.compile(r"(mfma|)_?(fp?(?:8|16|32|64)|bf16|i8)(?:flops|ops)")


def from_ert(document: dict[str, Any]) -> dict[str, Any]:
    """The Empirical Roofline Tool's JSON. Of several ceilings for one precision, the highest."""
    try:
        levels, ceilings = (
            {str(name): float(rate) for name, rate in document["empirical"][key]["data"]}
            for key in ("gbytes", "gflops")
        )
    except (KeyError, TypeError, ValueError):
        raise ValueError("ERT's empirical roofs must be lists of names and rates") from None
    peaks: dict[str, float] = {}
    for name, rate in ceilings.items():
        # ERT names no precision when it ran its default, which is double.
        dtype = next(iter(re.findall(r"fp(?:16|32|64)", name.lower())), "fp64")
        peaks[dtype] = max(peaks.get(dtype, 0), rate / 1e3)
    caches = sorted(name for name in levels if re.fullmatch(r"L\d", name))
    memory = [rate for name, rate in levels.items() if name not in caches]
    return {
        "description": "roofs from the Empirical Roofline Tool",
        "peak_tflops": {dtype: {"vector": peak} for dtype, peak in peaks.items()},
        "bandwidth_gbs": {
            "memory": levels.get("DRAM") or min(memory, default=None),
            "llc": levels[caches[-1]] if caches and caches[-1] != "L1" else None,
            "l2": levels.get("L2"),
            "l1": levels.get("L1"),
        },
        "sources": ["Measured by the Empirical Roofline Tool."],
    }


def from_rocprof(text: str, path: object) -> dict[str, Any] | None:
    """rocprof-compute's roofline.csv, for its first device. None if the text is not one."""
    sheet = find_sheet(text, path, lambda names: "hbmbw" in names, "hbmbw")
    if sheet is None:
        return None
    line, cells = next(sheet.records(ragged=True), (0, {}))
    if set(sheet.columns) - {"", *cells}:
        raise ValueError(f"{path}: its first device's row is missing, or cut short")
    sheet.learn_decimal_mark(cells.values())
    peaks: dict[str, dict[str, float]] = {}
    levels = {}
    for name, cell in cells.items():
        peak = _AMD_PEAK.fullmatch(name)
        rate = sheet.number(line, name, cell) if peak or name in _AMD_LEVELS else 0
        if rate and peak:  # zero stands for what this GPU cannot do
            dtype = re.sub(r"^f(?=\d)", "fp", peak[2]).replace("i8", "int8")
            peaks.setdefault(dtype, {})["matrix" if peak[1] else "vector"] = rate / 1e3
        elif rate:
            levels[_AMD_LEVELS[name]] = rate
    return {
        "description": "roofs from rocprof-compute",
        "vendor": "amd",
        "peak_tflops": peaks,
        "bandwidth_gbs": levels,
        "sources": ["Measured by rocprof-compute, on the first device of the file."],
    }
