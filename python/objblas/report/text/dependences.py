"""A loop's dependences in words, and the names of loops and arrays."""

from collections.abc import Sequence

from ...base.formatting import counted
from ...base.text import joined
from ...results.dependences import Dependence, Independence, Link, LoopName

_MOST_TOLD = 3
_LINKS = {
    Link.READS_WRITTEN: "{later} reads what {earlier} wrote{to} {when}.",
    Link.OVERWRITES_READ: "{later} overwrites what {earlier} read{of} {when}.",
    Link.OVERWRITES_WRITTEN: "{later} overwrites what {earlier} wrote{to} {when}.",
    Link.RECURRENCE: "{earlier} computes {name} from its value one iteration before.",
    Link.VARIABLE: "an iteration uses the {name} that an earlier one left.",
    Link.ARRAY_SUM: "several iterations add to the same elements{of}, at {earlier}.",
    Link.REDUCTION: "{name} is a reduction.",
}


def listed(names: Sequence[object]) -> str:
    *others, last = (*map(str, names),) or ("",)
    return joined(" and ", ", ".join(others), last)


def short_location(location: str) -> str:
    return location.rpartition("/")[2]


def loop_name(loop: LoopName | None) -> str:
    if not loop:
        return "the loop"
    return joined(" ", "the", loop.counter, "loop at", short_location(loop.location))


def dependence_text(dependence: Dependence) -> str:
    name = dependence.name
    text = _LINKS[dependence.link].format(
        earlier=_line(dependence.earlier_line),
        later=_line(dependence.later_line),
        name=name or "a value",
        to=f" to {name}" if name else "",
        of=f" of {name}" if name else "",
        when="one iteration before" if dependence.is_adjacent else "in an earlier iteration",
    )
    return text if name and text.startswith(f"{name} ") else text[0].upper() + text[1:]


def independence_text(independence: Independence) -> str:
    told = dict.fromkeys(map(dependence_text, independence.dependences))
    if independence.obstacles:
        return " ".join(list(told)[:_MOST_TOLD])
    if not independence.is_complete:
        return joined(" ", *told, "Too little was seen to rule out dependences.")
    private = (
        independence.scratch and f"Each iteration has {listed(independence.scratch)} as scratch."
    )
    return joined(" ", *told, none_seen(independence), private)


def none_seen(independence: Independence) -> str:
    what = "no other dependence" if independence.dependences else "no dependence"
    if not independence.iterations_seen:
        return f"Its code has {what}."
    return f"There was {what} in the {counted(independence.iterations_seen, 'iteration')} seen."


def _line(number: int) -> str:
    return f"line {number}" if number else "a statement"
