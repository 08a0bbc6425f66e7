"""What `objblas profile` costs, and how right it is: python bench/profiler.py PART [PROGRAM ...]

known    programs whose counts are known, against their own counts and timers
real     real programs: the counted run's slowdown, memory and answers
cost     real programs: the whole command, and its printed estimate. A PROGRAM may be a command
stacks   real programs: the samples whose stacks are whole, and what sampling costs
oracle   the same at a small size, with each function's flops against Valgrind's
"""

import logging
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

from objblas.host.topology import read_topology
from objblas.launch.runner import Run, running
from objblas.profiler.analyse.work import CountedWork
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.record.command import record_command
from objblas.profiler.record.counted_run import CountingError
from objblas.profiler.record.sampling import sample
from objblas.profiler.recording.contents import ROOT as STACK_ROOT
from objblas.profiler.recording.contents import Recording
from objblas.profiler.recording.files import load_recording
from real_programs import RealProgram, real_programs

ROOT = Path(__file__).parents[1]
ROUNDS = int(os.getenv("ROUNDS", "3"))
# Valgrind has no AVX-512, so for the oracle each library is held to the kernels that it would pick.
WITHOUT_AVX512 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_CBWR": "COMPATIBLE",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
}


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def recorded(*command: str, **options: Any) -> Recording:
    recording, failure = record_command(command, **options)
    if failure:
        raise failure
    return recording


def with_output(*command: str) -> tuple[dict[str, Any], list[list[str]]]:
    rows = profile_of(recorded("sh", "-c", f"exec {shlex.join(command)} > output"), 99).rows
    lines = Path("output").read_text().splitlines()
    return {row.kernel: row for row in rows}, [line.split() for line in lines]


def known() -> None:
    flags = ["-O3", "-g", "-fopenmp", "-march=native"]
    subprocess.run(["gcc", *flags, ROOT / "examples/known_counts.c", "-o", "known"], check=True)
    rows, lines = with_output("./known", "20")
    show("kernel", "flops", "DRAM bytes", "time", "own timer")
    for name, *own in lines:
        found = (rows[name].flops, rows[name].bytes, rows[name].seconds)
        ratios = (f"{x / float(y):.3f}" if float(y) else "" for x, y in zip(found, own))
        show(name, *ratios, f"{float(own[-1]):.2f} s")

    source = ROOT / "test/profiler/subjects/traffic.c"
    subprocess.run(["gcc", "-O1", "-pthread", source, "-o", "traffic"], check=True)
    rows, lines = with_output("./traffic", *(str(read_topology().sizes(n)[0]) for n in (1, 2, 3)))
    show("kernel", "flops", "L1", "L2", "L3", "DRAM")
    for name, *own in lines:
        found = (
            getattr(rows[name], x) for x in ("flops", "bytes_l1", "bytes_l2", "bytes_llc", "bytes")
        )
        show(name, *(f"{x / int(y):.3f}" if int(y) else "" for x, y in zip(found, own)))

    subprocess.run(
        ["gfortran", "-O2", "-g", ROOT / "examples/solver.f90", "-o", "solver"], check=True
    )
    cost, seconds = sampling_cost(["./solver"])
    print(f"sampling costs {cost:+.1%} on a run of {seconds:.2f} s")
    start = time.perf_counter()
    profile_of(recording := recorded("./solver"))
    ours = time.perf_counter() - start - recording.timed.seconds - recording.counted.seconds
    print(f"planning and analysis of the solver: {ours:.1f} s")


def sampling_cost(command: list[str], turns: int = 41) -> tuple[float, float]:
    """With the plain run's seconds."""
    plain, sampled = [], []
    with running() as runner:
        run = Run(command, streams=runner.hidden_streams())
        for _ in range(turns):
            plain.append(runner.run(run).seconds)
            sampled.append(sample(runner, run).seconds)
    return statistics.median(sampled) / statistics.median(plain) - 1, statistics.median(plain)


def logged(program: RealProgram) -> list[str]:
    """Each run leaves its output and its peak memory in files that are named for it."""
    run = '$(test -n "$OBJBLAS_COUNTS" && echo counted || echo plain)'
    inner = f"sh -c {shlex.quote(program.command)}"
    return ["sh", "-c", f"env time -f %M -o {run}.kB {inner} > {run}.out 2>&1"]


def answers(program: RealProgram, run: str) -> list[str]:
    lines = Path(f"{run}.out").read_text(errors="replace").splitlines()
    return [line for line in lines if re.search(program.answer, line)]


