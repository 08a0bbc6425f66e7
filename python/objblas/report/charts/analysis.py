"""A model's analysis on the roofline."""

from ...base.formatting import rate_text
from ...model.analysis import Analysis
from ...model.levels import GPU_LEVELS, Level
from .panels import Panel
from .roofline import RoofLine, Series, chart_panel


def analysis_panel(analysis: Analysis) -> Panel:
    peak, bandwidths = 1e3 * analysis.roofs.peak_tflops, analysis.roofs.bandwidth_gbs
    roofs, details = [RoofLine(f"Peak: {rate_text(peak)}", peak)], analysis.details
    for level, rate in bandwidths.items():
        name = f"{level.name}: {rate_text(rate, 'B/s')}"
        roofs.append(RoofLine(name, peak, rate, level is not Level.DRAM))
    marks = [(f"limit at {x.name}", x, analysis.level(x).intensity) for x in GPU_LEVELS]
    marks.append(("limit with no reuse", Level.DRAM, details.get("ai_mem_no_reuse")))
    marks.append(
        ("limit of the first step", Level.LLC, details.get("first_step", {}).get("ai_llc"))
    )
    series = [
        Series(name, [(min(peak, intensity * bandwidths[level]), {level.name: intensity})])
        for name, level, intensity in marks
        if intensity and level in bandwidths
    ]
    achieved, intensity = analysis.achieved_tflops, analysis.level(Level.DRAM).intensity
    if achieved and intensity:
        series.append(Series("achieved", [(1e3 * achieved, {Level.DRAM.name: intensity})]))
    return chart_panel(f"{analysis.title}, on {analysis.roofs.name} (modelled)", roofs, series)
