"""The distances between all pairs of points, three ways."""

import numpy as np


def one_row_at_a_time(points):
    return np.array([np.sqrt(((points - each) ** 2).sum(axis=1)) for each in points])


def broadcast(points):
    differences = points[:, None, :] - points[None, :, :]
    return np.sqrt((differences**2).sum(axis=2))


def by_product(points):
    lengths = (points**2).sum(axis=1)
    squares = lengths[:, None] + lengths[None, :] - 2 * (points @ points.T)
    return np.sqrt(np.maximum(squares, 0))


if __name__ == "__main__":
    points = np.random.default_rng(0).random((600, 32))
    for version in (one_row_at_a_time, broadcast, by_product):
        for _ in range(10):
            version(points)
