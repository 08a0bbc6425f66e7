"""Each tensor-core method's error beside its ceiling."""

from collections.abc import Sequence

from ...base.formatting import figure
from ...base.text import paragraph, table
from ...results.labels import label
from ...results.row import Row


def tcec_text(rows: Sequence[Row], tolerance: float) -> str:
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
    ceilings = (
        f"Ceilings are those of {preset}: modelled, not measured. Correction costs three tensor"
        " products, and a real kernel stays well under its ceiling."
        if preset
        else "There is no preset for this device, so no ceiling; give one with `preset`. Without"
        " rates, methods are ranked by their tensor products, with tf32 at twice fp16's cost."
    )
    fit = f"in range and within a tolerance of {tolerance:.2g}"
    verdict = (
        f"Recommended: {best.variant}, the fastest that is {fit}."
        if best
        else f"No method is {fit}."
    )
    return "\n\n".join(
        [
            paragraph(f"A {label(rows[0], ('shape',))} product, {where}"),
            table(headings, lines),
            paragraph(
                "Errors are relative to float64: overall in the Frobenius norm, and of the worst"
                f" row, column or element. {ceilings}"
            ),
            paragraph(verdict),
        ]
    )
