"""Placing labels on a chart so that they cover no point, no roof and no other label."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.transforms import Bbox

Point = tuple[float, float]

_FONT_SIZE = 8.5
_GAP = 9  # points, from a marker to its label
# Where a label may go, in points from its marker: the nearest first, and right before left.
_OFFSETS = sorted(
    ((side * dx, dy) for side in (1, -1) for dx in (_GAP, 24, 48) for dy in range(-120, 121, 6)),
    key=lambda at: math.hypot(*at) + 25 * (at[0] < 0) + 3 * (at[1] > 0),
)


def place_labels(
    axes: Any, labels: Sequence[tuple[float, float, str, str]], lines: Sequence[Sequence[Point]]
) -> None:
    """Each label is (x, y, text, colour), and each line the corners of a roof, in data units."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        axes.figure.draw_without_rendering()
        axes.figure.set_layout_engine("none")  # what follows is measured in pixels
        space = _Space(axes, [(x, y) for x, y, _, _ in labels], lines)
        # From the top down, so that labels of points that share an intensity keep their order.
        for x, y, words, colour in sorted(labels, key=lambda label: -label[1]):
            offset = space.claim((x, y), words)
            leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.6, "shrinkB": 3}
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


class _Space:
    """What already covers the axes, in pixels."""

    def __init__(
        self, axes: Any, points: Sequence[Point], lines: Sequence[Sequence[Point]]
    ) -> None:
        self._axes, self._pixel = axes, axes.figure.dpi / 72
        self._frame, pixels = axes.bbox.frozen(), axes.transData.transform
        dots = [np.linspace(pixels(a), pixels(b), 300) for line in lines for a, b in pairwise(line)]
        self._roofs = np.concatenate([np.empty((0, 2)), *dots])
        self._taken = [Bbox([pixels(at), pixels(at)]).padded(4 * self._pixel) for at in points]
        self._taken += [text.get_window_extent() for text in axes.texts]

    def claim(self, point: Point, words: str) -> Point:
        """Take the best free place for a label, and return its offset."""
        sample = self._axes.text(0, 0, words, fontsize=_FONT_SIZE)
        box = partial(
            self._box, self._axes.transData.transform(point), sample.get_window_extent().size
        )
        sample.remove()
        clashes = {}
        for offset in _OFFSETS:
            clashes[offset] = self._clashes(box(offset))
            if not any(clashes[offset]):
                break
        offset = min(clashes, key=clashes.__getitem__)
        self._taken.append(box(offset))
        return offset

    def _box(self, anchor: Any, size: Any, offset: Point) -> Bbox:
        x, y = anchor + np.multiply(offset, self._pixel)
        return Bbox.from_bounds(x - size[0] * (offset[0] < 0), y - size[1] / 2, *size).padded(1.5)

    def _clashes(self, box: Bbox) -> tuple[int, bool]:
        """Covering a roof is the lesser fault."""
        outside = self._frame.count_contains(box.corners()) < 4
        return outside + box.count_overlaps(self._taken), box.count_contains(self._roofs) > 0
