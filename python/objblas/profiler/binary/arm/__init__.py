"""AArch64, as an `InstructionSet` of instruction_sets.py."""

from .calls import call_target, constant_argument, import_slot, jumps_out
from .decoding import (
    decode_operations,
    ends_with_system_call,
    frame_pointer_of,
    has_arithmetic,
    has_fused_arithmetic,
    work_of,
)

__all__ = [
    "call_target",
    "constant_argument",
    "decode_operations",
    "ends_with_system_call",
    "frame_pointer_of",
    "has_arithmetic",
    "has_fused_arithmetic",
    "import_slot",
    "jumps_out",
    "work_of",
]
