"""A profile's findings in the order to act on them. Those that one change mends are merged."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from .evidence import Callbacks, Mispredictions
from .findings import Finding, Obstacle, RemedyName
from .profile import ProgramProfile, RegionReport

_CHANGES_OF_A_BUILD = (
    *(RemedyName.OPTIMISE, RemedyName.WIDER_VECTORS, RemedyName.WIDEST_VECTORS),
    *(RemedyName.TARGET_WITH_FMA, RemedyName.CONTRACTION, RemedyName.NO_GATHERS),
)
_CHANGES_AROUND_A_NEST = (
    *(RemedyName.THREADS, RemedyName.INLINE),
    *(RemedyName.GROUP_BY_TARGET, RemedyName.HUGE_PAGES),
)


class Advice(NamedTuple):
    region: RegionReport | None  # none if it is for the whole program
    finding: Finding
    stake: float  # the share of the run that is to be won, in the other regions too
    others: tuple[RegionReport, ...] = ()  # that the same change mends

    @property
    def program_gain(self) -> float | None:
        return 1 / (1 - self.stake) if self.finding.gain else None


def advice_of(profile: ProgramProfile) -> list[Advice]:
    """The region with most at stake comes first, and its findings keep their own order."""
    whole = [Advice(None, each, each.stake) for each in profile.findings]
    changes = defaultdict[Hashable, list[Advice]](list)
    for each in _of_regions(profile):
        changes[_change(each)].append(each)
    by_region = defaultdict[RegionReport | None, list[Advice]](list)
    for each in (*whole, *map(_merged, changes.values())):
        by_region[each.region].append(each)
    for own in by_region.values():
        own.sort(key=_place_in_its_region)
    groups = sorted(by_region.values(), key=_weight, reverse=True)
    return [each for group in groups for each in group]


def _of_regions(profile: ProgramProfile) -> Iterator[Advice]:
    covered = {each.obstacle for each in profile.findings}
    for region in (*profile.python, *profile.regions):
        for finding in region.findings:
            if finding.obstacle not in covered:
                yield Advice(region, finding, min(1, region.share) * finding.stake)


def _change(advice: Advice) -> Hashable:
    remedy = advice.finding.remedy
    if remedy and remedy.name is RemedyName.MORE_THREADS:
        return remedy.name
    if remedy and remedy.name in _CHANGES_OF_A_BUILD:
        return remedy.flags
    if remedy and remedy.name in _CHANGES_AROUND_A_NEST and remedy.target.loop:
        return remedy.name, remedy.target.loop
    evidence = advice.finding.evidence
    if isinstance(evidence, Callbacks):
        return evidence
    if isinstance(evidence, Mispredictions) and evidence.is_indirect and evidence.lines:
        return evidence
    return advice.region, advice.finding.obstacle


def _merged(same: list[Advice]) -> Advice:
    first, *others = same
    stake = min(0.99, sum(each.stake for each in same))
    return first._replace(stake=stake, others=tuple(x.region for x in others if x.region))


def _place_in_its_region(advice: Advice) -> int:
    return advice.region.findings.index(advice.finding) if advice.region else 0


def _weight(group: list[Advice]) -> tuple[bool, float]:
    """Python's functions come before the native code under them. A loop that is as fast as it can
    be has nothing at stake."""
    region = group[0].region
    is_native = region is not None and not (region.row.scope or "").startswith("python")
    stakes = (x.stake for x in group if x.finding.obstacle is not Obstacle.COMPUTE)
    return not is_native and region is not None, max(stakes, default=0)
