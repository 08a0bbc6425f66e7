"""objblas profile"""

import argparse
import sys

from ..report.text.profile import profile_text
from .console import DONE, FAILED, Parser, report_failure, show
from .measuring import ProgressBar, add_program, add_refresh, program_of
from .options import APPEND_ROWS, add_outputs, arguments, count
from .outputs import RowWriter, check_outputs


def configure(parser: Parser) -> None:
    from ..profiler.profiling import TOP

    parser.introduce(
        "-- PROGRAM [ARGUMENT ...]",
        "--threads 4 -- ./solver input.dat",
        "The program runs twice, with the same input: natively for its times, and under Valgrind,"
        " some 100 times slower, for its counts.",
    )
    add = parser.add_argument
    add_program(parser)
    add("--threads", type=count, metavar="N", help="sets OMP_NUM_THREADS and the BLAS's threads")
    add("--top", type=count, default=TOP, metavar="N", help=f"functions to keep (default {TOP})")
    add("--count-with", metavar="PROGRAM", help="count on this build, which has no AVX-512 or SVE")
    add_refresh(parser)
    add_outputs(parser, "the roofline", APPEND_ROWS, "results.csv")


def run(options: argparse.Namespace) -> int:
    from ..host.launchers import rank
    from ..profiler.analyse.advice import program_gain
    from ..profiler.profiling import profile

    command = program_of(options)
    if not command:
        raise ValueError("give a program: objblas profile -- ./a.out")
    if options.overwrite and rank() is not None:
        raise ValueError("each rank appends its own rows, so --overwrite would lose the others'")
    check_outputs(options, command[:1])
    found = profile(
        command,
        **arguments(options, "threads", "top", "count_with", "refresh"),
        output=sys.stderr if options.json else None,
        progress=None if rank() else ProgressBar(),
    )
    if found is None:
        return DONE
    writer = RowWriter(options)
    writer.add(found.rows)
    if found.rows and not options.json:
        advice = {
            row.kernel: [
                (each.text, each.gain, program_gain(row.time_share or 0, each.gain))
                for each in found.advice.get(row.kernel, ())
            ]
            for row in found.rows
        }
        show("\n" + profile_text(found.rows, advice, found.ending.seconds, found.sampled_share))
    status = writer.close()
    if found.failure:
        return max(FAILED, report_failure(found.failure))
    if not rank():
        writer.plot()
    return status
