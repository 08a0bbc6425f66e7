"""The probes for single instructions' latencies and rates, which exist for x86-64."""

import ctypes
import platform
from pathlib import Path

from .extension import active_isa

_STEPS, _INSTRUCTIONS_A_STEP = 256, 96
_LATENCIES = (
    *("integer", "integer_multiply", "load", "integer_forward", "forward"),
    *("atomic", "shuffle", "add", "multiply", "divide"),
)
_RATES = (
    *("any", "load", "store", "add", "multiply", "add_and_multiply"),
    *("subnormal_multiply", "indexed_load"),
)
_DIVIDER = ("divide_fp64", "divide_fp32", "root_fp64", "root_fp32")


def instruction_probes() -> list[str]:
    """Those that can run here. A name's last number is the bytes of a vector."""
    if platform.machine() != "x86_64":
        return []
    widest = active_isa().vector_bytes
    names = [*(f"{name}_latency" for name in _LATENCIES), *_RATES, *_DIVIDER]
    names += [f"{name}_{widest}" for name in _DIVIDER]
    return names + (["fma_latency", "gather_32"] if widest > 16 else [])


class InstructionProbe:
    instructions = _STEPS * _INSTRUCTIONS_A_STEP  # in one call

    def __init__(self, name: str) -> None:
        self._loop = ctypes.CDLL(str(Path(__file__).with_name("instructions.so")))[name]

    def run(self, calls: int) -> None:
        self._loop(ctypes.c_long(calls * _STEPS))
