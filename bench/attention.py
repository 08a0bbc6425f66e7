"""objblas.attention against PyTorch: python bench/attention.py (pip install torch==2.13.0)

Both are called from Python on the same memory, and both allocate their output. Our own large GEMM
and the DRAM read probe run in the same alternation.
"""

import argparse
import statistics
from contextlib import nullcontext
from functools import partial

from peers import mean_with_interval

# isort: split
import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

import objblas
from objblas.kernels.probes import Stream, stream_arena
from objblas.kernels.request import thread_count
from objblas.measure.timer import Task, Timer
from objblas.model.counts import attention_counts
from objblas.model.dtypes import dtype_name

# b, h, h_kv, s, s_kv, d, causal
PREFILL = [
    (max(1, 1024 // s), heads, heads, s, s, d, causal)
    for s, heads in ((128, 8), (512, 8), (2048, 4), (8192, 2))
    for d in (64, 80, 128)
    for causal in (False, True)
]
# The caches of keys and values are far larger than any L3.
DECODE = [
    (8, 32, 8, 1, 8192, 128, False),
    (16, 32, 8, 1, 8192, 64, False),
    (64, 32, 4, 1, 4096, 80, False),
    (1, 8, 1, 1, 524288, 128, False),
    (2, 32, 32, 1, 8192, 128, False),
]
GEMM_SIDE = 1536


def repeated(call: partial[object], pool: str) -> Task:
    return Task(lambda calls: [call() for _ in range(calls)], pool, nullcontext)


def race(case: tuple[int, ...], dtype: str, threads: int, yardstick: Task) -> list[float]:
    """Seconds: ours, PyTorch's and the yardstick's."""
    b, h, h_kv, s, s_kv, d, causal = case
    chance = np.random.default_rng(0)
    shapes = ((b, h, s, d), (b, h_kv, s_kv, d), (b, h_kv, s_kv, d))
    arrays = [chance.random(shape, dtype) - 0.5 for shape in shapes]
    ours = partial(objblas.attention, *arrays, causal=causal, threads=threads)
    tensors = map(torch.from_numpy, arrays)
    theirs = partial(scaled_dot_product_attention, *tensors, is_causal=causal, enable_gqa=h != h_kv)
    assert np.allclose(ours(), theirs().numpy(), atol=1e-5), case
    pools = ("own", "torch") if threads > 1 else ("openmp",) * 2
    tasks = [*map(repeated, (ours, theirs), pools), yardstick]
    samples = 5 if s * s_kv > 2e7 else 9
    return [timing.median for timing in Timer(rounds=samples).measure(tasks, samples)]


def run(dtype: str, threads: int) -> str:
    torch.set_num_threads(threads)
    square, pool = np.ones((GEMM_SIDE,) * 2, dtype), "own" if threads > 1 else "openmp"
    gemm = repeated(partial(objblas.gemm, square, square, square.copy(), threads=threads), pool)
    probe = Stream("read", 2**29, threads, stream_arena(2**29, threads), shared=True)
    setting = f"{dtype}, {threads} thread{'s' * (threads > 1)}"
    print(f"\n{setting:42} objblas  PyTorch  ratio  of GEMM or of the read roof")
    ratios, shares = {}, {}
    for case in PREFILL + DECODE:
        b, h, h_kv, s, s_kv, d, causal = case
        counts = attention_counts(
            b, h, s, d, dtype_name(dtype), s_kv=s_kv, h_kv=h_kv, causal=causal
        )
        work, yardstick, full, unit = (
            (counts.flops, gemm, 2 * GEMM_SIDE**3, "GFLOP/s")
            if s > 1
            else (counts.bytes, Task(probe.run), probe.bytes, "GB/s")
        )
        ours, theirs, measure = race(case, dtype, threads, yardstick)
        ratios[case], shares[case] = theirs / ours, work / ours / (full / measure)
        rates = (f"{work / seconds / 1e9:8.1f}" for seconds in (ours, theirs))
        figures = f"{ratios[case]:6.2f} {shares[case]:8.0%}"
        print(f"{case!s:34}{unit:>7}", *rates, figures, flush=True)
    grouped = [case for case in DECODE if case[1] != case[2]]
    return (
        f"| {setting} | {mean_with_interval([ratios[case] for case in PREFILL])}"
        f" | {min(ratios[case] for case in PREFILL):.2f}"
        f" | {statistics.geometric_mean([shares[case] for case in PREFILL]):.2f}"
        f" | {min(map(ratios.get, grouped)):.1f} to {max(map(ratios.get, grouped)):.1f}"
        f" | {min(map(shares.get, DECODE)):.0%} to {max(map(shares.get, DECODE)):.0%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", nargs="+", default=["float32"])
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, thread_count(None)}))
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()} kernels")
    lines = [run(dtype, threads) for dtype in options.dtype for threads in options.threads]
    print("\n| | prefill over PyTorch | its worst | over our GEMM", end="")
    print(" | grouped decoding over PyTorch | decoding, of the read roof |")
    print("|---" * 6 + "|", *lines, sep="\n")


if __name__ == "__main__":
    main()
