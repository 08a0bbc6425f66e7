"""Instruments the functions of one file, and lays them out as csrc/counter/layout.h describes."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .....launch.layouts import packed, structure
from ...elf import Binary
from ...tallies import BlockTallies, TallyAllocator
from .assembler import Assembler
from .bodies import Body
from .redirecting import Redirection, redirect
from .references import references_from_outside
from .rewriting import write_instrumented

# glibc blocks every signal at times, by means that the runtime cannot see.
_MUST_NOT_TRAP = re.compile(r"lib(c|pthread)[.-]")


class InstrumentedObject(NamedTuple):
    plan: bytes  # empty if none of its functions could be instrumented
    blocks: dict[int, list[BlockTallies]]  # by a function's start
    refusals: list[tuple[Body, str]]  # with the reason


def instrument_file(
    binary: Binary, functions: Iterable[Body], tallies: TallyAllocator
) -> InstrumentedObject:
    bodies = sorted(functions, key=lambda body: body.start)
    references = references_from_outside(binary, bodies)
    out = Assembler()
    blocks = {}
    refusals = []
    redirected = []
    for body in bodies:
        if body.start in references.pointed_into:
            refusals.append((body, "other code may read data inside it"))
            continue
        redirection = redirect(body, references.entries)
        may_trap = body.start not in redirection.traps and not _MUST_NOT_TRAP.match(binary.name)
        if redirection.traps and not may_trap:
            refusals.append((body, "it has no room for a jump"))
            continue
        body.leaders.update(x.ip for x in body.instructions if x.ip in references.entries)
        blocks[body.start] = write_instrumented(body, redirection.kept_calls, out, tallies)
        redirected.append((body, redirection))
    all_blocks = (block for own in blocks.values() for block in own)
    plan = _plan_bytes(out, all_blocks, redirected, binary.path) if redirected else b""
    return InstrumentedObject(plan, blocks, refusals)


def instrument_generated(body: Body, tallies: TallyAllocator) -> InstrumentedObject:
    """Code that was made at run time has no file, and its original stays as it is."""
    out = Assembler()
    blocks = write_instrumented(body, set(), out, tallies)
    return InstrumentedObject(_plan_bytes(out, blocks, (), None), {body.start: blocks}, [])


def _plan_bytes(
    out: Assembler,
    blocks: Iterable[BlockTallies],
    redirected: Sequence[tuple[Body, Redirection]],
    path: str | None,
) -> bytes:
    references = out.finish()
    instructions = []
    for block in blocks:
        for position, (address, _) in enumerate(block.instructions):
            # An entry in the middle of a block misses its probe, so the runtime counts that one.
            tally_index = block.tally_index + position if position else 0
            instructions.append((address, tally_index << 32 | out.labels[address]))
    reached = [instructions[0][0], instructions[-1][0], *(target for *_, target in references)]
    tables = {
        "relocations": [(field, target - end) for field, end, target in references],
        "bodies": [(body.start, len(body.code)) for body, _ in redirected],
        "jumps": [(at, out.labels[entry]) for _, own in redirected for at, entry in own.jumps],
        "instructions": instructions,
    }
    originals = b"".join(body.code for body, _ in redirected)
    replacements = b"".join(own.replacement for _, own in redirected)
    data = b"".join(np.array(table, "<i8").tobytes() for table in tables.values())
    data += out.code + originals + replacements
    data += bytes(-len(data) % 8)
    head = packed(
        "object_plan",
        size=structure("object_plan").itemsize + len(data),
        device=Path(path).stat().st_dev if path else 0,
        inode=Path(path).stat().st_ino if path else 0,
        file_bytes=Path(path).stat().st_size if path else 0,
        modified=int(Path(path).stat().st_mtime) if path else 0,
        lowest=min(reached) % 2**64,
        highest=max(reached),
        code_bytes=len(out.code),
        body_bytes=len(originals),
        **{name: len(table) for name, table in tables.items()},
    )
    return head + data
