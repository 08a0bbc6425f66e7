"""A roofline laboratory: how close is a kernel to what the hardware allows?"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import model, tcec
    from .importers.importing import import_rows
    from .kernels.attention import attention
    from .kernels.axpy import axpy
    from .kernels.gemm import gemm
    from .kernels.spmv import spmv
    from .measure.callables import benchmark
    from .measure.schedules import rank_schedules
    from .measure.sweeps import sweep
    from .measure.tcec_study import study_tcec
    from .report.charts import plot
    from .results.comparison import compare
    from .results.loading import load
    from .results.row import Row
    from .results.saving import save

__all__ = [
    "Row",
    "attention",
    "axpy",
    "benchmark",
    "compare",
    "gemm",
    "import_rows",
    "load",
    "model",
    "plot",
    "rank_schedules",
    "save",
    "spmv",
    "study_tcec",
    "sweep",
    "tcec",
]

_HOMES = {
    "Row": ".results.row",
    "attention": ".kernels.attention",
    "axpy": ".kernels.axpy",
    "benchmark": ".measure.callables",
    "compare": ".results.comparison",
    "gemm": ".kernels.gemm",
    "import_rows": ".importers.importing",
    "load": ".results.loading",
    "plot": ".report.charts",
    "rank_schedules": ".measure.schedules",
    "save": ".results.saving",
    "spmv": ".kernels.spmv",
    "study_tcec": ".measure.tcec_study",
    "sweep": ".measure.sweeps",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `import objblas` loads no compiled library."""
    if name in _HOMES:
        value = getattr(import_module(_HOMES[name], __name__), name)
    elif name in __all__:
        value = import_module(f".{name}", __name__)
    elif name == "__version__":
        value = import_module("importlib.metadata").version(__name__)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
