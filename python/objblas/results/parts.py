"""The typed parts of a measurement. None means that a value does not apply or is not known.

Each field is a column of results.csv, which docs/results.md defines.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """What ran, and how it was set up."""

    kernel: str
    scope: str | None = None
    input: str | None = None
    location: str | None = None
    variant: str | None = None
    dtype: str | None = None
    shape: dict[str, int] | None = field(default=None, hash=False)
    m: int | None = None
    n: int | None = None
    k: int | None = None
    threads: int | None = None
    threads_asked: int | None = None
    schedule: str | None = None
    tiles: str | None = None
    cold: bool | None = None
    bind: str | None = None
    wait: str | None = None
    environment: str | None = None
    flags: str | None = None
    rank: int | None = None
    launch: int | None = None


@dataclass(frozen=True, kw_only=True)
class Timing:
    """How long it took."""

    reps: int | None = None
    launches: int | None = None
    seconds: float | None = None
    seconds_low: float | None = None
    seconds_high: float | None = None
    spread: float | None = None
    time_share: float | None = None
    imbalance: float | None = None
    chunk_seconds: float | None = None


@dataclass(frozen=True, kw_only=True)
class WorkCounts:
    """The arithmetic that it did, and the bytes that each level served."""

    flops: float | None = None
    flops_fp64: float | None = None
    flops_fp32: float | None = None
    flops_fp16: float | None = None
    vector_share: float | None = None
    fused_share: float | None = None
    vector_bits: int | None = None
    trips: float | None = None
    bytes: float | None = None
    bytes_l1: float | None = None
    bytes_l2: float | None = None
    bytes_llc: float | None = None
    write_share: float | None = None
    working_set: float | None = None
    counts_source: str | None = None
    counter: str | None = None


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The roofs that it is held to, and how near it comes."""

    peak_gflops: float | None = None
    bandwidth_gbs: float | None = None
    bandwidth_l1_gbs: float | None = None
    bandwidth_l2_gbs: float | None = None
    bandwidth_llc_gbs: float | None = None
    roof_source: str | None = None
    peak_source: str | None = None
    bandwidth_source: str | None = None
    roofline_gflops: float | None = None
    percent_of_roofline: float | None = None
    bound: str | None = None
    level: str | None = None
    bandwidth_level_gbs: float | None = None
    level_bound: str | None = None
    percent_of_level: float | None = None
    capacity_l1: int | None = None
    capacity_l2: int | None = None
    capacity_l3: int | None = None


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What an experiment concluded: accuracy, the model's prediction, a ranking, a diagnosis."""

    error: float | None = None
    worst_error: float | None = None
    outcome: str | None = None
    predicted_gflops: float | None = None
    predicted_bound: str | None = None
    predicted_l1_gflops: float | None = None
    predicted_llc_gflops: float | None = None
    predicted_memory_gflops: float | None = None
    place: int | None = None
    obstacle: str | None = None
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where, when and with what it was measured."""

    run_id: str | None = None
    timestamp: str | None = None
    host: str | None = None
    cpu: str | None = None
    isa: str | None = None
    compiler: str | None = None
    blas: str | None = None
    blas_kernels: str | None = None
    version: str | None = None
