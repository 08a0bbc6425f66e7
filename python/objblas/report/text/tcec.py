"""Each tensor-core method's error beside its ceiling."""

from collections.abc import Sequence

from ...base.formatting import figure
from ...base.text import paragraph, table
from ...results.labels import label
from ...results.row import Row


def tcec_text(rows: Sequence[Row], tolerance: float, sum_errors: dict[str, float]) -> str:
    is_double = rows[0].dtype == "fp64"
    best = next((row for row in rows if row.place == 1), None)
    timed = next((row for row in rows if row.gflops), None)
    preset = next((row.roof_source for row in rows if row.roof_source), None)
    lines = [
        (
            row.variant,
            " ".join(filter(None, (row.doubt, "" if row.error is None else f"{row.error:.1e}"))),
            "-" if row.worst_error is None else f"{row.worst_error:.1e}",
            figure(row.roofline_gflops and row.roofline_gflops / 1e3),
            row.bound or "-",
            *([figure(row.gflops and row.gflops / 1e3)] if timed else []),
        )
        for row in rows
    ]
    headings = ["Method", "Overall\nerror", "Worst\nerror", "Ceiling,\nTFLOP/s", "Bound"]
    if timed:
        headings.append("Measured,\nTFLOP/s")
    where = f"run on {timed.cpu}" if timed else f"in {rows[0].isa} arithmetic"
    costs = (
        "With s slices, a product costs s (s + 1) / 2 of int8. Slicing is not counted"
        if is_double
        else "Correction costs three tensor products, or six or nine in bf16"
    )
    ceilings = (
        f"Ceilings are those of {preset}: modelled, not measured. {costs}. A real kernel stays"
        " well under its ceiling."
        if preset
        else "There is no preset for this device, so no ceiling; give one with `preset`. Without"
        " rates, methods are ranked by their tensor products, at each type's usual cost."
    )
    fit = f"in range and within a tolerance of {tolerance:.2g}"
    verdict = (
        f"Recommended: {best.variant}, the fastest that is {fit}."
        if best
        else f"No method is {fit}."
    )
    reference = "a product in twice float64's precision" if is_double else "float64"
    sections = [
        paragraph(f"A {label(rows[0], ('shape',))} product, {where}"),
        table(headings, lines),
        paragraph(
            f"Errors are relative to {reference}: overall in the Frobenius norm, and of the worst"
            f" row, column or element. {ceilings}"
        ),
        paragraph(_about_fp8(*sum_errors.values())) if sum_errors else "",
        paragraph(verdict),
    ]
    return "\n\n".join(filter(None, sections))


def _about_fp8(plain: float, promoted: float | None = None) -> str:
    start = (
        "e4m3's rows and columns are scaled into range. Apart from the rounding of its operands,"
    )
    if promoted is None:
        return f"{start} its sums have an error of {plain:.1e}."
    return (
        f"{start} its 13-bit sums have an error of {plain:.1e}. Promoting them to float32 every 128"
        f" terms makes that {promoted:.1e}."
    )
