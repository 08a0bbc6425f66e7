"""How far a result lies from the float64 product: overall, and where it is worst."""

import numpy as np

from ..kernels.request import Array


class Exact:
    def __init__(self, a: Array, b: Array) -> None:
        wide = np.result_type(a, b, np.float64)
        a, b = a.astype(wide), b.astype(wide)
        self.product = a @ b
        self._norm = float(np.linalg.norm(self.product))
        a, b = np.abs(a), np.abs(b)
        self._terms = a @ b
        # A short row that happens to cancel is held to the size that its terms usually sum to.
        actual, usual = np.abs(self.product) ** 2, a**2 @ b**2
        # How many times smaller the product is than terms of random signs would make it.
        self.cancellation = float(np.sqrt(usual.sum())) / (self._norm or np.inf)
        self._squares = [np.maximum(actual.sum(axis), usual.sum(axis)) for axis in (0, 1)]

    def error(self, result: Array) -> float:
        """Relative, in the Frobenius norm."""
        if self._norm == 0:
            raise ValueError("the exact product is zero, so it has no relative error")
        return float(np.linalg.norm(result - self.product)) / self._norm

    def worst_error(self, result: Array) -> float:
        """The largest of any row or column, in its own norm, or of any element, relative to the
        sum of its terms' sizes. The overall norm sees only the largest rows."""
        wrong = np.abs(result - self.product)
        lines = (_largest((wrong**2).sum(axis), self._squares[axis]) ** 0.5 for axis in (0, 1))
        return float(max(*lines, _largest(wrong, self._terms)))


def _largest(errors: Array, sizes: Array) -> float:
    return float((errors / np.where(sizes > 0, sizes, np.inf)).max())
