"""Rules for a Python function that makes large arrays."""

from collections.abc import Sequence
from typing import NamedTuple

from ...model.levels import Level
from ...results.evidence import FreshArrays, Temporaries
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..analyse.python_parts import FAULTING, PythonPart
from ..analyse.python_rewrites import Elementwise, as_elementwise
from ..analyse.work import CountedWork
from .call_obstacles import lost_to_faults
from .python_diagnosis import Explanation, PythonDiagnosis

_USUAL_L2_BYTES = 2**20
_PAGE_BYTES = 2**12
_HUGE_ARRAY_BYTES = 2**22
_SLICE_BYTES = [2**power for power in range(15, 23)]
_CALLS_AN_OPERATION = 5  # with slicing its operands, and making its result and its iterator
_NEARLY_THE_BEST = 1.05
_LIVE_TEMPORARIES = 2


class _Statement(NamedTuple):
    """One that makes large arrays. Seconds are CPU seconds."""

    line: int
    form: Elementwise
    work: CountedWork
    running_seconds: float
    faulting_seconds: float
    array_bytes: float
    executions: float


def temporaries(diagnosis: PythonDiagnosis) -> Explanation | None:
    function = diagnosis.function
    lines = _with_fresh_arrays(function.lines, _l2_bytes(diagnosis))
    work = _work_of(lines)
    traffic = _traffic_of(work)
    level = max(traffic, key=lambda x: diagnosis.seconds_at(x, traffic[x]))
    faulting = sum(line.uses[FAULTING] for line in lines)
    running = sum(line.cpu for line in lines) - faulting
    moving = min(running, diagnosis.seconds_at(level, traffic[level]))
    if not lines or moving < thresholds.LARGE_SHARE * (function.cpu - function.uses[FAULTING]):
        return None
    statements = _elementwise_statements(diagnosis)
    if not statements:
        return None
    sizes = [x for x in _SLICE_BYTES if 2 * x <= max(each.array_bytes for each in statements)]
    costs = {x: sum(_seconds_in_slices(diagnosis, each, x) for each in statements) for x in sizes}
    size = next(x for x in sizes if costs[x] <= _NEARLY_THE_BEST * min(costs.values()))
    savings = {
        x.line: x.running_seconds - _seconds_in_slices(diagnosis, x, size) for x in statements
    }
    chosen = [
        x for x in statements if savings[x.line] > thresholds.SLICED_SAVING * x.running_seconds
    ]
    saved = sum(savings[each.line] for each in chosen)
    # The settings of malloc alone would end the page faults, so slices must pay without those.
    if saved < (1 - 1 / thresholds.WORTHWHILE_GAIN) * (function.cpu - function.uses[FAULTING]):
        return None
    largest = max(line.fresh_bytes / line.fresh_blocks for line in lines)
    arrays = sum(line.fresh_blocks for line in lines)
    evidence = Temporaries(arrays, largest, level, traffic[level], diagnosis.share(moving))
    target = Target(lines=tuple(each.line for each in chosen), size=size)
    saved += function.uses[FAULTING]
    finding = diagnosis.finding(Obstacle.TEMPORARIES, evidence, RemedyName.SLICES, saved, target)
    # Arrays beyond the caches would be slow without their page faults too, so this comes first.
    return Explanation(moving + faulting if level is Level.DRAM else moving, finding)


def _elementwise_statements(diagnosis: PythonDiagnosis) -> list[_Statement]:
    found = []
    for statement, lines in diagnosis.statements().items():
        fresh = _with_fresh_arrays(lines, _l2_bytes(diagnosis))
        form = fresh and as_elementwise(statement)
        if not form:
            continue
        faulting = sum(line.uses[FAULTING] for line in lines)
        running = sum(line.cpu for line in lines) - faulting
        size = max(line.fresh_bytes / line.fresh_blocks for line in fresh)
        executions = min(line.executions for line in lines)
        work = _work_of(lines)
        found.append(_Statement(statement.lineno, form, work, running, faulting, size, executions))
    return found


def _seconds_in_slices(diagnosis: PythonDiagnosis, statement: _Statement, size: int) -> float:
    """Small slices stay in the caches, but each one pays for NumPy's calls again. Its loops run
    hardly faster from L2 than from L3."""
    form = statement.form
    work = statement.work
    capacities = diagnosis.speeds.roofs.capacities
    swept = statement.array_bytes * statement.executions
    calls = diagnosis.seconds_of_calls(swept / size * form.operations * _CALLS_AN_OPERATION)
    traffic = _traffic_of(work)
    outer = max(traffic, key=lambda x: diagnosis.seconds_at(x, traffic[x]))
    now = min(statement.running_seconds, diagnosis.seconds_at(outer, traffic[outer]))
    live_bytes = size * (form.arrays + _LIVE_TEMPORARIES)
    fits = capacities.holding(live_bytes * thresholds.CACHE_HEADROOM, 1) is not Level.DRAM
    inner = Level.LLC if fits else Level.DRAM
    in_cache = max(statement.running_seconds - now, diagnosis.seconds_at(inner, work.bytes_l2))
    # Its inputs and its result must still come from where they are, and go back there.
    unavoidable = diagnosis.seconds_at(outer, min(traffic[outer], (form.arrays + 1) * swept))
    return calls + in_cache + unavoidable


def page_faults(diagnosis: PythonDiagnosis) -> Explanation | None:
    function = diagnosis.function
    seconds = function.uses[FAULTING]
    if not diagnosis.is_large(seconds) or not function.fresh_blocks:
        return None
    repeats = max((line.executions for line in _with_fresh_arrays(function.lines, 0)), default=1)
    are_made_once = repeats < 2 and diagnosis.is_whole_program
    evidence = FreshArrays(
        diagnosis.share(seconds), function.fresh_blocks, function.fresh_bytes, are_made_once
    )
    if are_made_once:
        return Explanation(seconds, Finding(Obstacle.PAGE_FAULTS, evidence))
    saved = function.cpu * lost_to_faults(seconds / function.cpu)
    if _has_huge_pages(diagnosis):
        saved = thresholds.HUGE_PAGE_SAVING * seconds
    if diagnosis.is_whole_program:  # the first result may still be in use when the next is made
        saved *= max(0, 1 - 2 / repeats)
    finding = diagnosis.finding(Obstacle.PAGE_FAULTS, evidence, RemedyName.REUSE_ARRAYS, saved)
    return Explanation(seconds, finding)


def _has_huge_pages(diagnosis: PythonDiagnosis) -> bool:
    """NumPy asks for them for a large array, but the system may refuse."""
    function = diagnosis.function
    samples = diagnosis.recording.samples
    is_large = function.fresh_bytes >= _HUGE_ARRAY_BYTES * function.fresh_blocks
    return is_large and 2 * samples.page_faults * _PAGE_BYTES < function.fresh_bytes * samples.calls


def _l2_bytes(diagnosis: PythonDiagnosis) -> int:
    return diagnosis.speeds.capacity(Level.L2) or _USUAL_L2_BYTES


def _with_fresh_arrays(lines: Sequence[PythonPart], least_bytes: float) -> list[PythonPart]:
    return [line for line in lines if line.fresh_bytes > least_bytes * line.fresh_blocks]


def _work_of(lines: Sequence[PythonPart]) -> CountedWork:
    return sum((line.part.work for line in lines if line.part.work), CountedWork())


def _traffic_of(work: CountedWork) -> dict[Level, int]:
    return {Level.LLC: work.bytes_llc, Level.DRAM: work.dram_read + work.dram_written}
