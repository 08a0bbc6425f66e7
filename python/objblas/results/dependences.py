"""How the iterations of one loop depend on each other, as data."""

from enum import StrEnum, auto
from typing import NamedTuple


class LoopName(NamedTuple):
    location: str
    counter: str | None = None


class Link(StrEnum):
    """The one that binds a loop most comes first."""

    READS_WRITTEN = auto()
    RECURRENCE = auto()  # a value that is computed from its last one
    VARIABLE = auto()  # of the source, which one iteration sets and a later one uses
    OVERWRITES_READ = auto()
    OVERWRITES_WRITTEN = auto()
    ARRAY_SUM = auto()  # several iterations add to the same elements
    REDUCTION = auto()  # one sum, product or extreme, which nothing reads meanwhile

    @property
    def is_sum(self) -> bool:
        return self in (Link.ARRAY_SUM, Link.REDUCTION)


class Dependence(NamedTuple):
    link: Link
    earlier_line: int  # 0 if it is not known, as is the next
    later_line: int
    name: str | None  # of the array or the variable
    is_adjacent: bool  # it is between successive iterations
    keeps_its_place: bool = False  # both ends are in the same iteration of the innermost loop
    is_floating: bool = False  # so another order of a sum changes its rounding
    is_element: bool = False  # a reduction is to an array's element, which OpenMP does not take


class Independence(NamedTuple):
    dependences: tuple[Dependence, ...] = ()
    is_complete: bool = False  # enough was seen to say that there are no others
    iterations_seen: int = 0
    private: tuple[str, ...] = ()  # variables that each iteration writes before it reads
    scratch_arrays: tuple[str, ...] = ()  # likewise

    @property
    def scratch(self) -> tuple[str, ...]:
        return *self.private, *self.scratch_arrays

    @property
    def verdict(self) -> bool | None:
        """None where too little was seen."""
        if self.dependences:
            return False
        return True if self.is_complete else None

    @property
    def reductions(self) -> list[Dependence]:
        return [each for each in self.dependences if each.link is Link.REDUCTION]

    @property
    def obstacles(self) -> list[Dependence]:
        return [each for each in self.dependences if each.link is not Link.REDUCTION]

    @property
    def allows_any_order(self) -> bool:
        """Once its reductions and its scratch are declared."""
        return self.is_complete and not self.obstacles
