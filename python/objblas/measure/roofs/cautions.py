"""What makes this machine's roofs hard to trust."""

import time
from collections.abc import Iterator, Sequence

from ...base.formatting import format_age, format_bytes, format_capacity
from ...base.notices import note, warn
from ...model.levels import Level
from .measured import MeasuredRoofs

_OLD_SECONDS = 30 * 86400


def probe_cautions(roofs: MeasuredRoofs, teams: Sequence[int]) -> Iterator[str]:
    capacities = roofs.capacities
    if not roofs.host.topology.caches:
        sizes = (f"L{n} {format_capacity(capacities.reachable(n, 1))}" for n in capacities.caches)
        yield (
            "the system gives no cache sizes, so they were estimated from the steps in the"
            f" bandwidth curve: {', '.join(sizes) or 'none found'}"
        )
    if capacities.beyond_caches() == capacities.memory:
        lost = any(Level.DRAM not in capacities.probe_sizes(threads) for threads in teams)
        effect = "DRAM was not measured" if lost else "the caches may lift the DRAM roofs"
        limit = format_bytes(capacities.memory)
        yield f"the memory limit holds the DRAM probe to {limit}, so {effect}"


def warn_about_used_roofs(roofs: MeasuredRoofs, say_age: bool = True) -> None:
    if doubt := roofs.doubt_of(roof for roof in roofs.doubts if roof in roofs.used):
        warn(f"{doubt}. They were not cached, and scores against them may be wrong")
    ages = [time.time() - roofs.cache.times[roof] for roof in roofs.used - roofs.fresh]
    if ages and say_age:
        say = warn if max(ages) > _OLD_SECONDS else note
        say(f"Cached roofs were used, {format_age(max(ages))} old; `refresh` measures them again.")
