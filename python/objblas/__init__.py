"""A roofline laboratory: how close is a kernel to what the hardware allows?"""

from importlib import import_module
from typing import TYPE_CHECKING

from .base.forks import no_fork as _no_fork

if TYPE_CHECKING:
    from . import model, tcec
    from .experiments.callables import benchmark
    from .experiments.schedules.workloads import rank_schedules
    from .experiments.sweeps import sweep
    from .experiments.tcec.study import study_tcec
    from .importers.importing import import_rows
    from .kernels.attention import attention
    from .kernels.axpy import axpy
    from .kernels.gemm import gemm
    from .kernels.spmv import spmv
    from .profiles import profile
    from .report.charts.plotting import plot
    from .results.compare.changes import compare
    from .results.files.loading import load
    from .results.files.saving import save
    from .results.row import Row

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
    "profile",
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
    "benchmark": ".experiments.callables",
    "compare": ".results.compare.changes",
    "gemm": ".kernels.gemm",
    "import_rows": ".importers.importing",
    "load": ".results.files.loading",
    "plot": ".report.charts.plotting",
    "profile": ".profiles",
    "rank_schedules": ".experiments.schedules.workloads",
    "save": ".results.files.saving",
    "spmv": ".kernels.spmv",
    "study_tcec": ".experiments.tcec.study",
    "sweep": ".experiments.sweeps",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `import objblas` loads no compiled library."""
    if name in __all__:
        with _no_fork:
            module = import_module(_HOMES.get(name, f".{name}"), __name__)
        value = getattr(module, name) if name in _HOMES else module
    elif name == "__version__":
        value = import_module("importlib.metadata").version(__name__)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext objblas`."""
    with _no_fork:
        magics = import_module(".magics", __name__)
    magics.add_cell_magic(shell)


def __dir__() -> list[str]:
    return sorted(__all__)
