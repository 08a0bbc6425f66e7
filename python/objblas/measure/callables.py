"""Any Python callable on the roofline."""

from collections.abc import Callable

from threadpoolctl import threadpool_limits

from ..kernels.request import thread_count
from ..model.names import dtype_name
from ..model.quantities import positive
from ..results.row import Row
from .machine import PEAK_DTYPES, Machine
from .runner import Case, run_cases
from .scoring import Scorer
from .timer import Task

_SAMPLES = 15


def benchmark(
    fn: Callable[[], object],
    *,
    flops: float,
    bytes: float,
    name: str | None = None,
    dtype: str = "fp64",
    threads: int | None = None,
) -> Row:
    """Time `fn()`, which does `flops` flops and moves `bytes` bytes, against this machine's roofs.

    `fn` is called many times. `threads` picks the roofs, and limits the BLAS and OpenMP pools that
    are loaded; pass 1 for serial code.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type(fn).__name__}; pass `lambda: f(x)`")
    work = 0.0 if flops == 0 and not isinstance(flops, bool) else positive("flops", flops)
    moved, team = positive("bytes", bytes), thread_count(threads)
    title = str(name or getattr(fn, "__name__", type(fn).__name__))
    row = Row(
        kernel=title,
        dtype=dtype_name(dtype, PEAK_DTYPES),
        flops=work,
        bytes=moved,
        threads_asked=team,
        counts_source="given",
    )

    def run(calls: int) -> None:
        for _ in range(calls):
            fn()

    machine = Machine()
    with threadpool_limits(threads and team):
        case = Case(row, Task(run, "caller"), lambda: (team, None))
        [(row, _)] = run_cases([case], machine.timer, _SAMPLES, machine.host)
    return Scorer(machine).score_all([row], None)[0]
