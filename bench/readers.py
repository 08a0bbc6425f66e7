"""The commands that read files, beside csv.DictReader on the same: python bench/readers.py [ROWS]

Every row has a configuration and figures of its own, which is the worst case. Each contestant is a
process, Python's start included, and the two take turns.
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

RUNS = 3
OURS = "import sys; from objblas.cli.main import main; sys.exit(main())"
PEER = """
import csv, sys
for name in sys.argv[1:]:
    for row in csv.DictReader(open(name, newline="")):
        pass
"""
APPEND = "import objblas, sys; objblas.save(objblas.Row(kernel='one more'), sys.argv[1])"
# What is run, and the files that DictReader gets.
JOBS = {
    "compare": (OURS, "compare old.csv new.csv", "old.csv new.csv"),
    "compare, JSON": (OURS, "compare old.json new.json", "old.csv new.csv"),
    "report": (OURS, "report old.csv", "old.csv"),
    "import, plain table": (OURS, "import plain.csv --preset h100 --dtype fp32", "plain.csv"),
    "import, ncu": (OURS, "import ncu.csv --preset h100", "ncu.csv"),
    "append a row to JSON": (APPEND, "copy.json", "old.csv"),
}


def write_inputs(folder: Path, count: int) -> None:
    import objblas
    from objblas.importers.nsight_counts import METRICS

    model, chance = objblas.load(Path(__file__).parents[1] / "results.csv")[0], random.random
    for name in ("old", "new"):
        rows = []
        for n in range(1, count + 1):
            seconds = 1e-3 + chance() / 1e4
            figures = {"seconds": seconds, "spread": chance() / 9, "error": chance()}
            figures |= {"gflops": 2e-9 * n / seconds, "gbs": 24e-9 * n / seconds}
            figures |= {"percent_of_roofline": 100 * chance(), "percent_of_level": 100 * chance()}
            sizes = {"n": n, "flops": 2 * n, "bytes": 24 * n, "working_set": 16 * n}
            rows.append(replace(model, shape={"n": n}, **sizes, **figures))
        for kind in ("csv", "json"):
            objblas.save(rows, folder / f"{name}.{kind}")
    shutil.copy(folder / "old.json", folder / "copy.json")
    lines = (f"kernel {n},{n + 1}e6,{n + 9}e3,{1e-3 + chance():.6f}\n" for n in range(count))
    (folder / "plain.csv").write_text("name,flops,bytes,seconds\n" + "".join(lines))
    units = ["ns", *["byte"] * 3, *["inst"] * 10]
    lines = (f"{n},kernel,{900 + n},4096,8192,16384,0{f',{64 + n}' * 9}\n" for n in range(count))
    head = f"ID,Kernel Name,{','.join(METRICS)}\n,,{','.join(units)}\n"
    (folder / "ncu.csv").write_text(head + "".join(lines))


def cost(code: str, words: str, folder: str) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-c", code, *words.split()], cwd=folder, **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    if len(sys.argv) == 3:  # in a process of its own, or the children would inherit its peak memory
        write_inputs(Path(sys.argv[2]), int(sys.argv[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, __file__, *(sys.argv[1:] or ["100000"]), folder], check=True
        )
        print("| job | time | DictReader | ratio | memory |\n|---|---|---|---|---|")
        for name, (code, words, files) in JOBS.items():
            runs = [(*cost(code, words, folder), cost(PEER, files, folder)[0]) for _ in range(RUNS)]
            ours, memory, peer = map(statistics.median, zip(*runs))
            figures = f"{ours:.1f} s | {peer:.2f} s | {ours / peer:.1f} | {memory:.0f} MB"
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
