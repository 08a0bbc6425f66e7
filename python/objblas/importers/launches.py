"""What every format's reader hands back, and what the table of formats holds of each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..base.notices import note, warn
from ..model.levels import Level
from ..results.measurement import Measurement
from ..results.parts import Configuration, Origin, Timing, WorkCounts
from ..results.scores import level_columns
from .flop_events import Flops


@dataclass(slots=True)
class Launch:
    """One launch of a kernel, one region or one run, as another tool measured it."""

    kernel: str
    number: int | None = None
    seconds: float | None = None
    flops: Flops = field(default_factory=dict)  # empty if they are unknown
    traffic: dict[Level, float] = field(default_factory=dict)
    unit: str | None = None  # matrix or vector, where the counters say which did the work
    stated_dtype: str | None = None  # for flops whose counters name no precision
    threads: int | None = None
    cpu: str | None = None
    location: str | None = None
    counts_source: str = "counters"
    repeat: int = 0  # how many runs of the same region came before it
    summed: int | None = None  # how many launches it adds up
    time_share: float | None = None
    doubt: str | None = None
    has_only_rates: bool = False  # its length is unknown, so its counts are those of one second

    @property
    def total_flops(self) -> float | None:
        return sum(self.flops.values()) if self.flops else None

    @property
    def dtype(self) -> str | None:
        """That of most of the flops."""
        most = max(self.flops, key=self.flops.__getitem__) if self.total_flops else None
        return most or self.stated_dtype

    def measurement(self, run_id: str) -> Measurement:
        by_dtype = {} if self.flops.get(None) else self.flops
        return Measurement(
            Configuration(
                kernel=self.kernel,
                launch=self.number,
                dtype=self.dtype,
                threads=self.threads,
                location=self.location,
            ),
            WorkCounts(
                flops=self.total_flops,
                flops_fp64=by_dtype.get("fp64"),
                flops_fp32=by_dtype.get("fp32"),
                flops_fp16=by_dtype.get("fp16"),
                **level_columns("bytes{}", self.traffic),
                counts_source=self.counts_source,
            ),
            Timing(seconds=self.seconds, launches=self.summed, time_share=self.time_share),
            origin=Origin(
                run_id=f"{run_id}-{self.repeat + 1}" if self.repeat else run_id, cpu=self.cpu
            ),
            doubt=self.doubt,
        )


class Format(NamedTuple):
    """Reading has two steps, since the counters of one launch may be spread over several files."""

    description: str
    read: Callable[[str, object], list[Any] | None]  # of a text and its path; None if not its own
    finish: Callable[[list[Any], int | None], list[Launch]]  # of all that was read, and `sve_bits`


def warn_about_missing_counters(missing: Iterable[str], command: str) -> None:
    if names := ", ".join(dict.fromkeys(missing)):
        warn(f"missing counters, whose values are left empty: {names}")
        note(f"Collect them with:  {command}")
