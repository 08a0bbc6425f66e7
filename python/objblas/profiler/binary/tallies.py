"""Where instrumented code keeps its counts. Each thread has an array of tallies."""

from dataclasses import dataclass, field


@dataclass
class Stream:
    """A block's accesses through the same registers. Its traffic goes to the first of them."""

    tally_index: int
    address: int
    accesses: int = 0  # tests of an address, each time that the block runs
    size: int = 0  # of the widest of those, in bytes


@dataclass
class BlockTallies:
    # Of the block's own count. The tallies after it count entries at each later instruction.
    tally_index: int
    instructions: list[tuple[int, bytes]]  # addresses and code
    streams: dict[object, Stream] = field(default_factory=dict)
    lane_tallies: dict[int, int] = field(default_factory=dict)  # by a masked instruction's address
    # A tight loop is written several times over, and each further copy counts in one of these.
    copy_tallies: range = range(0)


class TallyAllocator:
    """Hands out the indices of tallies, across all the files of a program."""

    def __init__(self, contexts: int = 1) -> None:
        self.size = 1  # the runtime takes index 0 to mean no stream
        self.contexts = contexts  # each of which has all the tallies

    def take(self, count: int = 1) -> int:
        first = self.size
        self.size += count
        return first
