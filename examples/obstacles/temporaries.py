# obstacle: temporaries
# mended: MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=100000000000 --mended
import sys

import numpy as np


def energy(x, y, z):
    return ((x * y + z) * (x - y) + (y * z - x) * (z + 2.0)).sum()


def energy_in_slices(x, y, z):
    slices = (slice(start, start + 2**17) for start in range(0, x.size, 2**17))
    return sum(energy(x[each], y[each], z[each]) for each in slices)


x, y, z = np.full((3, 10_000_000), 1.5)
for _ in range(20):
    total = energy_in_slices(x, y, z) if "--mended" in sys.argv else energy(x, y, z)
print(total)
