"""The `machine` experiment: every roof of this machine, as the document that is saved."""

from itertools import product
from typing import Any

from ..base.formatting import threads_text
from ..base.notices import warn
from ..host.contention import ContentionWatch
from ..host.limits import default_threads
from ..measure.roofs.measured import Machine
from ..measure.session import Progress, Session
from ..model.presets import Preset, preset_from
from ..results.roof import Roof

# By pattern and threads: each working set, its bandwidth, and the level that holds it.
Curves = dict[tuple[str, int], list[tuple[int, float, str]]]
_TRACED = ("read", "update")


def measure_roofs(
    threads: Any = None,
    *,
    refresh: bool = False,
    mpi: bool = False,
    curves: Curves | None = None,
    progress: Progress | None = None,
) -> dict[str, Any] | None:
    """Fills `curves`, if given, with bandwidth against working set. Only rank 0 gets a document."""
    session = Session(refresh, mpi, progress)
    teams = sorted(session.teams(threads, [session.threads] if mpi else [1, session.threads]))
    machine, roofs = session.machine, {}
    for team in teams:
        with session.step(f"Measuring roofs on {threads_text(team)}"):
            roofs.update(machine.every_roof([team]))
        session.ranks.gather(None)
    if curves is not None:
        for team, pattern in product(sorted({min(roofs).threads, max(roofs).threads}), _TRACED):
            with session.step(f"Tracing {pattern} on {threads_text(team)}"):
                curves[pattern, team] = _traced(machine, pattern, team)
    documents = session.ranks.gather(machine.document(roofs))
    machine.tell_of_roofs()
    if not documents:
        return None
    session.warn_of_surroundings(teams)
    return _joined(documents) if mpi else documents[0]


def _traced(machine: Machine, pattern: str, threads: int) -> list[tuple[int, float, str]]:
    """A point of the curve is a sample of its level's roof, which must not lie under it."""
    watch, curve = (
        ContentionWatch(),
        machine.curve(pattern, threads, machine.levels.beyond_caches()),
    )
    if threads <= machine.host.allowed_threads and (complaint := watch.complaint()):
        warn(f"a curve was traced on a busy machine, and may lie under its roofs: {complaint}")
    points = [(size, rate, machine.levels.holding(size, threads)) for size, rate in curve]
    for _, rate, level in points:
        for roof in machine.rates([Roof(threads, "", level, pattern)]):
            machine.raise_to(roof, rate)
    return points


def _joined(documents: list[dict[str, Any]]) -> dict[str, Any]:
    roofs = [
        {**roof, "rank": rank, "host": document["host"]["name"]}
        for rank, document in enumerate(documents)
        for roof in document["roofs"]
    ]
    return {**documents[0], "roofs": roofs}


def host_preset(threads: int | None = None, progress: Progress | None = None) -> Preset:
    """This machine as a preset, for one team: by default, all threads."""
    document = measure_roofs(threads or default_threads(), progress=progress)
    return preset_from(document or {}, "host")
