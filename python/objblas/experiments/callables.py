"""Any Python callable on the roofline."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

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
from ..results.measurement import Measurement
from ..results.parts import Configuration, WorkCounts
from ..results.row import Row

_SAMPLES = 15
_SLACK = 0.25  # of a CPU: the clock of another thread lags by a tick


def benchmark(
    fn: Callable[[], object],
    *,
    flops: float,
    bytes: float,
    name: str | None = None,
    dtype: str = "fp64",
    threads: int | None = None,
    working_set: float | None = None,
    refresh: bool = False,
) -> Row:
    """Time `fn()`, which does `flops` flops and moves `bytes` bytes, against this machine's roofs.

    `fn` is called many times. `threads` picks the roofs, and limits the pools of threads that are
    loaded; pass 1 for serial code. `working_set` is the bytes of its data, which pick the level.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type(fn).__name__}; pass `lambda: f(x)`")
    team = thread_count(threads)
    name = str(name or getattr(fn, "__name__", type(fn).__name__))
    measurement = Measurement(
        Configuration(
            kernel=name,
            dtype=dtype_name(dtype, PEAK_DTYPES),
            threads_asked=team,
            schedule=ambient_schedule(),
        ),
        WorkCounts(
            flops=0.0 if flops == 0 and not isinstance(flops, bool) else positive("flops", flops),
            bytes=positive("bytes", bytes),
            working_set=None if working_set is None else positive("working_set", working_set),
            counts_source="given",
        ),
    )

    def run(calls: int) -> None:
        for _ in range(calls):
            fn()

    session = Session(refresh)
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
        measurement.configuration = replace(measurement.configuration, threads=used)
    elif used == 1 < team and not (threads or measurement.doubt):
        warn(f"{name} ran on one CPU, and is scored on {team}; if it is serial, set `threads`")
    Scorer(session.roofs).score([measurement])
    row = measurement.row()
    if row.bandwidth_gbs is None:
        warn("there is too little memory to measure DRAM, so the row has no roofline")
    if row.doubt:
        warn_of_noise([row], ("kernel",), takes_reps=False)
    warn_about_used_roofs(session.roofs)
    return row
