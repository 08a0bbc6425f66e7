"""A function's loops as the source has them, and which instructions belong to each."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ..binary.functions import is_outlined, is_shared_by_entries, source_name
from ..binary.instruction_sets import instruction_set
from ..binary.libraries import is_standard_header
from ..binary.loops import MachineLoop, find_loops
from ..recording.contents import RecordedFunction, Recording
from .loop_matching import LoopMatcher, does_work, operations_in
from .source_paths import Level, Path, Scope, SourcePaths


class SourceLoop(NamedTuple):
    """A loop's vector body, remainder and other versions are all the same one of these."""

    function: str  # the one that it was written in
    file: str = ""
    line: int = 0
    depth: int = 0  # tells apart loops that nest on one line
    offset: int = 0  # in the function, where there are no lines


class FunctionLoops:
    def __init__(self, recording: Recording, parts: Sequence[RecordedFunction], name: str) -> None:
        """`parts` are the function itself, and then its cold part."""
        function = parts[0]
        self._name = name
        self._start = function.start
        machine = instruction_set(recording.files[function.file].machine)
        self.operations = [
            operation
            for part in sorted(parts, key=lambda part: part.start)
            for operation in machine.decode_operations(part.code, part.start)
        ]
        self.follows_registers = any(each.writes for each in self.operations)  # not so on Arm
        self.frame_pointer = machine.frame_pointer_of(function.code)
        self.paths = SourcePaths(parts, recording.loop_statements)
        times = {each.address: each.times for part in parts for each in part.executed}
        loops = find_loops(self.operations, times)
        self.is_outlined = is_outlined(function.symbol or "")
        self._has_openmp = self.is_outlined or "-fopenmp " in f"{function.producer} "
        self.outside = self._loops_outside()
        matcher = LoopMatcher(self.paths, self.outside, self._has_openmp, self.operations)
        self.matches: dict[MachineLoop, Path] = {}
        self.origins: dict[MachineLoop, SourceLoop] = {}
        self.owners: dict[int, SourceLoop] = {}  # by an instruction's address
        for loop in loops:
            self.matches[loop] = matcher.match(loop, self.matches)
            self.origins[loop] = self._origin(loop)
            for block in loop.own_blocks():
                self.owners |= {each.address: self.origins[loop] for each in block.operations}
        for loop in loops:
            self._claim_unrolled_code(loop)

    @cached_property
    def static_loops(self) -> list[MachineLoop]:
        """With the code that never ran."""
        return find_loops(self.operations, {})

    def line_within(self, address: int, function: str) -> tuple[str, int] | None:
        """An instruction's line in that function: of its call, if it was inlined from another."""
        locations = self.paths.locations(address)
        own = [each for each in locations if self._name_of(each.scope) == function]
        _, file, line = own[-1] if own else locations[0]
        return (file, line) if line else None

    def loop_at(self, address: int) -> MachineLoop | None:
        """The innermost around that byte of code."""
        around = (
            loop
            for loop in reversed(self.origins)
            if any(x.start <= address < x.operations[-1].end for x in loop.blocks)
        )
        return min(around, key=lambda loop: len(loop.blocks), default=None)

    def constant_trips(self, loop: MachineLoop) -> int:
        """By its source, or else 0. Threads divide those of a shared loop."""
        path = self.matches[loop]
        if not path or (self._has_openmp and path[-1].statement.directive):
            return 0
        return path[-1].statement.constant_trips

    def is_collapsed(self, level: Level) -> bool:
        return self._has_openmp and level.statement.collapsed > 1

    def _loops_outside(self) -> Path:
        """A region's function starts on the line of its directive."""
        if not self.is_outlined:
            return ()
        line = self.paths.locations(self._start)[0].line
        around = (x for x in self.paths.path(self._start) if x.scope is None)
        return tuple(
            x for x in around if x.statement.header_end < line and not x.statement.directive
        )

    def _name_of(self, scope: Scope) -> str:
        inlining = None if scope is None else self.paths.inlinings[scope]
        symbol = inlining and (inlining.written_in or inlining.name)
        if not inlining or not symbol:
            return self._name
        if is_outlined(symbol) or is_shared_by_entries(symbol):
            return self._name_of([None, *self.paths.enclosing(inlining.parent)][-1])
        return source_name(symbol, False)[0]

    def _origin(self, loop: MachineLoop) -> SourceLoop:
        path = self.matches[loop]
        if not path:
            return SourceLoop(self._name, offset=loop.header.start - self._start)
        if loop.parent and path == self.matches[loop.parent]:
            return self.origins[loop.parent]
        level = path[-1]
        found = self._as_users_call(loop, level) or SourceLoop(
            self._name_of(level.scope), level.file, level.statement.first
        )
        outer = loop.parent
        while outer and self.origins[outer][:3] != found[:3]:
            outer = outer.parent
        return found._replace(depth=self.origins[outer].depth + 1) if outer else found

    def _as_users_call(self, loop: MachineLoop, level: Level) -> SourceLoop | None:
        """A loop that only runs what it is given, as `forall` does, goes by that lambda. Any other
        of the standard library's goes by the line that called it."""
        paths = self.paths
        own_depth = len(paths.enclosing(level.scope))
        work = [each for each in operations_in(loop) if does_work(each)]
        bodies = [self._body_around(each.address, own_depth, level) for each in work]
        for body in (each for each in dict.fromkeys(bodies) if each is not None):
            inlining = paths.inlinings[body]
            is_all = all(x == body for x, op in zip(bodies, work) if op.work.flops)
            has_flops = any(each.work.flops for each in work)
            if inlining.written_in or (is_all and has_flops):
                return SourceLoop(self._name_of(body), *inlining.declared_at)
        if not is_standard_header(level.file):
            return None
        for scope in reversed(paths.enclosing(level.scope)):
            call = paths.inlinings[scope]
            if call.call_line and not is_standard_header(call.call_file):
                return SourceLoop(self._name_of(call.parent), call.call_file, call.call_line)
        return None

    def _body_around(self, address: int, depth: int, level: Level) -> Scope:
        """The outermost lambda or functor that an instruction is in, of those which were passed to
        the loop's function, a template."""
        paths = self.paths
        name = self._name_of(level.scope)
        scopes = paths.enclosing(paths.scope_at(address))
        if level.scope is not None and level.scope not in scopes:
            return None
        is_template = "<" in name or "lambda" in name
        for scope in scopes[depth:]:
            inlining = paths.inlinings[scope]
            file, line = inlining.declared_at
            is_foreign = self._name_of(scope) != name and not is_standard_header(file)
            if line and is_template and is_foreign:
                return scope
        return None

    def _claim_unrolled_code(self, loop: MachineLoop) -> None:
        """A remainder or a prologue may be straight code beside the loop, with the loop's lines."""
        if not self.matches[loop]:
            return
        own = self.origins[loop]
        level = self.matches[loop][-1]
        outer = self.origins[loop.parent] if loop.parent else None
        if outer and outer[:3] == own[:3]:
            return
        lines = {self.paths.locations(each.address) for each in operations_in(loop)}
        beside = self.operations
        if loop.parent:
            beside = [each for block in loop.parent.own_blocks() for each in block.operations]
        for each in (x for x in beside if self.owners.get(x.address) == outer):
            locations = self.paths.locations(each.address)
            if level.number >= 0:
                is_inside = level in self.paths.path(each.address)
            else:
                is_inside = locations in lines and locations[-1].line >= level.statement.first
            if is_inside:
                self.owners[each.address] = own
