"""The "Roofline Model Analysis" that `perf` prints for one size."""

from collections.abc import Sequence

from ..model.hardware import LEVELS
from ..model.quantities import format_seconds
from ..model.text import facts, figure, paragraph, percent, table
from ..results.row import Row, label, size_of

Ceilings = dict[str, float | None]  # a row's predicted GFLOPS, by level

_TITLES = {"blas": "BLAS", "omp": "OpenMP", "simd": "OpenMP SIMD", "schedule": "OpenMP Schedule"}


def variant_title(row: Row, among: Sequence[Row]) -> str:
    """With its schedule or tiles, where another row has the same variant."""
    title = _TITLES.get(row.variant or "", (row.variant or "").title())
    twin = any(other.variant == row.variant and other is not row for other in among)
    return f"{title} {row.schedule or row.tiles}" if twin else title


def perf_text(
    rows: Sequence[Row], ceilings: Sequence[Ceilings], notes: Sequence[str], first: bool
) -> str:
    lead = max(rows, key=lambda row: row.threads or 0)
    sections = [
        "Roofline Model Analysis\n=======================" if first else "-" * 23,
        "System parameters\n" + facts(_parameters(lead, rows)),
        "Roofline\n" + facts(_roofline(lead)),
        _results(rows),
        _predictions(rows, ceilings),
        *map(paragraph, [*notes, *_explanations(rows, lead)]),
    ]
    return "\n\n".join(filter(None, sections))


def _parameters(lead: Row, rows: Sequence[Row]) -> list[tuple[str, object]]:
    sources = [source.split()[0] for source in (lead.roof_source or "").split(", ")]
    pairs = [
        ("CPU", f"{lead.cpu}, {lead.isa} path"),
        ("Memory bandwidth", f"{lead.bandwidth_gbs:.5g} GB/s ({sources[-1]})"),
        ("Peak performance", f"{lead.peak_gflops:.5g} GFLOPS ({sources[0]})"),
        ("Problem size", f"{size_of(lead)} ({label(lead, ('kernel', 'dtype', 'cold'))})"),
        ("Repetitions", lead.reps),
        ("Threads", lead.threads),
        ("BLAS library", next((row.blas for row in rows if row.blas), None)),
        ("Schedule", " ".join(row.schedule for row in rows if row.schedule)),
    ]
    return [(name, value) for name, value in pairs if value]


def _roofline(row: Row) -> list[tuple[str, object]]:
    oi = row.oi or 0
    fraction = f" (1/{1 / oi:.0f})" if row.kernel == "axpy" else ""
    return [
        ("Operational intensity", f"{oi:.4f} flop/byte{fraction}"),
        ("Memory-bound ceiling", f"{oi * (row.bandwidth_gbs or 0):.4f} GFLOPS"),
        ("Maximum achievable", f"{row.roofline_gflops:.4f} GFLOPS ({row.bound} bound)"),
    ]


def _results(rows: Sequence[Row]) -> str:
    lines = [
        (
            variant_title(row, rows),
            figure(row.gflops),
            figure(row.gbs),
            percent(row.percent_of_roofline),
            f"{percent(row.percent_of_level)} {row.level}",
            format_seconds(row.seconds or 0),
            percent(None if row.spread is None else 100 * row.spread),
        )
        for row in rows
    ]
    text = table(("Variant", "GFLOPS", "GB/s", "% of max", "% of level", "Median", "Spread"), lines)
    residual = max(row.error or 0 for row in rows)
    return f"{text}\nEvery answer was checked; the largest residual is {residual:.2g}."


def _predictions(rows: Sequence[Row], ceilings: Sequence[Ceilings]) -> str:
    lines = [
        (
            variant_title(row, rows),
            *(figure(found.get(level)) for level in LEVELS),
            row.predicted_bound,
            figure(row.predicted_gflops),
            figure(row.gflops),
        )
        for row, found in zip(rows, ceilings)
        if found
    ]
    text = table(("Tiling", *LEVELS, "Bound", "Limit", "Measured"), lines)
    return f"Predicted limit of each level (modelled), in GFLOPS\n{text}" if lines else ""


def _explanations(rows: Sequence[Row], lead: Row) -> list[str]:
    found = []
    above = any((row.percent_of_roofline or 0) > 100 for row in rows)
    if lead.level != "DRAM" and lead.bound == "memory":
        found.append(
            f"These arrays live in {lead.level} cache, wholly or in part, so the memory ceiling"
            f" does not bind them{', which is why a figure is above 100%' * above}. '% of level'"
            f" scores them against {lead.level}; --cold times them from memory."
        )
    elif above and "given" in (lead.roof_source or ""):
        found.append("A figure is above 100%: the roofs given are lower than this machine's.")
    elif above:
        found.append(
            "A figure is above 100%: the machine ran faster than when its roof was probed, or a"
            " cache still holds part of the data."
        )
    found += [
        f"{variant_title(row, rows)} ran on {row.threads} thread(s), and has that team's roofs."
        for row in rows
        if row.threads != lead.threads
    ]
    return found
