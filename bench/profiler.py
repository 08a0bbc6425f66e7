"""`objblas profile` against programs whose counts are known: python bench/profiler.py

Each program prints its own counts and timers, which the profile of that same run is held to.
"""

import logging
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from objblas.measure.timer import Task, Timer
from objblas.profiler import profiling
from objblas.profiler.launch.program import ExitStatus, running
from objblas.profiler.record.sampling import sample

EXAMPLES = Path(__file__).parents[1] / "examples"
VECTORS = ["-march=x86-64-v3"] * (platform.machine() == "x86_64")
MATMUL = """
import time, numpy as np
a = np.ones((1000, 1000)); c = np.ones_like(a); start = time.perf_counter()
for _ in range(6): np.matmul(a, a, out=c)
print("matmul", 12e9, 0, time.perf_counter() - start)
"""


def profiled(*command: str, **options: object) -> tuple[profiling.ProgramProfile, list[list[str]]]:
    with tempfile.TemporaryFile("w+") as output:
        found = profiling.profile(command, output=output, **options)
        assert found and not found.failure
        output.seek(0)
        return found, [line.split() for line in output]


def show_ratios(rows: list, name: str, *known: str) -> None:
    measured = (sum(getattr(row, x) or 0 for row in rows) for x in ("flops", "bytes", "seconds"))
    ratios = (f"{x / float(y):.3f}" if float(y) else "" for x, y in zip(measured, known))
    print(f"| {name}", *ratios, f"{float(known[-1]):.2f} s |", sep=" | ", flush=True)


def sampling_cost(command: list[str], turns: int = 61) -> str:
    quiet, elapsed = {"output": subprocess.DEVNULL}, [0.0]

    def task(run: Callable[[], ExitStatus]) -> Task:
        return Task(lambda _: elapsed.append(elapsed[-1] + run().seconds))

    with running() as runner:
        runs = (
            lambda: runner.run(command, {}, **quiet),
            lambda: sample(runner, command, {}, str, **quiet).ending,
        )
        timer = Timer(batch_seconds=0, rounds=turns, clock=lambda: elapsed[-1])
        plain, sampled = (timing.median for timing in timer.measure(list(map(task, runs)), turns))
    return f"sampling costs {sampled / plain - 1:+.1%} on a run of {plain:.2f} s"


def timing_the_runs() -> list[float]:
    """Records the end of each counting run, after which all is our own analysis."""
    ends, run = [], profiling.run_callgrind

    def timed(*arguments: object) -> object:
        found = run(*arguments)
        ends.append(time.perf_counter())
        return found

    profiling.run_callgrind = timed
    return ends


def main() -> None:
    logging.disable()
    os.chdir(tempfile.mkdtemp())
    subprocess.run(
        ["gcc", "-O3", "-g", "-fopenmp", *VECTORS, EXAMPLES / "known_counts.c", "-o", "known"],
        check=True,
    )
    subprocess.run(
        ["gfortran", "-O2", "-g", "-fno-inline", EXAMPLES / "solver.f90", "-o", "solver"],
        check=True,
    )
    faster = ["-O3", "-fopenmp", *VECTORS, "-fno-inline", EXAMPLES / "solver.f90", "-o", "fast"]
    subprocess.run(["gfortran", *faster], check=True)
    ends = timing_the_runs()

    print("| kernel | flops | DRAM bytes | time | own timer |\n|---|---|---|---|---|")
    found, lines = profiled("./known", "10")
    for name, *known in lines:
        show_ratios([row for row in found.rows if row.kernel == name], name, *known)
    found, [(_, *known)] = profiled(sys.executable, "-c", MATMUL, threads=1)
    analysis = time.perf_counter() - ends[-1]
    blas = [row for row in found.rows if any(x in row.kernel for x in ("gemm", "openblas"))]
    show_ratios(blas, "NumPy's matmul", *known)
    print(f"\nanalysis after Python and NumPy: {analysis:.1f} s")
    print(sampling_cost(["./known", "2"]))

    print(sampling_cost(["./solver"]))

    for program, roofs in (("solver", "cached"), ("solver", "measured"), ("fast", "measured")):
        start = time.perf_counter()
        command = [sys.executable, "-m", "objblas", "profile", *["--refresh"] * (roofs != "cached")]
        said = subprocess.run(
            [*command, f"./{program}"], capture_output=True, text=True, check=True
        ).stdout
        native = said.split(f"{program}: ")[1].splitlines()[0]
        print(f"{program}, {native}, roofs {roofs}: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
