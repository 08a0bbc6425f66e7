"""Obstacles outside a loop's own instructions: in calls, in libm, and in the kernel."""

import re
from collections.abc import Mapping

from ...results.evidence import (
    FirstTouch,
    LibraryCalls,
    MathCalls,
    RepeatedFaults,
    Resource,
    TinyCalls,
)
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..binary.operation import Operation
from ..recording.contents import RecordedFunction, Recording
from ..recording.library_calls import is_known_library
from .builds import Build
from .diagnosis import Diagnosis
from .remedies import VECTORISED_MATH
from .reordering import can_run_in_any_order

_MOST_NAMED = 3
_REMEDIES = (
    (re.compile(r"(__libc_)?([mc]alloc|c?free|operator (new|delete).*)"), RemedyName.ALLOCATE_ONCE),
    (re.compile(r"qsort(_r)?"), RemedyName.INLINE_CALLBACK),
)
_MOVES_DATA = re.compile(r"_*(mem(cpy|move|set)|bzero).*")


def math_calls(diagnosis: Diagnosis) -> Finding:
    share = sum(diagnosis.math_calls.values()) / diagnosis.region.cpu
    evidence = MathCalls(share, _hottest(diagnosis.math_calls))
    loop = diagnosis.loop
    is_simple = diagnosis.traits.is_innermost and not diagnosis.traits.has_branches
    has_vector_forms = all(map(VECTORISED_MATH.fullmatch, evidence.functions))
    # A sum into an array's element could overlap its inputs, and no flag rules that out.
    has_element_sum = loop and any(each.is_element for each in loop.independence.reductions)
    if has_element_sum or not (
        loop and is_simple and has_vector_forms and can_run_in_any_order(loop)
    ):
        return diagnosis.finding(Obstacle.MATH_CALLS, evidence, share=share)
    target = Target(loop.name, independence=loop.independence)
    name = RemedyName.VECTOR_MATH
    return diagnosis.finding(Obstacle.MATH_CALLS, evidence, name, target=target, share=share)


def library_calls(diagnosis: Diagnosis) -> Finding | None:
    """Copies are left to the roofs."""
    seconds = {
        name: own
        for name, own in diagnosis.region.calls.items()
        if name not in diagnosis.math_calls and not _MOVES_DATA.fullmatch(name)
    }
    share = sum(seconds.values()) / diagnosis.region.cpu
    if share < thresholds.EXPLAINING_SHARE:
        return None
    evidence = LibraryCalls(share, _hottest(seconds))
    name = next((x for form, x in _REMEDIES if form.fullmatch(evidence.functions[0])), None)
    target = Target(diagnosis.loop.name if diagnosis.loop else None)
    return diagnosis.finding(Obstacle.CALLS, evidence, name, target=target, share=share)


def tiny_calls(diagnosis: Diagnosis) -> Finding | None:
    """For a tiny function, and for a loop that does little but call such functions."""
    own = [piece.function for piece in diagnosis.region.pieces.values()]
    is_tiny = bool(own) and _is_tiny(own[0])
    tiny = own[:1] if is_tiny else _tiny_callees(diagnosis)
    if not tiny:
        return None
    executed = [pair for piece in diagnosis.region.pieces.values() for pair in piece.executed]
    instructions = sum(each.times for _, each in executed)
    overhead = sum(each.times for operation, each in executed if _is_for_a_call(operation))
    calls = sum(each.times for operation, each in executed if operation.flow == "call")
    does_little_else = instructions <= thresholds.TINY_FUNCTION_INSTRUCTIONS * calls
    if not (
        is_tiny or does_little_else or overhead >= thresholds.CALL_OVERHEAD_SHARE * instructions
    ):
        return None
    useful_seconds = (instructions - overhead) * diagnosis.speeds.rate("any") / diagnosis.threads
    other_limits = (diagnosis.limits[x] for x in (Resource.ARITHMETIC, Resource.DIVIDER))
    share = max(0, 1 - max(useful_seconds, *other_limits) / diagnosis.own_seconds)
    if share < thresholds.WAITING_SHARE:
        return None
    index = diagnosis.nests.index
    numbers = (diagnosis.recording.functions.index(each) for each in tiny)
    names = tuple(index.name_of(index.owners[number]) for number in numbers)[:_MOST_NAMED]
    call = diagnosis.nests.call_of(diagnosis.region) if is_tiny else None
    caller = call.location if call else ""
    name: RemedyName | None = RemedyName.INLINE
    if call and is_known_library(index.file_of(diagnosis.recording.functions[call.function])):
        caller = index.owners[call.function].file_name
        name = RemedyName.INLINE_CALLBACK
    elif is_tiny and not (call and call.operation and call.operation.target):
        name = None  # it is called through a pointer
    evidence = TinyCalls(names, _instructions_in_a_call(tiny[0]), caller)
    loops = [
        x for x in diagnosis.levels if not _is_tiny(diagnosis.recording.functions[x.main.function])
    ]
    target = Target(loops[0].name if loops else None, names=names)
    return diagnosis.finding(Obstacle.CALLS, evidence, name, target=target, share=share)


def tiny_callback(diagnosis: Diagnosis) -> Finding | None:
    """Whatever else holds it up, the library's call of it must go first."""
    found = tiny_calls(diagnosis)
    return (
        found
        if found and found.remedy and found.remedy.name is RemedyName.INLINE_CALLBACK
        else None
    )


def _hottest(seconds: Mapping[str, float]) -> tuple[str, ...]:
    return tuple(sorted(seconds, key=lambda name: -seconds[name])[:_MOST_NAMED])


def _instructions_in_a_call(function: RecordedFunction) -> float:
    calls = next((x.times for x in function.executed if x.address == function.start), 0)
    return sum(each.times for each in function.executed) / calls if calls else 0


def _is_tiny(function: RecordedFunction) -> bool:
    return 0 < _instructions_in_a_call(function) <= thresholds.TINY_FUNCTION_INSTRUCTIONS


def _tiny_callees(diagnosis: Diagnosis) -> list[RecordedFunction]:
    found = []
    for piece in diagnosis.region.pieces.values():
        most = max((each.times for _, each in piece.executed), default=0)
        usual = (operation for operation, each in piece.executed if 2 * each.times >= most)
        starts = {operation.target for operation in usual if operation.flow == "call"}
        in_the_file = (x for x in diagnosis.recording.functions if x.file == piece.function.file)
        found += [x for x in in_the_file if x.start in starts and x.symbol and _is_tiny(x)]
    return found


def _is_for_a_call(operation: Operation) -> bool:
    return operation.flow in ("call", "stop") or bool(
        operation.memory and operation.memory.is_on_stack
    )


def page_faults(share: float, recording: Recording) -> Finding:
    """`share` is the kernel's, of a region's time or of the program's."""
    faults = recording.samples.page_faults
    pages = recording.samples.resident_pages
    if faults <= thresholds.FAULTS_OF_A_FIRST_TOUCH * pages:
        return Finding(Obstacle.PAGE_FAULTS, FirstTouch(share), share=share)
    saved_share = lost_to_faults(share) * (1 - pages / faults)
    gain = 1 / max(1 / thresholds.LARGEST_GAIN, 1 - saved_share)
    remedy = Build().remedy(RemedyName.KEEP_MEMORY)
    return Finding(Obstacle.PAGE_FAULTS, RepeatedFaults(share, faults, pages), remedy, gain)


def lost_to_faults(share_in_kernel: float) -> float:
    """With the cold restarts, which can take half of the remaining time at most."""
    return min(thresholds.COLD_RESTART_FACTOR * share_in_kernel, (1 + share_in_kernel) / 2)
