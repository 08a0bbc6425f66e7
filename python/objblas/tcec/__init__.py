"""NVIDIA's tensor-core arithmetic, bit for bit, and the error correction built on it."""

from .fragments import Fragment, mma_sync
from .policy import Policy
from .products import matmul, mma
from .ranges import UnderflowWarning
from .slicing import ozaki

__all__ = ["Fragment", "Policy", "UnderflowWarning", "matmul", "mma", "mma_sync", "ozaki"]
