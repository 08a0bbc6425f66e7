"""A foreign file's rows, completed with what the user knows, and scored."""

import hashlib
import inspect
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import Any

from .. import model
from ..base.formatting import counted
from ..base.garbage import without_garbage_collection
from ..base.notices import warn
from ..base.quantities import positive, whole
from ..base.text import joined
from ..model.dtypes import STORED_BYTES, dtype_name
from ..model.levels import Level
from ..model.presets import Preset, load_preset
from ..results.measurement import Measurement
from ..results.row import Row
from ..results.scores import roofline_scores
from .formats import read_launches
from .launches import Launch
from .selection import select, sum_by_kernel

Presets = Callable[[int | None], Preset | None]  # a device's roofs, for a row's threads
_NO_TOTALS: dict[str, Any] = dict.fromkeys(
    (
        "seconds",
        "flops",
        "flops_fp64",
        "flops_fp32",
        "flops_fp16",
        *(x.column("bytes{}") for x in Level),
    )
)
_DERIVED = attrgetter("gflops", "gbs", "oi", "oi_l1", "oi_l2", "oi_llc", "percent_of_roofline")


def import_rows(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    preset: str | os.PathLike[str] | Presets | None = None,
    flops: float | Iterable[float] | None = None,
    dtype: str | None = None,
    launch: int | Iterable[int] | None = None,
    kernel: str | None = None,
    sum: bool = False,
    threads: int | None = None,
    bytes: float | Iterable[float] | None = None,
    sve_bits: int | None = None,
    **roofs: Any,
) -> list[Row]:
    """The rows of one or several profilers' files or plain tables, as `objblas import` gives them.

    `flops`, `bytes` and `dtype` are for the rows that lack them, and `threads` is for all. `launch`
    and `kernel` pick some out, and `sum` adds up each kernel's launches. `preset` and `roofs` are
    the arguments of `objblas.model.roofs`; without either, the rows are not scored.
    """
    paths = [path] if isinstance(path, (str, os.PathLike)) else list(path)
    path = ", ".join(map(str, paths))
    if not paths:
        raise ValueError("there is no file to import")
    if sve_bits is not None and whole("`sve_bits`", sve_bits, 2048) % 128:
        raise ValueError(f"`sve_bits` must be a multiple of 128, not {sve_bits}")
    inspect.signature(model.roofs).bind(**roofs)  # a misspelt argument must not pass unseen
    with without_garbage_collection():
        launches = read_launches(paths, sve_bits)
        # The same profile imported twice is still one run.
        figures = repr([(x.kernel, x.seconds, x.traffic.get(Level.DRAM)) for x in launches])
        run_id = "p" + hashlib.sha256(figures.encode(errors="replace")).hexdigest()[:11]
        launches = select(launches, set(_listed(launch)), kernel, path)
        _give_flops(launches, [_count("flops", value) for value in _listed(flops)])
        if (sum or flops is not None or bytes is not None) and any(
            x.has_only_rates for x in launches
        ):
            raise ValueError(
                f"{path} has rates but no durations, so `sum`, `flops` and `bytes` cannot apply"
            )
        launches = sum_by_kernel(launches) if sum else launches
        _give_bytes(launches, [_count("bytes", value) for value in _listed(bytes)])
        usual, team = (
            dtype and dtype_name(dtype, STORED_BYTES),
            threads and whole("`threads`", threads),
        )
        for each in launches:
            each.stated_dtype, each.threads = each.stated_dtype or usual, team or each.threads
        measurements = (each.measurement(run_id) for each in launches)
        if preset is not None or roofs.get("peak_tflops") or roofs.get("bw_mem_gbs"):
            named = (
                partial(load_preset, preset) if isinstance(preset, (str, os.PathLike)) else preset
            )
            rows = _scored(zip(launches, measurements), cache(named or (lambda _: None)), roofs)
        else:
            rows = [each.row() for each in measurements]
    for row in rows:
        if math.inf in (*_DERIVED(row), row.peak_gflops):
            raise ValueError(f"{path}: a rate of {row.kernel:.60} is infinite; check the units")
    return [
        replace(row, **_NO_TOTALS) if x.has_only_rates else row for x, row in zip(launches, rows)
    ]


