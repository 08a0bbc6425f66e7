"""Small programs for the profiler's tests."""

import importlib.util
import json
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SUBJECTS = Path(__file__).parent / "profiler/subjects"
IS_X86 = platform.machine() == "x86_64"
needs_x86 = pytest.mark.skipif(not IS_X86, reason="the native counter is for x86-64")
needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
_COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"}
_VECTORS = ["-march=x86-64-v3"] if IS_X86 else []

# work(n) is 2n flops, in a chain so slow that little counting is needed for many samples.
WORK = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
/* A line for the `told` fixture. A private run's files would never reach the test. */
#define TELL(...) do { char line[200]; struct sockaddr_un to = {AF_UNIX}; \\
    strcpy(to.sun_path + 1, getenv("LISTENER")); \\
    sendto(socket(AF_UNIX, SOCK_DGRAM, 0), line, sprintf(line, __VA_ARGS__), 0, (void *)&to, \\
        3 + strlen(to.sun_path + 1)); } while (0)
#define COUNTED (!getenv("OBJBLAS_SAMPLES"))
#define DEFINE(name) __attribute__((noipa)) double name(long n) { \\
    volatile double x = 3; while (n--) x = 7 / x + 1; return x; }
DEFINE(work)
"""
LONG = 6_000_000  # some 40 ms


def needs(tool, is_there=None):
    """Returns its path. In CI, which installs every tool, a missing one fails."""
    found = shutil.which(tool) if is_there is None else is_there
    if not found:
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"{tool} is not installed")
    return found


def needs_module(name):
    needs(name, importlib.util.find_spec(name) is not None)
    return importlib.import_module(name)


def build(name, source, *flags, compiler=None):
    """Compiles a file, or a source that is given as text, into ./NAME."""
    path = Path(name if isinstance(source, str) else source)
    if isinstance(source, str):
        path.write_text(source)
    program = Path(name).stem
    command = [
        compiler or _COMPILERS[path.suffix],
        "-O2",
        "-g",
        *_VECTORS,
        path,
        "-o",
        program,
        *flags,
    ]
    subprocess.run(command, check=True)
    return f"./{program}"


def working(body, *flags, name="program", before=""):
    main = f"int main(int count, char **words) {{ {body}; return 0; }}"
    return build(f"{name}.c", f"{WORK}\n#define LONG {LONG}\n{before}\n{main}", *flags)


def frozen_recording(name, version="*"):
    """So that no machine's speed or noise decides a test. By default it is the newest."""
    from objblas.profiler.recording.files import load_recording

    path = max(Path(__file__).parent.glob(f"results/recording_{version}/{name}.json.gz"))
    return load_recording(str(path))


def slowed(recording, factor):
    samples = recording.samples
    samples.cpu_microseconds = [round(factor * x) for x in samples.cpu_microseconds]
    samples.end_microseconds = [round(factor * x) for x in samples.end_microseconds]
    recording.timed = recording.timed._replace(seconds=factor * recording.timed.seconds)
    return recording


def share_under(outcome, *names):
    """Of the time in all stacks, that in those which have these frames, in this order."""
    stacks = outcome.json["stacks"]

    def has_them(frames):
        rest = iter(frames)
        return all(name in rest for name in names)

    own = sum(stack["seconds"] for stack in stacks if has_them(stack["frames"]))
    return own / sum(stack["seconds"] for stack in stacks)


def by_name(outcome):
    return {row["kernel"]: row for row in json.loads(outcome.out)["rows"]}
