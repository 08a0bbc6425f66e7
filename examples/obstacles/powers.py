# obstacle: math calls
# mended: --mended
import sys

import numpy as np


def attraction(squares):
    return (squares**-1.5).sum()


def attraction_by_a_root(squares):
    return (1 / (squares * np.sqrt(squares))).sum()


squares = np.linspace(1, 2, 8000)
for _ in range(12_000):
    total = (attraction_by_a_root if "--mended" in sys.argv else attraction)(squares)
print(total)
