"""Enters a sampled stack into a recording, as a site and its frames."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

from ...launch.layouts import constant
from ..binary.calls import import_called_before, region_opened_before, tail_calls
from ..binary.functions import is_interpreter
from ..binary.libraries import is_openmp_runtime
from ..recording.contents import BROKEN_OFF, PYTHON_OVERHEADS, ROOT, Frame, PythonFunction, Site
from .catalog import Catalog
from .mpi_calls import MpiCallFinder
from .python.notes import PythonNotes
from .sampled_stacks import Code, Stack, StackTable

_EVALUATOR = "_PyEval_EvalFrameDefault"

Line = tuple[PythonFunction, int, str]  # with its number, and the module that it runs in


class SiteMaker:
    def __init__(self, catalog: Catalog, table: StackTable, notes: PythonNotes) -> None:
        self._catalog = catalog
        self._table = table
        self._notes = notes
        self._mpi = MpiCallFinder()
        self._frames_between = cache(self._find_frames_between)
        self._function_of = cache(self._enter_function)
        self._caller_of = cache(self._enter_caller)

    def site_of(self, stack: Stack) -> Site:
        """A site in MPI has only the function that was called, and none of the library's own."""
        leaf = stack.native[-1]
        native = list(self._with_tail_calls(stack.native))
        mpi = self._mpi.call_in(native)
        steps = _merged([*mpi.callers, leaf] if mpi else native, self._python_runs(stack))
        lines = [step for step in steps if not isinstance(step, Code)]
        line = lines[-1] if lines else None
        facts = {"in_kernel": stack.state == constant("IN_KERNEL"), "is_asleep": stack.is_asleep}
        is_overhead = bool(line and line[0].name in PYTHON_OVERHEADS)
        if mpi:
            return Site(
                self._catalog.mpi_function_number(mpi.name),
                0,
                caller=self._enter_frames(lines[:-1] if is_overhead else steps[:-1], stack),
                python_line=self._catalog.line_number(*line) if line and not is_overhead else None,
                is_asleep=stack.is_asleep,
                is_copying=mpi.is_copying,
            )
        if line and is_overhead:
            # Their hundreds of functions are of no use to know, and would be slow to count.
            caller = self._enter_frames(lines[:-1], stack)
            if leaf.only_waits:
                return Site(self._function_of(leaf), leaf.address, caller=caller, **facts)
            return Site(self._catalog.function_number(line[0].name, 0), 0, caller=caller, **facts)
        return Site(
            self._function_of(leaf),
            leaf.address,
            caller=self._enter_frames(steps[:-1], stack),
            python_line=self._catalog.line_number(*line) if line else None,
            **facts,
        )

    def _enter_frames(self, steps: Sequence[Code | Line], stack: Stack) -> int:
        catalog = self._catalog
        caller = ROOT if stack.is_whole else BROKEN_OFF
        if stack.parent:
            caller = catalog.frame_number(Frame(self.site_of(stack.parent).caller))
        for step in steps:
            if isinstance(step, Code):
                frame = Frame(caller, self._caller_of(step), step.address + 1)
            elif step[0].name in PYTHON_OVERHEADS:
                frame = Frame(caller, catalog.function_number(step[0].name, 0))
            else:
                frame = Frame(caller, python_line=catalog.line_number(*step))
            caller = catalog.frame_number(frame)
        return caller

    def _enter_function(self, code: Code) -> int:
        return self._catalog.function_number(code.path, code.address)

    def _enter_caller(self, code: Code) -> int:
        number = self._function_of(code)
        if name := code.binary and import_called_before(code.binary, code.address + 1):
            self._catalog.recording.functions[number].imports[code.address + 1] = name
        return number

    def _with_tail_calls(self, native: Sequence[Code]) -> Iterator[Code]:
        """A function that ends by jumping to another leaves no frame, but the call names it."""
        opener = None
        for caller, callee in pairwise(native):
            yield caller
            if not is_openmp_runtime(caller.file_name):
                opener = caller
                yield from self._frames_between(caller, callee, False)
            elif opener and not (callee.may_be_users or callee.only_waits):
                yield from self._frames_between(opener, callee, True)
        yield native[-1]

    def _find_frames_between(self, caller: Code, callee: Code, opens_region: bool) -> list[Code]:
        binary = caller.binary
        if not (binary and caller.may_be_users):
            return []
        first = region_opened_before(binary, caller.address + 1) if opens_region else None
        reached = callee.function[1] if callee.path == caller.path else None
        if opens_region and not first:
            return []
        jumps = tail_calls(binary, caller.address + 1, reached, first)
        return [self._table.code_at(caller.path, end - 1) for end in jumps]

    def _python_runs(self, stack: Stack) -> list[list[Line]]:
        """The user's lines, in one list for each native call of the interpreter."""
        runs: list[list[Line]] = []
        for value in stack.python:
            if value == constant("INTERPRETER_CALL") or not runs:
                runs.append([])
            if line := self._notes.line_of(value):
                runs[-1].append((*line, ""))
        module = next(filter(None, map(self._notes.module_of, stack.python)), None)
        if module and (innermost := next(filter(None, reversed(runs)), None)):
            innermost[-1] = (*innermost[-1][:2], module)
        return runs


def _merged(native: Sequence[Code], runs: Sequence[list[Line]]) -> list[Code | Line]:
    """Each run of lines stands before the interpreter's frame that executes it. If they cannot be
    paired, the native code between the lines is left out."""
    evaluators = [depth for depth, code in enumerate(native) if code.symbol == _EVALUATOR]
    lines: list[Code | Line] = [line for run in runs for line in run]
    if not lines:
        return [*_without_interpreters_own_calls(native)]
    if len(evaluators) != len(runs):
        return [*lines, *_without_interpreters_own_calls(native[max(evaluators, default=0) :])]
    merged: list[Code | Line] = []
    for run, (start, end) in zip(runs, pairwise([*evaluators, len(native)])):
        merged += run
        if merged:  # what leads to the user's first line only starts Python
            merged += _without_interpreters_own_calls(native[start:end])
    return merged


def _without_interpreters_own_calls(native: Sequence[Code]) -> list[Code]:
    is_pythons = [is_interpreter(code.file_name) for code in native]
    calls_itself = [a and b for a, b in pairwise([*is_pythons, False])]
    return [code for code, is_dropped in zip(native, calls_itself) if not is_dropped]
