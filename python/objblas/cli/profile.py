"""objblas profile"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.notices import warn, without_notices
from ..experiments.rebuilding import rebuild_loops
from ..experiments.tuning.builds import build_words
from ..launch.job_command import job_command
from ..profiler.diagnose.profile import TOP, profile_of
from ..profiler.record.command import COUNTERS, record_command
from ..profiler.recording.contents import Recording
from ..profiler.recording.files import load_recording, recording_text
from ..report.charts.plotting import plot
from ..report.pages.profile import profile_page
from ..report.text.call_tree import folded_stacks
from ..report.text.profile import advice_text, profile_text, shown_advice, shows_rate, times_text
from ..results.advice import Advice
from ..results.job import JobSummary
from ..results.profile import ProgramProfile, RegionReport
from .console import FAILED, Parser, report_failure, show, tell, with_flags
from .measuring import ProgressBar, add_in_place, add_program, add_refresh, program_of
from .options import APPEND_ROWS, add_outputs, add_stacks, arguments, count
from .outputs import RowWriter, check_outputs, print_rows, write_document, write_page


def configure(parser: Parser) -> None:
    parser.introduce(
        "-- PROGRAM [ARGUMENT ...]",
        "--threads 4 -- ./solver input.dat",
        "The program runs twice, with the same input: once for its times, and once, a few times"
        " slower, for its counts. Only the first run changes your files.",
    )
    add = parser.add_argument
    add_program(parser)
    add("--threads", type=count, metavar="N", help="sets OMP_NUM_THREADS and the BLAS's threads")
    add("--top", type=count, default=TOP, metavar="N", help=f"rows to keep (default {TOP})")
    add("--within", metavar="FUNCTION", help="keep only what happens under calls of this function")
    meaning = "with --within: measure only the first N calls, and stop the counted run there"
    add("--calls", type=count, metavar="N", help=meaning)
    meaning = "an installed Python package whose functions get rows, as your own do; repeatable"
    add("--mine", metavar="PACKAGE", action="append", default=[], help=meaning)
    meaning = "auto picks native where that can work; none gives the times alone, from one run"
    add("--counter", choices=COUNTERS, default="auto", help=meaning)
    meaning = "check advice on flags by building privately, with them in place of {flags}"
    add("--build", metavar="COMMAND", help=meaning)
    add_in_place(parser)
    add_refresh(parser)
    outputs = add_outputs(parser, "the roofline", APPEND_ROWS, "results.csv")
    outputs.add_argument("--page", metavar="FILE", type=Path, help="write it all as one HTML page")
    add_stacks(outputs)
    meaning = "save all that was measured, for `objblas report` and `objblas compare`"
    outputs.add_argument("--record", metavar="FILE", type=Path, help=meaning)


def run(options: argparse.Namespace) -> int:
    command = program_of(options)
    if not command:
        raise ValueError("give a program: objblas profile -- ./a.out")
    building = None if options.build is None else build_words(options.build)
    job = job_command(command)
    check_outputs(options, [command[0], *(job.program[:1] if job else ())])
    recorded = record_command(
        command,
        **arguments(options, "threads", "top", "within", "calls", "counter", "in_place", "refresh"),
        mine=[name.strip() for names in options.mine for name in names.split(",")],
        output_to_errors=options.json,
        progress=ProgressBar(),
        show_times=lambda timed: _show_times(timed, options),
    )
    recording = recorded.recording
    try:
        if building and not recorded.failure:
            with without_notices():  # the report gives them
                unchecked = profile_of(recording, options.top)
            recording.rebuilds = rebuild_loops(building, recording, unchecked)
    finally:
        if options.record:  # before the report, so that nothing there can lose it
            write_document(options.record, recording_text(recording), options.overwrite)
    found = profile_of(recording, options.top)
    writer = RowWriter(options)
    writer.add(found.rows)
    if not options.json:
        show("\n" + profile_text(found, options.top, command))
    status = writer.close(**_other_rows(found, options.top))
    _write_files(found, options)
    if recorded.failure:
        return max(FAILED, report_failure(recorded.failure))
    _plot(found, options.top, options)
    return status


def _show_times(recording: Recording, options: argparse.Namespace) -> None:
    """On standard error, so that the report itself is still printed only once."""
    with without_notices():  # the report gives them
        text = times_text(profile_of(recording, options.top), options.top)
    print(f"\n{text}\n", file=sys.stderr, flush=True)


def report_recording(options: argparse.Namespace) -> None:
    """For `objblas report`."""
    if len(options.files) > 1:
        raise ValueError("a recording is reported by itself; `objblas compare` takes two")
    top = options.top or TOP
    recording = load_recording(options.files[0])
    for warning in recording.warnings:
        warn(warning)
    if recording.timed.status:
        warn(f"{recording.program} {recording.timed}")
    found = profile_of(recording, top)
    if options.json:
        print_rows(found.rows, **_other_rows(found, top))
    else:
        show(profile_text(found, top))
    _write_files(found, options)
    _plot(found, top, options)


def _write_files(found: ProgramProfile, options: argparse.Namespace) -> None:
    if options.page:
        warnings = list(map(with_flags, found.warnings))
        write_page(options, profile_page(replace(found, warnings=warnings)))
    if options.stacks and found.call_tree:
        write_document(options.stacks, folded_stacks(found.call_tree), options.overwrite)
    elif options.stacks:
        warn(f"there are no stacks, so {options.stacks} is not written")


def _other_rows(found: ProgramProfile, top: int) -> dict[str, Any]:
    loops = [region for region in found.regions if region.is_loop][:top]
    others: dict[str, Any] = {
        "loops": list(map(_loop_as_dict, loops)),
        "python": [row.as_dict() for row in found.python_rows(top)],
        "python_lines": [row.as_dict() for row in found.line_rows(top)],
        "modules": [each.row.as_dict() for each in found.modules],
        "operators": [each.row.as_dict() for each in found.operators],
        "findings": list(map(_finding_as_dict, shown_advice(found))),
    }
    stacks = found.call_tree.stacks() if found.call_tree else {}
    others["stacks"] = [{"frames": frames, "seconds": x} for frames, x in stacks.items()]
    others["libraries"] = [{"name": x.name, "seconds": x.seconds} for x in found.libraries]
    if job := found.job:
        others["job"] = _job_as_dict(job)
        names = ("name", "location", "seconds", "waiting_seconds")
        others["mpi_calls"] = [{name: getattr(x, name) for name in names} for x in job.calls]
    return others


def _job_as_dict(job: JobSummary) -> dict[str, Any]:
    names = ("ranks", "hosts", "threads", "load_balance", "communication_efficiency")
    return {name: getattr(job, name) for name in (*names, "slowest_rank", "shares")}


def _loop_as_dict(loop: RegionReport) -> dict[str, Any]:
    more = {"independent": loop.is_independent, "integer_operations": loop.integer_operations}
    if spread := loop.spread:
        seconds = {"mean": spread.mean, "least": spread.least, "most": spread.most}
        return (
            loop.row.as_dict()
            | more
            | {"rank_seconds": seconds, "slowest_rank": spread.slowest_rank}
        )
    return loop.row.as_dict() | more


def _finding_as_dict(advice: Advice) -> dict[str, Any]:
    finding = advice.finding
    return {
        "location": advice.region.row.location if advice.region else None,
        "obstacle": finding.obstacle.value,
        "remedy": finding.remedy.name.value if finding.remedy else None,
        "gain": finding.gain,
        "text": advice_text(advice),
    }


def _plot(found: ProgramProfile, top: int, options: argparse.Namespace) -> None:
    if options.plot:
        shown = [*found.python, *(region for region in found.regions if region.is_users)]
        rows = [
            replace(region.row, kernel=region.name) for region in shown[:top] if shows_rate(region)
        ]
        plot(rows, options.plot, chart="roofline")
        tell(f"Saved to {options.plot}")
