"""An operator's least time on a device, and the time that a tuned library takes over it."""

from __future__ import annotations

from ..expected.estimates import device_of
from ..expected.kernels import Heads, Product, decode_terms, gemm_terms, prefill_terms
from ..hardware import Roofs
from ..levels import Level
from ..roofline import lowest_roof
from .operators import Exchange, Operator

LINK = "link"


def arithmetic_on(roofs: Roofs, wanted: str | None) -> str:
    """A device that lacks the narrow type widens the weights, and multiplies those."""
    return wanted if wanted and wanted in roofs.other_peaks else roofs.dtype


def least_time(roofs: Roofs, operator: Operator) -> tuple[str | None, float]:
    """What binds it, and the seconds. Without a link's rate, an exchange takes none."""
    if isinstance(operator.kernel, Exchange):
        return (LINK, operator.bytes / roofs.link.gbs / 1e9) if roofs.link else (None, 0)
    traffic = {Level.DRAM: operator.bytes}
    found = lowest_roof(operator.flops, 1e3 * _peak(roofs, operator), traffic, roofs.bandwidth_gbs)
    return (str(found.bound), found.seconds) if found else (None, 0)


def has_expected_times(roofs: Roofs) -> bool:
    fitted = roofs.calibration
    is_whole = fitted and fitted.gemm_spread and fitted.prefill_spread and fitted.decode_spread
    return bool(is_whole and device_of(roofs) and roofs.dtype in ("bf16", "fp16", "fp8"))


def expected_time(roofs: Roofs, operator: Operator, devices: int) -> float:
    kernel, device = operator.kernel, device_of(roofs, _peak(roofs, operator))
    assert device
    if isinstance(kernel, Exchange):
        timing = roofs.link and getattr(roofs.link, f"{kernel.kind}_seconds")
        return operator.launches * timing(kernel.size, devices) if timing else 0
    if isinstance(kernel, Product):
        is_narrow = arithmetic_on(roofs, operator.arithmetic) not in ("bf16", "fp16")
        is_narrow &= bool(device.fitted.fp8_peak_share)
        each = gemm_terms(device, kernel._replace(is_narrow=is_narrow)).total
    elif isinstance(kernel, Heads):
        each = (decode_terms if kernel.s == 1 else prefill_terms)(device, kernel).total
    else:
        moving = (
            operator.bytes / operator.launches / (device.bandwidth * device.fitted.memory_share)
        )
        each = device.fitted.gemm_launch_us + moving
    return max(operator.launches * float(each) / 1e6, least_time(roofs, operator)[1])


def _peak(roofs: Roofs, operator: Operator) -> float:
    return roofs.other_peaks.get(arithmetic_on(roofs, operator.arithmetic), roofs.peak_tflops)
