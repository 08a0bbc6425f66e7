"""Whether the windows saw enough of a loop for the absence of a dependence to mean anything."""

import re
from itertools import product
from typing import NamedTuple

from ... import thresholds
from ...binary.operation import Operation
from ...recording.observations import ObservedAccess
from .source_text import is_fortran
from .watched_loops import WatchedLoop


class _Span(NamedTuple):
    """The addresses that an access covers in one whole run of the loop."""

    low: int
    high: int
    step: int


def saw_enough(loop: WatchedLoop) -> bool:
    stores = [x for x in loop.operations if x.memory and x.memory.writes and not loop.slot_of(x)]
    calls = [each for each in loop.operations if each.flow == "call"]
    may_store_unseen = any(x.hides_accesses and x.kind != "gather" for x in loop.operations)
    if not (stores or calls or may_store_unseen):
        return True  # so the registers tell all
    observed = loop.observed
    if not observed or observed.has_blind_spots:
        return False
    has_whole_run = observed.whole_runs and observed.most_trips >= loop.trips / 2
    was_whole = has_whole_run or observed.most_in_a_row >= loop.trips
    if observed.most_in_a_row < thresholds.ITERATIONS_FOR_INDEPENDENCE and not was_whole:
        return False
    # A line may have copies that did not run in the windows, as in a vector loop's remainder.
    changing = [*stores, *calls]
    seen = [each for each in changing if _was_seen(each, loop)]
    unseen_lines = {*map(loop.line_of, changing)} - {*map(loop.line_of, seen)}
    if unseen_lines or (len(seen) < len(changing) and not loop.text):
        return False
    return _are_stores_regular(loop) and bool(was_whole or _stays_apart(loop))


def _was_seen(operation: Operation, loop: WatchedLoop) -> bool:
    """A store or a call that ran only outside the windows could be the one that matters."""
    if operation.flow != "call":
        return (loop.function, operation.address) in loop.seen.accesses
    block = next(each for each in loop.loop.blocks if operation in each.operations)
    return (loop.function, block.start) in loop.seen.block_runs


def _are_stores_regular(loop: WatchedLoop) -> bool:
    """Stores through indices may meet with other data, even if they did not here."""
    for store in (each for each in loop.accesses if each.writes):
        operation = loop.own.get(store.instruction)
        if not operation:
            if loop.steps_within(store)[-1].bytes is None:
                return False
        elif loop.values.has_address_from_data(operation) and not _is_along_rows(store, loop):
            return False
    return True


def _is_along_rows(store: ObservedAccess, loop: WatchedLoop) -> bool:
    """It sweeps along a row, and each iteration of this loop has another row. Rows that are chosen
    through indices could come again."""
    steps = loop.steps_within(store)
    uses = loop.uses_on(loop.line_of(loop.own[store.instruction]))
    look_up = r"\w\s*\(" if is_fortran(loop.origin.file) else r"\w\s*\["
    subscripts = (each for use in uses if use.is_written for each in use.subscripts)
    is_indexed = any(re.search(look_up, each) for each in subscripts)
    return len(steps) > 1 and all(step.bytes for step in steps) and not is_indexed


def _fills_own_rows(access: ObservedAccess, loop: WatchedLoop) -> bool:
    """Rows that were allocated one by one may lie among another array's, so only the names tell
    the two apart."""
    store = loop.own.get(access.instruction)
    if not (store and access.writes and loop.values.has_address_from_data(store)):
        return False
    written = {use.name for use in loop.uses_on(loop.line_of(store)) if use.is_written}
    lines = set(map(loop.line_of, loop.operations))
    uses = [use for line in lines for use in loop.uses_on(line) if use.name in written]
    return len(uses) == 1 and not uses[0].is_read


def _stays_apart(loop: WatchedLoop) -> bool:
    """For a loop that was seen only in part. Where a store would come to meet another access, the
    two must move alike, and be so near that the window would have shown it."""
    assert loop.observed
    spans = []
    stores = []
    for access in (each for each in loop.accesses if not _fills_own_rows(each, loop)):
        if span := _span_of(access, loop):
            spans.append(span)
            stores += [span] if access.writes else []
        elif access.writes:
            return False
    for store, other in product(stores, spans):
        if store.low < other.high and other.low < store.high:
            iterations_apart = abs(store.low - other.low) / (abs(store.step) or 1)
            is_beyond_the_window = iterations_apart >= loop.observed.most_in_a_row - 1
            if store.step != other.step or (store.step and is_beyond_the_window):
                return False
    return True


def _span_of(access: ObservedAccess, loop: WatchedLoop) -> _Span | None:
    steps = loop.steps_within(access)
    step = steps[-1].bytes
    if access.first_address is None or step is None:
        return None
    low = access.first_address
    high = low + 1
    loops = loop.seen.recording.observations.loops
    for each in steps:
        trips = loop.trips if each is steps[-1] else loops[each.loop].most_in_a_row
        reach = round((each.bytes or 0) * (trips - 1))
        low += min(0, reach)
        high += max(0, reach)
    return _Span(low, high, step)
