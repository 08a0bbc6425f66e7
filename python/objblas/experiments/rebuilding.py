"""Checks a profile's remedies of flags: builds with each privately, and reads the new code."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ..base.notices import note, warn
from ..launch.files.protection import UnprotectedError
from ..launch.files.store import FileStore
from ..launch.runner import running
from ..profiler.binary.calls import import_called_before
from ..profiler.binary.elf import Binary
from ..profiler.binary.instruction_sets import instruction_set
from ..profiler.binary.loops import find_loops
from ..profiler.binary.operation import Operation
from ..profiler.binary.source import source_of
from ..profiler.diagnose.rebuilt_loops import CHECKED_REMEDIES
from ..profiler.diagnose.remedies import Compiler
from ..profiler.recording.contents import Recording
from ..profiler.recording.rebuilds import LoopCode, Rebuild
from ..results.profile import ProgramProfile, RegionReport
from .tuning.builds import BuildError, PrivateBuilds

_REMARK = re.compile(
    r"(.+?):(\d+):\d+: (?:missed|remark): +(?:loop )?not vectorized[:,] (.+?)(?: \[-R.*)?"
)
# GCC gives these for its last attempt, whatever stopped the first.
_SAYS_NOTHING = re.compile("vectype|relevant stmt|unsupported data-type|multiple nested")
_LONGEST_REMARK = 120


def rebuild_loops(words: list[str], recording: Recording, profile: ProgramProfile) -> list[Rebuild]:
    """`words` are the build command's. What cannot be checked gets a warning."""
    regions = defaultdict[tuple[str, ...], list[RegionReport]](list)
    for region in (each for each in profile.regions if each.is_loop and each.source):
        remedies = (each.remedy for each in region.findings if each.remedy)
        for remedy in (x for x in remedies if x.flags and x.name in CHECKED_REMEDIES):
            regions[remedy.flags].append(region)
    found: list[Rebuild] = []
    for flags, loops in regions.items():
        with running() as runner:
            note(f"Building privately with {' '.join(flags)}.")
            try:
                builds = PrivateBuilds(words, runner, FileStore(runner.folder))
                binaries = builds.build_once(_with_remarks(flags, recording), _paths(recording))
            except (BuildError, UnprotectedError, ValueError) as error:
                warn(f"the advice to build with {' '.join(flags)} is not checked: {error}")
                continue
            remarks = runner.hidden_streams("build")[2].read_text(errors="replace")
            found += _read_loops(flags, loops, binaries, recording, remarks)
    return found


def _paths(recording: Recording) -> list[str]:
    return [file.path for file in recording.files if file.has_debug_info]


def _with_remarks(flags: Sequence[str], recording: Recording) -> str:
    said = " ".join(file.compilers for file in recording.files if file.is_program)
    is_llvm = Compiler.named_in(said).is_llvm
    return " ".join(
        (*flags, "-Rpass-analysis=loop-vectorize" if is_llvm else "-fopt-info-vec-missed")
    )


def _read_loops(
    flags: tuple[str, ...],
    regions: Sequence[RegionReport],
    binaries: Sequence[Binary],
    recording: Recording,
    remarks: str,
) -> Iterator[Rebuild]:
    symbols = {
        (function.symbol or "").partition(".")[0]
        for function in recording.functions
        if function.lines
    }
    by_line = defaultdict[tuple[str, int], list[tuple[Binary, Operation]]](list)
    for binary in binaries:
        for file, line, operation in _operations_in_loops(binary, symbols):
            by_line[file, line].append((binary, operation))
    for region in regions:
        location = region.row.location or ""
        file = PurePath(location.rpartition(":")[0]).name
        lines = [line.number for line in region.source if line.is_own]
        if operations := [each for line in lines for each in by_line[file, line]]:
            yield Rebuild(location, flags, _code_of(operations), _remark(remarks, file, lines))
        else:
            warn(f"{region.name} was not found in the new build, so its advice is not checked")


def _operations_in_loops(binary: Binary, symbols: set[str]) -> Iterator[tuple[str, int, Operation]]:
    """Each with its file's name and its line. A function may now be cloned, or inlined."""
    for symbol, address in binary.symbols():
        span = binary.function_at(address) if symbol.partition(".")[0] in symbols else None
        source = source_of(binary, *span) if span else None
        if not (span and source and source.lines):
            continue
        start, end = span
        operations = instruction_set(binary.machine).decode_operations(
            binary.read(start, end - start), start
        )
        outermost = (loop for loop in find_loops(operations, {}) if not loop.parent)
        for each in (x for loop in outermost for block in loop.blocks for x in block.operations):
            line = source.lines[
                bisect_right(source.lines, each.address, key=lambda x: x.address) - 1
            ]
            yield PurePath(line.file).name, line.line, each


def _code_of(operations: Sequence[tuple[Binary, Operation]]) -> LoopCode:
    own = [operation for _, operation in operations]
    arithmetic = [x for x in own if x.work.flops] or [x for x in own if x.integer_lanes or x.memory]
    called = (import_called_before(binary, x.end) for binary, x in operations if x.flow == "call")
    return LoopCode(
        vector_bytes=max((each.packed_bytes for each in arithmetic), default=0),
        has_fused=any(each.work.fused for each in own),
        has_gathers=any(each.kind == "gather" for each in own),
        has_vector_math=any(name and name.startswith("_ZGV") for name in called),
    )


def _remark(remarks: str, file: str, lines: Sequence[int]) -> str:
    for found in filter(None, map(_REMARK.fullmatch, remarks.splitlines())):
        is_own = PurePath(found[1]).name == file and int(found[2]) in lines
        if is_own and not _SAYS_NOTHING.search(found[3]):
            return found[3].partition(":")[0].rstrip(". ")[:_LONGEST_REMARK]
    return ""
