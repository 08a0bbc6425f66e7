"""What all charts share. matplotlib loads on first use, and never needs a display."""

import io
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..model.text import printable, shortened
from ..results.files import replace_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_FORMATS = ("png", "svg", "pdf")
# Okabe and Ito's palette, which colour-blind readers can tell apart. Shapes differ as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
GREY = "#666666"


def series(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def literal(text: object, width: int = 60) -> str:
    """A name as matplotlib must get it, so that it is neither mathematics nor hidden."""
    text = shortened(printable(text), width).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def check_plot_path(path: str | os.PathLike[str]) -> str:
    kind = Path(path).suffix.lower()[1:]
    if kind not in PLOT_FORMATS:
        raise ValueError(f"cannot draw {path}: the name must end in .png, .svg or .pdf")
    return kind


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    class Chart(Figure):
        def _repr_png_(self) -> bytes:  # shows in a notebook, even without pyplot
            return rendered(self, "png")

    figure = Chart(figsize=(width, height), dpi=130, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def tidy(axes: Any) -> None:
    from matplotlib.ticker import FuncFormatter, NullFormatter

    axes.grid(color="#e6e6e6", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())


def rendered(figure: "Figure", kind: str) -> bytes:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(picture, format=kind)
    return picture.getvalue()


def save_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    replace_file(Path(path), rendered(figure, check_plot_path(path)))
