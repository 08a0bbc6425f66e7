"""Placing labels on a chart so that they cover no point, no line and no other label."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.transforms import Bbox

Point = tuple[float, float]
Lines = Sequence[Sequence[Point]]

_FONT_SIZE = 8.5
_GAP = 8  # points, from a marker to its label
# Where a label may go, in points from its marker: the nearest first, and right before left.
_OFFSETS = sorted(
    ((side * dx, dy) for side in (1, -1) for dx in (_GAP, 20, 40) for dy in range(-96, 73, 6)),
    key=lambda at: math.hypot(*at) + 18 * (at[0] < 0) + 3 * (at[1] > 0),
)


class LabelPlacer:
    """What already covers the axes, in pixels. The figure's layout must be final."""

    def __init__(
        self, axes: Any, points: Sequence[Point], roofs: Lines, links: Lines, key: Any = None
    ) -> None:
        """`links` are the lines that join a kernel's points."""
        self._axes, self._pixel, self._frame = axes, axes.figure.dpi / 72, axes.bbox.frozen()
        self._pixels = axes.transData.transform
        self._roofs, self._links = self._dots_along(roofs), self._dots_along(links)
        centres = self._pixels(np.reshape(points, (-1, 2)))
        self._taken = np.hstack([centres - 4 * self._pixel, centres + 4 * self._pixel])
        if key:
            self._taken = np.vstack([self._taken, key.get_window_extent().extents])
        self._labelled: list[tuple[Any, float]] = []  # each point, and its label's height

    def label_line(self, line: Sequence[Point], words: str, colour: str) -> None:
        """On the line itself, as near its start as there is room, so that it can be no other's."""
        (start, end), (width, height) = self._pixels(line), self._size(words)
        length = math.dist(start, end)
        if not length:
            return
        along = (end - start) / length
        choices = []
        for first in np.arange(0, max(1, length - width), 8):
            dots = start + np.outer(np.arange(first - 6, first + width + 9, 4), along)
            boxes = np.hstack([dots - 0.42 * height, dots + 0.42 * height])
            low, high = boxes[:, None, :2], boxes[:, None, 2:]
            crossed = ((low < self._links) & (self._links < high)).all(axis=2).any()
            choices.append((self._clashes(boxes) + crossed, first, boxes))
            if not choices[-1][0]:
                break
        _, first, boxes = min(choices, key=lambda choice: choice[:2])
        self._taken = np.vstack([self._taken, boxes])
        middle = self._axes.transData.inverted().transform(start + (first + width / 2) * along)
        self._axes.text(
            *middle,
            words,
            # In the data's units, so that it stays along the line if the figure is resized.
            rotation=math.degrees(math.atan((line[1][1] - line[0][1]) / (line[1][0] - line[0][0]))),
            transform_rotates_text=True,
            rotation_mode="anchor",
            ha="center",
            va="center",
            fontsize=_FONT_SIZE,
            color=colour,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.8},
            zorder=2.5,
        )

    def label_point(self, point: Point, words: str, colour: str, number: bool = False) -> None:
        """Points come from the top down. A name stays under those of the points above its own."""
        anchor, size, clashes = self._pixels(point), self._size(words), {}
        stacked = [y for at, y in self._labelled if abs(at[0] - anchor[0]) < _GAP * self._pixel]
        ceiling = math.inf if number else min(stacked, default=math.inf)
        for offset in _OFFSETS:
            box = self._box(anchor, size, offset)
            # The worst fault first.
            clashes[offset] = (
                self._clashes(np.array([box.extents])),
                box.count_contains(self._links) > 0,
                box.count_contains(self._roofs) > 0,
                box.y0 > ceiling,
            )
            if not any(clashes[offset]):
                break
        offset = min(clashes, key=clashes.__getitem__)
        self._taken = np.vstack([self._taken, self._box(anchor, size, offset).extents])
        self._labelled.append((anchor, anchor[1] + offset[1] * self._pixel))
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.6, "shrinkB": 3, "shrinkA": 0}
        leader["relpos"] = (0 if offset[0] > 0 else 1, 0.5)
        self._axes.annotate(
            words,
            point,
            offset,
            textcoords="offset points",
            ha="left" if offset[0] > 0 else "right",
            va="center",
            fontsize=_FONT_SIZE,
            color=colour if number else "black",
            arrowprops=leader if math.hypot(*offset) > _GAP else None,
        )

    def _dots_along(self, lines: Lines) -> Any:
        ends = map(self._pixels, lines)
        dots = [np.linspace(start, end, 2 + int(math.dist(start, end) / 3)) for start, end in ends]
        return np.concatenate([np.empty((0, 2)), *dots])

    def _size(self, words: str) -> Any:
        sample = self._axes.text(0, 0, words, fontsize=_FONT_SIZE, transform=None)
        size = sample.get_window_extent().size
        sample.remove()
        return size

    def _box(self, anchor: Any, size: Any, offset: Point) -> Bbox:
        x, y = anchor + np.multiply(offset, self._pixel)
        return Bbox.from_bounds(x - size[0] * (offset[0] < 0), y - size[1] / 2, *size).padded(1.5)

    def _clashes(self, boxes: Any) -> int:
        """Each box is its left, bottom, right and top."""
        low, high = boxes[:, None, :2], boxes[:, None, 2:]
        overlaps = ((low < self._taken[:, 2:]) & (high > self._taken[:, :2])).all(axis=2)
        outside = (boxes[:, :2] < self._frame.min) | (boxes[:, 2:] > self._frame.max)
        return int(overlaps.any(axis=0).sum() + 1000 * outside.sum())
