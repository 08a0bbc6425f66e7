"""This machine's roofs, as they apply to a program's true traffic and its own instructions."""

from dataclasses import dataclass

from ...base.notices import warn
from ...kernels.extension import active_isa
from ...measure.roofs.measured import Machine
from ...model.roofline import Limit, lowest_roof
from ...results.roof import Roof
from ...results.row import Row, changed
from ...results.scores import with_roofs
from ..record.callgrind import FunctionCounts

_WELL_ABOVE = 120  # percent


@dataclass
class ProgramRoofs:
    machine: Machine
    ranks: int = 1  # on this node, which share its memory

    def prepare(self, threads: int) -> None:
        """Measure what a team will need, all in one go."""
        peaks = [Roof(threads, "fp64", "", form) for form in ("", "scalar", "unfused")]
        self.machine.rates(
            [
                *peaks,
                Roof(threads, "fp32"),
                *self._bandwidth_roofs(threads),
                Roof(threads, "", "DRAM", "read"),
            ]
        )

    def score(self, row: Row) -> Row:
        threads = self._team(row.threads or 1)
        rates, limit = self._bandwidths(threads), self.limit(row, threads)
        named = {"L1": rates["L1"], "LLC": rates["L2"], "memory": rates["DRAM"]}
        level = limit.bound if limit and limit.bound != "compute" else None
        used = [Roof(threads, "fp64"), Roof(threads, "fp32"), *self._bandwidth_roofs(threads)]
        return changed(
            with_roofs(row, "measured", self._peak(row, threads), named),
            level=level,
            bandwidth_level_gbs=rates.get(level or ""),
            level_bound=limit and limit.bound,
            percent_of_level=limit and limit.percent(row.seconds),
            doubt=self.machine.doubt_of(used) or row.doubt or _above(limit, row),
        )

    def limit(self, row: Row, threads: int, without: str | None = None) -> Limit | None:
        traffic = {"L1": row.bytes_l1, "L2": row.bytes_llc, "DRAM": row.bytes, without or "": None}
        return lowest_roof(row.flops, self._peak(row, threads), traffic, self._bandwidths(threads))

    def issue_seconds(self, counts: FunctionCounts, threads: int) -> float:
        """The least time in which these floating-point instructions can start, at any width."""
        scalar, unfused = (
            Roof(self._team(threads), "fp64", "", form) for form in ("scalar", "unfused")
        )
        rates, lanes = self.machine.rates([scalar, unfused]), active_isa().vector_bytes // 8
        return (2 * counts.fused / rates[scalar] + lanes * counts.unfused / rates[unfused]) / 1e9

    def memory_reads(self, threads: int) -> float | None:
        """The most that any probe read: two of `update`'s three numbers are reads."""
        read, update = (
            self.machine.bandwidth("DRAM", self._team(threads), p) for p in ("read", "update")
        )
        return read and update and max(read, 2 * update / 3)

    def outer_cache(self, threads: int) -> float | None:
        return self.machine.bandwidth("L3", self._team(threads), "read")

    def _team(self, threads: int) -> int:
        return min(threads, self.machine.host.allowed_threads)

    def _peak(self, row: Row, threads: int) -> float:
        """For a mix of precisions, the rate at which both parts could be done."""
        double, single = (
            self.machine.peak(dtype, self._team(threads)) for dtype in ("fp64", "fp32")
        )
        share = 1 - (row.flops_fp64 or 0) / row.flops if row.flops else 0
        return double if not share else 1 / ((1 - share) / double + share / single)

    def _bandwidth_roofs(self, threads: int) -> list[Roof]:
        # Simulated traffic is the true one, and `update` alone counts its own true bytes.
        patterns = {
            "L1": ("read", "update", "triad"),
            "L2": ("read", "update"),
            "DRAM": ("update",),
        }
        return [
            Roof(threads, "", level, name) for level, names in patterns.items() for name in names
        ]

    def _bandwidths(self, threads: int) -> dict[str, float | None]:
        """L1's misses are held to L2's roof: the simulation has no L2 to tell how far they went."""
        rates = self.machine.rates(self._bandwidth_roofs(self._team(threads)))
        return {
            level: max((rate for roof, rate in rates.items() if roof.level == level), default=None)
            for level in ("L1", "L2", "DRAM")
        }


def _above(limit: Limit | None, row: Row) -> str | None:
    if not limit or (limit.percent(row.seconds) or 0) < _WELL_ABOVE:
        return None
    warn(
        f"{row.kernel} is above its roof. The simulated caches may miss more than the real ones,"
        " which can skip the read before a store; or the roofs are too low: try `refresh`"
    )
    return "it is above its roof"
