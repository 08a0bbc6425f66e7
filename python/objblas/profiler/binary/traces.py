"""What the traced version of a function reports, by the numbers that the runtime knows."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Trigger(NamedTuple):
    """A window may open here, just before a hot loop."""

    target: int
    countdown_index: int  # of a tally


@dataclass
class FunctionTrace:
    """All is by an instruction's address."""

    blocks: dict[int, int] = field(default_factory=dict)
    accesses: dict[int, int] = field(default_factory=dict)
    triggers: dict[int, list[Trigger]] = field(default_factory=dict)
    # The blocks at which the usual version looks whether a window is open. Inner loops do not.
    crossings: set[int] = field(default_factory=set)
