"""Records a command, which may be an MPI launcher's."""

import shlex
from collections.abc import Callable, Sequence

from ...host import launchers
from ...kernels.request import thread_count
from ...launch.job_command import job_command
from ...launch.job_runner import JobRunner
from ...launch.program import find_program, team_settings
from ...launch.reruns import Reruns
from ...launch.runner import Run, Runner
from ...launch.scratch import scratch_folder
from ...measure.session import Progress, Session
from ..recording.contents import Recording
from .call_limit import find_call_limit
from .command_subject import CommandSubject
from .job_subject import JobSubject
from .pipeline import SCORED_ROWS, Recorded, record
from .python.notes import PythonNotes, check_package_names, warn_of_unseen_packages

COUNTERS = ("auto", "native", "valgrind", "none")


def record_command(
    command: Sequence[str],
    *,
    threads: int | None = None,
    top: int = SCORED_ROWS,
    within: str | None = None,
    calls: int | None = None,
    mine: Sequence[str] = (),
    counter: str = "auto",
    in_place: bool = False,
    refresh: bool = False,
    output_to_errors: bool = False,
    progress: Progress | None = None,
    show_times: Callable[[Recording], None] | None = None,
) -> Recorded:
    """`show_times` gets the recording before a count that will take long."""
    if ranks := launchers.launched_size():
        raise ValueError(
            "objblas starts the launcher itself, and gives one report for the job. Run:"
            f" objblas profile -- mpiexec -n {ranks} {shlex.join(command)}"
        )
    check_package_names(mine)
    find_program(command[0])
    job = job_command(command)
    session = Session(refresh, progress=progress)
    cpus = thread_count(threads) if threads else session.threads
    run = Run(
        job.program if job else command, team_settings(threads), output_to_errors=output_to_errors
    )
    limit = None
    if calls:
        if not within:
            raise ValueError("`calls` needs `within`, to name the function")
        limit = find_call_limit(within, calls, find_program(run.command[0]))
    with scratch_folder() as folder:
        PythonNotes(folder).claim_packages(mine)
        reruns = Reruns(folder, in_place or counter == "none")
        kind, runner = (
            (JobSubject, JobRunner(folder, job)) if job else (CommandSubject, Runner(folder))
        )
        subject = kind(run, cpus, counter, session, runner, reruns, progress, limit, show_times)
        recorded = record(subject, session, top, within=within)
    warn_of_unseen_packages(mine, recorded.recording)
    return recorded
