"""Two profiles of a program as one page."""

from collections.abc import Sequence

from ...results.compare.loops import LoopChange
from ...results.compare.scaling import Scaling
from ...results.profile import ProgramProfile
from ..charts.loop_changes import changes_panel
from ..text import loop_changes as text
from ..text.scaling import HEADINGS as SCALING_HEADINGS
from ..text.scaling import scaling_cells, scaling_summary
from .hover import chart_of
from .rendering import render


def changes_page(
    changes: Sequence[LoopChange],
    before: ProgramProfile,
    after: ProgramProfile,
    scaling: Scaling | None = None,
) -> str:
    panel = changes_panel(changes)
    return render(
        "loop_changes.html",
        title=text.overall_change(before, after),
        drawn=chart_of(panel) if panel else None,
        tables=(
            (text.HEADINGS, list(map(text.change_cells, changes)), list(map(_tone, changes))),
            (text.TRAFFIC_HEADINGS, list(map(text.traffic_cells, changes)), ()),
        ),
        key=text.KEY,
        scaling_summary=scaling and scaling_summary(scaling),
        scaling_headings=SCALING_HEADINGS,
        scaling_lines=list(scaling_cells(scaling)) if scaling else [],
    )


def _tone(change: LoopChange) -> str:
    return "bad" if (change.ratio or 1) > 1 and not text.is_noise(change) else ""
