"""objblas tcec"""

import argparse

from ..report.charts.panels import save_panels
from ..report.charts.tcec import error_panel, speed_panel
from ..report.text.tcec import tcec_text
from ..results.labels import shape_text
from .console import FAILED, Parser, show
from .measuring import measuring
from .model import find_preset
from .options import (
    APPEND_ROWS,
    add_outputs,
    add_product_size,
    arguments,
    product_size,
    real,
)
from .outputs import RowWriter, check_outputs

_SHAPE = {"m": 512, "n": 512, "k": 4096}
# Enough blocks to fill a large GPU many times, and a time far above that of a launch.
_GPU_SHAPE = {"m": 4096, "n": 4096, "k": 4096}


def configure(parser: Parser) -> None:
    parser.introduce("[A B]", "a.npy b.npy --arch h100 --tolerance 1e-6")
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        metavar="A B",
        help=".npy, .npz or .mtx files (default: random matrices)",
    )
    add("--dtype", default="fp32", help="to emulate: fp32, the default, or fp64")
    add("--arch", help="v100 a100 ada h100 b200 (default: the preset's, else a100)")
    add("--preset", help="for the ceilings (default: a device of that architecture)")
    add("--tolerance", type=real(), metavar="X", help="relative error allowed (default: --dtype's)")
    add("--scale", action="store_true", help="scale rows and columns into range first")
    add("--backend", choices=("model", "cuda"), default="model", help="cuda is experimental")
    random = parser.add_argument_group("random matrices, uniform in (-1, 1)")
    add_product_size(random, f"(default {shape_text(_SHAPE)}; on a GPU, {shape_text(_GPU_SHAPE)})")
    random.add_argument("--seed", type=int, default=0)
    add_outputs(parser, "error against speed, and for fp32 against k", APPEND_ROWS)


def run(options: argparse.Namespace) -> int:
    from ..experiments.tcec.operands import operands_from, random_operands
    from ..experiments.tcec.study import modelled_architecture, whole_study
    from ..experiments.tcec.trials import error_curves
    from ..model.dtypes import dtype_name
    from ..tcec.methods import EMULATED

    options.dtype = dtype_name(options.dtype, EMULATED)
    check_outputs(options, options.files)
    given = product_size(options)
    if len(options.files) > 2 or (options.files and given):
        raise ValueError("give two files, A and B, or sizes for random matrices; not both")
    with measuring():
        if options.files:
            a, b = operands_from(*options.files, dtype=options.dtype)
        else:
            usual = _GPU_SHAPE if options.backend == "cuda" else _SHAPE
            a, b = random_operands(**(usual | given), seed=options.seed, dtype=options.dtype)
        chosen = arguments(options, "arch", "tolerance", "scale", "backend", "dtype")
        rows, tolerance, sum_errors = whole_study(
            a, b, preset=find_preset(options.preset), **chosen
        )
        writer = RowWriter(options)
        writer.add(rows)
        if not options.json:
            show(tcec_text(rows, tolerance, sum_errors))
        best = next((row.variant for row in rows if row.place == 1), None)
        status = writer.close(tolerance=tolerance, recommended=best, fp8_sum_errors=sum_errors)
        if options.plot:
            panels = [speed_panel(rows, tolerance)]
            if options.dtype == "fp32":
                arch = modelled_architecture(rows[0].isa or "")
                panels.append(error_panel(error_curves(a, b, arch, options.scale), arch))
            if not any(panels):
                raise ValueError("there is nothing to draw: no method has an error and a ceiling")
            save_panels(list(filter(None, panels)), options.plot)
        return status if best else FAILED
