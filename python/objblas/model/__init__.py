"""The analytical roofline model. It needs the standard library alone."""

from .analysis import Analysis
from .counts import Counts, attention_counts, axpy_counts, gemm_counts
from .hardware import Roofs, roofs
from .llm.studying import llm  # as an attribute, the function takes the place of its package
from .operators import attention, gemm
from .screens import block, tile

__all__ = [
    "Analysis",
    "Counts",
    "Roofs",
    "attention",
    "attention_counts",
    "axpy_counts",
    "block",
    "gemm",
    "gemm_counts",
    "llm",
    "roofs",
    "tile",
]
