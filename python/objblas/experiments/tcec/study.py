"""The `tcec` experiment: each way to do a float32 product, with its error and its ceiling."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ... import model
from ...base.names import choose
from ...base.notices import note, warn
from ...base.quantities import positive
from ...kernels.request import Array
from ...measure.host import run_id
from ...measure.timer import Task, Timer
from ...model.levels import Level
from ...model.presets import Preset, load_preset
from ...results.measurement import Measurement
from ...results.parts import Configuration, Findings, Origin, Scores, WorkCounts
from ...results.row import Row
from ...results.scores import roofline_scores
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
_SEVERE_CANCELLATION, _LOOSEST_TOLERANCE = 100, 1e-2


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
    if exact.cancellation > _SEVERE_CANCELLATION:
        warn(
            f"the terms of this product cancel: it is {exact.cancellation:.2g} times smaller than"
            " they usually sum to, and every method's relative error grows as much"
        )
    a, b = _single(a), _single(b)

    measurements = []
    for method in methods:
        if device and method.dtype == "fp32":
            product, fault = (device.cupy.asarray(a) @ device.cupy.asarray(b)).get(), None
        else:
            product, fault = try_method(method, a, b, arch, scale, "cuda" if device else "model")
        each = _counted(method, a, b)
        each.origin, each.doubt = Origin(isa=f"sm_{device.capability}" if device else arch), fault
        if product is not None:
            each.findings = Findings(
                error=exact.error(product), worst_error=exact.worst_error(product)
            )
            if device:
                _time_on_device(each, method, arch, device, a, b)
        if preset and method.dtype in preset.peak_tflops:
            each.scores = _ceiling(each, method, preset)
        measurements.append(each)
    if any(each.doubt for each in measurements):
        warn("the input is out of range for some methods; use a tf32 method, or `scale`")
    return _ranked([each.row() for each in measurements], methods, tolerance)


def usual_tolerance(rows: list[Row]) -> float:
    """That of plain float32, unless that itself is useless."""
    return min(rows[0].error or 0, _LOOSEST_TOLERANCE)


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
    if not preset and (not device or device.arch):
        preset = load_preset(ARCHITECTURES[arch].preset)
    return arch, preset


def _single(matrix: Array) -> Array:
    with np.errstate(under="ignore"):
        return matrix.astype(np.complex64 if matrix.dtype.kind == "c" else np.float32, copy=False)


def _counted(method: Method, a: Array, b: Array) -> Measurement:
    """Every method reads and writes float32; a complex product is four real ones."""
    (m, k), n, parts = a.shape, b.shape[1], a.itemsize // 4
    flops, moved = model.gemm_counts(m, n, k, "fp32")
    kernel, shape = "tcec complex" if parts > 1 else "tcec", {"m": m, "n": n, "k": k}
    return Measurement(
        Configuration(kernel=kernel, variant=method.name, dtype=method.dtype, shape=shape),
        WorkCounts(flops=flops * parts**2, bytes=moved * parts, counts_source="formula"),
    )


def _ceiling(measurement: Measurement, method: Method, preset: Preset) -> Scores:
    roofs = model.roofs(preset, method.dtype, unit="vector" if method.dtype == "fp32" else None)
    peak, memory = 1e3 * roofs.peak_tflops / method.products, roofs.bandwidth_gbs.get(Level.DRAM)
    seconds = measurement.timing.seconds
    return roofline_scores(measurement.counts, seconds, peak, {Level.DRAM: memory}, roofs.name)


def _time_on_device(
    measurement: Measurement, method: Method, arch: str, device: Device, a: Array, b: Array
) -> None:
    launch = device.timed_call(
        None if method.dtype == "fp32" else method.policy(arch), method.rounding == "rn", a, b
    )
    elapsed = [0.0]  # the timer's clock advances by what the device's events say

    def run(calls: int) -> None:
        elapsed[0] += device.seconds(launch, calls)

    [timed] = Timer(clock=lambda: elapsed[0], settle=lambda: None).measure([Task(run)], _SAMPLES)
    measurement.timing = timed.timing()
    measurement.origin = replace(measurement.origin, cpu=device.name, run_id=run_id())
    if method.dtype == "fp32":
        measurement.configuration = replace(measurement.configuration, variant="cuBLAS float32")


def _ranked(rows: list[Row], methods: list[Method], tolerance: float | None) -> list[Row]:
    """By measured rate, else by ceiling, else by the usual costs. A tie goes to accuracy."""
    overall = tolerance or usual_tolerance(rows)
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
    return [replace(row, place=places.get(index)) for index, row in enumerate(rows)]
