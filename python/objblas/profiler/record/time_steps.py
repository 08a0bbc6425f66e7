"""Finds the function that would serve as a long run's time step."""

from collections import defaultdict

from .. import thresholds
from ..binary.functions import is_outlined
from ..binary.instruction_sets import instruction_set
from ..binary.loops import find_loops
from ..recording.contents import RecordedFunction
from ..recording.index import RecordingIndex
from ..recording.library_calls import is_known_library


def time_step_of(index: RecordingIndex) -> str | None:
    """Of the user's functions that are called from a loop, the one with the most time under it."""
    recording = index.recording
    samples = recording.samples
    seconds = defaultdict[tuple[int, int], float](float)  # by the calling frame and the function
    for site, own in zip(samples.sites, index.timeline.seconds_by_site()):
        seconds[site.caller, site.function] += own
    for frame, own in zip(samples.frames, index.frame_seconds):
        if frame.function is not None:
            seconds[frame.caller, frame.function] += own
    for caller, number in sorted(seconds, key=lambda call: (-seconds[call], call)):
        if seconds[caller, number] < thresholds.TIME_STEP_SHARE * recording.seconds:
            break
        function = recording.functions[number]
        if not function.symbol or is_outlined(function.symbol) or caller < 0:
            continue
        call = samples.frames[caller]
        if call.function is None or is_known_library(index.file_of(function)):
            continue
        if _is_in_a_loop(call.return_address, recording.functions[call.function], index):
            return index.name_of(index.owners[number])
    return None


def _is_in_a_loop(return_address: int, caller: RecordedFunction, index: RecordingIndex) -> bool:
    machine = instruction_set(index.file_of(caller).machine)
    loops = find_loops(machine.decode_operations(caller.code, caller.start), {})
    blocks = (block for loop in loops for block in loop.blocks)
    return any(each.end == return_address for block in blocks for each in block.operations)
