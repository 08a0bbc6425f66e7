"""What the tensor-core models cost, beside plain products: python bench/tcec.py"""

import tracemalloc
from functools import partial

from peers import python_task

# isort: split
import numpy as np

from objblas import gemm
from objblas.measure.timer import Task, Timer
from objblas.tcec import matmul, ozaki
from objblas.tcec.slicing import SlicedProduct

SIZE = 1024
METHODS = [{"arch": "a100"}, {"arch": "a100", "dtype": "tf32"}, {"arch": "v100"}, {"arch": "h100"}]
METHODS += [{"arch": "a100", "dtype": "bf16"}]


def sliced() -> None:
    """Against the slices' products alone."""
    a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, SIZE, SIZE))
    slices = SlicedProduct(a, b).slices_needed()
    products = slices * (slices + 1) // 2
    calls = (
        lambda: [gemm(a, b, c) for _ in range(products)],
        partial(ozaki, a, b, slices),
        partial(ozaki, a, b),
    )
    timings = Timer(rounds=7).measure([python_task(call, None, 1) for call in calls], 7)
    gemms, given, chosen = (timing.median for timing in timings)
    print(f"ozaki, {slices} slices: {given / gemms:.2f} times its {products} GEMMs' {gemms:.2f} s")
    print(f"and {chosen / gemms:.2f} times if it has to choose the slices")


def main() -> None:
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, SIZE, SIZE)).astype(np.float32)
    tasks = [Task(python_task(partial(np.matmul, a, b), None, 1).run, "numpy")]
    tasks += [python_task(partial(matmul, a, b, **method), None, 1) for method in METHODS]
    numpy, *ours = (timing.median for timing in Timer(rounds=7).measure(tasks, 7))
    print(f"NumPy float32, {SIZE}^3: {1e3 * numpy:.1f} ms")
    for method, seconds in zip(METHODS, ours):
        print(f"{' '.join(method.values()):10} {seconds:.2f} s, {seconds / numpy:.0f} times NumPy")
    tracemalloc.start()
    matmul(a, b)
    print(f"peak workspace: {tracemalloc.get_traced_memory()[1] / a.nbytes:.1f} times one operand")
    sliced()


if __name__ == "__main__":
    main()
