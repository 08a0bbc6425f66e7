"""objblas perf"""

import argparse
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from ..model.names import choose
from ..model.quantities import parse_count, parse_shape, whole
from ..report.cluster_text import cluster_text
from ..report.perf_text import perf_text
from ..results.layouts import CLASSIC
from ..results.saving import rows_document, save, save_classic
from .console import add_json, add_plot, count, option, print_json, real, warn
from .dialogue import ask_for_options
from .measuring import Session, add_dtype, add_team_options, session, warn_of_noise
from .outputs import RowWriter, add_output, check_outputs

if TYPE_CHECKING:
    from ..measure.perf import Plan

_SIZES = {"axpy": [10_000_000], "gemm": [512, 1024]}
_REPS = {"axpy": 30, "gemm": 10}
_MOST_REPS = 10**6


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no arguments at all, it asks for the roofs, the size and the repetitions."
    add = parser.add_argument
    add("kernel", nargs="?", type=str.lower, choices=("axpy", "gemm"), default="axpy")
    add("--bandwidth", type=real("GB/s"), metavar="GB/s", help="memory roof (default: measured)")
    add("--peak", type=real("GFLOPS"), metavar="GFLOPS", help="compute roof (default: measured)")
    add("--size", nargs="+", help="AXPY: n (default 10M); GEMM: N or MxNxK (default 512 1024)")
    add("--reps", type=count, metavar="N", help="timed samples (default: AXPY 30, GEMM 10)")
    add_team_options(parser, "all")
    add_dtype(parser)
    add("--variant", nargs="+", help="blas omp simd schedule auto, or naive tiled packed blas auto")
    add("--schedule", nargs="+", help="for AXPY's schedule variant, such as dynamic,4096")
    add("--tiles", nargs="+", type=option(parse_shape), metavar="MxNxK", help="GEMM's cache blocks")
    add("--cold", action="store_true", help="time from memory, whatever the size")
    add("--blas", metavar="LIBRARY", help="a shared BLAS library (default: SciPy's)")
    add("--layout", choices=("tidy", "classic"), default="tidy", help="of the CSV file")
    add_output(parser, "append rows to this CSV or JSON file", "results.csv")
    add_plot(parser, "the roofline")
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    with session(options) as current:
        if current.ranks.rank == 0:
            check_outputs(options)
        if options.bare:
            ask_for_options(options, _SIZES["axpy"][0], _REPS["axpy"])
        _measure(options, current)


def _measure(options: argparse.Namespace, current: Session) -> None:
    from ..kernels.request import thread_count
    from ..measure.perf import measure_group, require_room, score_group
    from ..measure.prediction import predicted_ceilings
    from ..measure.runner import Scorer

    plan, shapes, ranks = _plan(options), _shapes(options), current.ranks
    teams = [
        thread_count(threads) for threads in dict.fromkeys(options.threads or [current.threads])
    ]
    groups = list(product(shapes, dict.fromkeys(options.dtype), teams))
    for shape, dtype, _ in groups:
        require_room(shape, dtype, ranks=ranks.node_ranks or 1)
    if ranks.rank == 0:
        for caution in (*ranks.cautions, *current.machine.cautions(teams)):
            warn(caution)
        if plan.blas and plan.blas.pool is None:
            warn(f"cannot set or read the thread count of {plan.blas.name}; set it yourself")
    run_id = ranks.from_first(current.machine.host.stamp()["run_id"])

    scorer = Scorer(current.machine, options.peak, options.bandwidth)
    writer = RowWriter(options, save_classic if options.layout == "classic" else save)
    for shape, dtype, threads in groups:
        with current.step(f"Timing {plan.kernel} {'x'.join(map(str, shape))}"):
            rows, notes = measure_group(plan, shape, dtype, threads, current.machine)
        ranks.gather(None)
        with current.step("Measuring roofs"):
            rows = score_group(rows, shape, scorer)
        if options.mpi:
            rows = [replace(row, rank=ranks.rank, run_id=run_id) for row in rows]
        rows = [row for found in ranks.gather(rows) for row in found]
        if not rows:
            continue
        first = not writer.rows
        writer.add(rows)
        if not options.json:
            if options.mpi:
                text = cluster_text(rows)
            else:
                ceilings = [predicted_ceilings(row, current.machine) for row in rows]
                text = perf_text(rows, ceilings, notes, first)
            print(text if first else f"\n{text}", flush=True)
        for note in notes if options.json or options.mpi else ():
            warn(note)
        warn_of_noise(rows, ("variant",))
    if ranks.rank == 0:
        _finish(options, writer, scorer.stale)


def _finish(options: argparse.Namespace, writer: RowWriter, stale: bool) -> None:
    if stale:
        warn("a kernel passed the cached roof of its own level; measure anew with --refresh")
    writer.close()
    if options.json:
        print_json(rows_document(writer.rows))
    if options.plot:
        from ..report.roofline import plot

        plot(writer.rows, options.plot)


def _shapes(options: argparse.Namespace) -> list[tuple[int, ...]]:
    sizes = [str(size) for size in options.size or _SIZES[options.kernel]]
    try:
        gemm = options.kernel == "gemm"
        return list(dict.fromkeys(parse_shape(s) if gemm else (parse_count(s),) for s in sizes))
    except ValueError as error:
        raise ValueError(f"--size: {error}") from None


def _plan(options: argparse.Namespace) -> "Plan":
    from ..kernels import axpy, gemm
    from ..kernels.blas import load_blas
    from ..kernels.schedule import resolve_schedule
    from ..measure.perf import DEFAULT_VARIANTS, Plan

    known = axpy.VARIANTS if options.kernel == "axpy" else gemm.VARIANTS
    asked = options.variant or DEFAULT_VARIANTS[options.kernel]
    variants = list(dict.fromkeys(choose(f"{options.kernel} variant", v, known) for v in asked))
    needs = {"schedule": ["schedule"], "tiles": gemm.TAKE_TILES, "blas": ["blas"]}
    for name, takers in needs.items():
        applies = set(takers) & set(variants) and (name != "tiles" or options.kernel == "gemm")
        if getattr(options, name) and not applies:
            raise ValueError(f"--{name} applies only to the variant {' or '.join(takers)}")
    texts = (options.schedule or [None]) if "schedule" in variants else []
    schedules = list(dict.fromkeys(map(resolve_schedule, texts)))
    if options.layout == "classic" and (
        set(variants) != set(CLASSIC) or len(schedules) > 1 or options.mpi
    ):
        raise ValueError("--layout classic holds AXPY's four variants, one schedule and one rank")
    if options.layout == "classic" and options.output.suffix.lower() == ".json":
        raise ValueError("--layout classic is a CSV layout, but --output names a JSON file")
    return Plan(
        options.kernel,
        variants,
        whole("--reps", options.reps or _REPS[options.kernel], _MOST_REPS),
        schedules,
        list(dict.fromkeys(options.tiles or ())),
        options.cold,
        load_blas(options.blas) if "blas" in variants else None,
        skip_slow=not options.variant,
    )
