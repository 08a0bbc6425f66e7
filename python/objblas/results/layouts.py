"""What the writer and the reader of a CSV file must agree on."""

CLASSIC = {
    "blas": "GFLOPS_BLAS",
    "omp": "GFLOPS_OMP",
    "simd": "GFLOPS_OMP_SIMD",
    "schedule": "GFLOPS_OMP_SCHEDULE",
}
_FORMULA_STARTS = ("=", "+", "-", "@")


def guard(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula, and a name on one line."""
    text = text.replace("\r", " ").replace("\n", " ")
    return "'" + text if _is_formula(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _is_formula(text) else text


def _is_formula(text: str) -> bool:
    return text.lstrip("'").lstrip().startswith(_FORMULA_STARTS)
