"""objblas.gemm against OpenBLAS, BLIS, MKL and LIBXSMM: python bench/gemm.py [--plot FILE]

Everything is called from Python with the output given. The peers go through the same extension,
but skip our Python wrapper, and get GEMV for one row or column. OpenBLAS runs twice, to show how
far apart two identical contestants land.
"""

import argparse
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from peers import installed_peers, installed_xsmm, mean_with_interval, python_task

# isort: split
import numpy as np

from objblas import gemm
from objblas.base.arrays import Array
from objblas.base.quantities import parse_sizes
from objblas.kernels.blas import Blas
from objblas.kernels.gemm import KERNEL
from objblas.kernels.probes import Peak
from objblas.kernels.request import thread_count
from objblas.kernels.shortcuts import shortcut
from objblas.measure.timer import Task, Timer
from objblas.model.dtypes import dtype_name

# MxNxK, then the memory order of A, B and C. A transposed C-ordered array is an F-ordered one.
CASES = """
64:CCC 97:CCC 128:CCC 128:FFC 256:FFF 509:CCC 509:FCC 509:CFC 509:FFC 1024:CCC 1031:FFF 2048:CCC
4096:CCC 8x3000x3000:CCC 3000x8x3000:CCC 3000x3000x8:CCC 16x2048x2048:CFC 2048x16x2048:FCC
32x4096x2048:FFF 4096x32x2048:FFF 2048x2048x32:FFF 64x3000x3000:CCC 3000x64x3000:CCC
3000x3000x64:CFC 32x32x20000:CCC 2000x17x2000:FFF 4000x1x4000:CCC 1x4000x4000:CCC
""".split()  # noqa: SIM905
# Shapes that suit a register tile badly: small, a short k, a side that fills no vector, a tiny C.
CASES += """
72:FFF 88:CCC 64x4096x64:FFF 100000x8x8:FFF 100000x8x8:CCC 2000x2000x1:FFF 2000x16x2000:CCC
2000x4x2000:CCC 4x2000x2000:CCC 2000x12x2000:CCC 12x2000x2000:CCC 8x8x8000:CFC 24x24x8000:CFC
200x1x200:CCC 200x1x200:FFF
""".split()  # noqa: SIM905

LARGEST_FOR_XSMM = 64**3  # its own default


@dataclass(frozen=True)
class Race:
    case: str
    ours: float  # GFLOP/s
    peers: dict[str, float]
    twin: float  # OpenBLAS again
    peak: float

    @property
    def ratio(self) -> float:
        return self.ours / max(self.peers.values())


def random_cases(count: int) -> list[str]:
    """Drawn afresh. Each side is from 1 to 5,000, evenly in its logarithm, with any layout."""
    cases: list[str] = []
    while len(cases) < count:
        m, n, k = (int(5000 ** random.random()) for _ in "mnk")
        if 16**3 <= m * n * k <= 1000**3:
            cases.append(f"{m}x{n}x{k}:{''.join(random.choices('CF', k=3))}")
    return cases


def peer_call(peer: Blas, threads: int, a: Array, b: Array, c: Array) -> Callable[[], object]:
    call = shortcut(KERNEL.request("blas", threads, blas=peer), "mk kn mn")
    return lambda: call(1.0, 0.0, a, b, c)


def suits_xsmm(a: Array, b: Array, c: Array) -> bool:
    """Whether it makes code of its own. Its left operand must have contiguous columns."""
    (m, k), n = a.shape, b.shape[1]
    is_turned = m == 1 or (n > 1 and not c.flags.f_contiguous)
    left = b.T if is_turned else a
    return left.flags.f_contiguous and m * n * k <= LARGEST_FOR_XSMM


