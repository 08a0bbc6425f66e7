"""From callgrind's files to each function's flops and bytes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..binary.elf import Binary, binary_at
from ..binary.functions import MADE_AT_RUN_TIME, Function, function_of
from ..binary.instructions import work_of
from .sampling import ObjectNamer

# The line after `calls=` is the cost of the whole call, which its callee has too.
_CALL = re.compile(r"^calls=.*\n.*\n", re.MULTILINE)
_EXECUTED = re.compile(r"\n0x\w+ \d+ (\d+)")
_MOST_DECODED = 20_000  # of one function's instructions, the most run first


@dataclass
class Block:
    """One function's lines in a file. Only those of the functions that are shown are parsed."""

    binary: Binary | None
    source: str
    text: str
    events: Sequence[str]


@dataclass
class FunctionCounts:
    flops: Counter[int] = field(default_factory=Counter)  # by the bits of a lane
    vector_flops: int = 0
    vector_bits: Counter[int] = field(default_factory=Counter)  # flops, by the vector's width
    fused: int = 0  # instructions, as are the next three
    unfused: int = 0
    divisions: int = 0
    undecoded: int = 0
    instructions: int = 0
    fused_flops: int = 0
    bytes_l1: int = 0
    bytes_beyond_l1: int = 0
    bytes_memory: int = 0
    bytes_fetched: int = 0  # from memory, so without the write-backs
    location: str | None = None
    as_timed: bool = True  # or else other instructions were counted than were timed


class CallgrindOutput:
    """What ran, by function."""

    def __init__(self, files: Iterable[Path], home: ObjectNamer, line_bytes: int) -> None:
        self._line_bytes = line_bytes
        self.blocks: dict[Function, list[Block]] = defaultdict(list)
        self.instructions: Counter[Function] = Counter()
        by_file: dict[str, list[tuple[int, Block]]] = defaultdict(list)
        for path in files:
            _split(path.read_text(errors="surrogateescape"), by_file)
        for name, found in by_file.items():
            binary = binary_at(name)
            symbols = binary.symbols_at(np.array([at for at, _ in found])) if binary else []
            for index, (_, block) in enumerate(found):
                function = MADE_AT_RUN_TIME
                if binary:
                    function = function_of(binary, symbols[index], home(binary))
                self.blocks[function].append(block)
                self.instructions[function] += sum(map(int, _EXECUTED.findall(block.text)))

    def count(self, functions: Sequence[Function]) -> FunctionCounts | None:
        blocks = [block for function in functions for block in self.blocks[function]]
        return _count(blocks, self._line_bytes) if blocks else None


def _split(text: str, by_file: dict[str, list[tuple[int, Block]]]) -> None:
    events = re.search(r"^events: (.*)", text, re.MULTILINE)
    names, home, source = events[1].split() if events else [], "", ""
    for piece in _CALL.sub("", text).split("\n\n"):
        head, found, body = f"\n{piece}".partition("\nfn=")
        for key, value in re.findall(r"^(ob|fl)=(.*)", head, re.MULTILINE):
            home, source = (value, source) if key == "ob" else (home, value)
        if found and (first := re.search(r"\n(0x\w+)", body)):
            by_file[home].append((int(first[1], 16), Block(binary_at(home), source, body, names)))
        # A file that was entered for inlined code stays the current one.
        source = next(reversed(re.findall(r"\nf[ie]=(.*)", body)), source)


def _count(blocks: Iterable[Block], line_bytes: int) -> FunctionCounts:
    counts, lines = FunctionCounts(), Counter[str]()
    ran: dict[Binary, dict[int, list[int]]] = defaultdict(dict)
    sources: dict[tuple[Binary, int], str] = {}
    totals: Counter[str] = Counter()
    for block in blocks:
        source, rows = block.source, []
        for line in block.text.split("\n")[1:]:  # the first is its name
            if line.startswith("0x") and block.binary:
                address, number, *costs = line.split()
                rows.append(row := [*map(int, costs), *[0] * (len(block.events) - len(costs))])
                at = int(address, 16)
                before = ran[block.binary].get(at, (0, 0, 0))
                ran[block.binary][at] = [a + b for a, b in zip(before, row)]
                if source == block.source != "???" and number != "0":
                    sources[block.binary, at] = f"{source}:{number}"
            elif line.startswith(("fi=", "fe=")):
                source = line[3:]
        totals.update(dict(zip(block.events, map(sum, zip(*rows)))))

    for binary, found in ran.items():
        hottest = sorted(found, key=lambda at: -found[at][0])[:_MOST_DECODED]
        for at, code in zip(hottest, binary.code_at(hottest)):
            (times, reads, writes), work = found[at], work_of(binary.machine, code)
            counts.instructions += times
            if work is None:
                counts.undecoded += times
                continue
            # Callgrind counts some vector loads once a lane, so it only says which ways data moved.
            both_ways = reads and writes and binary.machine == "EM_X86_64" and code[0] != 0xF3
            counts.bytes_l1 += times * work.bytes * (2 if both_ways else 1)
            counts.flops[work.bits] += (flops := times * work.flops)
            if flops:
                counts.vector_flops += flops * (work.lanes > 1)
                counts.vector_bits[work.bits * work.lanes] += flops
                counts.fused += times * work.fused
                counts.unfused += times * (not work.fused)
                counts.fused_flops += flops * work.fused
                counts.divisions += times * work.divides
            if place := sources.get((binary, at)):
                lines[place] += times + 8 * flops
    counts.location = max(lines, key=lines.__getitem__, default=None)
    # A line that a store missed will be written back. At the last level, write-backs are simulated.
    counts.bytes_beyond_l1 = line_bytes * (totals["D1mr"] + 2 * totals["D1mw"])
    counts.bytes_fetched = line_bytes * (totals["DLmr"] + totals["DLmw"])
    written_back = totals["ILdmr"] + totals["DLdmr"] + totals["DLdmw"]
    counts.bytes_memory = counts.bytes_fetched + line_bytes * written_back
    return counts
