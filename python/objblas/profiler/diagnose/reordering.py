"""Which changes of a nest's order keep its answer, going by the dependences that were seen."""

from ...results.dependences import Independence, Link
from .. import thresholds
from ..analyse.nests.nest import NestLevel


def can_run_in_any_order(level: NestLevel) -> bool:
    return level.is_counted and level.independence.allows_any_order


def can_be_sorted(level: NestLevel) -> bool:
    """Its order is free, and it runs often enough to pay for that."""
    is_repeated = level.outermost_version.entries >= thresholds.STARTS_FOR_SORTING
    return is_repeated and can_run_in_any_order(level)


def can_move_inward(outer: NestLevel, inner: NestLevel) -> bool:
    """Whether the outer loop may become the inner one, wholly or a few iterations at a time.

    That is so if whatever it carries stays in one iteration of the inner loop."""
    independence = outer.independence
    keeps_places = all(each.keeps_its_place for each in independence.obstacles)
    links = {each.link for each in independence.obstacles}
    # Such a loop writes its results over each other, or uses them as scratch.
    only_repeats = links == {Link.OVERWRITES_WRITTEN}
    is_known = outer.is_counted and inner.is_counted and independence.is_complete
    return is_known and keeps_places and not only_repeats


def after_moving_inward(outer: NestLevel) -> Independence:
    """Its dependences that the user must know of. Those that keep their place keep their order."""
    independence = outer.independence
    is_whole = not independence.obstacles
    return independence._replace(dependences=tuple(independence.reductions), is_complete=is_whole)


def has_only_reductions(level: NestLevel) -> bool:
    independence = level.independence
    return independence.allows_any_order and bool(independence.reductions)


def waits_for_itself(level: NestLevel) -> bool:
    """As an innermost loop, each of its iterations would wait for the one before."""
    waiting = (Link.READS_WRITTEN, Link.RECURRENCE, Link.ARRAY_SUM, Link.REDUCTION, Link.VARIABLE)
    return any(each.link in waiting for each in level.independence.dependences)
