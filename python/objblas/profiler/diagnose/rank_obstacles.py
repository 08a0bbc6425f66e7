"""The rule for a loop that some ranks of a job take longer over, while the others wait."""

import math

from ...results.evidence import UnevenRanks
from ...results.findings import Finding, Obstacle
from ...results.job import JobSummary
from .. import thresholds
from ..analyse.parts import ProgramPart


def uneven_ranks(part: ProgramPart, job: JobSummary, run_seconds: float) -> Finding | None:
    times = part.times
    if not (times and times.spread) or part.is_waiting or part.is_in_mpi:
        return None
    spread = times.spread
    waiting = job.mean_waiting_seconds
    at_stake = min(spread.most - spread.mean, waiting)
    if at_stake < thresholds.RANK_IMBALANCE_SHARE * run_seconds:
        return None
    # The largest of many noisy times lies further above their mean than the larger of two.
    error = math.sqrt(spread.most * spread.mean * job.ranks / max(1, times.ticks))
    is_chance = spread.most - spread.mean < error * math.sqrt(2 * math.log(job.ranks))
    # Ranks may have different tasks. One that waits more than the others do holds none of them up.
    holds_up = job.waiting_seconds[spread.slowest_rank] <= thresholds.LATE_RANKS_WAITING * waiting
    if is_chance or not holds_up:
        return None
    return Finding(Obstacle.IMBALANCE, UnevenRanks(spread), share=at_stake / spread.mean)
