"""A function's code as operations, on either kind of CPU."""

from .operation import Operation


def operations_of(machine: str, code: bytes, start: int) -> list[Operation]:
    if machine == "EM_AARCH64":
        from .arm import arm_operations

        return arm_operations(code, start)
    from .x86_operations import x86_operations

    return x86_operations(code, start)
