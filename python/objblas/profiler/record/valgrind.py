"""Valgrind as the counter: for Arm, for static programs, and as the native counter's oracle."""

import os
import platform
import re
import resource
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ...base.system_files import text_or_nothing
from ...host.topology import Topology
from ...launch.exit_status import ExitStatus
from ...launch.runner import Run
from ..recording.index import RecordingIndex
from .callgrind import add_callgrind_counts
from .catalog import Catalog
from .counted_run import CountedRun, CountingError, OtherEndingError
from .phases import PhaseCode

_RECENT = (3, 23)  # from which fused multiply-adds are not emulated
_SLOWDOWN = {True: 100, False: 200}  # on a recent one, and on an older
_START_SECONDS = 1.5
# Valgrind runs one thread at a time, so a thread that spins only keeps the others waiting.
_NO_SPINNING = {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "0", "KMP_BLOCKTIME": "0"}
_NO_SPINNING |= {"OPENBLAS_THREAD_TIMEOUT": "4"}
_OPTIONS = (
    *("--tool=callgrind", "--dump-instr=yes", "--cache-sim=yes", "--simulate-wb=yes"),
    *("--compress-pos=no", "--compress-strings=no", "--demangle=no", "--trace-children=yes"),
    *("--fair-sched=try", "--vgdb=no", "--max-threads=2000", "--command-line-only=yes"),
    # A child starts with a copy of its parent's counts, and an exec drops them.
    *(f"--dump-before={name}" for name in ("fork", "vfork", "posix_spawn*", "execve")),
)
_LARGEST_STACK = 2**34
INSTALL = (
    "install it with `conda install -c conda-forge valgrind` (no root needed),"
    " `sudo apt-get install valgrind` or `sudo dnf install valgrind`"
)


@dataclass
class Valgrind:
    path: str
    version: tuple[int, ...]
    name: str = "valgrind"

    def expected_seconds(self, index: RecordingIndex) -> float:
        recording = index.recording
        cpu_seconds = recording.timed.cpu_seconds / max(1, len(recording.samples.ranks))
        return _START_SECONDS + _SLOWDOWN[self.version >= _RECENT] * cpu_seconds

    def count(self, run: CountedRun, catalog: Catalog) -> ExitStatus:
        caches = simulated_caches(run.topology, run.threads)
        ending, files = _run_callgrind(self.path, run, caches)
        add_callgrind_counts(files, caches.first[2], catalog)
        return ending


class Caches(NamedTuple):
    """What is simulated: one L1 and one last level, each as size, ways and line."""

    first: tuple[int, int, int]
    last: tuple[int, int, int]


def find_valgrind() -> Valgrind:
    """OBJBLAS_VALGRIND; else the newer of that beside this Python and that on the path."""
    named = os.environ.get("OBJBLAS_VALGRIND")
    found = []
    for name in [named] if named else [str(Path(sys.executable).with_name("valgrind")), "valgrind"]:
        if path := shutil.which(name):
            said = subprocess.run([path, "--version"], capture_output=True, text=True, check=False)
            if version := re.search(r"valgrind-(\d+)\.(\d+)", said.stdout):
                found.append(Valgrind(path, (int(version[1]), int(version[2]))))
    if not found:
        where = f"OBJBLAS_VALGRIND names {named}, which is not" if named else "there is no"
        raise ValueError(f"counting needs Valgrind, and {where} valgrind; {INSTALL}")
    return max(found, key=lambda valgrind: valgrind.version)


def simulated_caches(topology: Topology, threads: int) -> Caches:
    """The last level is all of it that the team can reach, since the threads share one here."""
    index = Path(f"/sys/devices/system/cpu/cpu{min(topology.cpus)}/cache/index0")
    line = int(text_or_nothing(index / "coherency_line_size") or 0) or 64
    ways = topology.ways(1) or 8
    last = max(cache.level for cache in topology.caches) if topology.caches else 0
    return Caches(
        _geometry(min(topology.sizes(1), default=2**15), ways, line),
        _geometry(sum(topology.sizes(last)[:threads]) if last > 1 else 2**23, 16, line),
    )


