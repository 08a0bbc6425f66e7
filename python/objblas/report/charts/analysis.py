"""A model's analysis on the roofline."""

from ...base.formatting import rate_text
from ...model.analysis import Analysis
from ...model.hardware import LEVELS
from .panels import figure_of
from .roofline import RoofLine, Series, chart_panel
from .style import save_figure


def plot_analysis(analysis: Analysis, path: str) -> None:
    peak, bandwidths = 1e3 * analysis.roofs.peak_tflops, analysis.roofs.bandwidth_gbs
    names, details = {"L1": "L1", "LLC": "LLC", "memory": "DRAM"}, analysis.details
    roofs = [RoofLine(f"Peak: {rate_text(peak)}", peak)]
    for level, rate in bandwidths.items():
        roofs.append(
            RoofLine(f"{names[level]}: {rate_text(rate, 'B/s')}", peak, rate, level != "memory")
        )

    marks = [
        (f"limit at {names[level]}", level, analysis.level(level).intensity) for level in LEVELS
    ]
    marks.append(("limit with no reuse", "memory", details.get("ai_mem_no_reuse")))
    marks.append(("limit of the first step", "LLC", details.get("first_step", {}).get("ai_llc")))
    series = [
        Series(name, [(min(peak, intensity * bandwidths[level]), {names[level]: intensity})])
        for name, level, intensity in marks
        if intensity and level in bandwidths
    ]
    achieved, intensity = analysis.achieved_tflops, analysis.level("memory").intensity
    if achieved and intensity:
        series.append(Series("achieved", [(1e3 * achieved, {"DRAM": intensity})]))
    title = f"{analysis.title}, on {analysis.roofs.name} (modelled)"
    save_figure(figure_of([chart_panel(title, roofs, series)]), path)
