"""What a format's reader hands back, and what the table of formats holds of each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..base.notices import note, warn


@dataclass
class Profile:
    drafts: list[Any]  # of rows, with their counts and times
    # By a draft's id: whether its work ran on the matrix or the vector unit, where counters say.
    units: dict[int, str] = field(default_factory=dict)


class Format(NamedTuple):
    """Reading has two steps, since the counters of one row may be spread over several files."""

    description: str
    read: Callable[[str, object], list[Any] | None]  # of a text and its path; None if not its own
    finish: Callable[[list[Any], int | None], Profile]  # of all that was read, and `sve_bits`


def give_flops(draft: Any, by_dtype: dict[str | None, float]) -> None:
    """The dtype is that of most of the flops. The key None holds those of no stated precision."""
    draft.flops = sum(by_dtype.values())
    draft.dtype = max(by_dtype, key=by_dtype.__getitem__) if draft.flops else None
    if not by_dtype.get(None):
        draft.flops_fp64, draft.flops_fp32 = by_dtype.get("fp64"), by_dtype.get("fp32")


def warn_about_missing_counters(missing: Iterable[str], command: str) -> None:
    if names := ", ".join(dict.fromkeys(missing)):
        warn(f"missing counters, whose values are left empty: {names}")
        note(f"Collect them with:  {command}")
