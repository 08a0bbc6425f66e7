"""What a loop's code became in a private build with more flags."""

from typing import NamedTuple


class LoopCode(NamedTuple):
    vector_bytes: int  # of its widest arithmetic; 0 if that is all scalar
    has_fused: bool
    has_gathers: bool
    has_vector_math: bool


class Rebuild(NamedTuple):
    location: str  # of the loop
    flags: tuple[str, ...]
    code: LoopCode
    remark: str = ""  # the compiler's reason for not vectorising it
