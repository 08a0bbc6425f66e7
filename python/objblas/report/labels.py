"""Placing labels on a chart so that they cover no point, no roof and no other label."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

_FONT_SIZE = 8.5
_GAP = 9  # points, from a marker to its label


def place_labels(
    axes: Any,
    labels: Sequence[tuple[float, float, str, str]],
    lines: Sequence[Sequence[tuple[float, float]]],
) -> None:
    """Each label is (x, y, text, colour), and each line the corners of a roof, in data units."""
    from matplotlib.transforms import Bbox

    figure, to_pixels = axes.figure, axes.transData.transform
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # what follows is measured in pixels
        pixel = figure.dpi / 72
        obstacles = [
            np.linspace(*to_pixels([a, b]), 300) for line in lines for a, b in zip(line, line[1:])
        ]
        dots = np.concatenate([np.empty((0, 2)), *obstacles])
        anchors = [to_pixels((x, y)) for x, y, _, _ in labels]
        taken = [Bbox([at - 4 * pixel, at + 4 * pixel]) for at in anchors]
        taken += [text.get_window_extent() for text in axes.texts if not text.get_rotation()]

        # From the top down, so that labels of points that share an intensity keep their order.
        for index in sorted(range(len(labels)), key=lambda i: -anchors[i][1]):
            x, y, words, colour = labels[index]
            measure = axes.text(0, 0, words, fontsize=_FONT_SIZE)
            width, height = measure.get_window_extent().size
            measure.remove()

            def box(
                offset: tuple[float, float], at: Any = anchors[index], size: Any = (width, height)
            ) -> Any:
                left = at[0] + offset[0] * pixel - (size[0] if offset[0] < 0 else 0)
                return Bbox.from_bounds(
                    left, at[1] + offset[1] * pixel - size[1] / 2, *size
                ).padded(1.5)

            def clashes(offset: tuple[float, float]) -> int:
                area = box(offset)
                outside = not all(axes.bbox.contains(*corner) for corner in area.corners())
                return int(
                    100 * (outside + area.count_overlaps(taken)) + (area.count_contains(dots) > 0)
                )

            offset = min(_offsets(), key=clashes)
            taken.append(box(offset))
            leader = {
                "arrowstyle": "-",
                "color": colour,
                "linewidth": 0.6,
                "shrinkA": 1,
                "shrinkB": 3,
            }
            leader["relpos"] = (0 if offset[0] > 0 else 1, 0.5)
            axes.annotate(
                words,
                (x, y),
                offset,
                textcoords="offset points",
                ha="left" if offset[0] > 0 else "right",
                va="center",
                fontsize=_FONT_SIZE,
                arrowprops=leader if math.hypot(*offset) > _GAP else None,
            )


def _offsets() -> list[tuple[float, float]]:
    """Where a label may go, in points from its marker: the nearest first, right before left."""
    spots = [
        (side * dx, dy) for side in (1, -1) for dx in (_GAP, 24, 48) for dy in range(-120, 121, 6)
    ]
    return sorted(spots, key=lambda at: math.hypot(*at) + 25 * (at[0] < 0) + 3 * (at[1] > 0))
