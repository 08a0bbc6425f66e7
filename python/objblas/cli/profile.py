"""objblas profile"""

import argparse
import sys

from ..report.text.profile import profile_text
from .console import DONE, FAILED, add_json, add_plot, count, report_failure, show
from .measuring import ProgressBar, add_program, arguments, program_of
from .outputs import RowWriter, add_output, check_outputs


def configure(parser: argparse.ArgumentParser) -> None:
    from ..profiler.profiling import TOP

    parser.usage = "objblas profile [options] -- PROGRAM [ARGUMENT ...]"
    parser.epilog = (
        "The program runs twice, with the same input: natively for its times, and under Valgrind,"
        " some 100 times slower, for its counts."
    )
    add = parser.add_argument
    add_program(parser)
    add("--threads", type=count, metavar="N", help="sets OMP_NUM_THREADS and the BLAS's threads")
    add("--top", type=count, default=TOP, metavar="N", help=f"functions to keep (default {TOP})")
    add("--count-with", metavar="PROGRAM", help="count on this build, which has no AVX-512 or SVE")
    add("--refresh", action="store_true", help="measure the roofs anew")
    add_output(parser, "append rows to this CSV or JSON file", "results.csv")
    add_plot(parser, "the roofline")
    add_json(parser)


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
