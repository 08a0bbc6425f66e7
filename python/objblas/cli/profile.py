"""objblas profile"""

import argparse
import sys
from pathlib import Path

from ..host.launchers import rank
from ..profiler.analyse.advice import program_gain
from ..profiler.analyse.analysis import TOP, ProgramProfile, analyse
from ..profiler.profiling import COUNTERS, record_program
from ..profiler.record.recording_files import load_recording, recording_text
from ..report.charts.plotting import plot
from ..report.text.profile import profile_text
from .console import DONE, FAILED, Parser, report_failure, show, tell
from .measuring import ProgressBar, add_program, add_refresh, program_of
from .options import APPEND_ROWS, add_outputs, arguments, count
from .outputs import RowWriter, check_outputs, print_rows, write_document


def configure(parser: Parser) -> None:
    parser.introduce(
        "-- PROGRAM [ARGUMENT ...]",
        "--threads 4 -- ./solver input.dat",
        "The program runs twice, with the same input: once for its times, and once, a few times"
        " slower, for its counts.",
    )
    add = parser.add_argument
    add_program(parser)
    add("--threads", type=count, metavar="N", help="sets OMP_NUM_THREADS and the BLAS's threads")
    add("--top", type=count, default=TOP, metavar="N", help=f"rows to keep (default {TOP})")
    meaning = "auto picks native where that can work; none gives the times alone, from one run"
    add("--counter", choices=COUNTERS, default="auto", help=meaning)
    add("--count-with", metavar="PROGRAM", help="time the program, but count this build of it")
    add_refresh(parser)
    outputs = add_outputs(parser, "the roofline", APPEND_ROWS, "results.csv")
    meaning = "save all that was measured, for `objblas report` and `objblas compare`"
    outputs.add_argument("--record", metavar="FILE", type=Path, help=meaning)


def run(options: argparse.Namespace) -> int:
    command = program_of(options)
    if not command:
        raise ValueError("give a program: objblas profile -- ./a.out")
    if options.overwrite and rank() is not None:
        raise ValueError("each rank appends its own rows, so --overwrite would lose the others'")
    if options.record and rank() is not None:
        options.record = options.record.with_stem(f"{options.record.stem}-rank{rank()}")
    check_outputs(options, command[:1])
    recorded = record_program(
        command,
        **arguments(options, "threads", "top", "counter", "count_with", "refresh"),
        output=sys.stderr if options.json else None,
        progress=None if rank() else ProgressBar(),
    )
    if recorded is None:
        return DONE
    found = analyse(recorded.recording, options.top)
    writer = RowWriter(options)
    writer.add(found.rows)
    if not options.json:
        show_profile(found, "\n")
    status = writer.close()
    if options.record:
        write_document(options.record, recording_text(recorded.recording), options.overwrite)
    if recorded.failure:
        return max(FAILED, report_failure(recorded.failure))
    if not rank():
        writer.plot()
    return status


def report_recording(options: argparse.Namespace) -> None:
    """For `objblas report`."""
    if len(options.files) > 1:
        raise ValueError("a recording is reported by itself; `objblas compare` takes two")
    found = analyse(load_recording(options.files[0]), options.top or TOP)
    if options.json:
        print_rows(found.rows)
    else:
        show_profile(found)
    if options.plot:
        plot(found.rows, options.plot, chart=options.chart)
        tell(f"Saved to {options.plot}")


def show_profile(found: ProgramProfile, before: str = "") -> None:
    advice = {
        row.kernel: [
            (each.text, each.gain, program_gain(row.time_share or 0, each.gain))
            for each in found.advice.get(row.kernel, ())
        ]
        for row in found.rows
    }
    if found.rows:
        shares = (found.sampled_share, found.preempted_share)
        show(before + profile_text(found.rows, advice, found.seconds, *shares))
