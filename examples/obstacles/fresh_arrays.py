# obstacle: page faults
# mended: --mended
import sys

import numpy as np


def weights(u):
    for _ in range(800):
        total = np.exp(-u).sum()
    return total


def weights_in_place(u):
    work = np.empty_like(u)
    for _ in range(800):
        total = np.exp(np.negative(u, out=work), out=work).sum()
    return total


u = np.linspace(0, 1, 300_000)
print(weights_in_place(u) if "--mended" in sys.argv else weights(u))
