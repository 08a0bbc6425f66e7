"""The traffic that `perf gemm` predicts, against cachegrind's misses: python bench/traffic.py

cachegrind simulates an L1 and one further cache, here given an L2's size. Each case runs with one
call and with two, and the difference is one call's misses without Python's.
"""

import re
import subprocess
import sys
import tempfile

from objblas.kernels.gemm import KERNEL

LINE, CACHE = 64, 512 * 1024
CASES = [
    (520, "tiled", (32, 32, 32)),
    (520, "tiled", (64, 256, 64)),
    (520, "tiled", (128, 128, 128)),
    (520, "tiled", (520, 520, 520)),
    (512, "tiled", (64, 256, 64)),
    (520, "packed", (520, 96, 260)),
    (520, "packed", (520, 32, 64)),
    (520, "packed", (520, 520, 520)),
]
PROGRAM = """
import numpy as np, objblas
a, b, c = np.ones((3, {n}, {n}))
for _ in range({calls}):
    objblas.gemm(a, b, c, variant="{variant}", tiles={tiles}, threads=1)
"""


def misses(**case: object) -> int:
    caches = [f"--D1=32768,8,{LINE}", f"--I1=32768,8,{LINE}", f"--LL={CACHE},8,{LINE}"]
    with tempfile.NamedTemporaryFile() as counts:
        tool = ["--tool=cachegrind", "--cache-sim=yes", f"--cachegrind-out-file={counts.name}"]
        settled = ["env", "PYTHONHASHSEED=0", "OPENBLAS_NUM_THREADS=1"]
        command = [
            *settled,
            "valgrind",
            *tool,
            *caches,
            sys.executable,
            "-c",
            PROGRAM.format(**case),
        ]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return int(re.findall(r"LLd misses:\s+([\d,]+)", said)[0].replace(",", ""))


def main() -> None:
    print("| size | variant | tiles | predicted MB | cachegrind MB | ratio |\n" + "|---" * 6 + "|")
    for n, variant, tiles in CASES:
        predicted = KERNEL.traffic(KERNEL.shapes_from(n)[0], 8, variant, tiles).beyond(CACHE) / 1e6
        once, twice = (misses(n=n, variant=variant, tiles=tiles, calls=calls) for calls in (1, 2))
        found, name = (twice - once) * LINE / 1e6, "x".join(map(str, tiles))
        figures = f"{predicted:.1f} | {found:.1f} | {predicted / found:.2f}"
        print(f"| {n} | {variant} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
