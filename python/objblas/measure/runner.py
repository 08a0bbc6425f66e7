"""The one runner: check each case's answer, and time the cases in turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..base.formatting import counted
from ..base.notices import warn
from ..host.contention import ContentionWatch
from ..results.labels import label
from ..results.measurement import Measurement
from ..results.parts import Findings
from ..results.row import NOISY_SPREAD, Row
from .host import Host
from .timer import Task, TimedSamples, Timer

BUSY = "timed on a busy machine"


class WrongAnswerError(ArithmeticError):
    """A kernel's result was outside its error bound, so its rate means nothing."""


@dataclass(frozen=True)
class Case:
    measurement: Measurement  # its configuration and counts; the runner fills in the rest
    task: Task
    # Runs the kernel once; returns the threads it got, and the residual.
    check: Callable[[], tuple[int | None, float | None]]
    tolerance: float = 0.0


def run_cases(cases: Sequence[Case], timer: Timer, samples: int, host: Host) -> list[TimedSamples]:
    measurements = [case.measurement for case in cases]
    for case, each in zip(cases, measurements):
        threads, error = case.check()
        if error is not None and not error <= case.tolerance:
            raise WrongAnswerError(
                f"{each.configuration.kernel} ({each.configuration.variant}) gave a wrong answer:"
                f" its residual is {error:.3g}, and {case.tolerance:.3g} is allowed"
            )
        each.configuration = replace(each.configuration, threads=threads)
        each.findings = Findings(error=error)
        if each.threads > host.allowed_threads:
            each.doubt = f"more threads than the {counted(host.allowed_threads, 'CPU')} allowed"
    watch = ContentionWatch()
    timed = timer.measure([case.task for case in cases], samples)
    # Threads that outnumber the CPUs wait for each other, which says nothing of other jobs.
    fits = all(each.threads <= host.allowed_threads for each in measurements)
    complaint, origin = fits and watch.complaint(), host.origin()
    for each, own in zip(measurements, timed):
        each.timing = own.timing()
        each.origin = replace(origin, blas=each.origin.blas, blas_kernels=each.origin.blas_kernels)
        each.doubt = f"{BUSY}: {complaint}" if complaint else each.doubt
    return timed


def warn_of_noise(rows: Sequence[Row], columns: tuple[str, ...], takes_reps: bool = True) -> None:
    if busy := [row.doubt for row in rows if (row.doubt or "").startswith(BUSY)]:
        warn(f"rows marked ~ or doubtful were {busy[0]}")
    noisy = [row for row in rows if (row.spread or 0) > NOISY_SPREAD]
    if noisy:
        names = dict.fromkeys(label(row, columns) for row in noisy)
        warn(
            f"noisy timings (spread up to {max(row.spread or 0 for row in noisy):.0%}) for"
            f" {', '.join(names)}; stop other jobs,{' raise `reps`,' if takes_reps else ''} or set"
            " OMP_PROC_BIND=close"
        )
