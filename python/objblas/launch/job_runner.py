"""Runs a program as an MPI job: it starts the launcher, which starts rank.py for each rank."""

import base64
import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..host.launchers import RANK_VARIABLES, SIZE_VARIABLES
from . import rank
from .exit_status import ExitStatus
from .job_command import JobCommand
from .libraries import library_path, preloadable
from .runner import Run, Runner
from .scratch import exchange_folder_of, remove_folder

_INPUTS = ("counts", "python")  # the folders that a counter reads


class RankRun(NamedTuple):
    """What rank.py reports. Its last four figures are 0 if it was killed."""

    folder: Path
    number: int
    job_size: int  # 0 if the launcher does not say
    host: str
    is_local: bool
    cpu: str
    clock_offset: float  # from its host's monotonic clock to the time of day
    started: float  # by that monotonic clock
    seconds: float = 0
    cpu_seconds: float = 0
    system_seconds: float = 0
    page_faults: int = 0


class JobRunner(Runner):
    """A run's command is the ranks' own, and its settings and libraries reach only them. Its files
    are the launcher's too, which may write the ranks' output."""

    def __init__(self, folder: Path, job: JobCommand) -> None:
        super().__init__(folder)
        self.job = job
        self.ranks: list[RankRun] = []  # of the last run, in order
        self.tracing_rank = 0
        self._exchange = exchange_folder_of(folder).absolute()
        self._runs = 0

    @property
    def has_other_hosts(self) -> bool:
        return not all(each.is_local for each in self.ranks)

    def run(self, run: Run) -> ExitStatus:
        """Its times are those of the ranks, without the launcher's start and end."""
        self._runs += 1
        wrapper = [sys.executable, "-I", "-S", rank.__file__, self._orders(run)]
        inputs = self._send_inputs() if self.has_other_hosts else set()
        launch = replace(run, command=self.job.with_prefix(wrapper), environment={}, libraries=())
        try:
            ending = super().run(launch)
            self._take_outputs(inputs)
        finally:
            remove_folder(self._exchange)
        reports = (self.folder / self._ranks_folder).glob("*/report")
        self.ranks = [RankRun(path.parent, **json.loads(path.read_text())) for path in reports]
        self.ranks.sort(key=lambda each: each.number)
        return _of_the_ranks(ending, self.ranks)

    @property
    def _ranks_folder(self) -> str:
        return f"ranks-{self._runs}"

    def _orders(self, run: Run) -> str:
        """As one word that no launcher would split or expand."""
        samples = None
        if path := run.environment.get("OBJBLAS_SAMPLES"):
            header = Path(path).read_bytes()
            samples = header.rstrip(b"\0").hex(), len(header), str(library_path("sleepers"))
        by_slurm = self.job.is_slurms
        orders = {
            "host": rank.host_identity(),
            "folder": str(self.folder),
            "ranks_folder": self._ranks_folder,
            "exchange": str(self._exchange),
            "rank_variables": ["SLURM_PROCID"] if by_slurm else RANK_VARIABLES,
            "size_variables": ["SLURM_STEP_NUM_TASKS"] if by_slurm else SIZE_VARIABLES,
            "tracing_rank": self.tracing_rank,
            "prefix": run.command[: len(run.command) - len(self.job.program)],
            "environment": dict(run.environment),
            "libraries": [preloadable(name, self.folder) for name in run.libraries],
            "samples": samples,
        }
        return base64.b64encode(json.dumps(orders).encode()).decode()

    def _send_inputs(self) -> set[Path]:
        """Returns their paths within the folder."""
        paths = (path for name in _INPUTS for path in (self.folder / name).glob("*"))
        inputs = {path.relative_to(self.folder) for path in paths if path.is_file()}
        self._exchange.mkdir(0o700)
        for each in inputs:
            (self._exchange / "in" / each.parent).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / each, self._exchange / "in" / each)
        return inputs

    def _take_outputs(self, inputs: set[Path]) -> None:
        """A file whose name is taken gets its rank as a suffix, unless it is a changed input."""
        for folder in (self._exchange / "out").glob("*"):
            for path in [each for each in folder.rglob("*") if each.is_file()]:
                within = path.relative_to(folder)
                target = self.folder / within
                if target.exists() and within not in inputs:
                    target = target.with_name(f"{target.name}.{folder.name}")
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, target)


def _of_the_ranks(launchers: ExitStatus, ranks: Sequence[RankRun]) -> ExitStatus:
    if not (ranks and all(each.seconds for each in ranks)):
        return launchers
    return launchers._replace(
        seconds=max(each.seconds for each in ranks),
        cpu_seconds=sum(each.cpu_seconds for each in ranks),
        system_seconds=sum(each.system_seconds for each in ranks),
        page_faults=sum(each.page_faults for each in ranks),
    )
