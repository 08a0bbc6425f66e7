"""What follows from a row's counts, its time and its roofs."""

from collections.abc import Mapping
from typing import Any

from ..model.roofline import lowest_roof
from .row import Draft, Row, frozen, values_of


def with_rates(row: Row) -> Row:
    return frozen(fill_rates(Draft(*values_of(row))))


def with_roofs(
    row: Row, source: str, peak: float | None, bandwidths: Mapping[str, float | None]
) -> Row:
    """Score a row against a peak in GFLOPS, and GB/s for any of L1, LLC and memory."""
    return frozen(fill_scores(Draft(*values_of(row)), source, peak, bandwidths))


def fill_rates(draft: Any) -> Any:
    flops, seconds = draft.flops, draft.seconds
    counted = flops is not None
    draft.oi = flops / draft.bytes if counted and draft.bytes else None
    draft.oi_l1 = flops / draft.bytes_l1 if counted and draft.bytes_l1 else None
    draft.oi_llc = flops / draft.bytes_llc if counted and draft.bytes_llc else None
    draft.gflops = flops / seconds / 1e9 if counted and seconds else None
    draft.gbs = draft.bytes / seconds / 1e9 if draft.bytes is not None and seconds else None
    return draft


def fill_scores(
    draft: Any, source: str, peak: float | None, bandwidths: Mapping[str, float | None]
) -> Any:
    draft.roof_source = draft.peak_source = draft.bandwidth_source = source
    draft.peak_gflops, draft.bandwidth_gbs = peak, bandwidths.get("memory")
    draft.bandwidth_llc_gbs, draft.bandwidth_l1_gbs = bandwidths.get("LLC"), bandwidths.get("L1")
    # The bound is the lowest of all the roofs, but the classic roofline has memory's alone.
    lowest = classic = lowest_roof(draft.flops, peak, {"memory": draft.bytes}, bandwidths)
    if draft.bytes_l1 or draft.bytes_llc:
        traffic = {"L1": draft.bytes_l1, "LLC": draft.bytes_llc, "memory": draft.bytes}
        lowest = lowest_roof(draft.flops, peak, traffic, bandwidths)
    draft.bound = lowest and lowest.bound
    draft.roofline_gflops = classic and classic.gflops
    draft.percent_of_roofline = classic and classic.percent(draft.seconds)
    return draft
