"""One measurement: the row of results.csv and of its JSON form."""

from dataclasses import dataclass, field, fields, make_dataclass
from operator import attrgetter
from typing import Any, get_args, get_origin

from ..base.documents import VERSIONS
from ..base.formatting import format_figure, format_seconds
from ..base.text import printable

CONFIGURATION = (
    *("kernel", "input", "variant", "dtype", "shape", "threads", "schedule", "tiles", "cold"),
    *("bind", "wait", "rank"),
)
NOISY_SPREAD = 0.10


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Row:
    """None means that a value does not apply or is not known. docs/results.md defines each."""

    kernel: str
    variant: str | None = None
    dtype: str | None = None
    m: int | None = None
    n: int | None = None
    k: int | None = None
    threads: int | None = None
    schedule: str | None = None
    tiles: str | None = None
    cold: bool | None = None
    bind: str | None = None
    wait: str | None = None
    rank: int | None = None
    launch: int | None = None

    reps: int | None = None
    seconds: float | None = None
    spread: float | None = None
    error: float | None = None

    flops: float | None = None
    bytes: float | None = None
    bytes_l1: float | None = None
    bytes_llc: float | None = None
    oi: float | None = None
    oi_l1: float | None = None
    oi_llc: float | None = None
    gflops: float | None = None
    gbs: float | None = None

    peak_gflops: float | None = None
    bandwidth_gbs: float | None = None
    bandwidth_l1_gbs: float | None = None
    bandwidth_llc_gbs: float | None = None
    roofline_gflops: float | None = None
    percent_of_roofline: float | None = None
    bound: str | None = None
    roof_source: str | None = None
    level: str | None = None
    percent_of_level: float | None = None
    predicted_gflops: float | None = None
    predicted_bound: str | None = None

    imbalance: float | None = None
    chunk_seconds: float | None = None
    seconds_low: float | None = None
    seconds_high: float | None = None
    place: int | None = None

    run_id: str | None = None
    timestamp: str | None = None
    host: str | None = None
    cpu: str | None = None
    isa: str | None = None
    compiler: str | None = None
    blas: str | None = None
    version: str | None = None

    # Format 2 adds these.
    shape: dict[str, int] | None = field(default=None, hash=False)
    input: str | None = None
    location: str | None = None
    threads_asked: int | None = None
    launches: int | None = None
    working_set: float | None = None
    bytes_l2: float | None = None
    counts_source: str | None = None
    flops_fp64: float | None = None
    flops_fp32: float | None = None
    time_share: float | None = None
    vector_share: float | None = None
    fused_share: float | None = None
    worst_error: float | None = None
    peak_source: str | None = None
    bandwidth_source: str | None = None
    bandwidth_level_gbs: float | None = None
    level_bound: str | None = None
    predicted_l1_gflops: float | None = None
    predicted_llc_gflops: float | None = None
    predicted_memory_gflops: float | None = None
    obstacle: str | None = None
    gain: float | None = None
    blas_kernels: str | None = None
    doubt: str | None = None
    capacity_l1: int | None = None
    capacity_l2: int | None = None
    capacity_l3: int | None = None

    format_version: int = VERSIONS["results"]  # last, so that a row that was cut short lacks it

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(COLUMNS, values_of(self)))

    def __repr__(self) -> str:
        parts = []
        if self.seconds is not None:
            parts.append(format_seconds(self.seconds))
        for rate, unit in ((self.gflops, "GFLOPS"), (self.gbs, "GB/s"), (self.oi, "flop/byte")):
            if rate is not None:
                parts.append(f"{format_figure(rate, 3)} {unit}")
        text = f"{printable(label(self))}: {', '.join(parts)}"
        if self.percent_of_roofline is not None:
            verdict = f"{self.bound} bound, at" if self.bound else "at"
            roof = "the roofline" if self.bound else "the memory bandwidth"
            text += f"\n  {verdict} {self.percent_of_roofline:.1f}% of {roof}"
        if self.level and self.percent_of_level is not None:
            own = "peak" if own_roof(self) == "peak" else f"{own_roof(self)} roof"
            text += f"\n  at {self.percent_of_level:.1f}% of the {own}"
            if self.counts_source == "given" and self.working_set is None:
                text += f", on the guess that {self.level} holds its data; give working_set"
        if self.doubt:
            text += f"\n  doubtful: {printable(self.doubt)}"
        return text


def _kind(annotation: Any) -> type:
    first: type = (get_args(annotation) or (annotation,))[0]
    return get_origin(first) or first


COLUMNS = {column.name: _kind(column.type) for column in fields(Row)}  # and their values' types
values_of = attrgetter(*COLUMNS)

# Row's mutable twin. A frozen class sets each of its slots through a call, which is most of the
# time that a large file would take to read.
Draft: Any = make_dataclass(
    "Draft", [(column.name, Any, column.default) for column in fields(Row)], slots=True
)


def frozen(draft: Any) -> Row:
    draft.__class__ = Row
    row: Row = draft
    return row


def changed(row: Row, **values: Any) -> Row:
    draft = Draft(*values_of(row))
    for name, value in values.items():
        setattr(draft, name, value)
    return frozen(draft)


def shape_columns(shape: dict[str, int]) -> dict[str, Any]:
    return {"shape": dict(shape), **{name: shape.get(name) for name in "mnk"}}


def shape_of(row: Row) -> dict[str, int]:
    """Format 1 has only m, n and k."""
    if row.shape:
        return row.shape
    sizes = (("m", row.m), ("n", row.n), ("k", row.k))
    return {name: size for name, size in sizes if size is not None}


def shape_text(shape: dict[str, int]) -> str:
    """Sizes with the BLAS's names need no naming."""
    if _BLAS_NAMES.issuperset(shape):
        return "x".join(map(str, shape.values()))
    return " ".join(f"{name}={size}" for name, size in shape.items())


def label(row: Row, columns: tuple[str, ...] = CONFIGURATION) -> str:
    """The row's configuration in words, as far as `columns` goes."""
    words = []
    for name in columns:
        value = shape_text(shape_of(row)) if name == "shape" else getattr(row, name)
        if value or (name == "rank" and value == 0):
            words.append(_WORDING[name].format(value) if name in _WORDING else value)
    return " ".join(words)


_BLAS_NAMES = frozenset("mnk")
_WORDING = {"threads": "{}T", "tiles": "tiles {}", "cold": "cold", "rank": "rank {}"}


def own_roof(row: Row) -> str | None:
    """The roof that `percent_of_level` is a share of: the peak, or the level's bandwidth."""
    return "peak" if row.level_bound == "compute" else row.level_bound or row.level


def settings_of(row: Row) -> dict[str, str]:
    """The environment that gives a program this row's OpenMP settings."""
    names = ("OMP_SCHEDULE", "OMP_NUM_THREADS", "OMP_PROC_BIND", "OMP_WAIT_POLICY")
    values = (row.schedule, row.threads, row.bind, row.wait)
    return {name: str(value) for name, value in zip(names, values) if value}
