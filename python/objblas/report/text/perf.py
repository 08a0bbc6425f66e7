"""The "Roofline Model Analysis" that `perf` prints for one size."""

from collections.abc import Callable, Mapping, Sequence

from ...base.formatting import figure, format_seconds, percent
from ...base.text import facts, paragraph, printable, table
from ...model.hardware import LEVELS
from ...results.row import Row, label, own_roof

Title = Callable[[Row], str]


def perf_text(rows: Sequence[Row], titles: Mapping[str, str], first: bool) -> str:
    """`titles` are those of the kernel's variants."""

    def title(row: Row) -> str:
        twin = any(other.variant == row.variant and other is not row for other in rows)
        return titles[row.variant or ""] + f" {row.schedule or row.tiles}" * twin

    lead = max(rows, key=lambda row: row.threads or 0)
    points = {row.bytes: row for row in rows} | {lead.bytes: lead}
    sections = [
        "Roofline Model Analysis\n=======================" if first else "-" * 23,
        "System parameters\n" + facts(_parameters(lead, rows)),
        *(
            f"Roofline{f' of {title(row)}' * (len(points) > 1)}\n" + facts(_roofline(row))
            for row in points.values()
        ),
        _results(rows, title),
        _predictions(rows, title),
        _model(rows, title),
        *map(paragraph, _explanations(rows, lead, title)),
    ]
    return "\n\n".join(filter(None, sections))


def _parameters(lead: Row, rows: Sequence[Row]) -> list[tuple[str, object]]:
    libraries = (
        row.blas + f", {row.blas_kernels} kernels" * bool(row.blas_kernels)
        for row in rows
        if row.blas
    )
    pairs = [
        ("CPU", f"{lead.cpu}, {lead.isa} path"),
        ("Memory bandwidth", f"{lead.bandwidth_gbs:.5g} GB/s ({lead.bandwidth_source})"),
        ("Peak performance", f"{lead.peak_gflops:.5g} GFLOPS ({lead.peak_source})"),
        ("Matrix", lead.input and printable(lead.input)),
        ("Problem size", f"{label(lead, ('shape',))} ({label(lead, ('kernel', 'dtype', 'cold'))})"),
        ("Repetitions", lead.reps),
        ("Threads", lead.threads),
        ("BLAS library", next(libraries, None)),
        ("Schedule", " ".join(row.schedule for row in rows if row.schedule)),
    ]
    return [(name, value) for name, value in pairs if value]


def _roofline(row: Row) -> list[tuple[str, object]]:
    oi = row.oi or 0
    bytes_a_flop, rest = divmod(row.bytes or 0, row.flops or 1)
    fraction = f" (1/{bytes_a_flop:.0f})" if bytes_a_flop > 1 and not rest else ""
    pairs: list[tuple[str, object]] = [
        ("Operational intensity", f"{oi:.4f} flop/byte{fraction}"),
        ("Memory-bound ceiling", f"{oi * (row.bandwidth_gbs or 0):.4f} GFLOPS"),
        ("Maximum achievable", f"{row.roofline_gflops:.4f} GFLOPS ({row.bound} bound)"),
    ]
    if (ceiling := row.predicted_memory_gflops) and not row.predicted_bound:
        intensity = ceiling / (row.bandwidth_gbs or 1)
        pairs.append(("With no reuse of x", f"{intensity:.4f} flop/byte, {ceiling:.4f} GFLOPS"))
    return pairs


def _results(rows: Sequence[Row], title: Title) -> str:
    lines = [
        (
            title(row),
            figure(row.gflops),
            figure(row.gbs),
            percent(row.percent_of_roofline),
            f"{percent(row.percent_of_level)} {own_roof(row)}",
            format_seconds(row.seconds or 0),
            percent(None if row.spread is None else 100 * row.spread),
        )
        for row in rows
    ]
    text = table(("Variant", "GFLOPS", "GB/s", "% of max", "% of level", "Median", "Spread"), lines)
    residual = max(row.error or 0 for row in rows)
    return f"{text}\nEvery answer was checked; the largest residual is {residual:.2g}."


def _predictions(rows: Sequence[Row], title: Title) -> str:
    lines = [
        (
            title(row),
            *map(
                figure,
                (row.predicted_l1_gflops, row.predicted_llc_gflops, row.predicted_memory_gflops),
            ),
            row.predicted_bound,
            figure(row.predicted_gflops),
            figure(row.gflops),
        )
        for row in rows
        if row.predicted_l1_gflops
    ]
    text = table(("Tiling", *LEVELS, "Bound", "Limit", "Measured"), lines)
    return f"Predicted limit of each level (modelled), in GFLOPS\n{text}" if lines else ""


def _model(rows: Sequence[Row], title: Title) -> str:
    lines = [
        (
            title(row),
            figure(row.oi),
            row.predicted_bound,
            format_seconds((row.flops or 0) / row.predicted_gflops / 1e9),
            format_seconds(row.seconds or 0),
        )
        for row in rows
        if row.predicted_gflops and not row.predicted_l1_gflops
    ]
    text = table(("Variant", "flop/byte", "Bound", "Predicted", "Measured"), lines)
    return f"The least time that the model allows, on these roofs\n{text}" if lines else ""


def _explanations(rows: Sequence[Row], lead: Row, title: Title) -> list[str]:
    found = []
    above = any((row.percent_of_roofline or 0) > 100 for row in rows)
    if cached := next((row for row in rows if row.level != "DRAM" and row.bound == "memory"), None):
        found.append(
            f"These arrays live in {cached.level} cache, wholly or in part, so the memory ceiling"
            f" does not bind them{', which is why a figure is above 100%' * above}. '% of level'"
            f" scores them against the roof named beside it; `cold` times them from memory."
        )
    elif above and "given" in (lead.peak_source, lead.bandwidth_source):
        found.append("A figure is above 100%: the roofs given are lower than this machine's.")
    elif above:
        found.append(
            "A figure is above 100%: the machine ran faster than when its roof was probed, or a"
            " cache still holds part of the data."
        )
    found += [
        f"{title(row)} ran on {row.threads} thread(s), and has the roofs of that many."
        for row in rows
        if row.threads != lead.threads
    ]
    return found
