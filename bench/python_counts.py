"""Python code's counts against hand counts, and how long they take: python bench/python_counts.py

It needs numba and PyTorch. Run it twice, so that the roofs are cached.
"""

import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import objblas

SCRIPT = """
import numpy as np
def products(a):
    for _ in range(40): a @ a
def smooth(u):
    for _ in range(100):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
def weights(u):
    for _ in range(50): np.sort(np.exp(-u), axis=1).sum()
def small(x):
    for _ in range(300_000): x.dot(x)
a = np.random.default_rng(0).random((1000, 1000))
products(a); smooth(a); weights(a); small(np.ones(4))
"""


def cases():
    """Each one's name, a call, and its flops by hand. Libraries are loaded as they are needed."""
    a, x = np.ones((900, 900)), np.ones(3_000_000)
    yield "NumPy's product, 900^3", lambda: a @ a, 2 * 900**3
    yield "a chain of five ufuncs", lambda: (x * x + x) / x - 2 * x, 5 * x.size

    import numba

    @numba.njit(parallel=True)
    def smooth(u, v):
        for i in numba.prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = 0.25 * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1])

    out = a.copy()
    yield "a parallel stencil in numba", lambda: smooth(a, out), 4 * 898**2

    import torch

    torch.set_grad_enabled(False)
    tokens, width, hidden = 256, 512, 2048
    layer = torch.nn.TransformerEncoderLayer(width, 8, hidden, batch_first=True).eval()
    inputs = torch.randn(1, tokens, width)
    products = 2 * tokens * (4 * width**2 + 2 * width * hidden) + 4 * tokens**2 * width
    yield "a transformer layer; by hand, its products alone", lambda: layer(inputs), products
    convolution, images = torch.nn.Conv2d(64, 64, 3), torch.randn(4, 64, 58, 58)
    yield "a convolution in oneDNN", lambda: convolution(images), 2 * 4 * 64 * 64 * 9 * 56**2


def seconds_of(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=Path(command[-1]).parent)
    return time.perf_counter() - start


def main():
    logging.disable()
    print(
        "| call | its time | counted flops over hand count | `benchmark` takes |\n|---|---|---|---|"
    )
    for name, call, flops in cases():
        start = time.perf_counter()
        row = objblas.benchmark(call)
        took = time.perf_counter() - start
        print(f"| {name} | {1e3 * row.seconds:.1f} ms | {row.flops / flops:.3f} | {took:.1f} s |")
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "job.py")).write_text(SCRIPT)
        alone = seconds_of(sys.executable, script)
        profiled = seconds_of(
            sys.executable, "-m", "objblas", "profile", "--", sys.executable, script
        )
    print(f"\nA NumPy script of {alone:.1f} s is profiled in {profiled:.1f} s.")


if __name__ == "__main__":
    main()
