"""Does every loop get its own row, name, line and trips?

    python bench/loop_names.py [FIRST_SEED [SEEDS]]

It profiles random nests from gcc, gfortran and clang, at -O2 and -O3, with and without OpenMP.
"""

import itertools
import logging
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from nests import TrueLoop, random_program
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.record.command import record_command
from objblas.results.row import Row

COMPILERS = ("gcc", "gfortran", "clang")
_TOLERANCE = 0.05  # of the trips


def verdicts(seed: int, compiler: str, flags: list[str], folder: Path) -> Iterator[tuple[str, str]]:
    """For each loop: right, right with no trips, wrong trips, missing, doubled or invented."""
    is_fortran = compiler == "gfortran"
    text, loops = random_program(seed, is_fortran, "-fopenmp" in flags)
    source = folder / ("nests.f90" if is_fortran else "nests.c")
    source.write_text(text)
    flags = [*flags, "-ffree-line-length-none"] if is_fortran else flags
    subprocess.run([compiler, "-g", *flags, source, "-o", "nests"], cwd=folder, check=True)
    recorded = record_command([str(folder / "nests")], threads=1)
    assert recorded
    rows = defaultdict[tuple[str, str], list[Row]](list)
    for row in profile_of(recorded.recording).loops(10**6):
        if row.kernel.startswith(("kernel", "helper")):
            rows[row.kernel, (row.location or "").rpartition(":")[2]].append(row)
    for loop in loops:
        own = rows.pop((loop.function, str(loop.line)), [])
        if own or not loop.may_vanish:
            yield _verdict(loop, own), f"{loop}: {[row.trips for row in own]}"
    yield from (("invented", str(place)) for place in rows)


def _verdict(loop: TrueLoop, rows: list[Row]) -> str:
    if len(rows) != 1:
        return "doubled" if rows else "missing"
    if not rows[0].trips:
        return "right with no trips"
    return "right" if abs(rows[0].trips / loop.trips - 1) <= _TOLERANCE else "wrong trips"


def main(first_seed: str = "0", seeds: str = "3") -> None:
    logging.disable()
    print("| build | loops | right | of those, with trips | wrong trips |\n|---|---|---|---|---|")
    for compiler, level, openmp in itertools.product(COMPILERS, ("-O2", "-O3"), ("", "-fopenmp")):
        flags = [level, *openmp.split()]
        found = Counter[str]()
        for seed in range(int(first_seed), int(first_seed) + int(seeds)):
            with tempfile.TemporaryDirectory() as folder:
                for verdict, facts in verdicts(seed, compiler, flags, Path(folder)):
                    found[verdict] += 1
                    if not verdict.startswith("right"):
                        print(compiler, *flags, seed, verdict, facts, file=sys.stderr)
        right = found["right"] + found["right with no trips"]
        print(
            f"| {compiler} {' '.join(flags)} | {found.total()} | {right / found.total():.0%}"
            f" | {found['right'] / right:.0%} | {found['wrong trips']} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
