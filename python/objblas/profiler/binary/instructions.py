"""What one machine instruction does: its flops, and the bytes that it loads or stores."""

from functools import lru_cache

from .work import InstructionWork


@lru_cache(maxsize=2**17)
def work_of(machine: str, code: bytes) -> InstructionWork | None:
    """Of the instruction that `code` starts with. None where it cannot be decoded."""
    # Each decoder is loaded only when it is needed, and iced-x86 is not installed on Arm.
    if machine == "EM_AARCH64":
        from .arm import arm_work

        return arm_work(code)
    from .x86 import x86_work

    return x86_work(code)
