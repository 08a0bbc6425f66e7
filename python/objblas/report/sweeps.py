"""Finding the sweeps among rows: one kernel on one host, over sizes, thread counts or both."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from ..base.formatting import counted
from ..results.labels import label, own_roof, shape_of
from ..results.row import Row

Size = tuple[tuple[str, float], ...]
Key = TypeVar("Key", bound=Hashable)

_SHARED = attrgetter(
    *("kernel", "input", "dtype", "cold", "bind", "wait", "host", "cpu", "isa", "compiler"),
    "version",
)
_SAME_PROPORTIONS = 1.5
case_of = attrgetter("variant", "schedule", "tiles")


@dataclass(frozen=True)
class Sweep:
    rows: list[Row]  # the latest of each point, by size and then by team
    growing: tuple[str, ...]  # the dimensions that equal `length`; none if the sizes are no series

    def length(self, row: Row) -> float:
        return dict(size_of(row))[self.growing[0]]

    def over_sizes(self) -> list[list[Row]]:
        """The rows of each team that has a line over sizes."""
        teams = sorted(grouped(self.rows, team_of).items()) if self.growing else []
        return [rows for _, rows in teams if _has_line(rows)]

    def over_teams(self) -> list[list[Row]]:
        """The rows of each size that has a line over teams."""
        return [rows for rows in grouped(self.rows, size_of).values() if _has_line(rows)]


def find_sweeps(rows: Iterable[Row]) -> list[Sweep]:
    """The latest first. Runs are joined, so that sizes timed one at a time make a sweep too."""
    families = defaultdict(list)
    for row in rows:
        # Parts of a profile have no size, and under MPI the first rank stands for all.
        if rate_of(row) and not (row.time_share or row.rank) and (size := size_of(row)):
            families[_SHARED(row), row.place is None, *dict(size)].append(row)
    found = [sweep for family in families.values() if family[1:] for sweep in _sweeps(family)]
    return sorted(found, key=lambda one: max(row.timestamp or "" for row in one.rows), reverse=True)


def _sweeps(family: list[Row]) -> Iterator[Sweep]:
    whole = _sweep(family)
    joined = whole.growing or len(set(map(size_of, family))) == 1
    parts = [whole] if joined else map(_sweep, grouped(family, attrgetter("run_id")).values())
    latest = {frozenset(map(_point, one.rows)): one for one in parts}
    return (one for one in latest.values() if one.over_sizes() or one.over_teams())


def _sweep(rows: list[Row]) -> Sweep:
    # The sort is stable, so rows without a date keep the order of their file.
    latest = {_point(row): row for row in sorted(rows, key=lambda row: row.timestamp or "")}
    kept = sorted(latest.values(), key=lambda row: (size_of(row), team_of(row)))
    sizes = [dict(size) for size in dict.fromkeys(map(size_of, kept))]
    varied = varied_dimensions(sizes)
    if not varied or len({size[varied[0]] for size in sizes}) < len(sizes):
        return Sweep(kept, ())
    shares = {name: [size[name] / (size[varied[0]] or 1) for size in sizes] for name in varied}
    # A line through unlike shapes would show a trend that is not there. A matrix sets its own.
    alike = kept[0].input or all(max(x) <= _SAME_PROPORTIONS * min(x) for x in shares.values())
    return Sweep(kept, tuple(name for name in varied if alike and set(shares[name]) == {1}))


def varied_dimensions(sizes: Sequence[dict[str, float]]) -> list[str]:
    names = dict.fromkeys(name for size in sizes for name in size)
    return [name for name in names if len({size.get(name) for size in sizes}) > 1]


def setting_of(row: Row) -> Hashable:
    """What was timed, on whichever host and in whichever run."""
    return row.kernel, row.input, row.dtype, row.cold, _point(row)


def _point(row: Row) -> Hashable:
    return case_of(row), size_of(row), team_of(row)


def _has_line(rows: Sequence[Row]) -> bool:
    return len(set(map(case_of, rows))) < len(rows)


def size_of(row: Row) -> Size:
    """A row of `benchmark` has no shape, and its data stand in."""
    if shape := shape_of(row):
        return tuple(shape.items())
    data = data_bytes(row) if row.reps or row.working_set else None
    return (("bytes", data),) if data else ()


def data_bytes(row: Row) -> float | None:
    return row.working_set or row.bytes


def team_of(row: Row) -> int:
    return row.threads_asked or row.threads or 1


def rate_of(row: Row) -> float:
    """In GFLOPS; or for a kernel with no flops, in GB/s."""
    return (row.gbs if row.flops == 0 else row.gflops) or 0


def measured_roof(row: Row) -> tuple[str, float] | None:
    """The name and the rate of the roof that the row's own level sets."""
    name, share = own_roof(row), row.percent_of_level
    return (name, 100 * rate_of(row) / share) if name and share else None


def given_roof(row: Row) -> tuple[str, float] | None:
    given = row.roof_source != "measured" and row.roofline_gflops
    return ("given", given) if given else None


def case_names(rows: Iterable[Row]) -> dict[Hashable, str]:
    """A variant's name, with its schedule or tiles where it was timed under several."""
    cases = {case_of(row): row for row in rows}
    settings = Counter(row.variant for row in cases.values())
    return {
        case: label(row, ("variant", "schedule", "tiles"))
        if settings[row.variant] > 1
        else row.variant or row.kernel
        for case, row in cases.items()
    }


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def sweep_title(rows: Sequence[Row], among: Sequence[Row] = ()) -> str:
    """The first row's configuration, without what varies `among` some rows: by default, these."""
    first, among = rows[0], among or rows
    columns = ("kernel", "input", "dtype", "cold", "bind", "wait")
    words = [label(first, tuple(x for x in columns if len(grouped(among, attrgetter(x))) == 1))]
    varied = varied_dimensions([dict(size_of(row)) for row in among])
    # A matrix's dimensions all follow from its name and its size.
    if not (first.input and (varied or len(grouped(among, attrgetter("input"))) > 1)):
        fixed = [(name, size) for name, size in size_of(first) if name not in varied]
        words.append(" ".join(f"{name}={size:.0f}" for name, size in fixed))
    if len(grouped(among, team_of)) == 1:
        words.append(counted(team_of(first), "thread"))
    return ", ".join(filter(None, words))
