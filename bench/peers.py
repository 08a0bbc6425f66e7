"""The BLAS libraries to race against, and the arithmetic of a race."""

import ctypes
import math
import os
import random
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

# Some machines set these to dodge bugs in old builds; they would slow the peer. Set before NumPy.
for _variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_variable, None)
_HELD_TO_AVX2 = os.environ.get("OBJBLAS_ISA") == "avx2"
if _HELD_TO_AVX2:  # then so are the peers
    os.environ |= {"OPENBLAS_CORETYPE": "Haswell", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

from objblas.kernels.blas import Blas, load_blas  # noqa: E402
from objblas.kernels.extension import active_isa  # noqa: E402
from objblas.measure.host import describe_host  # noqa: E402
from objblas.measure.timer import Task  # noqa: E402

BLIS = "libblis.so.4"


def installed_peers() -> dict[str, Blas]:
    """SciPy's OpenBLAS, then BLIS (apt-get install libblis4-openmp) and MKL (pip install mkl)."""
    mkl = next(Path(sys.prefix, "lib").glob("libmkl_rt.so*"), "libmkl_rt.so")
    _put_blis_on_its_best_kernels()
    peers = {"OpenBLAS": load_blas()}
    for name, library in (("BLIS", BLIS), ("MKL", str(mkl))):
        try:
            peers[name] = load_blas(library)
        except ValueError:
            print(f"{name} is not installed; racing without it", file=sys.stderr)
    print(f"{describe_host().cpu} | objblas: {active_isa().name}")
    for peer in peers.values():
        print(peer.handicap(active_isa()) or f"{peer.name}: {peer.kernels or 'its own choice'}")
    return peers


def installed_xsmm() -> Blas | None:
    """Only its GEMM, for one thread. conda-forge has version 1.17; LIBXSMM_LIBRARY names
    its libxsmm.so. For what it makes no code for, it would call a BLAS, which is raced anyway."""
    path = Path(os.getenv("LIBXSMM_LIBRARY", "libxsmm.so"))
    try:
        ctypes.CDLL(str(path.with_name("libxsmmnoblas.so")), ctypes.RTLD_GLOBAL)
        library = ctypes.CDLL(str(path))
    except OSError:
        print("LIBXSMM is not installed; racing without it", file=sys.stderr)
        return None
    library.libxsmm_get_target_arch.restype = ctypes.c_char_p
    print(f"LIBXSMM: {library.libxsmm_get_target_arch().decode()}")
    routines = {name: library[f"libxsmm_{name}"] for name in ("dgemm", "sgemm")}
    addresses = {name: ctypes.cast(x, ctypes.c_void_p).value for name, x in routines.items()}
    return Blas("LIBXSMM", tuple(addresses.items()), None)


def _put_blis_on_its_best_kernels() -> None:
    """On a CPU that it does not know, BLIS runs generic code, or AVX2 on a Xeon. It chooses once,
    so another process asks it. Version 0.9 takes a kernel set's number, and later ones its name."""
    ask = f"from objblas.kernels.blas import *; b = load_blas('{BLIS}'); print(b.name, b.kernels)"
    said = subprocess.run([sys.executable, "-c", ask], capture_output=True, text=True).stdout
    best = {"avx512": ("0", "skx"), "avx2": ("3", "haswell")}.get(active_isa().name)
    runs_avx512 = bool(re.search("skx|zen[4-9]", said))
    if best and ("generic" in said or runs_avx512 != (active_isa().name == "avx512")):
        os.environ["BLIS_ARCH_TYPE"] = best[" 0." not in said]


def python_task(call: Callable[[], object], peer: Blas | None, threads: int) -> Task:
    """Call from Python, as a user would. On one thread there are no pools to keep apart."""

    def run(calls: int) -> None:
        for _ in range(calls):
            call()

    if peer is None:
        return Task(run, "own" if threads > 1 else "openmp")
    return Task(run, peer.name if threads > 1 else "openmp", lambda: peer.limited(threads))


def mean_with_interval(ratios: Sequence[float]) -> str:
    """The geometric mean, and its 95% bootstrap interval over the cases."""
    logs, chance = [math.log(ratio) for ratio in ratios], random.Random(0)
    means = sorted(statistics.fmean(chance.choices(logs, k=len(logs))) for _ in range(2000))
    low, high = math.exp(means[50]), math.exp(means[1949])
    return f"{statistics.geometric_mean(ratios):.2f} ({low:.2f} to {high:.2f})"
