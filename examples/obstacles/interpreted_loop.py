# obstacle: interpreter
# mended: --mended
import sys

import numpy as np


def area(steps):
    total = 0.0
    for step in range(steps):
        x = (step + 0.5) / steps
        total += 4.0 / (1.0 + x * x)
    return total / steps


def area_on_arrays(steps):
    x = (np.arange(steps) + 0.5) / steps
    return (4.0 / (1.0 + x * x)).mean()


for _ in range(100):
    result = (area_on_arrays if "--mended" in sys.argv else area)(100_000)
print(result)
