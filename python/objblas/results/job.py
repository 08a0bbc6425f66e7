"""What the analysis of an MPI job found, as data."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class RankSpread(NamedTuple):
    """One part's seconds, over the ranks."""

    mean: float
    least: float
    most: float
    slowest_rank: int


class TimeUse(StrEnum):
    COMPUTING = "computing"
    MPI_WAITING = "mpi_waiting"
    MPI_MOVING = "mpi_moving"
    MPI_SET_UP = "mpi_set_up"
    OPENMP_WAITING = "openmp_waiting"
    INPUT_AND_OUTPUT = "io"
    ASLEEP = "asleep"


class MpiCall(NamedTuple):
    """Its seconds are summed over the ranks."""

    name: str
    location: str | None
    seconds: float
    waiting_seconds: float  # for a slower rank
    moves_data: bool  # or else it starts or ends MPI


@dataclass
class JobSummary:
    ranks: int
    hosts: int
    threads: int  # of one rank
    shares: dict[TimeUse, float]  # of all the threads' time. The rest was not seen
    load_balance: float
    communication_efficiency: float
    slowest_rank: int  # with the most time outside MPI
    calls: list[MpiCall]  # the longest first
    waiting_seconds: dict[int, float]  # by a rank's number

    @property
    def mean_waiting_seconds(self) -> float:
        return sum(self.waiting_seconds.values()) / self.ranks
