"""A model's analysis on the roofline."""

from ..model.hardware import LEVELS
from ..model.roofline import Analysis
from .roofline_chart import Slope, draw_roofline
from .style import save_figure


def plot_analysis(analysis: Analysis, path: str) -> None:
    peak, slopes, points = analysis.roofs.peak_tflops, [], {}

    def mark(name: str, intensity: float | None, bandwidth: float | None) -> None:
        if intensity and bandwidth:
            points[f"{name}: {intensity:.4g}"] = [
                (intensity, min(peak, intensity * bandwidth / 1e3))
            ]

    for level in map(analysis.level, LEVELS):
        rate = level.bandwidth_gbs
        if rate:
            slopes.append(
                Slope(f"{level.name}: {rate:.5g} GB/s", rate / 1e3, peak, level.name != "memory")
            )
        mark(f"at {level.name}", level.intensity, rate)
    bandwidths, details = analysis.roofs.bandwidth_gbs, analysis.details
    mark("at memory, no reuse", details.get("ai_mem_no_reuse"), bandwidths.get("memory"))
    mark("first step", details.get("first_step", {}).get("ai_llc"), bandwidths.get("LLC"))
    achieved, intensity = analysis.achieved_tflops, analysis.level("memory").intensity
    if achieved and intensity:
        points[f"achieved: {achieved:.4g} TFLOP/s"] = [(intensity, achieved)]
    title = f"{analysis.title}, on {analysis.roofs.name} (modelled)"
    peaks = {f"Peak: {peak:.5g} TFLOP/s": peak}
    save_figure(draw_roofline(title, "TFLOP/s", peaks, slopes, points), path)
