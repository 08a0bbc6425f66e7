"""A cluster over many nights, as one page."""

from collections.abc import Sequence

from ...results.compare.trend import Nights, TrendFinding
from ..charts.heat_map import heat_map_panels
from ..text.trend import finding_text, trend_summary
from .hover import chart_of
from .rendering import render


def trend_page(findings: Sequence[TrendFinding], nights: Nights) -> str:
    panels = heat_map_panels(nights, [finding.host for finding in findings])
    return render(
        "trend.html",
        headline=trend_summary(findings, nights),
        lines=[finding_text(finding, nights) for finding in findings],
        charts=list(map(chart_of, panels)),
    )
