"""Finding one's kernel among many launches."""

import re
from collections import defaultdict
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from ..results.row import Draft
from .launches import Profile

_ADDED = (
    "seconds",
    "flops",
    "flops_fp64",
    "flops_fp32",
    "bytes",
    "bytes_llc",
    "bytes_l2",
    "bytes_l1",
)


def select(profile: Profile, launches: set[int], pattern: str | None, where: object) -> None:
    if unknown := launches - {draft.launch for draft in profile.drafts}:
        raise ValueError(f"{where} has no launch {min(unknown)}")
    if launches:
        profile.drafts = [draft for draft in profile.drafts if draft.launch in launches]
    if pattern is not None:
        names = {draft.kernel for draft in profile.drafts}
        if not (chosen := {name for name in names if _matches(name.lower(), pattern)}):
            some = "; ".join(sorted({f"{name:.50}" for name in names})[:5])
            raise ValueError(f"no kernel of {where} matches {pattern!r}. Among them are: {some}")
        profile.drafts = [draft for draft in profile.drafts if draft.kernel in chosen]


def _matches(name: str, pattern: str) -> bool:
    """C++ names are full of the signs that patterns use, so plain text matches too."""
    with suppress(re.error):
        if re.search(pattern, name, re.IGNORECASE):
            return True
    return pattern.lower() in name or fnmatchcase(name, f"*{pattern.lower()}*")


def sum_by_kernel(profile: Profile) -> None:
    """One row a kernel, the hottest first. A figure that one launch lacks is unknown for all."""
    kernels = defaultdict(list)
    for draft in profile.drafts:
        kernels[draft.kernel, draft.threads].append(draft)
    elapsed = sum(draft.seconds or 0 for draft in profile.drafts)
    sums = [_summed(launches, elapsed) for launches in kernels.values()]
    units = {
        id(whole): profile.units.get(id(max(launches, key=_flops)))
        for whole, launches in zip(sums, kernels.values())
    }
    profile.units = {key: unit for key, unit in units.items() if unit}
    profile.drafts = sorted(sums, key=lambda draft: -(draft.seconds or 0))


def _flops(draft: Any) -> float:
    return float(draft.flops or 0)


def _summed(launches: list[Any], elapsed: float) -> Any:
    lead = max(launches, key=_flops)
    whole = Draft(kernel=lead.kernel, launches=len(launches))
    for column in ("dtype", "threads", "cpu", "counts_source", "location"):
        setattr(whole, column, getattr(lead, column))
    for column in _ADDED:
        values = [getattr(draft, column) for draft in launches]
        setattr(whole, column, None if None in values else sum(values))
    whole.time_share = whole.seconds and whole.seconds / elapsed
    whole.doubt = next((draft.doubt for draft in launches if draft.doubt), None)
    return whole
