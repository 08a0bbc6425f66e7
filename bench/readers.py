"""Time and memory of the commands that read files, at two sizes: python bench/readers.py"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import objblas
from objblas.results.nsight import METRICS

SIZES = (10**4, 10**5)
COMMANDS = {
    "compare": "compare rows.csv rows.csv",
    "report": "report rows.csv",
    "import, plain table": "import plain.csv --preset h100 --dtype fp32",
    "import, ncu": "import ncu.csv --preset h100",
}


def write_inputs(folder: Path, count: int) -> None:
    model = objblas.load(Path(__file__).parents[1] / "results.csv")[0]
    rows = (replace(model, n=index + 1) for index in range(count))
    objblas.save(rows, folder / "rows.csv", overwrite=True)
    lines = (f"kernel {index},{index + 1}e6,1e6,1e-3\n" for index in range(count))
    (folder / "plain.csv").write_text("name,flops,bytes,seconds\n" + "".join(lines))
    units = ["ns", *["byte"] * 3, *["inst"] * 10]
    lines = (f"{index},kernel,900,4096,8192,16384,0{',64' * 9}\n" for index in range(count))
    head = f"ID,Kernel Name,{','.join(METRICS)}\n,,{','.join(units)}\n"
    (folder / "ncu.csv").write_text(head + "".join(lines))


def cost(command: str, folder: Path) -> str:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "objblas", *command.split()], cwd=folder, **quiet
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def main() -> None:
    if len(sys.argv) == 3:  # in a process of its own, or the children would inherit its peak memory
        write_inputs(Path(sys.argv[1]), int(sys.argv[2]))
        return
    costs: dict[str, list[str]] = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        for count in SIZES:
            subprocess.run([sys.executable, __file__, folder, str(count)], check=True)
            for name, command in COMMANDS.items():
                costs[name].append(cost(command, Path(folder)))
    print(
        "| command", *(f"{count:,} rows" for count in SIZES), sep=" | ", end=" |\n|---|---|---|\n"
    )
    for name, found in costs.items():
        print(f"| {name}", *found, sep=" | ", end=" |\n")


if __name__ == "__main__":
    main()
