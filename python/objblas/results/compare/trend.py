"""What went wrong with a cluster's nodes over many nights, and since when."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..labels import CONFIGURATION, label
from ..row import Row
from .history import configuration_of, date_of
from .shifts import Series, find_shifts, noise_of, threshold_for

_LEAST_PEERS, _BEHIND = 3, math.log(1.1)
_LEAST_NIGHTS_BEHIND = 3
_OVERDUE = 0.75  # of a node's usual time between runs, since the cluster's last one
_DAY = 86400


class TrendFinding(NamedTuple):
    host: str
    kind: str  # step, drift, behind peers or missing
    since: date
    ratio: float | None = None  # of times
    configuration: str | None = None  # none where the whole node is missing

    def as_dict(self) -> dict[str, Any]:
        return self._asdict() | {"since": self.since.isoformat()}


class NodeSeries(NamedTuple):
    host: str
    days: NDArray[np.int64]  # since 1970, in UTC
    log_times: Series  # the median of each day's
    last_run: float  # in seconds since 1970


class Nights:
    """Rows are added a file at a time, and only their times are kept."""

    def __init__(self) -> None:
        self._runs = defaultdict[Hashable, dict[str, list[tuple[float, float]]]](
            lambda: defaultdict(list)
        )
        self.examples: dict[Hashable, Row] = {}
        self.cpus: dict[str, str | None] = {}
        self.undated = 0

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if not (when := date_of(row)):
                self.undated += 1
                continue
            configuration, host = configuration_of(row), row.host or "(no host)"
            self.examples.setdefault(configuration, row)
            self.cpus[host] = row.cpu
            seconds = row.seconds or 1 / (row.gflops or 1)
            self._runs[configuration][host].append((when.timestamp(), math.log(seconds)))

    @cached_property
    def series(self) -> dict[Hashable, list[NodeSeries]]:
        return {
            key: [_by_day(*node) for node in nodes.items()] for key, nodes in self._runs.items()
        }

    @cached_property
    def days(self) -> list[int]:
        each = [node.days for nodes in self.series.values() for node in nodes]
        return np.unique(np.concatenate(each)).tolist() if each else []

    def name_of(self, configuration: Hashable) -> str:
        return label(self.examples[configuration], tuple(x for x in CONFIGURATION if x != "rank"))

    def like_peers(self, nodes: Iterable[NodeSeries]) -> list[list[NodeSeries]]:
        groups = defaultdict(list)
        for node in nodes:
            groups[self.cpus[node.host]].append(node)
        return list(groups.values())


def find_trends(nights: Nights) -> list[TrendFinding]:
    """The missing come first, and then the most slowed."""
    each_nodes = Counter(node.host for nodes in nights.series.values() for node in nodes)
    found, threshold = list(_missing(nights)), threshold_for(max(each_nodes.values(), default=1))
    for configuration, nodes in nights.series.items():
        for peers in nights.like_peers(nodes):
            name = nights.name_of(configuration)
            found += (x._replace(configuration=name) for x in _slow_among(peers, threshold))
    return sorted(found, key=lambda each: (-(each.ratio or math.inf), each.host))


def day_of(number: int) -> date:
    return date(1970, 1, 1) + timedelta(int(number))


def _by_day(host: str, runs: list[tuple[float, float]]) -> NodeSeries:
    by_day = defaultdict(list)
    for when, log_time in sorted(runs):
        by_day[int(when // _DAY)].append(log_time)
    medians = [statistics.median(times) for times in by_day.values()]
    return NodeSeries(host, np.array(list(by_day)), np.array(medians), max(runs)[0])


def _slow_among(peers: Sequence[NodeSeries], threshold: float) -> Iterator[TrendFinding]:
    shared_noise, levels = noise_of([node.log_times for node in peers]), {}
    for node in peers:
        own_noise, changes = noise_of([node.log_times]), len(node.days) - 1
        # A node's own few nights overrule its peers' only where they are clearly noisier.
        noise = shared_noise
        if math.isfinite(own_noise) and own_noise > shared_noise * (1 + 2 / math.sqrt(changes)):
            noise = own_noise
        # Noise that is known from few nights is itself uncertain, as in Student's t.
        known_from = changes if noise == own_noise else sum(len(x.days) - 1 for x in peers)
        strict = threshold * (1 + (threshold**2 + 1) / (3 * max(1, known_from)))
        shifts = find_shifts(node.log_times, noise, strict)
        for shift in shifts:
            yield TrendFinding(
                node.host, shift.kind, day_of(node.days[shift.start]), math.exp(shift.size)
            )
        # What a shift explains is not told again; nor is what a node has recovered from.
        recent = float(np.median(node.log_times[-5:]))
        usual = shifts[0].level_before if shifts else min(recent, float(np.median(node.log_times)))
        levels[node.host] = usual, (0 if math.isinf(noise) else noise / math.sqrt(len(node.days)))
    if len(peers) < _LEAST_PEERS:
        return
    middle = statistics.median(level for level, _ in levels.values())
    spread = 1.4826 * statistics.median(abs(level - middle) for level, _ in levels.values())
    for node in peers:
        level, error = levels[node.host]
        if len(node.days) >= _LEAST_NIGHTS_BEHIND and level - middle > max(
            _BEHIND, threshold * max(spread, error)
        ):
            yield TrendFinding(
                node.host, "behind peers", day_of(node.days[0]), math.exp(level - middle)
            )


def _missing(nights: Nights) -> Iterator[TrendFinding]:
    """Nodes that are gone, and configurations that are gone from a node while others run them."""
    by_host = defaultdict(list)
    for node in chain.from_iterable(nights.series.values()):
        by_host[node.host].append(node)
    latest, gone = max((x.last_run for own in by_host.values() for x in own), default=0), set()
    for host, own in by_host.items():
        days = np.unique(np.concatenate([node.days for node in own]))
        if since := _overdue_since(days, max(node.last_run for node in own), latest):
            gone.add(host)
            yield TrendFinding(host, "missing", since)
    for configuration, nodes in nights.series.items():
        latest = max(node.last_run for node in nodes)
        for node in nodes:
            if node.host not in gone and (
                since := _overdue_since(node.days, node.last_run, latest)
            ):
                yield TrendFinding(node.host, "missing", since, None, nights.name_of(configuration))


def _overdue_since(days: NDArray[np.int64], last_run: float, latest: float) -> date | None:
    usual = int(np.median(np.diff(days))) if len(days) > 1 else 1
    is_overdue = latest - last_run > (usual - 1 + _OVERDUE) * _DAY
    return day_of(days[-1] + usual) if is_overdue else None
