"""What a larger batch does to a language model's decoding."""

from typing import Any

from ...model.llm.study import Study
from .style import COLOURS, GREY, literal, new_figure, save_figure, series, tidy

_BATCHES = sorted({round(2 ** (step / 4)) for step in range(4 * 14 + 1)})
_DASHES = ("-", "--", "-.", ":")


def plot_study(study: Study, path: str) -> None:
    figure = new_figure(12, 5)
    rates, intensities = figure.subplots(1, 2)
    _draw_rates(rates, study)
    _draw_intensities(intensities, study)
    for axes in (rates, intensities):
        axes.set(xscale="log", yscale="log", xlabel="Batch (sequences decoded together)")
        tidy(axes)
        axes.yaxis.set_major_formatter(lambda y, _: f"{y:,.0f}" if y >= 1 else f"{y:g}")
        axes.legend(fontsize="small", frameon=False, loc="lower right")
    name = literal(study.deployment.model.model_type)
    figure.suptitle(f"{name}, decoding over {study.context:,} tokens (modelled upper bounds)")
    save_figure(figure, path)


def _draw_rates(axes: Any, study: Study) -> None:
    for index, roofs in enumerate(study.devices):
        style = series(index)
        curve = [study.outcome(roofs, batch) for batch in _BATCHES]
        fitting = [own for own in curve if own["fits"] is not False]
        asked = [study.outcome(roofs, batch) for batch in study.batches]
        for outcomes, more in (
            (curve, {"linestyle": ":"}),
            (fitting, {"label": literal(roofs.name)}),
            (asked, {"linestyle": "", "marker": style["marker"]}),
        ):
            points = ([own[key] for own in outcomes] for key in ("batch", "tokens_per_second"))
            axes.plot(*points, color=style["color"], **more)
    axes.set(ylabel="Tokens a second", title="Dotted: it no longer fits the device")


def _draw_intensities(axes: Any, study: Study) -> None:
    own = study.deployment
    for index, matrix in enumerate(matrix for matrix in own.model.matrices if matrix.layers):
        products = [own.product(matrix, batch) for batch in _BATCHES]
        style = {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": _DASHES[index // len(COLOURS) % 4],
        }
        axes.plot(_BATCHES, [p.flops / p.bytes for p in products], label=matrix.name, **style)
        for roofs in study.devices:
            if (batch := study.turning_batch(roofs, matrix)) and batch <= _BATCHES[-1]:
                axes.plot(batch, roofs.balance("memory"), "o", color=style["color"], markersize=4)
    levels = sorted((roofs.balance("memory") or 0, roofs.name) for roofs in study.devices)
    # The labels are staggered, so that those of close lines stay apart.
    for index, (balance, name) in enumerate(levels):
        axes.axhline(balance, color=GREY, linewidth=0.8)
        axes.text(
            6 ** (index % 3), balance, literal(name, 14), color=GREY, fontsize="small", va="bottom"
        )
    axes.set(ylabel="Flops a byte", title="Above a device's line, a GEMM is compute bound")
