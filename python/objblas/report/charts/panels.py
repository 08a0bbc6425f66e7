"""Charts as panels, which one figure can hold several of, or a caller's own axes."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ...results.row import Row
from .style import literal, new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Mark = tuple[float, float, Row]  # where a row is drawn, in the axes' own units
_INCHES = {1: (8.5, 5.4), 2: (6.8, 4.7), 3: (4.6, 3.2)}  # of a panel, by how many share its row


class Panel(NamedTuple):
    title: str
    # May return a last step, for what has to be measured in pixels once the layout is final.
    draw: Callable[[Any], Callable[[], None] | None]
    marks: Callable[[], Iterable[Mark]] = tuple
    per_row: int = 2  # how many of its kind may stand side by side
    legend_inches: float = 0  # beneath it
    height: float | None = None  # in inches, if not the usual


def figure_of(panels: Sequence[Panel], title: str | None = None, axes: Any = None) -> "Figure":
    """With `axes`, one or several, as many panels are drawn as there are axes."""
    places = _new_axes(panels) if axes is None else _given_axes(axes)
    figure: Figure = places[0].figure.figure  # the whole, if the axes are in a subfigure
    titles = [panel.title for panel in panels]
    if title is not None and axes is None and panels[1:]:
        figure.suptitle(literal(title, 140))
    elif title is not None:
        titles[0] = title
    last_steps = []
    for panel, place, words in zip(panels, places, titles):
        letters = int(11 * place.get_position().width * place.figure.bbox.width / figure.dpi) + 12
        place.set_title(literal(words, max(letters, 64)), loc="left", fontsize=11)
        last_steps.append(panel.draw(place))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.draw_without_rendering()
        if axes is None:
            figure.set_layout_engine("none")
        for step in filter(None, last_steps):
            step()
    return figure


def save_panels(panels: Sequence[Panel], path: str, title: str | None = None) -> None:
    save_figure(figure_of(panels, title), path)


def _given_axes(axes: Any) -> list[Any]:
    import numpy as np
    from matplotlib.axes import Axes

    places = list(np.ravel(np.array(axes, dtype=object)))
    if not places or not all(isinstance(place, Axes) for place in places):
        raise TypeError(f"axes must be matplotlib's Axes, or several, not {type(axes).__name__}")
    return places


def _new_axes(panels: Sequence[Panel]) -> list[Any]:
    rows: list[list[Panel]] = []
    for panel in panels:
        beside = rows and len(rows[-1]) < panel.per_row == rows[-1][0].per_row
        rows.append([*rows.pop(), panel] if beside else [panel])
    columns = max(map(len, rows))
    width, height = _INCHES[columns]
    figure = new_figure(
        columns * width, sum((row[0].height or height) + row[0].legend_inches for row in rows)
    )
    grid = figure.add_gridspec(len(rows), columns)
    return [
        figure.add_subplot(grid[down, :] if panel.per_row == 1 else grid[down, across])
        for down, row in enumerate(rows)
        for across, panel in enumerate(row)
    ]
