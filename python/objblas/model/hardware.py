"""The roofs that apply to one dtype, and where each came from."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from ..base.names import choose
from ..base.quantities import positive
from .calibration import Calibration, Link
from .dtypes import STORED_BYTES, dtype_name
from .levels import Level
from .presets import UNITS, Preset, Units, load_preset

BANDWIDTH_ARGUMENTS = dict(
    zip(Level, ("`bw_l1_gbs`", "`bw_l2_gbs`", "`bw_llc_gbs`", "`bw_mem_gbs`"))
)


@dataclass(frozen=True)
class Roofs:
    dtype: str
    peak_tflops: float
    bandwidth_gbs: dict[Level, float]  # of L1, the LLC and DRAM; an unknown level is absent
    sources: dict[str, str] = field(default_factory=dict)  # by those, and by compute
    name: str = "given"
    vendor: str = ""
    mma_atom: tuple[int, ...] | None = None
    doubt: str | None = None  # why measured roofs should not be trusted
    capacity_bytes: float | None = None
    units: Units | None = None
    on_matrix_unit: bool = True
    multicast: bool = False  # blocks may share a read of the LLC; never assumed of a given roof

    l2_gbs: float | None = None  # a CPU's middle cache, which the calculator does not model
    llc_bytes: float | None = None
    calibration: Calibration | None = None
    link: Link | None = None
    other_peaks: dict[str, float] = field(default_factory=dict)  # by dtype, on the same unit

    def balance(self, level: str) -> float | None:
        """The intensity at which a level's ceiling reaches the peak."""
        bandwidth = self.bandwidth_gbs.get(Level(level))
        return bandwidth and 1e3 * self.peak_tflops / bandwidth


def roofs(
    preset: str | os.PathLike[str] | Preset | None = None,
    dtype: str = "bf16",
    *,
    peak_tflops: float | None = None,
    frequency_mhz: float | None = None,
    bw_mem_gbs: float | None = None,
    bw_llc_gbs: float | None = None,
    bw_l2_gbs: float | None = None,
    bw_l1_gbs: float | None = None,
    unit: str | None = None,
) -> Roofs:
    """Roofs from a preset's name or file, from explicit figures, or from both: those given win."""
    dtype = dtype_name(dtype, STORED_BYTES)
    device = preset if preset is None or isinstance(preset, Preset) else load_preset(preset)
    unit = unit and choose("unit", unit, UNITS)
    if frequency_mhz is not None:
        positive("frequency_mhz", frequency_mhz)
        if device is None or not device.clock_mhz:
            raise ValueError("`frequency_mhz` needs a preset that states its clock_mhz")

    sources, bandwidths, other_peaks = {"compute": "given"}, {}, {}
    if peak_tflops is not None:
        peak = positive("peak_tflops", peak_tflops)
    elif device is None:
        raise ValueError("give a `preset`, or the roofs: `peak_tflops` and `bw_mem_gbs`")
    else:
        peaks = device.peak_tflops.get(dtype, {})
        chosen = unit or next((name for name in UNITS if name in peaks), "")
        if chosen not in peaks:
            wanted = f"{dtype} {unit}" if unit else dtype
            raise ValueError(f"{device.name} has no {wanted} peak; give it with `peak_tflops`")
        scale, note = _clock_scale(device, chosen, frequency_mhz)
        peak, sources["compute"] = peaks[chosen] * scale, f"{device.name}, {chosen} peak{note}"
        other_peaks = {
            x: own[chosen] * scale for x, own in device.peak_tflops.items() if chosen in own
        }

    for level, given in zip(Level, (bw_l1_gbs, bw_l2_gbs, bw_llc_gbs, bw_mem_gbs)):
        if given is not None:
            bandwidths[level] = positive(BANDWIDTH_ARGUMENTS[level], given)
            sources[level.value] = "given"
        elif device and level in device.bandwidth_gbs:
            clock = None if level is Level.DRAM else frequency_mhz  # DRAM has a clock of its own
            scale, note = _clock_scale(device, "vector", clock)
            bandwidths[level] = device.bandwidth_gbs[level] * scale
            sources[level.value] = device.name + note

    l2_gbs, _ = bandwidths.pop(Level.L2, None), sources.pop(Level.L2, None)
    if device is None:
        return Roofs(dtype, peak, bandwidths, sources, l2_gbs=l2_gbs)
    return Roofs(
        *(dtype, peak, bandwidths, sources),
        *(device.name, device.vendor, device.mma_atom, device.doubt),
        capacity_bytes=device.memory_gib and device.memory_gib * 2**30,
        units=device.units,
        on_matrix_unit=unit != "vector" and "matrix" in device.peak_tflops.get(dtype, {}),
        multicast=bool(device.units and device.units.feed != "subgroup") and bw_llc_gbs is None,
        l2_gbs=l2_gbs,
        llc_bytes=device.llc_mib and device.llc_mib * 2**20,
        calibration=device.calibration,
        link=device.link,
        other_peaks=other_peaks,
    )


def _clock_scale(device: Preset, unit: str, frequency: float | None) -> tuple[float, str]:
    if frequency is None:
        return 1.0, ""
    quoted = device.clock_mhz.get(unit) or next(iter(device.clock_mhz.values()))
    return frequency / quoted, f", scaled from {quoted:g} to {frequency:g} MHz"
