"""From the threads' tallies to each instruction's counts and estimated traffic."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ....base.arrays import Array
from ....launch.layouts import offset_of, structure
from ...binary.counter_layout import (
    CLASSES,
    FILTER_OFFSET,
    LINE_BYTES,
    STREAM_WORDS,
    TALLIES_OFFSET,
)
from ...binary.tallies import BlockTallies, Stream
from ...recording.contents import Executed

_HEAD_WORDS = FILTER_OFFSET // 8
_STREAM_FIELDS = {x: offset_of("stream", x) // 8 for x in structure("stream").names or ()}
_LEAST_SAMPLE = 1000  # accesses
_NEARLY_ALL = 0.9
_NARROWEST_VECTOR = 16  # bytes
_AGREEMENT = 1.4  # between the sample that a stride predicts, and the one that was taken


class SummedTallies:
    """Over threads, and perhaps over contexts."""

    def __init__(self, size: int) -> None:
        self._sums, self._bits = np.zeros((2, size), np.uint64)
        self._head = np.zeros(_HEAD_WORDS, np.uint64)

    def add_files(self, files: Iterable[Path], context: int, room: int) -> None:
        """`room` is the tallies that each context has in a file. Not all may be used."""
        start = context * (TALLIES_OFFSET + 8 * room)
        for path in (path for path in files if path.stat().st_size):
            head = np.fromfile(path, np.uint64, _HEAD_WORDS, offset=start)
            if head[offset_of("thread", "is_used") // 8]:
                own = np.fromfile(path, np.uint64, len(self._sums), offset=start + TALLIES_OFFSET)
                self._add(head, own, own)

    def add(self, other: "SummedTallies") -> None:
        self._add(other._head, other._sums, other._bits)

    def _add(self, head: Array, sums: Array, bits: Array) -> None:
        self._head += head
        self._sums += sums
        self._bits |= bits

    def field(self, name: str) -> int:
        return int(self._head[offset_of("thread", name) // 8])

    def blocks_with_tallies(self, starts: Sequence[int]) -> list[int]:
        """`starts` has each block's first tally, in order."""
        owners = np.searchsorted(starts, np.flatnonzero(self._sums), "right") - 1
        return list(np.unique(owners[owners >= 0]).tolist())

    def executed(self, block: BlockTallies) -> Iterator[Executed]:
        entries = self._sums[
            block.tally_index : block.tally_index + len(block.instructions)
        ].tolist()
        entries[0] += sum(int(self._sums[index]) for index in block.copy_tallies)
        streams = {stream.address: stream for stream in block.streams.values()}
        for (address, _), times in zip(block.instructions, itertools.accumulate(entries)):
            if not times:
                continue
            lanes = (
                int(self._sums[block.lane_tallies[address]])
                if address in block.lane_tallies
                else None
            )
            found = Executed(address, times, lanes)
            yield self._with_traffic(found, streams[address]) if address in streams else found

    def _with_traffic(self, found: Executed, stream: Stream) -> Executed:
        words = self._sums[stream.tally_index : stream.tally_index + STREAM_WORDS].tolist()
        tally = {name: words[index] for name, index in _STREAM_FIELDS.items()}
        varying = int(self._bits[stream.tally_index + _STREAM_FIELDS["varying_bits"]])
        accesses = tally["accesses"] or found.times * stream.accesses
        weight = sample_weight(accesses, tally["sampled"], varying, bool(tally["adopted"]))
        if _is_oversampled_sweep(stream, accesses, tally["sampled"], tally["l2"]):
            weight = accesses / tally["sampled"]
        scale = LINE_BYTES * weight
        return found._replace(
            bytes_l1=None if stream.accesses else tally["bytes"],
            bytes_l2=round(scale * tally["l2"]),
            bytes_llc=round(scale * tally["llc"]),
            dram_read=round(scale * tally["dram_read"]),
            dram_written=round(scale * tally["dram_written"]),
        )


def _is_oversampled_sweep(stream: Stream, accesses: int, sampled: int, fetched: int) -> bool:
    """A sweep over every second row may keep to half of each page. Its lines are then simulated
    twice as often as others. So are those of a gather with one hot line, but that one is reused."""
    is_oversampled = sampled > max(_LEAST_SAMPLE, _AGREEMENT * accesses / CLASSES)
    is_never_reused = fetched * LINE_BYTES >= _NEARLY_ALL * sampled * stream.size
    return is_oversampled and is_never_reused and stream.size >= _NARROWEST_VECTOR


def sample_weight(accesses: int, sampled: int, varying_bits: int, adopted: bool) -> float:
    """How many lines one simulated line stands for.

    It is 64 for a stream that meets every class alike. One whose stride keeps it to a few classes
    shows that in the bits of its lines that never vary, and is weighed by its own share instead.
    """
    if not sampled:
        return CLASSES
    own_share = accesses / sampled
    classes_met = CLASSES // ((varying_bits | CLASSES) & -(varying_bits | CLASSES))
    is_strided = classes_met < CLASSES and 1 / _AGREEMENT < own_share / classes_met < _AGREEMENT
    # A stream that was sampled a few times in millions may have met nothing but its first misses.
    return min(own_share, CLASSES * sampled) if adopted or is_strided else CLASSES
