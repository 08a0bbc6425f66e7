"""MPI ranks that measure together. `SingleProcess` is the same thing for one process."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from .launchers import SIZE_VARIABLES
from .limits import allowed_threads
from .topology import confine_to, core_of, usable_cpus

Item = TypeVar("Item")


class SingleProcess:
    rank: int = 0
    node_ranks: int | None = None
    cautions: Sequence[str] = ()

    def meet(self) -> None:
        """Wait for the other ranks, so that a sample starts on all of them at once."""

    def gather(self, item: Item) -> list[Item]:
        """Every rank's item on rank 0, and nothing on the others."""
        return [item]

    def from_first(self, item: Item) -> Item:
        return item

    def threads(self, usual: int) -> int:
        return usual

    def abort(self, status: int) -> None:
        """End the other ranks."""


class Cluster(SingleProcess):
    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            cause = str(error).splitlines()[0]
            raise ValueError(
                f"`mpi` needs mpi4py (the extra named mpi) and an MPI library: {cause}"
            ) from None
        self._mpi, self._world = MPI, MPI.COMM_WORLD
        self.rank = self._world.rank
        launched = max(int(os.environ.get(name) or 1) for name in SIZE_VARIABLES)
        if self._world.size == 1 < launched:
            raise ValueError(
                f"the launcher started {launched} ranks, but MPI sees one: mpi4py and the launcher"
                " belong to different MPI libraries"
            )
        node = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        masks = node.allgather(usable_cpus())
        self.node_ranks, cpus = node.size, frozenset().union(*masks)
        self._quota = max(1, allowed_threads(cpus=cpus) // node.size)
        confine_to(share_cpus(masks)[node.rank])
        crowded = node.size > len(cpus) and node.rank == 0
        caution = f"{node.size} ranks share {len(cpus)} CPUs on {MPI.Get_processor_name()}"
        found = [text for text in self.gather(caution if crowded else "") if text]
        self.cautions = [
            f"ranks outnumber CPUs, so rates will be low: {text}" for text in found[:3]
        ]

    def meet(self) -> None:
        self._all_finished(False)

    def gather(self, item: Item) -> list[Item]:
        # Unlike nodes take unlike numbers of samples. A finished rank answers until all are.
        while not self._all_finished(True):
            pass
        return self._world.gather(item) or []

    def from_first(self, item: Item) -> Item:
        self.gather(None)
        shared: Item = self._world.bcast(item)
        return shared

    def threads(self, usual: int) -> int:
        return usual if "OMP_NUM_THREADS" in os.environ else min(usual, self._quota)

    def abort(self, status: int) -> None:
        if self._world.size > 1:
            self._world.Abort(status)

    def _all_finished(self, finished: bool) -> Any:
        return self._world.allreduce(finished, op=self._mpi.LAND)


@cache
def join_ranks(mpi: bool) -> SingleProcess:
    """This process's place among the ranks. They divide their node's CPUs once."""
    return Cluster() if mpi else SingleProcess()


def share_cpus(
    masks: Sequence[frozenset[int]], core: Callable[[int], int] = core_of
) -> list[frozenset[int]]:
    """Each rank's own CPUs. Ranks with the same mask divide it, keeping SMT siblings together;
    a launcher's binding is otherwise left alone."""
    overlap = any(a != b and a & b for a in set(masks) for b in set(masks))
    if overlap:
        masks = [frozenset().union(*masks)] * len(masks)
    shares = []
    for rank, mask in enumerate(masks):
        place, sharers = masks[:rank].count(mask), masks.count(mask)
        cpus = sorted(mask, key=lambda cpu: (core(cpu), cpu))
        first, last = (len(cpus) * n // sharers for n in (place, place + 1))
        shares.append(frozenset(cpus[first : max(last, first + 1)]))
    return shares
