"""What the machine code says of a call: where it leads, and by what name."""

from .elf import Binary
from .instruction_sets import instruction_set

_MOST_TAIL_CALLS = 4  # in a row
_LARGEST_DECODED = 2**16  # bytes
# Which argument of each is the region's function.
_OPENINGS = {"GOMP_parallel": 0, "__kmpc_fork_call": 2}


def import_called_before(binary: Binary, address: int) -> str | None:
    """The function of another file that the call or jump before `address` leads to, by the
    caller's name for it."""
    slot = instruction_set(binary.machine).import_slot(binary, address)
    return binary.imports.get(slot)


def region_opened_before(binary: Binary, return_address: int) -> int | None:
    """The function that a call of the OpenMP runtime has its threads run."""
    name = import_called_before(binary, return_address) or ""
    argument = next((n for start, n in _OPENINGS.items() if name.startswith(start)), None)
    start, _ = binary.function_at(return_address - 1) or (0, 0)
    if argument is None or return_address - start > _LARGEST_DECODED:
        return None
    code = binary.read(start, return_address - start)
    address = instruction_set(binary.machine).constant_argument(code, start, argument)
    return address if address and _starts_function(binary, address) else None


def tail_calls(
    binary: Binary, return_address: int, reached: int | None, first: int | None = None
) -> list[int]:
    """The functions that lie between a call and the next frame, as each jumped on to another.

    `reached` is the start of that frame's function, or None if it is in another file. `first` is
    where the call leads, if its own code does not show that. A function is given by the end of its
    jump; or, if it has several that may be the one, by its second byte."""
    if binary.is_generated:
        return []
    machine = instruction_set(binary.machine)
    start = first or machine.call_target(binary, return_address)
    found: list[int] = []
    while start != reached and _starts_function(binary, start) and len(found) < _MOST_TAIL_CALLS:
        _, end = binary.span_at(start)
        jumps = machine.jumps_out(binary.read(start, min(end - start, _LARGEST_DECODED)), start)
        if reached is None:
            fitting = [at for at, _ in jumps if import_called_before(binary, at)]
        else:
            fitting = [at for at, target in jumps if target == reached]
        if len(fitting) == 1 or len(jumps) != 1:
            return [*found, fitting[0] if len(fitting) == 1 else start + 1]
        [(at, start)] = jumps
        found.append(at)
    return found


def _starts_function(binary: Binary, address: int) -> bool:
    span = binary.function_at(address)
    return span is not None and span[0] == address and not binary.is_stub(address)
