"""A program's profile as one page: what to change, the roofline, and each loop in full."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from ...base.formatting import format_bytes, format_seconds
from ...profiler import thresholds
from ...results.advice import advice_of
from ...results.evidence import UnevenRanks
from ...results.profile import ProgramProfile, PythonReport, RegionReport, SourceText
from ..text import job
from ..text.amounts import amount
from ..text.call_tree import MISSING_KEY, SHARED_KEY, count_cells, plain_blas_text
from ..text.dependences import independence_text, loop_name
from ..text.findings import evidence_text
from ..text.profile import (
    TORCH_KEY,
    advice_text,
    gain_text,
    python_cells,
    region_cells,
    shows_rate,
    summary,
    torch_tables,
    tune_introduction,
    tune_line,
)
from ..text.remedies import remedy_text
from .flame_graph import flames_of
from .linked_roofline import linked_roofline
from .rendering import render

_MOST_SUGGESTED = 5
_BLANK = ("-", "no count", "asleep")
_WORTH_SUGGESTING = 0.02  # of the run
_WORTH_A_ROW = 0.002
_LEAST_ARITHMETIC = 1e-3  # flops a byte at L1; a stray flop would only stretch the axes


def profile_page(profile: ProgramProfile) -> str:
    parts = [*profile.python, *profile.regions]
    numbers = {region: number for number, region in enumerate(parts, 1)}
    remedies = [
        each
        for each in advice_of(profile)
        if each.finding.remedy or isinstance(each.finding.evidence, UnevenRanks)
        if each.stake >= _WORTH_SUGGESTING
    ]
    remedies.sort(key=lambda each: -each.stake)
    suggestions = [(x, x.region and numbers[x.region]) for x in remedies[:_MOST_SUGGESTED]]
    drawn = {
        n: x.row
        for x, n in numbers.items()
        if x.is_users and shows_rate(x) and x.row.gflops and (x.row.oi_l1 or 0) > _LEAST_ARITHMETIC
    }
    script = Path(__file__).with_name("templates").joinpath("profile.js").read_text()
    return render(
        "profile.html",
        profile=profile,
        parts=parts,
        tune_introduction=tune_introduction,
        tune_line=tune_line,
        evidence_text=evidence_text,
        remedy_text=remedy_text,
        summary=summary(profile, profile.regions),
        suggestions=suggestions,
        tone=_tone(profile),
        why_no_advice=_why_no_advice(profile),
        torch_tables=torch_tables(profile, _WORTH_A_ROW),
        torch_key=TORCH_KEY,
        job_tables=_job_tables(profile),
        efficiencies=profile.job and job.efficiencies(profile),
        format_seconds=format_seconds,
        roofline=linked_roofline(drawn),
        flames=flames_of(profile.call_tree, profile.seconds) if profile.call_tree else [],
        counts_key=f"{SHARED_KEY} {MISSING_KEY}",
        count_cells=count_cells,
        plain_blas_text=plain_blas_text,
        cells=region_cells,
        sortable_cells=_sortable_cells,
        source_lines=_source_lines,
        advice_text=advice_text,
        independence_text=independence_text,
        loop_name=loop_name,
        amount=amount,
        format_bytes=format_bytes,
        gain_text=gain_text,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _job_tables(profile: ProgramProfile) -> list[tuple[Sequence[str], Sequence[Sequence[str]]]]:
    """Each has its headings and its lines."""
    if not profile.job:
        return []
    regions = profile.python or profile.regions
    shown = [region for region in regions if region.share >= thresholds.SHARE_THAT_MATTERS]
    return [
        (job.USE_HEADINGS, list(job.use_cells(profile.job))),
        (job.CALL_HEADINGS, list(job.call_cells(profile.job, profile.seconds))),
        (job.SPREAD_HEADINGS, list(job.spread_cells(shown))),
    ]


def _sortable_cells(region: RegionReport) -> list[tuple[str, float | None]]:
    """Each cell's text, and the number that it shows."""
    row = region.row
    rates = (row.gflops, None, row.percent_of_level)
    if isinstance(region, PythonReport):
        texts = python_cells(region)
        values = [region.share, region.share * region.interpreter_share, row.threads, *rates]
    else:
        texts = region_cells(region)
        width = 0 if "scalar" in texts else row.vector_bits
        values = [region.share, row.threads, row.trips, width, *rates]
    return [(text, None if text in _BLANK else value) for text, value in zip(texts, values)]


def _source_lines(region: RegionReport) -> list[SourceText]:
    """Without the indentation that they all have."""
    texts = [line.text.rstrip().expandtabs(4) for line in region.source]
    indent = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)
    return [line._replace(text=text[indent:]) for line, text in zip(region.source, texts)]


def _why_no_advice(profile: ProgramProfile) -> str | None:
    """None if its having no suggestion would be a verdict."""
    if profile.counted_share is None:
        return "There is no advice, since the program's work was not counted."
    if profile.diagnosed_share < thresholds.DIAGNOSED_SHARE:
        return (
            f"There is no verdict: {1 - profile.diagnosed_share:.0%} of its time could not be"
            " diagnosed, for lack of samples or of trusted counts."
        )
    return None


def _tone(profile: ProgramProfile) -> str:
    if profile.status:
        return "bad"
    return "unsure" if profile.warnings or _why_no_advice(profile) else ""
