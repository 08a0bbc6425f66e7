"""Each tensor-core method's error beside its ceiling."""

from collections.abc import Sequence

from ..model.text import figure, paragraph, table
from ..results.row import Row, size_of


def tcec_text(
    rows: Sequence[Row], remarks: Sequence[str], tolerance: float, best: Row | None
) -> str:
    timed = next((row for row in rows if row.gflops), None)
    preset = next((row.roof_source for row in rows if row.roof_source), None)
    lines = [
        (
            row.variant,
            remark if row.error is None else f"{remark} {row.error:.1e}".strip(),
            figure(row.roofline_gflops and row.roofline_gflops / 1e3),
            row.bound or "-",
            *([figure(row.gflops and row.gflops / 1e3)] if timed else []),
        )
        for row, remark in zip(rows, remarks)
    ]
    headings = ("Method", "Error", "Ceiling (modelled)", "Bound", *(["Measured"] if timed else []))
    where = f"run on {timed.cpu}" if timed else f"in {rows[0].isa} arithmetic"
    ceilings = (
        f"Ceilings are TFLOP/s on {preset}: modelled, not measured. Correction costs three tensor"
        " products, and a real kernel stays well under its ceiling."
        if preset
        else "There is no preset for this device, so no ceiling; give one with --preset. Without"
        " rates, methods are ranked by their tensor products, with tf32 at twice fp16's cost."
    )
    verdict = (
        f"Recommended: {best.variant}, the fastest within a tolerance of {tolerance:.2g}."
        if best
        else f"No method is within a tolerance of {tolerance:.2g}."
    )
    return "\n\n".join(
        [
            paragraph(f"A {size_of(rows[0])} product, {where}"),
            table(headings, lines),
            paragraph(f"Errors are relative to float64, in the Frobenius norm. {ceilings}"),
            paragraph(verdict),
        ]
    )