def race(case: str, dtype: str, threads: int, peers: dict[str, Blas]) -> Race:
    size, orders = case.split(":")
    m, n, k = parse_sizes(size, "mnk")
    chance = np.random.default_rng(0)
    a, b, c = (
        np.asarray(chance.uniform(-1, 1, shape), dtype, order)
        for shape, order in zip(((m, k), (k, n), (m, n)), orders)
    )
    if not suits_xsmm(a, b, c):
        peers = {name: peer for name, peer in peers.items() if name != "LIBXSMM"}
    rivals = [*peers.values(), peers["OpenBLAS"]]
    calls = [lambda: gemm(a, b, c, threads=threads)]
    calls += [peer_call(peer, threads, a, b, c) for peer in rivals]
    probe = chance.uniform(-1, 1, n)
    expected = a.astype(float) @ (b.astype(float) @ probe)
    # A short result may cancel to nearly nothing, so the error is held to its usual size.
    usual = np.linalg.norm(a) * np.linalg.norm(b.astype(float) @ probe) / np.sqrt(k)
    tasks = [python_task(call, peer, threads) for call, peer in zip(calls, [None, *rivals])]
    for task in tasks:
        c.fill(np.nan)
        with task.setting():
            task.run(1)
        assert np.linalg.norm(c @ probe - expected) < 1e-4 * usual, case

    peak = Peak(dtype_name(dtype), threads)
    samples = 3 if m * n * k > 2e10 else 7 if m * n * k > 2e9 else 21
    *timings, roof = Timer(rounds=7).measure([*tasks, Task(peak.run)], samples)
    ours, *others, twin = (2e-9 * m * n * k / timing.median for timing in timings)
    return Race(case, ours, dict(zip(peers, others)), twin, 1e-9 * peak.flops / roof.best)


def summary(races: list[Race]) -> str:
    worst = min(races, key=lambda race: race.ratio)
    noise = sorted(race.twin / race.peers["OpenBLAS"] for race in races)
    large = [race for race in races if race.case.split(":")[0] in ("1024", "1031", "2048", "4096")]
    squares = of_peak = "-"
    if large:
        squares = f"{statistics.geometric_mean([race.ratio for race in large]):.2f}"
        ours = statistics.median([race.ours / race.peak for race in large])
        best = statistics.median([race.ours / race.ratio / race.peak for race in large])
        of_peak = f"{ours:.0%}, {best:.0%}"
    return (
        f"{mean_with_interval([race.ratio for race in races])}"
        f" | {mean_with_interval([race.ours / race.peers['OpenBLAS'] for race in races])}"
        f" | {squares} | {sum(race.ratio < 0.95 for race in races)} of {len(races)}"
        f" | {worst.ratio:.2f} ({worst.case}) | {noise[0]:.2f} to {noise[-1]:.2f} | {of_peak}"
    )


def draw(results: dict[str, list[Race]], path: str) -> None:
    from objblas.report.charts.style import COLOURS, MARKERS, new_figure, save_figure

    figure = new_figure(7.5, 10)
    axes = figure.subplots()
    for index, (setting, races) in enumerate(results.items()):
        style = {"color": COLOURS[index], "marker": MARKERS[index], "linestyle": ""}
        axes.plot([r.ratio for r in races], [r.case for r in races], label=setting, **style)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set(xlabel="objblas.gemm over the fastest peer (right of the line is faster)")
    axes.legend()
    save_figure(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", default=CASES, help="such as 300x200x100:CFC")
    parser.add_argument("--random", type=int, metavar="N", help="so many random cases instead")
    parser.add_argument("--dtype", nargs="+", default=["float64", "float32"])
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, thread_count(None)}))
    parser.add_argument("--plot")
    options = parser.parse_args()
    peers, results = installed_peers(), {}
    if xsmm := installed_xsmm():
        peers[xsmm.name] = xsmm
    for dtype in options.dtype:
        for threads in options.threads:
            setting = f"{dtype}, {threads} thread{'s' * (threads > 1)}"
            print(f"\n{setting:20} objblas", *(f"{name:>8}" for name in peers), " ratio  of peak")
            results[setting] = []
            for case in random_cases(options.random) if options.random else options.case:
                result = race(case, dtype, threads, peers)
                results[setting].append(result)
                rates = (
                    f"{x:8.1f}" for x in (result.ours, *(result.peers.get(x, 0) for x in peers))
                )
                share = result.ours / result.peak
                print(f"{case:19}", *rates, f"{result.ratio:6.2f} {share:8.0%}", flush=True)
    print("\n| | over the fastest peer | over OpenBLAS | squares from 1024 | under 0.95", end="")
    print(" | worst shape | OpenBLAS over itself | of FMA peak from 1024: ours, best peer |")
    print("|---" * 8 + "|")
    for setting, races in results.items():
        print(f"| {setting} | {summary(races)} |")
    if options.plot:
        draw(results, options.plot)


if __name__ == "__main__":
    main()
