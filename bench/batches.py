"""Batches of products against numpy.matmul and torch.bmm: python bench/batches.py

All are called from Python on the same memory, with the output given. A batch that is near has
operands of 1 MB together, and one that is far 64 MB.
"""

import argparse
from functools import partial

from peers import mean_with_interval, python_task

# isort: split
import numpy as np
import torch
from threadpoolctl import threadpool_limits

import objblas
from objblas.kernels.request import thread_count
from objblas.measure.timer import Task, Timer

SIDES = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
BYTES = {"near": 2**20, "far": 2**26}


def race(side: int, size: int, dtype: str, threads: int) -> tuple[float, float, float]:
    """Our GFLOP/s, and our rate over NumPy's and over PyTorch's."""
    count = size // (3 * side**2 * np.dtype(dtype).itemsize)
    a, b, c = (np.random.default_rng(seed).random((count, side, side), dtype) for seed in range(3))
    left, right, output = map(torch.from_numpy, (a, b, c))
    calls = {
        "own": partial(objblas.gemm, a, b, out=c, threads=threads),
        "numpy": partial(np.matmul, a, b, out=c),
        "torch": partial(torch.bmm, left, right, out=output),
    }
    assert np.allclose(calls["own"](), a @ b, rtol=1e-4)
    tasks = [
        Task(python_task(call, None, threads).run, pool if threads > 1 else "openmp")
        for pool, call in calls.items()
    ]
    ours, numpys, torchs = (timing.median for timing in Timer(rounds=5).measure(tasks, 15))
    return 2e-9 * count * side**3 / ours, numpys / ours, torchs / ours


def run(dtype: str, threads: int, sides: list[int]) -> str:
    setting, results = f"{dtype}, {threads} thread{'s' * (threads > 1)}", []
    print(f"\n{setting}: GFLOP/s, over NumPy and over PyTorch; {', then '.join(BYTES)}")
    torch.set_num_threads(threads)
    with threadpool_limits(threads):
        for side in sides:
            results += [race(side, size, dtype, threads) for size in BYTES.values()]
            cells = ("{:10.1f} {:5.2f} {:5.2f}".format(*own) for own in results[-len(BYTES) :])
            print(f"{side:4}", *cells, flush=True)
    _, *ratios = zip(*results)
    return f"| {setting} |" + "".join(f" {mean_with_interval(x)} | {min(x):.2f} |" for x in ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", nargs="+", type=int, default=SIDES)
    parser.add_argument("--dtype", nargs="+", default=["float64", "float32"])
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, thread_count(None)}))
    options = parser.parse_args()
    lines = [run(x, threads, options.side) for x in options.dtype for threads in options.threads]
    print("\n| | over NumPy | its worst | over PyTorch | its worst |")
    print("|---" * 5 + "|", *lines, sep="\n")


if __name__ == "__main__":
    main()
