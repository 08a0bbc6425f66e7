"""objblas tcec"""

import argparse

from ..report.text.tcec import tcec_text
from .console import add_json, add_plot, count, real, show
from .measuring import arguments, measuring
from .model import find_preset
from .outputs import RowWriter, add_output, check_outputs

_SHAPE = {"m": 512, "n": 512, "k": 4096}
# Enough blocks to fill a large GPU many times, and a time far above that of a launch.
_GPU_SHAPE = {"m": 4096, "n": 4096, "k": 4096}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        metavar="A B",
        help=".npy, .npz or .mtx files (default: random matrices)",
    )
    for size, usual in _SHAPE.items():
        add(
            f"--{size}",
            type=count,
            help=f"of the random matrices (default {usual}; {_GPU_SHAPE[size]} on a GPU)",
        )
    add("--seed", type=int, default=0, help="of the random matrices, uniform in (-1, 1)")
    add("--arch", help="v100 a100 ada h100 b200 (default: the preset's, else a100)")
    add("--preset", help="for the ceilings (default: a device of that architecture)")
    add("--tolerance", type=real(), metavar="X", help="relative error allowed (default: float32's)")
    add("--scale", action="store_true", help="scale rows and columns into range first")
    add("--backend", choices=("model", "cuda"), default="model", help="cuda is experimental")
    add_output(parser, "append rows to this CSV or JSON file")
    add_plot(parser, "error against k")
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from ..experiments.tcec.operands import operands_from, random_operands
    from ..experiments.tcec.study import error_curves, modelled_architecture, study_tcec

    check_outputs(options, options.files)
    given = {size: getattr(options, size) for size in _SHAPE if getattr(options, size)}
    if len(options.files) > 2 or (options.files and given):
        raise ValueError("give two files, A and B, or sizes for random matrices; not both")
    with measuring():
        if options.files:
            a, b = operands_from(*options.files)
        else:
            usual = _GPU_SHAPE if options.backend == "cuda" else _SHAPE
            a, b = random_operands(**(usual | given), seed=options.seed)
        chosen = arguments(options, "arch", "tolerance", "scale", "backend")
        rows = study_tcec(a, b, preset=find_preset(options.preset), **chosen)
        tolerance, writer = options.tolerance or rows[0].error or 0, RowWriter(options)
        writer.add(rows)
        if not options.json:
            show(tcec_text(rows, tolerance))
        best = next((row.variant for row in rows if row.place == 1), None)
        status = writer.close(tolerance=tolerance, recommended=best)
        if options.plot:
            from ..report.charts.tcec import plot_errors

            arch = modelled_architecture(rows[0].isa or "")
            plot_errors(error_curves(a, b, arch, options.scale), arch, options.plot)
        return status
