"""The ways to do a float32 product on a GPU: how wrong each is, and how fast it could be."""

import warnings
from dataclasses import dataclass

import numpy as np

from ..kernels.request import Array
from .architectures import ARCHITECTURES
from .policy import Policy
from .products import matmul
from .ranges import RangeError, UnderflowWarning


@dataclass(frozen=True)
class Method:
    dtype: str
    correction: bool = False
    rounding: str = "rn"

    @property
    def name(self) -> str:
        if self.dtype == "fp32":
            return "float32"
        return (
            f"{self.dtype} corrected {self.rounding}" if self.correction else f"{self.dtype} plain"
        )

    @property
    def products(self) -> int:
        """Hardware products for one useful one."""
        return 3 if self.correction else 1

    @property
    def usual_cost(self) -> int:
        """For ranking a device whose peaks are unknown: time relative to one fp16 product."""
        return self.products * {"fp16": 1, "tf32": 2, "fp32": 16}[self.dtype]

    def policy(self, arch: str) -> Policy:
        op = "simt" if self.dtype == "fp32" else "wmma"
        return Policy(self.dtype, arch, op=op, correction=self.correction)


def methods_of(arch: str) -> list[Method]:
    dtypes = ("fp16", "tf32") if ARCHITECTURES[arch].tf32_blocks else ("fp16",)
    forms = ((False, "rz"), (True, "rz"), (True, "rn"))
    return [Method("fp32"), *(Method(dtype, *form) for dtype in dtypes for form in forms)]


def try_method(
    method: Method, a: Array, b: Array, arch: str, scale: bool = False, backend: str = "model"
) -> tuple[Array | None, str | None]:
    """The product, or None if the input overflows; and what went wrong with the range."""
    policy = method.policy(arch)
    with warnings.catch_warnings(record=True) as caught, np.errstate(over="ignore"):
        warnings.simplefilter("always", UnderflowWarning)
        try:
            product = matmul(
                *(a, b),
                dtype=method.dtype,
                correction=method.correction,
                rounding=method.rounding,
                arch=arch,
                op=policy.op,
                scale=scale,
                backend=backend,
            )
        except RangeError:
            return None, "overflows"
    if not np.isfinite(product).all():
        return None, "overflows"
    return product, "underflows" if any(w.category is UnderflowWarning for w in caught) else None
