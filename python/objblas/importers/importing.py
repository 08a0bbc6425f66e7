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
from ..model.names import dtype_name
from ..model.notices import warn
from ..model.presets import Preset, load_preset
from ..model.quantities import positive
from ..results.loading import without_collection
from ..results.row import Row, frozen
from ..results.scores import fill_rates, fill_scores
from .formats import read_profile
from .profile import Profile

Presets = Callable[[int | None], Preset | None]  # a device's roofs, for a row's threads
_DERIVED = attrgetter(
    "gflops", "gbs", "oi", "oi_l1", "oi_llc", "peak_gflops", "percent_of_roofline"
)


def import_rows(
    path: str | os.PathLike[str],
    *,
    preset: str | os.PathLike[str] | Presets | None = None,
    flops: float | Iterable[float] | None = None,
    dtype: str | None = None,
    launch: int | Iterable[int] | None = None,
    **roofs: Any,
) -> list[Row]:
    """The rows of a profiler's file or a plain table, as `objblas import` gives them.

    `flops` and `dtype` are for the rows that lack them, and `launch` picks some out. `preset` and
    `roofs` are the arguments of `objblas.model.roofs`; without either, the rows are not scored.
    """
    with without_collection():
        profile = read_profile(path)
        # The same profile imported twice is still one run.
        figures = repr([(draft.kernel, draft.seconds, draft.bytes) for draft in profile.drafts])
        run_id = "p" + hashlib.sha256(figures.encode(errors="replace")).hexdigest()[:11]
        _select(profile, set(_listed(launch)), path)
        _give_flops(profile, [_count(value) for value in _listed(flops)])
        usual = dtype and dtype_name(dtype)
        for draft in profile.drafts:
            draft.run_id, draft.dtype = run_id, draft.dtype or usual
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


def _count(flops: float) -> float:
    return 0 if flops == 0 else positive("flops", flops)


def _select(profile: Profile, launches: set[int], path: object) -> None:
    unknown = launches - {draft.launch for draft in profile.drafts}
    if unknown:
        raise ValueError(f"{path} has no launch {min(unknown)}")
    if launches:
        profile.drafts = [draft for draft in profile.drafts if draft.launch in launches]


def _give_flops(profile: Profile, given: list[float]) -> None:
    lacking = [draft for draft in profile.drafts if draft.flops is None]
    if given and not lacking:
        raise ValueError("`flops` is for launches without a count, and every launch here has one")
    if len(given) not in (0, 1, len(lacking)):
        raise ValueError(
            f"`flops` has {len(given)} values, but {len(lacking)} launches lack a count"
        )
    if len(given) == 1 and len({draft.kernel for draft in lacking}) > 1:
        warn("one `flops` value went to different kernels; give one each, or `launch`")
    tensor = [str(draft.launch) for draft in lacking if draft.launch in profile.on_tensor_cores]
    if tensor and not given:
        warn(
            f"launch {', '.join(tensor[:10])} ran on tensor cores, which the scalar counters do not"
            " see; give the count with `flops`, and the type with `dtype`"
        )
    elif lacking and not given:
        warn(f"{len(lacking)} rows have no flop count; give it with `flops`")
    for draft, count in zip(lacking, given * len(lacking) if len(given) == 1 else given):
        draft.flops, draft.counts_source = count, "given"


def _score(profile: Profile, presets: Presets, overrides: dict[str, Any]) -> None:
    @cache
    def roofs(threads: int | None, dtype: str | None, tensor: bool) -> model.Roofs:
        preset, given = presets(threads), dict(overrides)
        if dtype is None:  # no flops, so any peak will do
            return model.roofs(preset, **{**given, "peak_tflops": 1})
        # Only work that is known to have run on the matrix unit could have reached its peak.
        if preset and not tensor and "vector" in preset.peak_tflops.get(dtype, {}):
            given["unit"] = given.get("unit") or "vector"
        return model.roofs(preset, dtype, **given)

    assumed = set()
    for draft in profile.drafts:
        tensor = draft.launch in profile.on_tensor_cores
        dtype = (draft.dtype or ("fp16" if tensor else "fp64")) if draft.flops else None
        if dtype != draft.dtype and dtype and not overrides.get("peak_tflops"):
            assumed.add(dtype)
        found = roofs(draft.threads, dtype, tensor)
        fill_scores(
            draft, found.name, 1e3 * found.peak_tflops if dtype else None, found.bandwidth_gbs
        )
        draft.doubt = draft.doubt or found.doubt
    if assumed:
        warn(f"rows without a dtype are scored as {', '.join(assumed)}; see `dtype`")
    if any((draft.percent_of_roofline or 0) > 100 for draft in profile.drafts):
        warn("a row is above its roofline; check the preset, the dtype and the counts")