def real(programs: list[RealProgram]) -> None:
    show(
        "program",
        "native",
        "counted",
        "more memory",
        "our own time",
        "time counted",
        "samples a second",
        "answers",
    )
    slowdowns = []
    for program in programs:
        program.prepare()
        plain, counted, ours, same = [], [], [], True
        for _ in range(ROUNDS):
            start = time.perf_counter()
            found = profile_of(recording := recorded(*logged(program), in_place=True))
            counted.append(recording.counted.seconds)
            ours.append(time.perf_counter() - start - recording.timed.seconds - counted[-1])
            with running() as runner:
                plain.append(runner.run(Run(logged(program))).seconds)
            same &= answers(program, "counted") == answers(program, "plain") != []
        more = int(Path("counted.kB").read_text()) - int(Path("plain.kB").read_text())
        cpu = recording.samples.cpu_microseconds
        slowdowns.append(statistics.median(counted) / statistics.median(plain))
        show(
            *(program.name, f"{statistics.median(plain):.1f} s", f"{slowdowns[-1]:.1f}x"),
            *(f"{more / 1000:.0f} MB", f"{statistics.median(ours):.1f} s"),
            *(f"{found.counted_share:.1%}", f"{1e6 * len(cpu) / sum(cpu):.0f}"),
            "equal" if same else "DIFFERENT",
        )
    print(
        f"geometric mean {statistics.geometric_mean(slowdowns):.2f}x, worst {max(slowdowns):.1f}x"
    )


def cost(programs: list[RealProgram]) -> None:
    show("program", "plain run", "whole command", "of that, the counted run", "estimate over truth")
    ratios = []
    for program in programs:
        program.prepare()
        command = ["sh", "-c", f"exec >/dev/null 2>&1; {program.command}"]
        turns = [_one_command(command) for _ in range(ROUNDS)]
        plain, whole, counted, estimate = map(statistics.median, zip(*turns))
        ratios.append(whole / plain)
        show(
            *(program.name, f"{plain:.1f} s", f"{ratios[-1]:.1f}x"),
            *(f"{counted / plain:.1f}x", f"{estimate:.2f}"),
        )
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {max(ratios):.1f}x")


def _one_command(command: list[str]) -> tuple[float, float, float, float]:
    """Seconds of a plain run, the whole command and the counted run; the estimate's ratio."""
    start = time.perf_counter()
    subprocess.run(command, check=True)
    plain = time.perf_counter() - start
    words = [sys.executable, "-m", "objblas", "profile", "--overwrite", "--record", "job.json"]
    start = time.perf_counter()
    with subprocess.Popen(
        [*words, "--", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as profiling:
        said = [(time.perf_counter(), line) for line in profiling.stderr]
    whole = time.perf_counter() - start
    [(announced, line), (ended, _)] = next(x for x in pairwise(said) if "will take" in x[0][1])
    estimate = float(re.search(r"about (\d+) s", line)[1])
    return plain, whole, load_recording("job.json").counted.seconds, estimate / (ended - announced)


def stacks(programs: list[RealProgram]) -> None:
    show("program", "samples", "that reach the root", "sampling adds")
    for program in programs:
        program.prepare()
        command = ["sh", "-c", f"exec >/dev/null 2>&1; {program.command}"]
        samples = recorded(*command, counter="none").samples
        firsts = ([site, *samples.callers_of(site)][-1] for site in samples.sites)
        is_whole = [first.caller == STACK_ROOT for first in firsts]
        whole = statistics.mean(is_whole[site] for site in samples.site)
        cost, _ = sampling_cost(command, int(os.getenv("TURNS", "7")))
        show(program.name, len(samples.site), f"{whole:.1%}", f"{cost:+.1%}")


def flops_by_function(recording: Recording) -> Counter[tuple[str, object]]:
    found = Counter()
    for function in recording.functions:
        work, file = CountedWork(), recording.files[function.file]
        work.add(file.machine, function, function.executed)
        found[file.name, function.symbol or function.start] += work.flops.total()
    return +found


def oracle(programs: list[RealProgram]) -> None:
    os.environ |= WITHOUT_AVX512
    show("program", "functions with flops", "equal", "flops in those", "largest difference")
    for program in programs:
        program.prepare()
        try:
            native, valgrind = (
                flops_by_function(
                    recorded("sh", "-c", program.command, counter=counter, output_to_errors=True)
                )
                for counter in ("native", "valgrind")
            )
        except CountingError as error:
            show(program.name, error)
            continue
        equal = [key for key in native if native[key] == valgrind[key]]
        worst = max(native, key=lambda key: abs(native[key] - valgrind[key]))
        difference = f"{worst}: {native[worst]} and {valgrind[worst]}"
        share = sum(native[key] for key in equal) / native.total()
        show(program.name, len(native), len(equal), f"{share:.2%}", difference if share < 1 else "")


def main(part: str = "real", *names: str) -> None:
    logging.disable()
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    os.chdir(tempfile.mkdtemp())
    if part == "known":
        known()
        return
    programs = real_programs(1 if part == "oracle" else 10)
    commands = (name for name in names if name.startswith("/"))
    programs += [RealProgram(command, "true", command, "") for command in commands]
    programs = [x for x in programs if (not names or x.name in names) and x.is_installed()]
    {"real": real, "cost": cost, "stacks": stacks, "oracle": oracle}[part](programs)


if __name__ == "__main__":
    main(*sys.argv[1:])
