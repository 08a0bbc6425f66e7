"""Where an MPI job's time goes."""

from collections.abc import Iterator, Sequence

from ...base.formatting import counted, format_seconds
from ...base.text import joined, paragraph, table
from ...results.evidence import UnevenRanks
from ...results.job import JobSummary, MpiCall, TimeUse
from ...results.profile import ProgramProfile, RegionReport
from .dependences import listed, short_location

USE_HEADINGS = ("The job's time", "Share")
CALL_HEADINGS = ("MPI call", "% of\ntime", "Waiting for a\nslower rank", "Moving\ndata")
SPREAD_HEADINGS = ("Time on a rank", "Mean", "Least", "Most", "Slowest\nrank")
_USES = {
    TimeUse.COMPUTING: "Computing",
    TimeUse.MPI_WAITING: "MPI: waiting for a slower rank",
    TimeUse.MPI_MOVING: "MPI: moving data",
    TimeUse.MPI_SET_UP: "MPI: starting and ending",
    TimeUse.OPENMP_WAITING: "Threads waiting, as in OpenMP",
    TimeUse.INPUT_AND_OUTPUT: "Input and output",
    TimeUse.ASLEEP: "Asleep",
}
_WORTH_A_ROW = 0.003  # of the time
_MOST_CALLS = 10
_MOST_CAUSES = 3


def job_sections(profile: ProgramProfile) -> list[str]:
    job = profile.job
    if not job:
        return []
    sections = [table(USE_HEADINGS, use_cells(job), wrap=False), paragraph(efficiencies(profile))]
    if calls := list(call_cells(job, profile.seconds)):
        sections.append(table(CALL_HEADINGS, calls[:_MOST_CALLS], wrap=False))
    return sections


def spread_sections(regions: Sequence[RegionReport]) -> list[str]:
    cells = list(spread_cells(regions))
    return [table(SPREAD_HEADINGS, cells, wrap=False)] if cells else []


def job_size(job: JobSummary) -> str:
    return joined(
        " ",
        counted(job.ranks, "rank"),
        job.threads > 1 and f"of {job.threads} threads",
        job.hosts > 1 and f"on {job.hosts} hosts",
    )


def efficiencies(profile: ProgramProfile) -> str:
    job = profile.job
    assert job
    causes = [
        (region.share * finding.share, region.name, finding.evidence.spread.slowest_rank)
        for region in (*profile.python, *profile.regions)
        for finding in region.findings
        if isinstance(finding.evidence, UnevenRanks)
    ]
    named = [f"{name} (rank {rank})" for _, name, rank in sorted(causes, reverse=True)]
    return joined(
        " ",
        f"Load balance is {job.load_balance:.2f}, and communication efficiency is"
        f" {job.communication_efficiency:.2f}.",
        named and f"The waiting comes from {listed(named[:_MOST_CAUSES])}.",
        job.hosts > 1 and "Counts, rates and threads are those of one host, on average.",
    )


def use_cells(job: JobSummary) -> Iterator[tuple[str, str]]:
    shares = {_USES[use]: share for use, share in job.shares.items()}
    shares["Starting, or not seen"] = 1 - sum(shares.values())
    return ((name, f"{share:.1%}") for name, share in shares.items() if share >= _WORTH_A_ROW)


def call_cells(job: JobSummary, seconds: float) -> Iterator[tuple[str, ...]]:
    whole = job.ranks * seconds
    for call in (each for each in job.calls if each.seconds >= _WORTH_A_ROW * whole):
        moving = f"{(call.seconds - call.waiting_seconds) / whole:.1%}" if call.moves_data else "-"
        shares = f"{call.seconds / whole:.1%}", f"{call.waiting_seconds / whole:.1%}", moving
        yield _name_of(call), *shares


def spread_cells(regions: Sequence[RegionReport]) -> Iterator[tuple[str, ...]]:
    for region in regions:
        if spread := region.spread:
            times = (format_seconds(x) if x else "0" for x in spread[:3])
            yield region.name, *times, str(spread.slowest_rank)


def _name_of(call: MpiCall) -> str:
    return joined(" ", call.name, short_location(call.location or ""))
