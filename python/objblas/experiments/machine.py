"""The `machine` experiment: every roof of this machine, as the document that is saved."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from ..base.documents import VERSIONS
from ..base.formatting import counted
from ..base.notices import warn
from ..host.contention import ContentionWatch
from ..host.limits import default_threads
from ..kernels.extension import team_size
from ..measure.host import timestamp
from ..measure.roofs.cautions import warn_about_used_roofs
from ..measure.roofs.measured import MeasuredRoofs
from ..measure.roofs.probing import bandwidth_curve
from ..measure.roofs.roof import PEAK_DTYPES, Roof, bandwidth_roofs
from ..measure.session import Progress, Session
from ..model.levels import Level
from ..model.presets import Preset, preset_from

# By pattern and threads: each working set, its bandwidth, and the level that holds it.
Curves = dict[tuple[str, int], list[tuple[int, float, Level]]]
_TRACED = ("read", "update")
_BYTE_COUNTING = (
    "Bytes are those the program loads and stores: 8 an element for read, 16 for copy, 24 for"
    " triad and update. The extra read that write-allocate adds to copy and triad is not counted."
)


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
    roofs: dict[Roof, float] = {}
    for team in teams:
        with session.step(f"Measuring roofs on {counted(team, 'thread')}"):
            obtained = team_size(team)
            wanted = [roof for level in Level for roof in bandwidth_roofs(level, obtained)]
            roofs |= session.roofs.rates([*(Roof(obtained, x) for x in PEAK_DTYPES), *wanted])
        session.ranks.gather(None)
    if curves is not None:
        measured = sorted(roof.threads for roof in roofs)
        for team, pattern in product(sorted({measured[0], measured[-1]}), _TRACED):
            with session.step(f"Tracing {pattern} on {counted(team, 'thread')}"):
                curves[pattern, team] = _traced(session, pattern, team)
    documents = session.ranks.gather(roofs_document(session.roofs, roofs))
    warn_about_used_roofs(session.roofs)
    if not documents:
        return None
    session.warn_of_surroundings(teams)
    return _joined(documents) if mpi else documents[0]


def roofs_document(measured: MeasuredRoofs, roofs: Iterable[Roof]) -> dict[str, Any]:
    host, topology = measured.host, measured.capacities.topology
    facts = {
        **{key: getattr(host, key) for key in ("name", "cpu", "isa", "compiler", "version")},
        "cpus": sorted(topology.cpus),
        "cores": topology.cores,
        "numa_nodes": topology.numa_nodes,
        "cache_bytes": {f"L{n}": topology.sizes(n) for n in measured.capacities.caches},
        "cache_source": "sysfs" if host.topology.caches else "bandwidth curve",
        "byte_counting": _BYTE_COUNTING,
    }
    entries = [
        roof.as_dict(measured.cache.rates[roof])
        | {"timestamp": timestamp(measured.cache.times[roof])}
        | ({"doubt": measured.doubt_of([roof])} if roof in measured.doubts else {})
        for roof in roofs
    ]
    return {"format_version": VERSIONS["roofs"], "host": facts, "roofs": entries}


def _traced(session: Session, pattern: str, threads: int) -> list[tuple[int, float, Level]]:
    """A point of the curve is a sample of its level's roof, which must not lie under it."""
    watch, capacities = ContentionWatch(), session.roofs.capacities
    curve = bandwidth_curve(session.timer, pattern, threads, capacities.beyond_caches())
    if threads <= session.host.allowed_threads and (complaint := watch.complaint()):
        warn(f"a curve was traced on a busy machine, and may lie under its roofs: {complaint}")
    points = [(size, rate, capacities.holding(size, threads)) for size, rate in curve]
    for _, rate, level in points:
        for roof in session.roofs.rates([Roof(threads, "", level, pattern)]):
            session.roofs.raise_to(roof, rate)
    return points


def _joined(documents: list[dict[str, Any]]) -> dict[str, Any]:
    roofs = [
        {**roof, "rank": rank, "host": document["host"]["name"]}
        for rank, document in enumerate(documents)
        for roof in document["roofs"]
    ]
    return {**documents[0], "roofs": roofs}


def host_preset(threads: int | None = None, progress: Progress | None = None) -> Preset:
    """This machine as a preset, for one number of threads: by default, all."""
    document = measure_roofs(threads or default_threads(), progress=progress)
    return preset_from(document or {}, "host")
