"""What `trend` found, a line for each."""

from collections.abc import Sequence
from datetime import date

from ...base.formatting import counted
from ...base.text import joined, paragraph
from ...results.compare.shifts import LEAST_NIGHTS
from ...results.compare.trend import Nights, TrendFinding, day_of

MOST_LINES = 40


def trend_text(findings: Sequence[TrendFinding], nights: Nights) -> str:
    lines = [paragraph(finding_text(each, nights)) for each in findings[:MOST_LINES]]
    if more := len(findings[MOST_LINES:]):
        lines.append(f"And {more:,} more, which `json` and `page` give.")
    return "\n".join([paragraph(trend_summary(findings, nights)), *lines])


def trend_summary(findings: Sequence[TrendFinding], nights: Nights) -> str:
    days = nights.days
    span = f"{counted(len(nights.cpus), 'node')} on {counted(len(days), 'night')}"
    troubled = len({each.host for each in findings})
    verdict = f"{counted(troubled, 'node')} to look at" if troubled else "nothing is wrong"
    if not troubled and len(days) < LEAST_NIGHTS:
        verdict = f"no node stands out, but it takes {LEAST_NIGHTS} nights to see a step"
    return f"{span}, up to {_day_text(day_of(days[-1]), True)}: {verdict}."


def finding_text(finding: TrendFinding, nights: Nights) -> str:
    since = f"since {_day_text(finding.since, finding.since.year != day_of(nights.days[-1]).year)}"
    percent = f"{(finding.ratio or 1) - 1:.0%}"
    what = {
        "step": f"{percent} slower {since}",
        "drift": f"drifting, and now {percent} slower, {since}",
        "behind peers": f"{percent} slower than its peers, {since}",
        "missing": f"missing {since}",
    }[finding.kind]
    is_named = finding.configuration and (len(nights.series) > 1 or finding.kind == "missing")
    return joined(" ", f"{finding.host}: {what}", is_named and f"({finding.configuration})")


def _day_text(day: date, with_year: bool) -> str:
    return joined(" ", day.day, f"{day:%B}", with_year and day.year)
