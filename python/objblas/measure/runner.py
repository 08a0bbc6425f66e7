"""The one runner: check each case's answer, and time the cases in turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..base.notices import warn
from ..host.contention import ContentionWatch
from ..results.row import NOISY_SPREAD, Row, changed, label
from ..results.scores import with_rates
from .host import Host
from .timer import Task, Timer, Timing

_BUSY = "timed on a busy machine"


class WrongAnswerError(ArithmeticError):
    """A kernel's result was outside its error bound, so its rate means nothing."""


@dataclass(frozen=True)
class Case:
    row: Row  # the configuration and the counts
    task: Task
    # Runs the kernel once; returns the threads it got, and the residual.
    check: Callable[[], tuple[int | None, float | None]]
    tolerance: float = 0.0


def run_cases(
    cases: Sequence[Case], timer: Timer, samples: int, host: Host
) -> list[tuple[Row, Timing]]:
    checked = []
    for case in cases:
        threads, error = case.check()
        if error is not None and not error <= case.tolerance:
            raise WrongAnswerError(
                f"{case.row.kernel} ({case.row.variant}) gave a wrong answer: its residual is"
                f" {error:.3g}, and {case.tolerance:.3g} is allowed"
            )
        doubt = case.row.doubt
        if (threads or 1) > host.allowed_threads:
            doubt = f"more threads than the {host.allowed_threads} CPU(s) allowed"
        checked.append(changed(case.row, threads=threads, error=error, doubt=doubt))
    watch = ContentionWatch()
    timings = timer.measure([case.task for case in cases], samples)
    stamp = {"reps": samples, **host.stamp()}
    # A team that outnumbers the CPUs waits for itself.
    fits = all((row.threads or 1) <= host.allowed_threads for row in checked)
    if fits and (complaint := watch.complaint()):
        stamp["doubt"] = f"{_BUSY}: {complaint}"
    return [
        (with_rates(changed(row, seconds=timing.median, spread=timing.spread, **stamp)), timing)
        for row, timing in zip(checked, timings)
    ]


def warn_of_noise(rows: Sequence[Row], columns: tuple[str, ...]) -> None:
    if busy := [row.doubt for row in rows if (row.doubt or "").startswith(_BUSY)]:
        warn(f"{len(busy)} row(s) were {busy[0]}. They are marked in the column doubt")
    noisy = [row for row in rows if (row.spread or 0) > NOISY_SPREAD]
    if noisy:
        names = dict.fromkeys(label(row, columns) for row in noisy)
        warn(
            f"noisy timings (spread up to {max(row.spread or 0 for row in noisy):.0%}) for"
            f" {', '.join(names)}; stop other jobs, raise `reps`, or set OMP_PROC_BIND=close"
        )
