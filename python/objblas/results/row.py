"""One measurement: the row of results.csv and of --json."""

from dataclasses import dataclass, fields, replace
from typing import Any, get_args

from ..model.documents import FORMAT_VERSION
from ..model.quantities import format_figure, format_seconds
from ..model.roofline import lowest_ceiling
from ..model.text import printable

CONFIGURATION = (
    *("kernel", "variant", "dtype", "m", "n", "k", "threads", "schedule", "tiles", "cold"),
    *("bind", "wait", "rank"),
)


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
    format_version: int = FORMAT_VERSION

    def as_dict(self) -> dict[str, Any]:
        return {column: getattr(self, column) for column in COLUMNS}

    def __repr__(self) -> str:
        parts = []
        if self.seconds is not None:
            parts.append(format_seconds(self.seconds))
        for rate, unit in ((self.gflops, "GFLOPS"), (self.gbs, "GB/s"), (self.oi, "flop/byte")):
            if rate is not None:
                parts.append(f"{format_figure(rate, 3)} {unit}")
        text = f"{printable(label(self))}: {', '.join(parts)}"
        if self.bound and self.percent_of_roofline is not None:
            text += f"\n  {self.bound} bound, at {self.percent_of_roofline:.1f}% of the roofline"
        if self.level and self.percent_of_level is not None:
            text += f"; its data fit in {self.level}, where it is at {self.percent_of_level:.1f}%"
        return text


# Each column, and the type of its values.
COLUMNS: dict[str, type] = {
    field.name: (get_args(field.type) or (field.type,))[0] for field in fields(Row)
}


def size_of(row: Row) -> str:
    sizes = [size for size in (row.m, row.n, row.k) if size is not None]
    return "x".join(map(str, sizes))


def label(row: Row, columns: tuple[str, ...] = CONFIGURATION) -> str:
    """The row's configuration in words, as far as `columns` goes."""
    words: dict[str, Any] = {
        "n": size_of(row),
        "threads": row.threads and f"{row.threads}T",
        "tiles": row.tiles and f"tiles {row.tiles}",
        "cold": row.cold and "cold",
        "rank": row.rank is not None and f"rank {row.rank}",
        "m": None,
        "k": None,
    }
    return " ".join(filter(None, (words.get(name, getattr(row, name)) for name in columns)))


def with_rates(row: Row) -> Row:
    """Fill in what follows from the counts and the time."""

    def ratio(top: float | None, bottom: float | None, scale: float = 1) -> float | None:
        return None if top is None or not bottom else top / bottom / scale

    return replace(
        row,
        oi=ratio(row.flops, row.bytes),
        oi_l1=ratio(row.flops, row.bytes_l1),
        oi_llc=ratio(row.flops, row.bytes_llc),
        gflops=ratio(row.flops, row.seconds, 1e9),
        gbs=ratio(row.bytes, row.seconds, 1e9),
    )


def with_roofs(
    row: Row,
    source: str,
    peak: float,
    memory: float | None,
    llc: float | None = None,
    l1: float | None = None,
) -> Row:
    """Score a row against roofs in GFLOPS and GB/s. No percentage is clamped."""
    row = replace(
        row,
        roof_source=source,
        peak_gflops=peak,
        bandwidth_gbs=memory,
        bandwidth_llc_gbs=llc,
        bandwidth_l1_gbs=l1,
    )
    levels = {"L1": (row.oi_l1, l1), "LLC": (row.oi_llc, llc), "memory": (row.oi, memory)}
    ceilings = {name: oi * rate for name, (oi, rate) in levels.items() if oi is not None and rate}
    if ceilings:
        row = replace(row, bound=lowest_ceiling(peak, ceilings)[0])
    if "memory" in ceilings:
        roofline = min(peak, ceilings["memory"])
        share = 100 * row.gflops / roofline if row.gflops is not None and roofline else None
        row = replace(row, roofline_gflops=roofline, percent_of_roofline=share)
    return row
