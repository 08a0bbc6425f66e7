"""The `machine` experiment: every roof of this machine, as the document that is saved."""

from typing import Any

from ..kernels.limits import default_threads
from ..model.notices import note, warn
from ..model.presets import Preset, preset_from
from .roof_cache import Curve
from .session import Progress, Session

Curves = dict[tuple[str, int], Curve]  # by pattern and threads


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
        with session.step(f"Measuring roofs on {team} thread{'s' * (team > 1)}"):
            roofs.update(machine.every_roof([team]))
        session.ranks.gather(None)
    if curves is not None:
        for team in sorted({min(roofs).threads, max(roofs).threads}):
            for pattern in ("read", "update"):
                with session.step(f"Tracing {pattern} on {team} thread{'s' * (team > 1)}"):
                    largest = machine.levels.beyond_caches()
                    curves[pattern, team] = machine.curve(pattern, team, largest)
    documents = session.ranks.gather(machine.document(roofs))
    if not documents:
        return None
    if not machine.fresh.issuperset(roofs):
        note("Cached roofs were used; `refresh` measures them anew.")
    for caution in (*session.ranks.cautions, *machine.cautions(teams, roofs)):
        warn(caution)
    return _joined(documents) if mpi else documents[0]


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
