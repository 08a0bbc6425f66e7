# obstacle: dependency
# mended: --mended
import sys

import numba
import numpy as np


@numba.njit(fastmath="--mended" in sys.argv)
def dot(x, y):
    total = 0.0
    for index in range(x.size):
        total += x[index] * y[index]
    return total


x = np.ones(30_000)
print(sum(dot(x, x) for _ in range(100_000)))
