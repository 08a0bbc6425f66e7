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
from .console import DONE, add_json, count, count_or_range, real, show
from .dialogue import ask_for_options
from .measuring import ProgressBar, add_dtype, add_matrix, add_team_options, arguments, measuring
from .outputs import RowWriter, add_charts, add_output, check_outputs

_PASSED_ON = "matrix dtype threads variant schedule tiles reps cold blas peak bandwidth refresh mpi"


def configure(parser: argparse.ArgumentParser) -> None:
    from ..kernels.catalog import FIRST, KERNELS

    def for_each(fact: Any) -> str:
        return "; ".join(f"{name}: {text}" for name, one in KERNELS.items() if (text := fact(one)))

    def takers(setting: str) -> str:
        return for_each(lambda k: " ".join(n for n, v in k.variants.items() if setting in v.takes))

    parser.epilog = "With no arguments at all, it asks for the roofs, the size and the repetitions."
    add = parser.add_argument
    add("kernel", nargs="?", type=str.lower, choices=KERNELS, default=FIRST.name)
    add("--bandwidth", type=real("GB/s"), metavar="GB/s", help="memory roof (default: measured)")
    add("--peak", type=real("GFLOPS"), metavar="GFLOPS", help="compute roof (default: measured)")
    sizes = for_each(
        lambda k: f"{'x'.join(k.needed).upper()}, default {' '.join(map(str, k.sizes))}"
    )
    add("--size", nargs="+", help=f"sizes, or a range such as 1e3:1e8, which doubles ({sizes})")
    for name in _dimensions():
        meanings = for_each(lambda kernel, name=name: kernel.dimensions.get(name))
        add(
            f"--{name.replace('_', '-')}",
            type=count_or_range,
            help=f"in place of --size ({meanings})",
        )
    for name in _switches():
        meanings = for_each(lambda kernel, name=name: kernel.switches.get(name))
        add(f"--{name}", action="store_true", help=meanings)
    add_matrix(parser)
    reps = for_each(lambda kernel: f"default {kernel.reps}")
    add("--reps", type=count, metavar="N", help=f"timed samples ({reps})")
    add_team_options(parser, "all")
    add_dtype(parser)
    add("--variant", nargs="+", help=for_each(lambda kernel: " ".join(kernel.variants)))
    add(
        "--schedule",
        nargs="+",
        help=f"such as dynamic,4096, for the variants ({takers('schedule')})",
    )
    tiles = f"cache blocks (for attn, ROWSxKEYS), for the variants ({takers('tiles')})"
    add("--tiles", nargs="+", metavar="MxNxK", help=tiles)
    add("--cold", action="store_true", help="time from memory, whatever the size")
    add("--blas", metavar="LIBRARY", help="a shared BLAS library (default: SciPy's)")
    add("--layout", choices=("tidy", "classic"), default="tidy", help="of the CSV file")
    add_output(parser, "append rows to this CSV or JSON file", "results.csv")
    add_charts(parser)
    add_json(parser)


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
            show("\n" + paragraph(f"{table.notes()} One size alone gets the whole analysis."))
        status = writer.close()
        writer.plot()
        return status


def _table(options: argparse.Namespace) -> SweepTable | None:
    """Asked for several sizes or teams, it prints one table in place of an analysis each."""
    from ..experiments.sweeps import outline

    rows = outline(options.kernel, _size(options), options.matrix, options.dtype, options.threads)
    asked = bool(_size(options))
    swept = len({(asked and size_of(row), team_of(row)) for row in rows}) > 1
    return SweepTable(rows) if swept and not options.json else None


def _dimensions() -> list[str]:
    from ..kernels.catalog import KERNELS

    return list(dict.fromkeys(name for kernel in KERNELS.values() for name in kernel.dimensions))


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