def _listed(values: Any) -> list[Any]:
    return [] if values is None else list(values) if isinstance(values, Iterable) else [values]


def _count(name: str, value: float) -> float:
    return 0 if value == 0 else positive(name, value)


def _give_flops(launches: list[Launch], given: list[float]) -> None:
    lacking = [launch for launch in launches if not launch.flops]
    tensor = [launch for launch in lacking if launch.unit == "matrix"]
    if given and not lacking:
        raise ValueError("`flops` is for launches without a count, and every launch here has one")
    # Between tensor launches lie others, which set up their data and do none of that work.
    takers = tensor if tensor and len(given) in (1, len(tensor)) else lacking
    if len(given) not in (0, 1, len(takers)):
        cause = f"`flops` has {len(given)} values, but {len(lacking)} launches lack a count"
        raise ValueError(joined(", ", cause, tensor and f"{len(tensor)} of them on tensor cores"))
    if len(given) == 1 and len({launch.kernel for launch in takers}) > 1:
        warn("one `flops` value went to different kernels; give one each, or pick with `kernel`")
    if tensor and not given:
        warn(
            f"launch {', '.join(str(launch.number) for launch in tensor[:10])} ran on tensor cores,"
            " which the scalar counters do not see. Collect the metrics sm__ops_path_tensor_*, or"
            " give the count with `flops`, and the type with `dtype`"
        )
    elif lacking and not given:
        warn(f"there is no flop count for {counted(len(lacking), 'row')}; give it with `flops`")
    for launch, count in zip(takers, given * len(takers) if len(given) == 1 else given):
        launch.flops, launch.counts_source = {None: count}, "given"


def _give_bytes(launches: list[Launch], given: list[float]) -> None:
    lacking = [launch for launch in launches if Level.DRAM not in launch.traffic]
    if given and len(given) != len(lacking):
        cause = (
            f"`bytes` takes a value for each row without DRAM traffic, and there are {len(lacking)}"
        )
        hint = len(lacking) > len(given) and "`sum` makes one row of a kernel's launches"
        raise ValueError(joined("; ", cause, hint))
    for launch, count in zip(lacking, given):
        launch.traffic[Level.DRAM], launch.counts_source = count, "given"


def _scored(
    launches: Iterable[tuple[Launch, Measurement]], presets: Presets, overrides: dict[str, Any]
) -> list[Row]:
    @cache
    def roofs(threads: int | None, dtype: str | None, unit: str | None) -> tuple[model.Roofs, bool]:
        """And whether its peak applies."""
        preset, given = presets(threads), dict(overrides)
        peaks = preset.peak_tflops.get(dtype or "", {}) if preset else {}
        # A table's wide types are taken for vector work, and its narrow ones for matrix work.
        wanted = unit or ("vector" if dtype in ("fp64", "fp32") and "vector" in peaks else None)
        unknown = bool(peaks) and wanted not in (None, *peaks)
        if preset and unknown and not (given.get("peak_tflops") or given.get("unit")):
            warn(f"{preset.name} has no {dtype} {wanted} peak; give it with `peak_tflops`")
            dtype = None
        if dtype is None:  # then only the bandwidths count
            return model.roofs(preset, **{**given, "peak_tflops": 1}), False
        return model.roofs(preset, dtype, **{**given, "unit": given.get("unit") or wanted}), True

    assumed, rows = set(), []
    for launch, each in launches:
        stated, usual = each.configuration.dtype, "fp16" if launch.unit == "matrix" else "fp64"
        dtype = (stated or usual) if each.counts.flops else None
        if dtype and not stated and not overrides.get("peak_tflops"):
            assumed.add(dtype)
        found, has_peak = roofs(launch.threads, dtype, launch.unit)
        peak = 1e3 * found.peak_tflops if has_peak else None
        bandwidths = {**found.bandwidth_gbs, Level.L2: found.l2_gbs}
        each.scores = roofline_scores(each.counts, launch.seconds, peak, bandwidths, found.name)
        each.doubt = each.doubt or found.doubt
        rows.append(each.row())
    if assumed:
        warn(f"rows without a dtype are scored as {', '.join(assumed)}; see `dtype`")
    if any((row.percent_of_roofline or 0) > 100 for row in rows):
        warn("a row is above its roofline; check the preset, the dtype and the counts")
    return rows
