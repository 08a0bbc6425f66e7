"""One measurement, as users and files see it: flat, with an attribute for each column."""

import sys
from collections import deque
from dataclasses import dataclass, fields
from itertools import repeat
from operator import call
from typing import Any, get_args, get_origin

from ..base.documents import VERSIONS
from ..base.formatting import figure, format_bytes, format_seconds
from ..base.text import joined, printable
from .labels import label, own_roof, roof_phrase
from .parts import Configuration, Findings, Origin, Scores, Timing, WorkCounts
from .scores import by_level

NOISY_SPREAD = 0.10

# The columns that each format added, in the order of a file's header.
_ADDED_COLUMNS = (
    """kernel variant dtype m n k threads schedule tiles cold bind wait rank launch reps seconds
    spread error flops bytes bytes_l1 bytes_llc oi oi_l1 oi_llc gflops gbs peak_gflops bandwidth_gbs
    bandwidth_l1_gbs bandwidth_llc_gbs roofline_gflops percent_of_roofline bound roof_source level
    percent_of_level predicted_gflops predicted_bound imbalance chunk_seconds seconds_low
    seconds_high place run_id timestamp host cpu isa compiler blas version""",
    """shape input location threads_asked launches working_set bytes_l2 counts_source flops_fp64
    flops_fp32 time_share vector_share fused_share worst_error peak_source bandwidth_source
    bandwidth_level_gbs level_bound predicted_l1_gflops predicted_llc_gflops predicted_memory_gflops
    obstacle gain blas_kernels doubt capacity_l1 capacity_l2 capacity_l3""",
    """oi_l2 bandwidth_l2_gbs counter flops_fp16 vector_bits write_share scope trips environment
    flags outcome gain_low gain_high""",
)


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Row(Origin, Findings, Scores, WorkCounts, Timing, Configuration):
    """None means that a value does not apply or is not known. docs/results.md defines each."""

    oi: float | None = None
    oi_l1: float | None = None
    oi_l2: float | None = None
    oi_llc: float | None = None
    gflops: float | None = None
    gbs: float | None = None
    doubt: str | None = None
    format_version: int = VERSIONS["results"]

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS}

    def __repr__(self) -> str:
        is_simulated = self.counts_source == "simulated"  # and so it has every level's own roof
        moved = {level.cpu_name: n for level, n in by_level(self, "bytes{}").items()}
        is_integer = (self.dtype or "").startswith("int")
        operation = "op" if is_integer else "flop"
        rates = {"GOP/s" if is_integer else "GFLOPS": self.gflops}
        if not is_simulated:
            rates |= {"GB/s": self.gbs, f"{operation}/byte": self.oi}
        elif self.level and self.seconds and (served := moved.get(self.level)):
            # DRAM's figures would mislead, where a few stray lines are all its traffic.
            rates["GB/s"] = served / self.seconds / 1e9
            rates[f"{operation}/byte at {self.level}"] = (self.flops or 0) / served
        figures = [f"{figure(x, 3)} {unit}" for unit, x in rates.items() if x is not None]
        time = self.seconds is not None and format_seconds(self.seconds)
        text = f"{printable(label(self))}: {joined(', ', time, *figures)}"
        if is_simulated:
            text += f"\n  {', '.join(f'{format_bytes(n)} at {x}' for x, n in moved.items())}"
        elif self.percent_of_roofline is not None:
            verdict = f"{self.bound} bound, at" if self.bound else "at"
            roof = "the roofline" if self.bound else "the memory bandwidth"
            text += f"\n  {verdict} {self.percent_of_roofline:.1f}% of {roof}"
        if (self.level or is_simulated) and self.percent_of_level is not None:
            text += f"\n  at {self.percent_of_level:.1f}% of the {roof_phrase(own_roof(self))}"
            if self.counts_source == "given" and self.working_set is None:
                text += f", on the guess that {self.level} holds its data; give working_set"
        if self.peak_source == "measured" and self.peak_gflops is None:
            text += f"\n  not scored, since no peak is measured for {self.dtype} on this CPU"
        if self.doubt:
            text += f"\n  doubtful: {printable(self.doubt)}"
        return text


def _value_type(annotation: Any) -> type:
    first: type = (get_args(annotation) or (annotation,))[0]
    return get_origin(first) or first


def header_of(version: int) -> list[str]:
    """The version comes last, so that a row that was cut short lacks it."""
    return [*map(sys.intern, " ".join(_ADDED_COLUMNS[:version]).split()), "format_version"]


def row_from(values: dict[str, Any]) -> Row:
    """As Row(**values), but four times as fast, which a file of 100,000 rows needs: a frozen class
    sets each field through a Python call. Names that are no column are ignored."""
    row = object.__new__(Row)
    deque(map(call, _SETTERS, repeat(row), (_DEFAULTS | values).values()), maxlen=0)
    return row


_TYPES = {column.name: _value_type(column.type) for column in fields(Row)}
COLUMNS = {name: _TYPES[name] for name in header_of(VERSIONS["results"])}
_DEFAULTS = {column.name: column.default for column in fields(Row)}
_SETTERS = [getattr(Row, name).__set__ for name in _DEFAULTS]
