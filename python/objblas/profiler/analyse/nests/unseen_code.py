"""What makes a loop's run poor evidence of its source: code that never ran, or another order."""

import re

from ...binary.counter_layout import LINE_BYTES
from ..loop_matching import operations_in
from .watched_loops import WatchedLoop

_WIDEST_ELEMENT = 16  # bytes


def has_unrun_stores(loop: WatchedLoop) -> bool:
    """Other input could take that path, and its stores could carry a dependence."""
    ran = {each.address for each in loop.operations}
    around = (
        each for each in loop.loops.static_loops if ran <= {x.address for x in operations_in(each)}
    )
    whole = min(around, key=lambda each: len(each.blocks), default=None)
    if not (whole and loop.text):
        return False
    lines_run = set(map(loop.line_of, loop.operations))
    stores = (
        x for x in operations_in(whole) if x.memory and x.memory.writes and not x.memory.is_on_stack
    )
    unrun = {loop.line_of(each) for each in stores} - lines_run
    return any(line in loop.text.lines for line in unrun)


def was_reordered(loop: WatchedLoop) -> bool:
    """Whether the compiler swapped it with another, so that its stores belie their subscripts."""
    counter = loop.text and loop.text.counter
    for store in (each for each in loop.operations if each.memory and each.memory.writes):
        step = loop.step_of((loop.function, store.address))
        uses = loop.uses_on(loop.line_of(store))
        written = [use for use in uses if use.is_written and len(use.subscripts) > 1]
        if not (counter and step and step.bytes and len(written) == 1):
            continue
        fastest, *others = (
            re.fullmatch(rf"\s*{counter}\s*([-+]\s*\d+\s*)?", x) for x in written[0].subscripts
        )
        size = abs(step.bytes) / (loop.factor or 1)
        is_dense = size <= (store.element_bytes or _WIDEST_ELEMENT)
        if (any(others) and not fastest and is_dense) or (
            fastest and not any(others) and size > 8 * LINE_BYTES
        ):
            return True
    return False
