"""Continues a stack in that of the thread or process which gave it its work.

A pool's worker has only the pool's code beneath it. The thread that opened a parallel region runs
the same function at the same time, so the worker gets the callers of its nearest such sample.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...launch.layouts import constant
from .sampled_stacks import Code, SampleTable, Stack, StackTable

_NO_STACK = -1


class _Task(NamedTuple):
    """What a worker and the thread that it serves have in common."""

    pool: str  # the file whose code hands out the work
    function: tuple[str, int]  # that it calls
    python_line: int


class _Worker(NamedTuple):
    task: _Task
    depth: int  # of the task's function in its stack


def join_workers(samples: SampleTable, table: StackTable) -> None:
    """Changes `samples.stack`."""
    for own in _by_process(samples):
        if samples.thread[own].min() == samples.thread[own].max():
            continue
        in_order = own[np.argsort(samples.end[own], kind="stable")]
        samples.stack[in_order] = _joined_stacks(samples.where(in_order), table)


def _by_process(samples: SampleTable) -> list[Array]:
    """The numbers of each one's samples."""
    order = np.argsort(samples.process, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(samples.process[order])) + 1)
    return groups if len(order) else []


def _joined_stacks(samples: SampleTable, table: StackTable) -> Array:
    """The samples are one process's, in order."""
    stacks = {number: table.stacks[number] for number in np.unique(samples.stack).tolist()}
    workers = {n: worker for n, stack in stacks.items() if (worker := _as_worker(stack))}
    if not workers:
        return samples.stack
    openers = {n: stack for n, stack in stacks.items() if _pool_start(stack) is None}
    openings = _openings(openers, {worker.task for worker in workers.values()}, table)
    by_task = defaultdict(list)
    for number, worker in workers.items():
        by_task[worker.task].append(number)
    joined = samples.stack.copy()
    for task, numbers in by_task.items():
        own = np.flatnonzero(np.isin(samples.stack, numbers))
        if openings[task]:
            found = _nearest(samples, own, openings[task])
        else:
            found = _all_around(samples, own, _calls_into(task.pool, openers, table), openers)
        pairs, which = np.unique([samples.stack[own], found], axis=1, return_inverse=True)
        continued = [_continued(n, workers[n], opening, table) for n, opening in pairs.T.tolist()]
        joined[own] = np.array(continued)[which.ravel()]
    return joined


def _continued(number: int, worker: _Worker, opening: int, table: StackTable) -> int:
    if opening == _NO_STACK:
        return number
    own = table.stacks[number]
    opener = table.stacks[opening]
    native = opener.native + own.native[worker.depth :]
    return table.number_of(opener._replace(native=native, state=own.state))


def _pool_start(stack: Stack) -> int | None:
    """In a pool's thread, the depth of the function that it started with."""
    for depth, code in enumerate(stack.native):
        if not code.is_systems:
            return depth if code.may_be_a_pools and stack.is_whole else None
    return None


def _as_worker(stack: Stack) -> _Worker | None:
    start = _pool_start(stack)
    if start is None:
        return None
    for depth, code in enumerate(stack.native[start + 1 :], start + 1):
        if not code.only_waits:
            return _Worker(_Task(stack.native[start].path, code.function, _line_of(stack)), depth)
    return None


def _line_of(stack: Stack) -> int:
    return next((x for x in reversed(stack.python) if x != constant("INTERPRETER_CALL")), 0)


def _cut(stack: Stack, depth: int, table: StackTable) -> int:
    return table.number_of(stack._replace(native=stack.native[:depth], state=0))


def _openings(
    openers: Mapping[int, Stack], tasks: set[_Task], table: StackTable
) -> dict[_Task, dict[int, int]]:
    """For each task, the stacks that are at work on it, each with its part above the task."""
    found = defaultdict[_Task, dict[int, int]](dict)
    opened_by = defaultdict[Code, set[_Task]](set)
    pools = {task.pool for task in tasks}
    for number, stack in openers.items():
        for depth, (caller, code) in enumerate(zip(stack.native, stack.native[1:]), 1):
            if caller.path not in pools:
                continue
            task = _Task(caller.path, code.function, _line_of(stack))
            if task in tasks:
                found[task].setdefault(number, _cut(stack, depth, table))
                for entry in list(_runtime_entries(stack.native[:depth]))[-1:]:
                    opened_by[stack.native[entry - 1]].add(task)
    # A thread that has done its own part waits in the same call.
    for number, stack in openers.items():
        for entry in _runtime_entries(stack.native):
            for task in opened_by.get(stack.native[entry - 1], ()):
                if task.python_line == _line_of(stack):
                    found[task].setdefault(number, _cut(stack, entry + 1, table))
    return found


