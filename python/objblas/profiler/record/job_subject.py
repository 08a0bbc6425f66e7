"""An MPI job as the subject: a command whose runner starts a launcher."""

from collections import Counter

from ...base.notices import warn
from ...launch.exit_status import ExitStatus
from ...launch.files.protection import UnprotectedError
from ...launch.job_runner import JobRunner
from ...launch.rank import cpu_model
from ...launch.runner import Run
from ..recording.contents import Launcher, Recording
from ..recording.index import RecordingIndex
from .catalog import Catalog
from .command_subject import CommandSubject
from .job.merging import MOST_SAMPLES_OF_A_RANK, merge_ranks
from .sampling import Sampled, sample_job


class JobSubject(CommandSubject):
    runner: JobRunner

    def available_cpus(self, recording: Recording) -> int | None:
        """Its ranks have divided the CPUs already, so it gets no advice on threads."""
        ranks = self.runner.ranks
        if all(each.cpu == cpu_model() for each in ranks) and any(x.is_local for x in ranks):
            return 1
        warn(
            "it has no roofs and no advice, since this host's would not be those of its ranks. Run"
            " objblas on one of the job's hosts, as a batch script is, and keep to one kind of CPU"
        )
        return None

    def _programs_started(self) -> list[str]:
        return [self.runner.job.words[0], self._typed_name]

    def _sample(self, run: Run) -> ExitStatus:
        return sample_job(self.runner, run, MOST_SAMPLES_OF_A_RANK)

    def _add_samples(self, catalog: Catalog) -> Sampled:
        runner = self.runner
        recording = catalog.recording
        recording.launcher = Launcher(runner.job.words[0], len(runner.ranks))
        if not runner.ranks:
            raise ChildProcessError(f"{runner.job.words[0]} {recording.timed}, and started no rank")
        if runner.has_other_hosts and not self.reruns.in_place:
            self.reruns.obstacle = UnprotectedError("it has ranks on other hosts")
        sampled = merge_ranks(runner.ranks, runner.folder, catalog)
        runner.tracing_rank = _busiest_rank(recording)
        return sampled

    def _has_failed(self, status: int) -> bool:
        """A launcher ends the other ranks when one fails, at no fixed point of their work."""
        return status != 0


def _busiest_rank(recording: Recording) -> int:
    samples = recording.samples
    index = RecordingIndex(recording)
    is_in_mpi = list(map(index.is_in_mpi, samples.sites))
    microseconds = Counter[int]()
    for rank, site, cpu in zip(samples.rank, samples.site, samples.cpu_microseconds):
        microseconds[rank] += 0 if is_in_mpi[site] else cpu
    return samples.ranks[max(microseconds, key=microseconds.__getitem__, default=0)].number
