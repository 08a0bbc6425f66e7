"""Finding one's kernel among many launches."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from ..model.levels import Level
from .launches import Launch


def select(
    launches: list[Launch], numbers: set[int], pattern: str | None, where: object
) -> list[Launch]:
    if unknown := numbers - {launch.number for launch in launches}:
        raise ValueError(f"{where} has no launch {min(unknown)}")
    launches = [launch for launch in launches if not numbers or launch.number in numbers]
    if pattern is None:
        return launches
    names = {launch.kernel for launch in launches}
    if not (chosen := {name for name in names if _matches(name.lower(), pattern)}):
        some = "; ".join(sorted({f"{name:.50}" for name in names})[:5])
        raise ValueError(f"no kernel of {where} matches {pattern!r}. Among them are: {some}")
    return [launch for launch in launches if launch.kernel in chosen]


def _matches(name: str, pattern: str) -> bool:
    """C++ names are full of the signs that patterns use, so plain text matches too."""
    with suppress(re.error):
        if re.search(pattern, name, re.IGNORECASE):
            return True
    return pattern.lower() in name or fnmatchcase(name, f"*{pattern.lower()}*")


def sum_by_kernel(launches: list[Launch]) -> list[Launch]:
    """One for each kernel, the hottest first. A figure that one launch lacks is unknown for all."""
    kernels = defaultdict(list)
    for launch in launches:
        kernels[launch.kernel, launch.threads].append(launch)
    elapsed = sum(launch.seconds or 0 for launch in launches)
    sums = [_summed(own, elapsed) for own in kernels.values()]
    return sorted(sums, key=lambda launch: -(launch.seconds or 0))


def _summed(launches: list[Launch], elapsed: float) -> Launch:
    lead = max(launches, key=lambda launch: launch.total_flops or 0)
    seconds = sum(x.seconds or 0 for x in launches) if all(x.seconds for x in launches) else None
    dtypes = (
        {x: None for own in launches for x in own.flops} if all(x.flops for x in launches) else {}
    )
    levels = [level for level in Level if all(level in launch.traffic for launch in launches)]
    return replace(
        lead,
        number=None,
        repeat=0,
        summed=len(launches),
        seconds=seconds,
        time_share=seconds and seconds / elapsed,
        flops={dtype: sum(launch.flops.get(dtype, 0) for launch in launches) for dtype in dtypes},
        traffic={level: sum(launch.traffic[level] for launch in launches) for level in levels},
        doubt=next((launch.doubt for launch in launches if launch.doubt), None),
    )
