"""The CPUs that this process had before an OpenMP runtime pinned it to one of its places."""

import ctypes
import os
import re
from contextlib import suppress
from pathlib import Path

_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def own_cpus() -> frozenset[int]:
    if not hasattr(os, "sched_getaffinity"):
        return frozenset(range(os.cpu_count() or 1))
    mask = frozenset(os.sched_getaffinity(0))
    if any(name in os.environ for name in _BINDING):
        with suppress(OSError, AttributeError):
            maps = Path("/proc/self/maps").read_text(errors="replace")
            for runtime in set(re.findall(r"/.*/lib[gi]?omp[^/\n]*$", maps, re.MULTILINE)):
                # A mask that is no place of the runtime's was narrowed by someone else, on purpose.
                if mask in (places := _places(ctypes.CDLL(runtime, os.RTLD_NOLOAD))):
                    return mask.union(*places)
    return mask


def _places(runtime: ctypes.CDLL) -> list[frozenset[int]]:
    found = []
    for place in range(runtime.omp_get_num_places()):
        cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cpus)
        found.append(frozenset(cpus))
    return found
