"""objblas perf"""

import argparse
from typing import Any

from ..base.text import paragraph
from ..report.sweeps import size_of, team_of
from ..report.text.cluster import cluster_text
from ..report.text.perf import perf_text
from ..report.text.sweeps import SweepTable
from ..results.files.cells import CLASSIC
from ..results.files.saving import save, save_classic
from ..results.row import Row
from .console import DONE, Parser, show
from .dialogue import ask_for_options
from .measuring import (
    ProgressBar,
    add_dtype,
    add_matrix,
    add_mpi,
    add_refresh,
    add_threads,
    measuring,
)
from .options import (
    APPEND_ROWS,
    PEAK_HELP,
    PRESET_HELP,
    add_outputs,
    arguments,
    count,
    count_or_range,
    real,
)
from .outputs import RowWriter, add_chart_kind, check_outputs

_PASSED_ON = (
    "matrix dtype threads variant schedule tiles reps cold blas peak bandwidth preset refresh mpi"
)


def configure(parser: Parser) -> None:
    from ..kernels.catalog import FIRST, KERNELS

    def for_each(fact: Any) -> str:
        return "; ".join(f"{name}: {text}" for name, one in KERNELS.items() if (text := fact(one)))

    def takers(setting: str) -> str:
        return for_each(lambda k: " ".join(n for n, v in k.variants.items() if setting in v.takes))

    dialogue = "With no arguments at all, it asks for the roofs, the size and the repetitions."
    parser.introduce("[KERNEL]", "gemm --size 64:1024 --plot sizes.png", dialogue)
    common = parser.add_argument_group("what to time")
    add = common.add_argument
    kernels = f"{', '.join(KERNELS)} (default {FIRST.name})"
    add(
        "kernel",
        nargs="?",
        type=str.lower,
        choices=KERNELS,
        default=FIRST.name,
        metavar="KERNEL",
        help=kernels,
    )
    sizes = for_each(
        lambda k: f"{'x'.join(k.needed).upper()}, default {' '.join(map(str, k.sizes))}"
    )
    add("--size", nargs="+", help=f"sizes, or a range such as 1e3:1e8, which doubles ({sizes})")
    add_threads(common, "all")
    add_dtype(common)
    add(
        "--variant",
        nargs="+",
        metavar="NAME",
        help=for_each(lambda kernel: " ".join(kernel.variants)),
    )
    add(
        "--reps",
        type=count,
        metavar="N",
        help=f"timed samples ({for_each(lambda k: f'default {k.reps}')})",
    )
    add("--cold", action="store_true", help="keep the data out of the caches, whatever their size")
    add_mpi(common)

    roofs = parser.add_argument_group("roofs, which are measured unless you give them")
    roofs.add_argument("--preset", metavar="NAME", help=PRESET_HELP)
    roofs.add_argument("--peak", type=real("GFLOPS"), metavar="GFLOPS", help=PEAK_HELP)
    roofs.add_argument("--bandwidth", type=real("GB/s"), metavar="GB/s", help="the DRAM roof")
    add_refresh(roofs)

    output = add_outputs(parser, "a sweep or the roofline", APPEND_ROWS, "results.csv")
    add_chart_kind(output)
    output.add_argument(
        "--layout", choices=("tidy", "classic"), default="tidy", help="of the CSV file"
    )

    shape = parser.add_argument_group("one dimension at a time, in place of --size")
    for name in _dimensions():
        meanings = for_each(lambda kernel, name=name: kernel.named_sizes.get(name))
        shape.add_argument(f"--{name.replace('_', '-')}", type=count_or_range, help=meanings)
    special = parser.add_argument_group("for some kernels or variants")
    add = special.add_argument
    for name in _switches():
        add(
            f"--{name}",
            action="store_true",
            help=for_each(lambda k, name=name: k.switches.get(name)),
        )
    add_matrix(special)
    add("--schedule", nargs="+", help=f"such as dynamic,4096 ({takers('schedule')})")
    add(
        "--tiles",
        nargs="+",
        metavar="MxNxK",
        help=f"cache blocks; for attn, ROWSxKEYS ({takers('tiles')})",
    )
    add("--blas", metavar="LIBRARY", help="a shared BLAS library to time (default: SciPy's)")


def run(options: argparse.Namespace) -> int:
    from ..experiments.sweeps import sweep
    from ..kernels.catalog import KERNELS

    variants = KERNELS[options.kernel].variants
    writer = RowWriter(options, save_classic if options.layout == "classic" else save)

    def finished(rows: list[Row]) -> None:
        first, titles = not writer.rows, {name: variant.title for name, variant in variants.items()}
        writer.add(rows)
        if table:
            show(table.text(rows))
        elif not options.json:
            text = cluster_text(rows) if options.mpi else perf_text(rows, titles, first)
            show(text if first else f"\n{text}")

    with measuring(options.mpi) as speaks:
        if speaks:
            check_outputs(options)
        if options.bare:
            ask_for_options(options)
        if options.layout == "classic":
            _check_classic(options)
        chosen, table = arguments(options, *_PASSED_ON.split()), _table(options)
        sweep(options.kernel, size=_size(options), **chosen, each=finished, progress=ProgressBar())
        if not speaks:
            return DONE
        if table:
            show("\n" + paragraph(f"{table.notes()} Give a single size to see the full analysis."))
        status = writer.close()
        writer.plot()
        return status


def _table(options: argparse.Namespace) -> SweepTable | None:
    """Several sizes or thread counts get one table, in place of an analysis each."""
    from ..experiments.sweeps import outline

    rows = outline(options.kernel, _size(options), options.matrix, options.dtype, options.threads)
    asked = bool(_size(options))
    swept = len({(asked and size_of(row), team_of(row)) for row in rows}) > 1
    return SweepTable(rows) if swept and not options.json else None


def _dimensions() -> list[str]:
    from ..kernels.catalog import KERNELS

    return list(dict.fromkeys(name for kernel in KERNELS.values() for name in kernel.named_sizes))


def _switches() -> list[str]:
    from ..kernels.catalog import KERNELS

    return list(dict.fromkeys(name for kernel in KERNELS.values() for name in kernel.switches))


def _size(options: argparse.Namespace) -> Any:
    """Flags of single dimensions fill in those that --size leaves to their defaults."""
    from ..kernels.catalog import KERNELS

    kernel, flags = KERNELS[options.kernel], arguments(options, *_dimensions(), *_switches())
    named = {name: size for name, size in flags.items() if size}
    clashes = [name for name in named if name in kernel.needed]
    if clashes and options.size:
        raise ValueError(f"give --size or `{clashes[0]}`, not both")
    if clashes or not named:
        return named or options.size
    return [kernel.sizes_by_name(size) | named for size in options.size or kernel.sizes]


def _check_classic(options: argparse.Namespace) -> None:
    from ..kernels.axpy import KERNEL
    from ..kernels.schedule import parse_schedule

    fits = options.kernel == KERNEL.name and not options.mpi
    fits = fits and set(map(KERNEL.variant_named, options.variant or CLASSIC)) == set(CLASSIC)
    if not fits or len(set(map(parse_schedule, options.schedule or ()))) > 1:
        raise ValueError("--layout classic holds AXPY's four variants, one schedule and one rank")
    if options.output.suffix.lower() == ".json":
        raise ValueError("--layout classic is a CSV layout, but --output names a JSON file")
