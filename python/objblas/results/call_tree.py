"""Who calls what in a profiled program, with the time and the work under each call."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

BROKEN_STACK = "(stack breaks off)"
CHILD_PROCESS = "(child process)"


class Counts(NamedTuple):
    flops: float = 0
    bytes_l1: float = 0
    bytes_l2: float = 0
    bytes_llc: float = 0
    bytes_dram: float = 0

    def plus(self, other: "Counts", share: float = 1) -> "Counts":
        return Counts(*(own + share * more for own, more in zip(self, other)))


@dataclass(eq=False)
class CallNode:
    """A function, under one chain of callers. Its figures include all that it calls."""

    name: str
    location: str | None = None  # for a library's function, the user's line that called it
    is_inside_library: bool = False  # a library called it, and it is a library's
    parent: "CallNode | None" = field(default=None, repr=False)
    children: list["CallNode"] = field(default_factory=list)  # the hottest first
    seconds: float = 0
    own_seconds: float = 0
    asleep_seconds: float = 0
    counts: Counts = Counts()  # noqa: RUF009
    has_shared_counts: bool = False  # some are of a function with other callers too
    has_missing_counts: bool = False
    region: int | None = None  # its hottest, among the profile's regions

    def frames(self) -> list[str]:
        """The names from the outermost in. The root has none."""
        names = []
        node = self
        while node.parent:
            names.append(node.name)
            node = node.parent
        return names[::-1]

    def walk(self) -> Iterator["CallNode"]:
        """Itself and all under it, each before its children."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children)

    def stacks(self) -> dict[tuple[str, ...], float]:
        """Each stack's own seconds, the most first."""
        found = defaultdict[tuple[str, ...], float](float)
        for node in self.walk():
            if node.own_seconds:
                found[tuple(node.frames())] += node.own_seconds
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))

    @property
    def broken_seconds(self) -> float:
        return sum(child.seconds for child in self.children if child.name == BROKEN_STACK)


class LibraryTotal(NamedTuple):
    """Of the code in one file, whoever called it."""

    name: str
    seconds: float
    counts: Counts
    has_missing_counts: bool


class PlainBlas(NamedTuple):
    """Time in BLAS routines that do their arithmetic in their own loops, as Netlib's do."""

    file_name: str
    routines: list[str]
    share: float
