"""Small programs for the profiler's tests."""

import json
import platform
import subprocess
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
_COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"}
_VECTORS = ["-march=x86-64-v3"] * (platform.machine() == "x86_64")

# work(n) is 2n flops, in a chain so slow that little counting is needed for many samples.
WORK = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/wait.h>
#define COUNTED (getenv("LD_PRELOAD") && strstr(getenv("LD_PRELOAD"), "vgpreload"))
#define DEFINE(name) __attribute__((noipa)) double name(long n) { \\
    volatile double x = 3; while (n--) x = 7 / x + 1; return x; }
DEFINE(work)
"""
LONG = 6_000_000  # some 40 ms


def build(name, source, *flags):
    """Compiles a file, or a source that is given as text, into ./NAME."""
    path = Path(name if isinstance(source, str) else source)
    if isinstance(source, str):
        path.write_text(source)
    program = Path(name).stem
    command = [_COMPILERS[path.suffix], "-O2", "-g", *_VECTORS, path, "-o", program, *flags]
    subprocess.run(command, check=True)
    return f"./{program}"


def working(body, *flags, name="program", before=""):
    main = f"int main(int count, char **words) {{ {body}; return 0; }}"
    return build(f"{name}.c", f"{WORK}\n#define LONG {LONG}\n{before}\n{main}", *flags)


def by_name(outcome):
    return {row["kernel"]: row for row in json.loads(outcome.out)["rows"]}
