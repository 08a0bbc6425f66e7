"""An expected time with its range and its causes, for the devices and types that were measured."""

from __future__ import annotations

from typing import NamedTuple

from ..hardware import Roofs
from ..levels import Level
from .kernels import Device, Heads, Product, Terms, decode_terms, gemm_terms, prefill_terms

_MOST_DECODED = 8  # queries at once, which a kernel for decoding still takes


class Expected(NamedTuple):
    seconds: float
    low: float
    high: float
    causes: dict[str, float]  # of the time beyond the bound, in seconds; the LLC's is negative
    basis: str


def device_of(roofs: Roofs, peak_tflops: float | None = None) -> Device | None:
    bandwidth, fitted = roofs.bandwidth_gbs.get(Level.DRAM), roofs.calibration
    if not (fitted and fitted.memory_share and roofs.units and bandwidth and roofs.llc_bytes):
        return None
    peak = 1e6 * (peak_tflops or roofs.peak_tflops)
    return Device(peak, 1e3 * bandwidth, roofs.units.count, roofs.llc_bytes, fitted)


def expected_gemm(roofs: Roofs, product: Product, bound: float, least: float) -> Expected | None:
    """`bound` is from cold, and `least` is with whatever fits the LLC in it."""
    device, is_fp8 = device_of(roofs), roofs.dtype == "fp8"
    if not (device and _is_measured(roofs, ("bf16", "fp16", "fp8")) and device.fitted.gemm_spread):
        return None
    if is_fp8 and not device.fitted.fp8_peak_share:
        return None
    product = product._replace(weight_bytes=1, is_narrow=True) if is_fp8 else product
    what = "a linear layer that takes turns with a few others"
    what += ", which quantises a bf16 input and writes bf16" if is_fp8 else ""
    terms, idle = gemm_terms(device, product), "tiles and waves that are part empty"
    return _expected(terms, device.fitted.gemm_spread, bound, least, idle, what, device)


def expected_attention(roofs: Roofs, heads: Heads, bound: float, least: float) -> Expected | None:
    device = device_of(roofs)
    if not (device and _is_measured(roofs, ("bf16", "fp16"))):
        return None
    spread = device.fitted.decode_spread if is_decoding(heads) else device.fitted.prefill_spread
    if not spread:
        return None
    terms = (decode_terms if is_decoding(heads) else prefill_terms)(device, heads)
    what = "attention as a serving engine runs it, with rotation and a paged cache"
    return _expected(
        terms, spread, bound, least, "too few heads or rows, or short ones", what, device
    )


def is_decoding(heads: Heads) -> bool:
    return bool(heads.s <= _MOST_DECODED and heads.s < heads.s_kv)


def _is_measured(roofs: Roofs, dtypes: tuple[str, ...]) -> bool:
    return roofs.dtype in dtypes and (roofs.on_matrix_unit or roofs.sources["compute"] == "given")


def _expected(
    terms: Terms, spread: float, bound: float, least: float, idle: str, what: str, device: Device
) -> Expected:
    reached, tiled, warm, launch = (each / 1e6 for each in terms)
    seconds = max(least, warm + launch)
    causes = {
        "launching": launch,
        "roofs that are not quite reached": reached - bound,
        idle: tiled - reached,
        "operands that stay in the LLC": seconds - launch - tiled,
    }
    basis = f"The expected time is for {what}. {device.fitted.source}"
    return Expected(seconds, max(least, seconds / spread), seconds * spread, causes, basis)
