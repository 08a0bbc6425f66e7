# obstacle: small calls
# mended: --mended
import sys

import numpy as np


def rotated(matrices, points):
    result = np.empty_like(points)
    for index in range(len(points)):
        result[index] = matrices[index] @ points[index]
    return result


def rotated_at_once(matrices, points):
    return np.einsum("nij,nj->ni", matrices, points)


matrices, points = np.ones((200_000, 3, 3)), np.ones((200_000, 3))
for _ in range(6):
    result = (rotated_at_once if "--mended" in sys.argv else rotated)(matrices, points)
print(result.sum())
