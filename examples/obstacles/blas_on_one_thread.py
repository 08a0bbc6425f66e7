# obstacle: serial
# build: OPENBLAS_NUM_THREADS=1
# mended: OPENBLAS_NUM_THREADS=2
# threads: 2
import numpy as np


def power(a):
    product = a
    for _ in range(30):
        product = product @ a
    return product


print(power(np.full((1200, 1200), 1 / 1200)).sum())
