"""The probes for single instructions' latencies and rates, which exist for x86-64."""

import ctypes
import mmap
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any

from ..base.system_files import text_or_nothing
from ..model.levels import Level
from .extension import active_isa, unpinned

_STEPS, _INSTRUCTIONS_A_STEP = 256, 96
_INTEGER_STEPS = 2**17  # some milliseconds, beside which starting a thread is little
_LATENCIES = (
    *("integer", "integer_multiply", "load", "integer_forward", "forward"),
    *("atomic", "shuffle", "add", "multiply", "divide"),
)
_RATES = (
    *("any", "load", "store", "add", "multiply", "add_and_multiply"),
    *("subnormal_multiply", "indexed_load", "random_branch"),
)
_DIVIDER = ("divide_fp64", "divide_fp32", "root_fp64", "root_fp32")
# Dependent loads that the named level serves. The last has small pages, and so misses the TLB too.
MISS_PROBES = {
    "l2_latency": Level.L2,
    "llc_latency": Level.LLC,
    "dram_latency": Level.DRAM,
    "dram_and_tlb_latency": Level.DRAM,
}
_LINE_BYTES = 64
_HUGE_PAGE = 2**21


def instruction_probes() -> list[str]:
    """Those that can run here. A name's last number is the bytes of a vector."""
    if platform.machine() != "x86_64":
        return []
    widest = active_isa().vector_bytes
    names = [*(f"{name}_latency" for name in _LATENCIES), *MISS_PROBES, *_RATES, *_DIVIDER]
    names += [f"{name}_{widest}" for name in _DIVIDER]
    return names + (["fma_latency", "gather_32"] if widest > 16 else [])


@cache
def integer_peaks() -> tuple[str, ...]:
    """The probes use AVX2, so they find no peak on a CPU that has better instructions for this."""
    features = set(text_or_nothing(Path("/proc/cpuinfo")).split())
    has_better = features & {"avx512f", "avx_vnni"}
    is_avx2 = platform.machine() == "x86_64" and active_isa().vector_bytes == 32
    return ("int8", "int16") if is_avx2 and not has_better else ()


class IntegerPeak:
    """Products of small integers, summed in 32 bits."""

    def __init__(self, dtype: str, threads: int) -> None:
        self._loop = _routine(f"{dtype}_products")
        self._threads = threads
        products = 256 // int(dtype.removeprefix("int"))
        self.operations = 2 * products * _INTEGER_STEPS * _INSTRUCTIONS_A_STEP * threads

    def run(self, calls: int) -> None:
        steps = ctypes.c_long(calls * _INTEGER_STEPS)
        team = [Thread(target=self._loop, args=(steps,)) for _ in range(self._threads)]
        with unpinned():
            for thread in team:
                thread.start()
        for thread in team:
            thread.join()


class InstructionProbe:
    instructions = _STEPS * _INSTRUCTIONS_A_STEP  # in one call

    def __init__(self, name: str) -> None:
        self._loop = _routine(name)

    def run(self, calls: int) -> None:
        self._loop(ctypes.c_long(calls * _STEPS))


class MissProbe:
    instructions = InstructionProbe.instructions

    def __init__(self, name: str, most_bytes: int) -> None:
        size = 1 << most_bytes.bit_length() - 1
        self._memory = mmap.mmap(-1, size + _HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        with suppress(OSError):  # a kernel may have no huge pages
            self._memory.madvise(mmap.MADV_NOHUGEPAGE if "tlb" in name else mmap.MADV_HUGEPAGE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._start = start + -start % _HUGE_PAGE
        self._lines = size // _LINE_BYTES
        ctypes.memset(self._start, 0, size)

    def run(self, calls: int) -> None:
        steps = ctypes.c_long(calls * _STEPS)
        _routine("chase")(steps, ctypes.c_void_p(self._start), ctypes.c_uint64(self._lines))


def _routine(name: str) -> Any:
    return ctypes.CDLL(str(Path(__file__).with_name("instructions.so")))[name]
