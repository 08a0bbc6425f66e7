"""GEMM's workspace on large views: python bench/gemm_memory.py [SIZE]"""

import resource
import sys

import numpy as np

import objblas


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main() -> None:
    n = int(sys.argv[1]) if len(sys.argv) > 1 else 8192
    a, b, c = np.ones((n, n)).T, np.ones((n, n + 1))[::-1, 1:], np.ones((n, n))
    gemm, before = objblas.gemm, peak_megabytes()
    gemm(a, b, c)
    growth = peak_megabytes() - before
    assert c.min() == c.max() == n
    print(f"{n}^2, A transposed, B sliced and reversed, {a.nbytes / 1e6:.0f} MB each:")
    print(f"peak resident memory grew by {growth:.0f} MB")


if __name__ == "__main__":
    main()
