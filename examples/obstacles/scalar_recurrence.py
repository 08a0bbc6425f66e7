# obstacle: small calls
# mended: --mended
import sys

import numpy as np


def low_pass(signal):
    for index in range(1, len(signal)):
        signal[index] = 0.1 * signal[index] + 0.9 * signal[index - 1]


if "--mended" in sys.argv:
    import numba

    low_pass = numba.njit(low_pass)
signal = np.linspace(0, 1, 1_000_000)
for _ in range(12):
    low_pass(signal)
print(signal.sum())