def _runtime_entries(native: Sequence[Code]) -> Iterator[int]:
    """The depths at which other code calls a runtime."""
    for depth in range(1, len(native)):
        if native[depth].only_waits and not native[depth - 1].only_waits:
            yield depth


def _calls_into(pool: str, openers: Mapping[int, Stack], table: StackTable) -> dict[int, int]:
    """The stacks that are in the pool's file, each with its part down to that call."""
    found = {}
    for number, stack in openers.items():
        paths = [code.path for code in stack.native]
        if pool in paths[1:] and paths[0] != pool:
            found[number] = _cut(stack, paths.index(pool) + 1, table)
    return found


def _looked_up(stacks: Array, values: Mapping[int, int]) -> Array:
    distinct, which = np.unique(stacks, return_inverse=True)
    return np.array([values.get(number, _NO_STACK) for number in distinct.tolist()], int)[which]


def _neighbours(moments: Array, among: Array) -> tuple[Array, Array]:
    after = np.searchsorted(among, moments)
    return np.maximum(after - 1, 0), np.minimum(after, len(among) - 1)


def _nearest_index(moments: Array, among: Array) -> Array:
    before, after = _neighbours(moments, among)
    return np.where(moments - among[before] < among[after] - moments, before, after)


def _nearest(samples: SampleTable, own: Array, openings: Mapping[int, int]) -> Array:
    others = samples.where(np.isin(samples.stack, list(openings)))
    return _looked_up(others.stack[_nearest_index(samples.end[own], others.end)], openings)


def _all_around(
    samples: SampleTable, own: Array, calls: Mapping[int, int], openers: Mapping[int, Stack]
) -> Array:
    """For work that only workers do, such as a task. The opening thread must have been in the same
    call both just before and just after."""
    threads = np.unique(samples.thread[np.isin(samples.stack, list(calls))])
    others = samples.where(np.isin(samples.thread, threads) & np.isin(samples.stack, list(openers)))
    if not len(others.end):
        return np.full(len(own), _NO_STACK)
    before, after = (
        _looked_up(others.stack[side], calls) for side in _neighbours(samples.end[own], others.end)
    )
    return np.where(before == after, before, _NO_STACK)


def join_children(samples: SampleTable, table: StackTable, parents: Mapping[int, int]) -> None:
    """Another program's stacks continue at the user's line that waits for it. `parents` is by a
    process's number. Changes `samples.stack`."""
    if len(parents) < 2:
        return
    is_users_wait = np.array([x.is_asleep and x.has_users_line for x in table.stacks], bool)
    waits = samples.where(is_users_wait[samples.stack] & (samples.thread == samples.process))
    waits = waits.where(np.argsort(waits.end, kind="stable"))
    for own in _by_process(samples):
        ends = samples.end[own]
        looks = waits.where(slice(*np.searchsorted(waits.end, (ends.min(), ends.max()))))
        ancestors = _ancestors(int(samples.process[own[0]]), parents)
        if waiting := next((x for x in ancestors if x in looks.process), None):
            _join_child(samples, own, looks.where(looks.process == waiting), table)


def _join_child(samples: SampleTable, own: Array, looks: SampleTable, table: StackTable) -> None:
    """`looks` found its parent asleep meanwhile. One holds until the parent is seen elsewhere."""
    nearest = looks.where(_nearest_index(samples.end[own], looks.end))
    is_parents = samples.thread == looks.thread[0]
    elsewhere = np.sort(samples.end[is_parents & ~np.isin(samples.stack, looks.stack)])
    before_the_look, before_the_sample = np.searchsorted(elsewhere, (nearest.end, samples.end[own]))
    is_waited_for = before_the_look == before_the_sample
    both = [samples.stack[own[is_waited_for]], nearest.stack[is_waited_for]]
    pairs, which = np.unique(both, axis=1, return_inverse=True)
    joined = [_under_parent(child, parent, table) for child, parent in pairs.T.tolist()]
    samples.stack[own[is_waited_for]] = np.array(joined, int)[which.ravel()]


def _ancestors(process: int, parents: Mapping[int, int]) -> list[int]:
    found = [process]
    while found[-1] in parents and parents[found[-1]] not in found:
        found.append(parents[found[-1]])
    return found[1:]


def _under_parent(number: int, parent_number: int, table: StackTable) -> int:
    child = table.stacks[number]
    parent = table.stacks[parent_number]
    if child.native[0].path == parent.native[0].path:  # a fork has its parent's frames already
        return number
    return table.number_of(child._replace(parent=parent)) if child.is_whole else number
