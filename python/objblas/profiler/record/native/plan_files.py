"""Lays out the plans that the runtime reads. runtime/counter.h has the same structures."""

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from .assembler import Assembler
from .batches import BlockTallies
from .bodies import Body
from .redirecting import Redirection


def plan_bytes(
    objects: Sequence[bytes],
    places: int,
    contexts: int,
    follows_generated_code: bool,
    caches: Sequence[tuple[int, int]],
) -> bytes:
    """`caches` has each level's sets for one class, and its ways."""
    shapes = (number for cache in caches for number in cache)
    head = struct.pack("<10Q", len(objects), places, contexts, follows_generated_code, *shapes)
    return head + b"".join(objects)


def object_bytes(
    out: Assembler,
    blocks: Iterable[BlockTallies],
    rewritten: Sequence[tuple[Body, Redirection]] = (),
    path: str | None = None,
) -> bytes:
    """Code that was made at run time has no file, and is not rewritten."""
    references = out.finish()
    instructions = [
        (address, out.labels[address] | (block.count + index if index else 0) << 32)
        for block in blocks
        for index, (address, _) in enumerate(block.instructions)
    ]
    reached = [instructions[0][0], instructions[-1][0], *(target for *_, target in references)]
    tables = (
        [(place, target - end) for place, end, target in references],
        [(body.start, len(body.code)) for body, _ in rewritten],
        [(place, out.labels[entry]) for _, own in rewritten for place, entry in own.jumps],
        instructions,
    )
    originals = b"".join(body.code for body, _ in rewritten)
    data = b"".join(np.array(table, "<i8").tobytes() for table in tables)
    data += out.code + originals + b"".join(own.replacement for _, own in rewritten)
    data += bytes(-len(data) % 8)
    identity = (Path(path).stat().st_dev, Path(path).stat().st_ino) if path else (0, 0)
    sizes = (*map(len, tables), len(out.code), len(originals))
    return struct.pack("<11Q", 88 + len(data), *identity, min(reached), max(reached), *sizes) + data
