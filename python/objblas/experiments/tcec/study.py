"""The `tcec` experiment: each way to do a float32 product, with its error and its ceiling."""

import os
from typing import Any

import numpy as np

from ... import model
from ...base.names import choose
from ...base.notices import note, warn
from ...base.quantities import positive
from ...kernels.request import Array
from ...measure.host import run_id
from ...measure.timer import Task, Timer
from ...model.presets import Preset, load_preset
from ...results.row import Row, changed, shape_columns
from ...results.scores import with_rates, with_roofs
from ...tcec import Policy
from ...tcec.accuracy import Exact
from ...tcec.architectures import ARCHITECTURES
from ...tcec.cuda import Device, current_device
from ...tcec.methods import Method, methods_of, try_method
from .operands import operands_from

_SAMPLES = 15
_CURVE_EDGE = 32  # rows and columns enough for a steady error
# The worst of many errors moves by this much between two methods that are as good as each other.
_WORST_SLACK = 2


def study_tcec(
    a: Any,
    b: Any = None,
    *,
    arch: str | None = None,
    preset: str | os.PathLike[str] | Preset | None = None,
    tolerance: float | None = None,
    scale: bool = False,
    backend: str = "model",
) -> list[Row]:
    """Try every method on a @ b, as `objblas tcec` does. a and b are arrays or files.

    A row's `place` ranks the methods that keep within `tolerance`, and is 1 for the one to use.
    """
    device = None
    if choose("backend", backend, ("model", "cuda")) == "cuda":
        device = current_device(Policy())
        warn("the CUDA back end is experimental")
    arch, preset = _architecture(arch, preset, device)
    if tolerance is not None:
        positive("tolerance", tolerance)
    a, b = operands_from(a, b)
    exact, methods = Exact(a, b), methods_of(arch)
    if a.real.dtype != np.float32:
        note(f"The input is {a.dtype}, so each error includes its rounding to float32.")
    a, b = _single(a), _single(b)

    rows = []
    for method in methods:
        if device and method.dtype == "fp32":
            product, fault = (device.cupy.asarray(a) @ device.cupy.asarray(b)).get(), None
        else:
            product, fault = try_method(method, a, b, arch, scale, "cuda" if device else "model")
        isa = f"sm_{device.capability}" if device else arch
        row = changed(_counted(method, a, b), isa=isa, doubt=fault)
        if product is not None:
            row = changed(row, error=exact.error(product), worst_error=exact.worst_error(product))
            row = _timed(row, method, arch, device, a, b) if device else row
        rows.append(_with_ceiling(with_rates(row), method, preset))
    if any(row.doubt for row in rows):
        warn("the input is out of range for some methods; use a tf32 method, or `scale`")
    return _ranked(rows, methods, tolerance)


def error_curves(a: Array, b: Array, arch: str, scale: bool) -> dict[str, list[tuple[int, float]]]:
    """Each method's error on a corner of the product, as k grows."""
    depth, curves = a.shape[1], {method: list[tuple[int, float]]() for method in methods_of(arch)}
    for k in sorted({2**n for n in range(4, depth.bit_length())} | {depth}):
        left, right = a[:_CURVE_EDGE, :k], b[:k, :_CURVE_EDGE]
        exact = Exact(left, right)
        for method, curve in curves.items() if exact.product.any() else ():
            product, _ = try_method(method, _single(left), _single(right), arch, scale)
            if product is not None and exact.error(product) > 0:
                curve.append((k, exact.error(product)))
    return {method.name: curve for method, curve in curves.items()}


def modelled_architecture(isa: str) -> str:
    """The architecture whose arithmetic stands for that of a row."""
    if not isa.startswith("sm_"):
        return isa
    same = (name for name, arch in ARCHITECTURES.items() if f"sm_{arch.capability}" == isa)
    return next(same, "a100" if int(isa[3:]) >= 80 else "v100")


def _architecture(
    arch: str | None, preset: Any, device: Device | None
) -> tuple[str, Preset | None]:
    preset = preset if preset is None or isinstance(preset, Preset) else load_preset(preset)
    its_own = preset.architecture if preset and preset.architecture in ARCHITECTURES else None
    arch = choose("arch", arch or its_own or "a100", ARCHITECTURES)
    if device:
        arch = modelled_architecture(f"sm_{device.capability}")
    if preset and its_own != arch:
        warn(f"the errors are {arch}'s, but {preset.name} is not of that architecture")
    if not preset and (not device or device.arch) and (usual := ARCHITECTURES[arch].preset):
        preset = load_preset(usual)
    return arch, preset


def _single(matrix: Array) -> Array:
    with np.errstate(under="ignore"):
        return matrix.astype(np.complex64 if matrix.dtype.kind == "c" else np.float32, copy=False)


def _counted(method: Method, a: Array, b: Array) -> Row:
    """Every method reads and writes float32; a complex product is four real ones."""
    (m, k), n, parts = a.shape, b.shape[1], a.itemsize // 4
    flops, moved = model.gemm_counts(m, n, k, "fp32")
    return Row(
        kernel="tcec" + " complex" * (parts > 1),
        variant=method.name,
        dtype=method.dtype,
        **shape_columns({"m": m, "n": n, "k": k}),
        flops=flops * parts**2,
        bytes=moved * parts,
        counts_source="formula",
    )


def _with_ceiling(row: Row, method: Method, preset: Preset | None) -> Row:
    if preset is None or method.dtype not in preset.peak_tflops:
        return row
    roofs = model.roofs(preset, method.dtype, unit="vector" if method.dtype == "fp32" else None)
    peak = 1e3 * roofs.peak_tflops / method.products
    return with_roofs(row, roofs.name, peak, {"memory": roofs.bandwidth_gbs.get("memory")})


def _timed(row: Row, method: Method, arch: str, device: Device, a: Array, b: Array) -> Row:
    launch = device.timed_call(
        None if method.dtype == "fp32" else method.policy(arch), method.rounding == "rn", a, b
    )
    elapsed = [0.0]  # the timer's clock advances by what the device's events say

    def run(calls: int) -> None:
        elapsed[0] += device.seconds(launch, calls)

    [timing] = Timer(clock=lambda: elapsed[0], settle=lambda: None).measure([Task(run)], _SAMPLES)
    variant = "cuBLAS float32" if method.dtype == "fp32" else row.variant
    timed = {"reps": _SAMPLES, "seconds": timing.median, "spread": timing.spread}
    return changed(row, variant=variant, cpu=device.name, run_id=run_id(), **timed)


def _ranked(rows: list[Row], methods: list[Method], tolerance: float | None) -> list[Row]:
    """By measured rate, else by ceiling, else by the usual costs. A tie goes to accuracy."""
    overall = tolerance or rows[0].error or 0
    worst = tolerance or _WORST_SLACK * (rows[0].worst_error or 0)
    good = [
        index
        for index, row in enumerate(rows)
        if not row.doubt and (row.error or 0) <= overall and (row.worst_error or 0) <= worst
    ]
    ceilings = all(rows[index].roofline_gflops for index in good)

    def merit(index: int) -> tuple[float, float]:
        row, usual = rows[index], 1 / methods[index].usual_cost
        return -(row.gflops or (row.roofline_gflops if ceilings else None) or usual), row.error or 0

    places = {index: place for place, index in enumerate(sorted(good, key=merit), 1)}
    return [changed(row, place=places.get(index)) for index, row in enumerate(rows)]
