"""Instruments code that is made at run time, while the program waits.

csrc/counter/generated.c is the other side.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....launch.layouts import structure
from ...binary.counter_layout import STREAM_WORDS, TALLY_BITS
from ...binary.tallies import BlockTallies, TallyAllocator
from ...binary.x86.instrumenting import (
    Body,
    CannotInstrumentError,
    decode_generated,
    instrument_generated,
)

_MOST_BYTES = 4_000_000  # of all such code together, which bounds the time to plan
_MOST_TALLIES = STREAM_WORDS + 5  # for one instruction


class GeneratedCode(NamedTuple):
    process: int
    body: Body
    blocks: list[BlockTallies]


@contextmanager
def serving_requests(folder: Path, tallies: TallyAllocator) -> Iterator[list[GeneratedCode]]:
    os.mkfifo(folder / "requests")
    requests = os.open(folder / "requests", os.O_RDWR)
    served: list[GeneratedCode] = []

    def serve() -> None:
        while process := int.from_bytes(os.read(requests, 8), "little"):
            reply = b""
            try:
                with suppress(CannotInstrumentError):
                    request = (folder / f"request-{process}").read_bytes()
                    reply = _reply_to(request, process, tallies, served)
            finally:
                (folder / "reply").write_bytes(reply)
                (folder / "reply").replace(folder / f"reply-{process}")

    server = threading.Thread(target=serve, daemon=True)
    server.start()
    try:
        yield served
    finally:
        os.write(requests, bytes(8))
        server.join()
        os.close(requests)


def _reply_to(
    request: bytes, process: int, tallies: TallyAllocator, served: list[GeneratedCode]
) -> bytes:
    layout = structure("code_request")
    [head] = np.frombuffer(request, layout, 1)
    body = decode_generated(request[layout.itemsize :], int(head["start"]), int(head["entry"]))
    is_full = tallies.size + _MOST_TALLIES * len(body.instructions) > 1 << TALLY_BITS
    if is_full or sum(len(each.body.code) for each in served) > _MOST_BYTES:
        raise CannotInstrumentError("there is too much of it")
    result = instrument_generated(body, tallies)
    served.append(GeneratedCode(process, body, result.blocks[body.start]))
    return result.plan
