"""Any Python callable on the roofline."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from ..base.notices import warn
from ..base.quantities import positive
from ..kernels.request import thread_count
from ..kernels.schedule import ambient_schedule
from ..measure.roofs.cautions import warn_about_used_roofs
from ..measure.roofs.roof import PEAK_DTYPES
from ..measure.runner import Case, run_cases, warn_of_noise
from ..measure.scorer import Scorer
from ..measure.session import Session
from ..measure.thread_pools import limited
from ..measure.timer import Task
from ..model.dtypes import dtype_name
from ..profiler.analyse.gaps import why_flops_are_missing
from ..profiler.analyse.work import CountedWork, whole_work
from ..profiler.record.counted_run import CountingError
from ..profiler.record.function import name_of, record_counts_of, require_countable
from ..profiler.recording.index import RecordingIndex
from ..results.measurement import Measurement
from ..results.parts import Configuration, WorkCounts
from ..results.row import Row

_DTYPES = (*PEAK_DTYPES, "fp16", "bf16", "int8", "int16")
_SAMPLES = 15
_SLACK = 0.25  # of a CPU: the clock of another thread lags by a tick


def benchmark(
    fn: Callable[[], object],
    *,
    flops: float | None = None,
    bytes: float | None = None,
    name: str | None = None,
    dtype: object = None,
    threads: int | None = None,
    working_set: float | None = None,
    refresh: bool = False,
) -> Row:
    """Time `fn()` against this machine's roofs. Its `flops` and `bytes` are counted unless given.

    `fn` is called many times. `threads` picks the roofs, and limits the pools of threads that are
    loaded. With `bytes`, `working_set` is the bytes of its data, which pick the level.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type(fn).__name__}; pass `lambda: f(x)`")
    team, name = thread_count(threads), str(name or name_of(fn))
    is_zero = flops == 0 and not isinstance(flops, bool)
    given = WorkCounts(
        flops=0.0 if is_zero else None if flops is None else positive("flops", flops),
        bytes=None if bytes is None else positive("bytes", bytes),
        working_set=None if working_set is None else positive("working_set", working_set),
        counts_source="given",
    )
    precision = None if dtype is None else dtype_name(dtype, _DTYPES)
    configuration = Configuration(
        kernel=name, dtype=precision or "fp64", threads_asked=team, schedule=ambient_schedule()
    )
    measurement, must_count = Measurement(configuration, given), flops is None or bytes is None

    def run(calls: int) -> None:
        for _ in range(calls):
            fn()

    session = Session(refresh)
    if must_count:
        with _saying_what_to_pass(name):
            require_countable()
    if threads:
        fn()  # a pool that it loads on first use must be there to be limited
    with limited(team) if threads else nullcontext():
        case = Case(measurement, Task(run, "caller"), lambda: (team, None))
        [timed] = run_cases([case], session.timer, _SAMPLES, session.host)
        used = min(math.ceil(timed.busy_cpus - _SLACK), len(session.host.topology.cpus))
        if used > team:
            warn(
                f"{name} kept {timed.busy_cpus:.1f} CPUs busy, though `threads` is {team};"
                f" it is scored on the roofs of {used} threads"
            )
        elif used == 1 < team and not (threads or must_count or measurement.doubt):
            warn(f"{name} ran on one CPU, and is scored on {team}; if it is serial, set `threads`")
        if used > team or (must_count and not threads):
            measurement.configuration = replace(measurement.configuration, threads=max(1, used))
        if must_count:
            with _saying_what_to_pass(name):
                counted = _work_of(fn, timed.median, measurement.threads, session)
            _add_counts(measurement, counted, precision, session)
    Scorer(session.roofs).score([measurement])
    row = measurement.row()
    if row.bandwidth_gbs is None:
        warn("there is too little memory to measure DRAM, so the row has no roofline")
    if row.doubt:
        warn_of_noise([row], ("kernel",), takes_reps=False)
    warn_about_used_roofs(session.roofs)
    return row


def _work_of(fn: Callable[[], object], seconds: float, team: int, session: Session) -> CountedWork:
    index = RecordingIndex(record_counts_of(fn, seconds, team, session))
    if reason := why_flops_are_missing(index):
        raise CountingError(reason)
    return whole_work(index)


@contextmanager
def _saying_what_to_pass(name: str) -> Iterator[None]:
    try:
        yield
    except CountingError as error:
        raise ValueError(
            f"{name} cannot be counted: {error}. Pass `flops` and `bytes`, and `dtype` unless it is"
            " fp64; objblas.model.gemm_counts has them for a product"
        ) from None


def _add_counts(
    measurement: Measurement, work: CountedWork, precision: str | None, session: Session
) -> None:
    """What was given stands."""
    given = measurement.counts
    counted = work.columns("native", session.host.topology)
    dtype = precision or work.dtype or "fp64"
    if precision or given.flops is not None:  # and so its peak is that of one precision
        counted = replace(counted, flops_fp64=None, flops_fp32=None, flops_fp16=None)
    else:
        measurement.type_shares = work.type_shares
    if given.flops is not None:
        counted = replace(counted, flops=given.flops)
    if given.bytes is not None:
        caches: dict[str, Any] = dict.fromkeys(("bytes_l1", "bytes_l2", "bytes_llc", "write_share"))
        counted = replace(counted, bytes=given.bytes, counts_source="given", **caches)
    measurement.counts = replace(counted, working_set=given.working_set)
    measurement.configuration = replace(measurement.configuration, dtype=dtype)