def _geometry(size: int, ways: int, line: int) -> tuple[int, int, int]:
    """Valgrind wants a power of two of sets, so the ways make up the rest."""
    sets = 1 << max(1, size // (ways * line)).bit_length() - 1
    ways = round(size / (sets * line))
    return sets * ways * line, ways, line


def _run_callgrind(valgrind: str, run: CountedRun, caches: Caches) -> tuple[ExitStatus, list[Path]]:
    folder = run.runner.folder
    first, last = (",".join(map(str, cache)) for cache in caches)
    prefix = str(folder).replace("%", "%%")
    (stack, _) = resource.getrlimit(resource.RLIMIT_STACK)
    options: tuple[str, ...] = (
        *(f"--D1={first}", f"--I1={first}", f"--LL={last}"),
        # Left alone, it would allow 16 MB at most.
        f"--main-stacksize={stack if 0 < stack < _LARGEST_STACK else _LARGEST_STACK}",
        *(f"--log-file={prefix}/log.%p", f"--callgrind-out-file={prefix}/counts.%p"),
    )
    if run.phase:
        options += _phase_options(run.phase)
    # A BLAS that is held to AVX-512 would not see that Valgrind lacks it.
    held = re.search("skylakex|cooperlake|sapphire", os.getenv("OPENBLAS_CORETYPE", "").lower())
    settings = dict(_NO_SPINNING)
    if held:
        settings["OPENBLAS_CORETYPE"] = "Haswell"
    command = [valgrind, *_OPTIONS, *options, *run.run.command]

    def launch(plain: Run) -> ExitStatus:
        # It makes temporary files of its own, with system calls that cannot be redirected.
        temporary = Path(os.getenv("TMPDIR") or "/tmp")
        return run.runner.run(replace(plain.plus(settings), command=command, writable=(temporary,)))

    try:
        ending = run.start(launch, "under Valgrind")
    except OtherEndingError as error:
        _check_instructions(folder, has_failed=True)
        said = re.findall(r"valgrind: .*", _logs_in(folder))[-3:]
        raise CountingError(
            f"{' '.join([str(error), *said])}. It must be able to run slowly"
        ) from None
    _check_instructions(folder, has_failed=False)
    files = [path for path in folder.glob("counts.*") if path.stat().st_size]
    if not files:
        raise CountingError("Valgrind left no counts")
    return ending, files


def _phase_options(phase: PhaseCode) -> tuple[str, ...]:
    if phase.limit:
        raise CountingError("Valgrind cannot stop after some calls; leave `calls` out")
    if phase.has_workers or phase.python_functions or any(phase.ranges.values()):
        raise CountingError(
            "Valgrind can count a phase only if it is a native function that is not inlined, and"
            " that runs on one thread"
        )
    return tuple(f"--toggle-collect={symbol}" for symbol in sorted(phase.symbols))


def _logs_in(folder: Path) -> str:
    return "".join(map(text_or_nothing, folder.glob("log.*")))


def _check_instructions(folder: Path, has_failed: bool) -> None:
    """A wrapper script may hide its child's death. Arm's libraries probe by surviving SIGILL."""
    logs = _logs_in(folder)
    unknown = re.search(r"unhandled instruction (bytes: (0x\w+ )+|0x\w+)", logs)
    if unknown and (has_failed or "bytes" in unknown[0] or "signal 4" in logs):
        raise CountingError(_unknown_instruction(unknown[0])) from None


def _unknown_instruction(report: str) -> str:
    if platform.machine() == "aarch64":
        # Bits 25 to 28 of an instruction name its group.
        kind = "SVE" if int(report.split()[-1], 16) >> 25 & 15 == 2 else "newer Arm"
        flag = "-march=armv8.2-a"
    else:
        # 0x62 starts an EVEX instruction; those on its mask registers start as AVX's do.
        evex = re.search(r"bytes: (0x62|0xC5 0x\w+ 0x(9[0-389]|4[1-7])) ", report)
        kind = "AVX-512" if evex else "newer x86"
        flag = "-march=x86-64-v3 (or -mno-avx512f)"
    return (
        f"the program runs {kind} instructions, which Valgrind does not know. Build it with"
        f" {flag}, and profile that"
    )
