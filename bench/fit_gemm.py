"""Fits GEMM's costs to this CPU: python bench/fit_gemm.py [SHAPES]

Each random product is timed on one thread by every kernel that can take it, both ways round. The
lines that it prints replace those in this CPU's row of the ISA table, in fsrc/meson.build.
"""

import argparse
import random
import statistics
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from objblas.base.arrays import Array
from objblas.kernels.extension import active_isa
from objblas.kernels.gemm_plan import KERNELS, forced_request, kernel_counts
from objblas.kernels.instruction_probes import InstructionProbe
from objblas.kernels.request import Loop, Operands
from objblas.measure.timer import Task, Timer

# By kernel, its name in the table and its number of counts.
_NAMES = ("tile", "dot", "column", "update", "short_dot", "small_a")
TABLE = dict(zip(KERNELS, zip(_NAMES, (17, 9, 8, 14, 7, 8))))
ORDERS_OF_TILES = ("by_strips", "cached")
SLIM, SHALLOW = 128, 8  # beyond both, there is no choice to make
FAR_BEHIND = 1.6  # times the best
REFITS = 4
ROUNDS = 5
BATCH_SECONDS = 2e-4


class Way(NamedTuple):
    kernel: str
    counts: Array
    cycles: float


def random_operands(chance: random.Random) -> tuple[Array, Array, Array]:
    while True:
        m, n, k = (int(5000 ** chance.random()) for _ in "mnk")
        if 8**3 <= m * n * k <= 400**3 and (min(m, n) <= SLIM or k <= SHALLOW):
            break
    dtype = chance.choice((np.float32, np.float64))
    a, b, c = (np.ones(shape, dtype, chance.choice("CF")) for shape in ((m, k), (k, n), (m, n)))
    return a, b, c


def ways_of(a: Array, b: Array, c: Array, hertz: float) -> Iterator[Way]:
    loops: list[tuple[tuple[int, str], Loop]] = []
    counts = {}
    for turn, operands in enumerate(((a, b, c), (b.T, a.T, c.T))):
        rows, columns = operands[2].shape
        if rows == 1 < columns:
            continue
        for kernel, own in kernel_counts(*operands).items():
            counts[turn, kernel] = own
            for strategy in ORDERS_OF_TILES if kernel == "tiles" else (kernel,):
                arrays = Operands(*(each[np.newaxis] for each in operands))
                loops.append(((turn, kernel), Loop(forced_request(strategy), arrays, (1.0, 0.0))))
    timer = Timer(batch_seconds=BATCH_SECONDS, rounds=ROUNDS, settle=lambda: None)
    timings = timer.measure([Task(loop) for _, loop in loops], ROUNDS)
    for key, own in counts.items():
        seconds = min(timing.best for (other, _), timing in zip(loops, timings) if other == key)
        yield Way(key[1], own, seconds * hertz)


def clock_rate() -> float:
    """From a chain of additions, which take a cycle each."""
    probe = InstructionProbe("integer_latency")
    [timing] = Timer().measure([Task(probe.run)], 15)
    return probe.instructions / timing.best


def fit(products: list[list[Way]]) -> dict[str, Array]:
    """By the relative error. A way that is far behind is left out while its estimate is too."""
    weights = {}
    for kernel, (_, size) in TABLE.items():
        own = [
            (x, min(y.cycles for y in ways))
            for ways in products
            for x in ways
            if x.kernel == kernel
        ]
        counts = np.array([way.counts[:size] for way, _ in own], float)
        cycles, best = np.array([(way.cycles, best) for way, best in own]).T
        far = FAR_BEHIND * best
        matters = cycles < far
        for _ in range(REFITS):
            weights[kernel] = nnls(counts[matters] / cycles[matters, None], np.ones(matters.sum()))[
                0
            ]
            matters |= counts @ weights[kernel] < far
    return weights


def losses(products: list[list[Way]], weights: dict[str, Array]) -> list[float]:
    """The time of the way that would be chosen, over the best."""

    def estimate(way: Way) -> float:
        own = weights[way.kernel]
        return float(own @ way.counts[: len(own)])

    return [min(ways, key=estimate).cycles / min(x.cycles for x in ways) for ways in products]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=int, nargs="?", default=3000)
    shapes = parser.parse_args().shapes
    chance, hertz, start = random.Random(0), clock_rate(), time.monotonic()
    products = [list(ways_of(*random_operands(chance), hertz)) for _ in range(shapes)]
    weights = fit(products[shapes // 4 :])
    print(f"{active_isa().name}, {hertz / 1e9:.2f} GHz, {time.monotonic() - start:.0f} s")
    for kernel, (name, _) in TABLE.items():
        listed = ", ".join(f"{each:.3g}" for each in weights[kernel])
        print(f"'{name}_costs': '[{listed}]',")
    unseen = losses(products[: shapes // 4], weights)
    print(
        f"On {len(unseen)} other shapes, its choice takes {statistics.geometric_mean(unseen):.3f}"
        f" times the best, and over 1.2 times on {sum(x > 1.2 for x in unseen)}."
    )


if __name__ == "__main__":
    main()
