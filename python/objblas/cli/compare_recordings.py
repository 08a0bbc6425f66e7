"""objblas compare, on two recordings"""

import argparse

from ..base.documents import VERSIONS, is_recording
from ..profiler import thresholds
from ..profiler.diagnose.profile import TOP, profile_of
from ..profiler.recording.files import load_recording
from ..report.charts.loop_changes import changes_panel
from ..report.charts.plotting import draw_panels
from ..report.pages.loop_changes import changes_page
from ..report.text.loop_changes import changes_text
from ..results.compare.loops import LoopChange, check_same_ending, failing_loops, match_loops
from ..results.compare.scaling import scaling_of
from .console import DONE, FAILED, print_json, show, tell
from .outputs import write_page


def compare_recordings(options: argparse.Namespace) -> int:
    files = (options.old, options.new)
    if not all(map(is_recording, files)):
        other = next(file for file in files if not is_recording(file))
        raise ValueError(f"a recording can be compared only with another, and {other} is none")
    before, after = (profile_of(load_recording(file)) for file in files)
    check_same_ending(before, after)
    changes = match_loops(before, after)
    if not changes:
        raise ValueError(f"{options.old} and {options.new} have no times to compare")
    scaling = scaling_of(changes, before, after)
    if options.page:
        write_page(options, changes_page(changes, before, after, scaling))
    if options.json:
        entries = [change.as_dict() for change in changes]
        document = {"format_version": VERSIONS["comparison"], "loops": entries}
        print_json(document | ({"scaling": scaling.as_dict()} if scaling else {}))
    else:
        shown = _that_matter(changes, max(before.seconds, after.seconds)) or changes
        show(changes_text(shown[:TOP], before, after, scaling))
    if options.plot:
        panel = changes_panel(changes)
        if not panel:
            raise ValueError("there is nothing to draw: no loop has flops and a time in both")
        draw_panels([panel], options.plot)
        tell(f"Saved to {options.plot}")
    gated = _that_matter(changes, before.seconds)
    failing = list(failing_loops(gated, options.fail_slower, options.fail_missing))
    for change in failing:
        fault = f"takes {change.ratio:.3g} times as long" if change.after else "is gone"
        tell(f"objblas: {change.latest.name} {fault}")
    return FAILED if failing else DONE


def _that_matter(changes: list[LoopChange], run_seconds: float) -> list[LoopChange]:
    return [x for x in changes if max(x.seconds) >= thresholds.SHARE_THAT_MATTERS * run_seconds]
