"""objblas tcec"""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .. import model
from ..model.names import choose
from ..model.presets import Preset
from ..report.tcec_text import tcec_text
from ..results.row import Row, with_rates, with_roofs
from ..results.saving import rows_document
from .console import add_json, add_plot, count, print_json, real, warn
from .model import find_preset
from .outputs import RowWriter, add_output, check_outputs

if TYPE_CHECKING:
    from ..tcec.methods import Method

_SHAPE = {"m": 512, "n": 512, "k": 4096}
_PLOTTED_EDGE = 32  # rows and columns enough for a steady error
_SAMPLES = 15


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="A.npy B.npy", help="float32 or complex64 (default: random)")
    for size, usual in _SHAPE.items():
        add(f"--{size}", type=count, help=f"of the random matrices (default {usual})")
    add("--seed", type=int, default=0, help="of the random matrices, uniform in (-1, 1)")
    add("--arch", help="v100 a100 ada h100 b200 (default: the preset's, else a100)")
    add("--preset", help="for the ceilings (default: a device of that architecture)")
    add("--tolerance", type=real(), metavar="X", help="relative error allowed (default: float32's)")
    add("--scale", action="store_true", help="scale rows and columns into range first")
    add("--backend", choices=("model", "cuda"), default="model", help="cuda is experimental")
    add_output(parser, "append rows to this CSV or JSON file")
    add_plot(parser, "error against k")
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    from ..tcec.architectures import ARCHITECTURES
    from ..tcec.methods import error_against_float64, methods_of, try_method
    from .tcec_operands import operands

    check_outputs(options, options.files)
    device, preset = _device(options), find_preset(options.preset)
    preset_arch = preset.architecture if preset and preset.architecture in ARCHITECTURES else None
    arch = choose("arch", options.arch or preset_arch or "a100", ARCHITECTURES)
    if device:
        arch = device.arch or ("a100" if device.capability >= 80 else "v100")
    if preset and preset_arch != arch:
        warn(f"the errors are {arch}'s, but {preset.name} is not of that architecture")
    if not preset and (not device or device.arch):
        preset = find_preset(ARCHITECTURES[arch].preset)
    a, b = operands(options, _SHAPE)
    error_of, methods = error_against_float64(a, b), methods_of(arch)

    rows, remarks = [], []
    for method in methods:
        if device and method.dtype == "fp32":
            product, remark = (device.cupy.asarray(a) @ device.cupy.asarray(b)).get(), ""
        else:
            product, remark = try_method(method, a, b, arch, options.scale, options.backend)
        row = replace(_counted(method, a, b), error=None if product is None else error_of(product))
        row = replace(row, isa=f"sm_{device.capability}" if device else arch)
        if device and product is not None:
            row = _timed(row, method, arch, device, a, b)
        rows.append(_with_ceiling(with_rates(row), method, preset))
        remarks.append(remark)

    tolerance = options.tolerance or rows[0].error or 0
    best = _recommended(rows, methods, tolerance)
    writer = RowWriter(options)
    writer.add(rows)
    if options.json:
        print_json(
            {**rows_document(rows), "tolerance": tolerance, "recommended": best and best.variant}
        )
    else:
        print(tcec_text(rows, remarks, tolerance, best))
    if any(remarks):
        warn("the input is out of range for some methods; use a tf32 method, or --scale")
    writer.close()
    if options.plot:
        _plot(options, arch, a, b)


def _device(options: argparse.Namespace) -> Any:
    if options.backend != "cuda":
        return None
    from ..tcec import Policy
    from ..tcec.cuda import current_device

    device = current_device(Policy())
    warn("the CUDA back end is experimental")
    return device


def _counted(method: "Method", a: Any, b: Any) -> Row:
    """Every method reads and writes float32; a complex product is four real ones."""
    (m, k), n, parts = a.shape, b.shape[1], a.itemsize // 4
    flops, moved = model.gemm_counts(m, n, k, "fp32")
    names = {
        "kernel": "tcec" + " complex" * (parts > 1),
        "variant": method.name,
        "dtype": method.dtype,
    }
    return Row(**names, m=m, n=n, k=k, flops=flops * parts**2, bytes=moved * parts)


def _with_ceiling(row: Row, method: "Method", preset: Preset | None) -> Row:
    if preset is None or method.dtype not in preset.peak_tflops:
        return row
    roofs = model.roofs(preset, method.dtype, unit="vector" if method.dtype == "fp32" else None)
    peak = 1e3 * roofs.peak_tflops / method.products
    return with_roofs(row, roofs.name, peak, roofs.bandwidth_gbs.get("memory"))


def _timed(row: Row, method: "Method", arch: str, device: Any, a: Any, b: Any) -> Row:
    from ..measure.host import run_id
    from ..measure.timer import Task, Timer

    launch = device.timed_call(
        None if method.dtype == "fp32" else method.policy(arch), method.rounding == "rn", a, b
    )
    elapsed = [0.0]  # the timer's clock advances by what the device's events say

    def run(calls: int) -> None:
        elapsed[0] += device.seconds(launch, calls)

    [timing] = Timer(clock=lambda: elapsed[0], settle=lambda: None).measure([Task(run)], _SAMPLES)
    variant = "cuBLAS float32" if method.dtype == "fp32" else row.variant
    timed = {"reps": _SAMPLES, "seconds": timing.median, "spread": timing.spread}
    return replace(row, variant=variant, cpu=device.name, run_id=run_id(), **timed)  # type: ignore[arg-type]


def _recommended(rows: list[Row], methods: list["Method"], tolerance: float) -> Row | None:
    """By measured rate, else by ceiling, else by the usual costs. A tie goes to accuracy."""
    good = [(r, m) for r, m in zip(rows, methods) if r.error is not None and r.error <= tolerance]
    ceilings = all(row.roofline_gflops for row, _ in good)

    def merit(row: Row, method: "Method") -> tuple[float, float]:
        speed = row.gflops or (row.roofline_gflops if ceilings else None) or 1 / method.usual_cost
        return speed, -(row.error or 0)

    return max(good, key=lambda pair: merit(*pair))[0] if good else None


def _plot(options: argparse.Namespace, arch: str, a: Any, b: Any) -> None:
    from ..report.error_chart import plot_errors
    from ..tcec.methods import error_against_float64, methods_of, try_method

    depth, curves = a.shape[1], {method: list[tuple[int, float]]() for method in methods_of(arch)}
    for k in sorted({2**n for n in range(4, depth.bit_length())} | {depth}):
        left, right = a[:_PLOTTED_EDGE, :k], b[:k, :_PLOTTED_EDGE]
        if not (left.astype("complex128") @ right).any():
            continue
        error_of = error_against_float64(left, right)
        for method, curve in curves.items():
            product, _ = try_method(method, left, right, arch, options.scale)
            if product is not None and error_of(product) > 0:
                curve.append((k, error_of(product)))
    plot_errors({method.name: curve for method, curve in curves.items()}, arch, options.plot)
