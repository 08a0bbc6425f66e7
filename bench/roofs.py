"""The roofs of `objblas machine` against likwid-bench on the same work: python bench/roofs.py

Each side gives the best of several alternated runs, with its threads pinned.
Its `stream` is our triad and its `daxpy` our update; both sides leave write-allocate out.
"""

import argparse
import os
import re
import subprocess

from objblas.experiments.machine import measure_roofs
from objblas.measure.roofs.roof import roof_from
from objblas.measure.session import Session

os.environ.setdefault("OMP_PROC_BIND", "close")

from objblas.kernels.extension import unpinned
from objblas.measure.roofs.roof import Roof

KERNELS = {"read": "load", "copy": "copy", "triad": "stream", "update": "daxpy"}
SUFFIXES = {"avx512": "_avx512", "avx2": "_avx", "baseline": "_sse", "neon": ""}
SECONDS = 0.1  # for one run of likwid-bench


def likwid_rate(roof: Roof, machine: Session, ours: float) -> float:
    suffix = SUFFIXES[machine.host.isa]
    fused = "_fma" if "avx" in suffix and roof.pattern not in ("read", "copy") else ""
    if roof.dtype:
        test, size = f"peakflops{'_sp' * (roof.dtype == 'fp32')}", 16_000 * roof.threads
    else:
        test, size = (
            KERNELS[roof.pattern],
            machine.roofs.capacities.probe_sizes(roof.threads)[roof.level][-1],
        )
    passes = max(3, int(SECONDS * ours * 1e9 / size / (4 if roof.dtype else 1)))
    command = ["likwid-bench", "-t", test + suffix + fused, "-i", str(passes)]
    with unpinned():
        work = ["-W", f"N:{size // 1000}kB:{roof.threads}"]
        output = subprocess.run(command + work, capture_output=True, text=True, check=True).stdout
    return (
        float(re.findall(rf"{'MFlops' if roof.dtype else 'MByte'}/s:\s+([\d.]+)", output)[0]) / 1e3
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    ours: dict[Roof, float] = {}
    theirs: dict[Roof, float] = {}
    for _ in range(parser.parse_args().runs):
        machine = Session()
        for roof, rate in map(roof_from, measure_roofs(refresh=True)["roofs"]):
            ours[roof] = max(ours.get(roof, 0), rate)
        machine.timer.settle()
        for roof, rate in ours.items():
            theirs[roof] = max(theirs.get(roof, 0), likwid_rate(roof, machine, rate))
    print(f"{machine.host.cpu}\n{'roof':24} objblas   likwid  ratio")
    for roof, rate in ours.items():
        name = f"{roof.dtype or f'{roof.level.cpu_name} {roof.pattern}'} on {roof.threads}"
        print(f"{name:24}{rate:8.1f} {theirs[roof]:8.1f} {rate / theirs[roof]:6.2f}")
    ratios = sorted(ours[roof] / theirs[roof] for roof in ours)
    print(f"least {ratios[0]:.2f}, median {ratios[len(ratios) // 2]:.2f}, most {ratios[-1]:.2f}")


if __name__ == "__main__":
    main()
