"""The settings of the environment that can affect a program."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from ...base.system_files import text_or_nothing
from ...launch.bindings import Bindings
from ...measure.host import Host
from ...profiler.binary.elf import Binary
from ...profiler.diagnose.remedies import KEEP_FREED_MEMORY
from .settings import Setting

_SCHEDULES = ("static", "static,1", "guided", "dynamic,16", "dynamic,1")
_POOLS = {"openblas": "OPENBLAS", "libmkl": "MKL", "libblis": "BLIS", "llvmlite": "NUMBA"}
_ALLOCATES = r"(m|c|re|aligned_)alloc|posix_memalign|_Zn[wa]m\w*"
_MANY_PAGE_FAULTS = 1000


def environment_settings(
    bindings: Bindings, program: Binary | None, page_faults: int, host: Host, ranks: int = 1
) -> list[Setting]:
    """Those that are set already are left out. `ranks` share this host."""
    # The linker sees nothing of what is linked statically.
    has_runtime = bool(program and program.names(b"gomp_team_start"))
    is_parallel = has_runtime or bindings.calls(r"GOMP_parallel\w*|__kmpc_fork_call")
    pools = [name for file, name in _POOLS.items() if any(file in x for x in bindings.files)]
    found = list(_teams(["OMP"] * is_parallel + pools, host, ranks))
    if is_parallel and host.allowed_threads > ranks:
        found += _openmp(bindings.reads_schedule or has_runtime, host)
    if ranks > 1:  # ranks that the launcher left unbound would all bind to the same cores
        found = [each for each in found if each.knob != "binding"]
    allocates = bindings.calls(_ALLOCATES) or bool(program and program.is_static)
    if allocates and page_faults >= _MANY_PAGE_FAULTS:
        found += _allocation()
    return [x for x in found if any(os.getenv(name) != value for name, value in x.environment)]


def _teams(pools: list[str], host: Host, ranks: int) -> Iterator[Setting]:
    names = [f"{pool}_NUM_THREADS" for pool in pools]
    most = max(1, host.allowed_threads // ranks)
    # All is a runtime's default, but some programs, such as LAMMPS, take one unless they are told.
    teams = {1, max(1, most // 2), min(most, max(1, host.topology.cores // ranks)), most}
    for team in sorted(teams) if names else ():
        yield Setting("threads", tuple((name, str(team)) for name in names))


def _openmp(reads_schedule: bool, host: Host) -> Iterator[Setting]:
    for schedule in _SCHEDULES if reads_schedule else ():
        yield Setting("schedule", (("OMP_SCHEDULE", schedule),))
    for binding in ("close", "spread") if host.allowed_threads > 2 else ("close",):
        yield Setting("binding", (("OMP_PROC_BIND", binding), ("OMP_PLACES", "cores")))
    for policy in ("active", "passive"):
        yield Setting("waiting", (("OMP_WAIT_POLICY", policy),))


def _allocation() -> Iterator[Setting]:
    yield Setting("malloc", KEEP_FREED_MEMORY)
    version = tuple(map(int, re.findall(r"\d+", platform.libc_ver()[1])))
    # Under `always` it has huge pages anyway, and under `never` it cannot get any.
    on_request = "[madvise]" in text_or_nothing(Path("/sys/kernel/mm/transparent_hugepage/enabled"))
    tunables = os.getenv("GLIBC_TUNABLES", "")
    if version >= (2, 35) and on_request and "hugetlb" not in tunables:
        yield Setting(
            "pages", (("GLIBC_TUNABLES", f"{tunables}:glibc.malloc.hugetlb=1".lstrip(":")),)
        )
