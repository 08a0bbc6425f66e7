"""A foreign file's rows, completed with what the user knows, and scored."""

import hashlib
import inspect
import math
import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from operator import attrgetter
from typing import Any

from .. import model
from ..base.notices import warn
from ..base.quantities import positive, whole
from ..model.dtypes import dtype_name
from ..model.presets import Preset, load_preset
from ..results.files.loading import without_collection
from ..results.row import Row, frozen
from ..results.scores import fill_rates, fill_scores
from .formats import read_profile
from .launches import Profile
from .selection import select, sum_by_kernel

Presets = Callable[[int | None], Preset | None]  # a device's roofs, for a row's threads
_DERIVED = attrgetter(
    "gflops", "gbs", "oi", "oi_l1", "oi_llc", "peak_gflops", "percent_of_roofline"
)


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
    with without_collection():
        profile = read_profile(paths, sve_bits)
        # The same profile imported twice is still one run.
        figures = repr([(draft.kernel, draft.seconds, draft.bytes) for draft in profile.drafts])
        run_id = "p" + hashlib.sha256(figures.encode(errors="replace")).hexdigest()[:11]
        select(profile, set(_listed(launch)), kernel, path)
        _give_flops(profile, [_count("flops", value) for value in _listed(flops)])
        if sum:
            sum_by_kernel(profile)
        _give_bytes(profile, [_count("bytes", value) for value in _listed(bytes)])
        usual, team = dtype and dtype_name(dtype), threads and whole("`threads`", threads)
        for draft in profile.drafts:
            # So far, a reader has numbered the repeats of a region there.
            draft.run_id = f"{run_id}-{draft.run_id + 1}" if draft.run_id else run_id
            draft.dtype, draft.threads = draft.dtype or usual, team or draft.threads
            fill_rates(draft)
        inspect.signature(model.roofs).bind(**roofs)  # a misspelt argument must not pass unseen
        if preset is not None or roofs.get("peak_tflops") or roofs.get("bw_mem_gbs"):
            named = (
                partial(load_preset, preset) if isinstance(preset, (str, os.PathLike)) else preset
            )
            _score(profile, cache(named or (lambda threads: None)), roofs)
        for draft in profile.drafts:
            if math.inf in _DERIVED(draft):
                raise ValueError(
                    f"{path}: a rate of {draft.kernel:.60} is infinite; check the units"
                )
        return list(map(frozen, profile.drafts))


def _listed(values: Any) -> list[Any]:
    return [] if values is None else list(values) if isinstance(values, Iterable) else [values]


def _count(name: str, value: float) -> float:
    return 0 if value == 0 else positive(name, value)


def _give_flops(profile: Profile, given: list[float]) -> None:
    lacking = [draft for draft in profile.drafts if draft.flops is None]
    tensor = [draft for draft in lacking if profile.units.get(id(draft)) == "matrix"]
    if given and not lacking:
        raise ValueError("`flops` is for launches without a count, and every launch here has one")
    # Between tensor launches lie others, which set up their data and do none of that work.
    takers = tensor if tensor and len(given) in (1, len(tensor)) else lacking
    if len(given) not in (0, 1, len(takers)):
        raise ValueError(
            f"`flops` has {len(given)} values, but {len(lacking)} launches lack a count"
            + f", {len(tensor)} of them on tensor cores" * bool(tensor)
        )
    if len(given) == 1 and len({draft.kernel for draft in takers}) > 1:
        warn("one `flops` value went to different kernels; give one each, or pick with `kernel`")
    if tensor and not given:
        warn(
            f"launch {', '.join(str(draft.launch) for draft in tensor[:10])} ran on tensor cores,"
            " which the scalar counters do not see. Collect the metrics sm__ops_path_tensor_*, or"
            " give the count with `flops`, and the type with `dtype`"
        )
    elif lacking and not given:
        warn(f"{len(lacking)} row(s) have no flop count; give it with `flops`")
    for draft, count in zip(takers, given * len(takers) if len(given) == 1 else given):
        draft.flops, draft.counts_source = count, "given"


def _give_bytes(profile: Profile, given: list[float]) -> None:
    lacking = [draft for draft in profile.drafts if draft.bytes is None]
    if given and len(given) != len(lacking):
        raise ValueError(
            f"`bytes` takes a value for each row without DRAM traffic, and there are {len(lacking)}"
            + "; `sum` makes one row of a kernel's" * (len(lacking) > len(given))
        )
    for draft, count in zip(lacking, given):
        draft.bytes, draft.counts_source = count, "given"


def _score(profile: Profile, presets: Presets, overrides: dict[str, Any]) -> None:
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

    assumed = set()
    for draft in profile.drafts:
        unit = profile.units.get(id(draft))
        dtype = (draft.dtype or ("fp16" if unit == "matrix" else "fp64")) if draft.flops else None
        if dtype != draft.dtype and dtype and not overrides.get("peak_tflops"):
            assumed.add(dtype)
        found, has_peak = roofs(draft.threads, dtype, unit)
        peak = 1e3 * found.peak_tflops if has_peak else None
        fill_scores(draft, found.name, peak, found.bandwidth_gbs)
        draft.doubt = draft.doubt or found.doubt
    if assumed:
        warn(f"rows without a dtype are scored as {', '.join(assumed)}; see `dtype`")
    if any((draft.percent_of_roofline or 0) > 100 for draft in profile.drafts):
        warn("a row is above its roofline; check the preset, the dtype and the counts")
