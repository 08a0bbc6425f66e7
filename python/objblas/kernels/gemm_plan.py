"""What fsrc/gemm would do with a product, for a machine that need not be this one."""

from typing import NamedTuple

import numpy as np

from ..base.arrays import Array
from .request import Request, Tiles, make_request, position, run

STRATEGIES = (
    *("all_packed", "cached", "by_strips", "streamed_b"),
    *("by_dots", "by_columns", "by_updates", "by_short_dots", "by_small_a"),
)
KERNELS = ("tiles", *STRATEGIES[4:])  # as gemm_costs.fypp has them
_MOST_COUNTS = 17  # of one kernel
_MOST_SLICES = 4  # of one thread's piece


class Plan(NamedTuple):
    """One task, as `record_plans` in gemm_threads.fypp writes it."""

    m: int
    n: int
    k: int
    block_m: int
    block_n: int
    block_k: int
    pack_a: int
    pack_b: int
    band: int
    strategy: int
    first_m: int
    first_n: int
    first_k: int

    def packed_elements(self) -> int:
        """A is copied again for each block of B's columns."""
        copies = self.pack_a and -(-self.n // self.block_n)
        return self.k * (copies * self.m + self.pack_b * self.n)

    def workspace_elements(self) -> int:
        copies = self.pack_a * self.block_m + self.pack_b * self.block_n
        return self.block_k * copies + self.band * self.n


def read_plans(words: Array) -> list[Plan]:
    records = words.view(np.int64).reshape(-1, len(Plan._fields))
    return [Plan(*map(int, record)) for record in records if record[0] > 0]


def plans(request: Request, sizes: Tiles, element_bytes: int) -> list[Plan]:
    """For column-major operands. The request is one for the routine plan_gemm."""
    tasks = _MOST_SLICES * request[position("request", "threads")]
    words = np.zeros(tasks * len(Plan._fields), np.int64)
    run(request, (words, np.empty(1, f"f{element_bytes}")), sizes)
    return read_plans(words)


def kernel_counts(a: Array, b: Array, c: Array) -> dict[str, Array]:
    """For each kernel that can take this product as it lies, what its cost is estimated from."""
    counts = np.zeros((len(KERNELS), _MOST_COUNTS), np.float32)
    run(make_request("cost_gemm", "auto", 1), (counts, a, b, c))
    return {name: own for name, own in zip(KERNELS, counts) if own.any()}


def forced_request(strategy: str) -> Request:
    """For one thread, with the product not turned. The strategy must be able to take it."""
    request = make_request("gemm", "auto", 1).copy()
    request[position("request", "forced")] = STRATEGIES.index(strategy)
    return request
