"""A roofline laboratory: how close is a kernel to what the hardware allows?"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import model, tcec
    from .kernels.axpy import axpy
    from .kernels.gemm import gemm
    from .measure.callables import benchmark
    from .report.roofline import plot
    from .results.loading import load
    from .results.row import Row
    from .results.saving import save

__all__ = ["Row", "axpy", "benchmark", "gemm", "load", "model", "plot", "save", "tcec"]

_HOMES = {
    "Row": ".results.row",
    "axpy": ".kernels.axpy",
    "benchmark": ".measure.callables",
    "gemm": ".kernels.gemm",
    "load": ".results.loading",
    "plot": ".report.roofline",
    "save": ".results.saving",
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
