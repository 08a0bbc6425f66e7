"""A region's source and instructions, with its time on each; and its nest and its accesses."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ...results.profile import AccessText, InstructionText, LoopInNest, Nest, SourceText
from ..analyse.nests.accesses import Access
from ..analyse.nests.nest import NestLevel
from ..analyse.python_parts import PythonPart
from ..analyse.regions import Region
from ..binary.dataflow import Chain
from ..recording.contents import Recording

_SELDOM = 0.1  # as often as the most frequent instruction
_SLOW_SHARE = 0.01  # of the time, for which even a seldom one is listed
_MOST_LINES = 80
_MOST_ACCESSES = 12
_MOST_INSTRUCTIONS = 300


def source_listing(region: Region, recording: Recording) -> list[SourceText]:
    file = (region.part.location or "").rpartition(":")[0]
    text = recording.sources.get(file, {})
    shares = defaultdict[int, float](float)
    if region.is_call and region.part.location:
        shares[int(region.part.location.rpartition(":")[2])] = 1
    for number, piece in region.pieces.items():
        sampled = {x: seconds for (n, x), seconds in region.by_address.items() if n == number}
        for address in {*sampled, *(operation.address for operation, _ in piece.executed)}:
            line = piece.loops.line_within(address, region.part.name)
            if line and line[0] == file:
                shares[line[1]] += sampled.get(address, 0) / (region.cpu or 1)
    if not (shares and text):
        return []
    first = region.loop.line if region.loop else min(shares)
    numbers = {
        *range(first - 1, min(max(shares) + 2, first + _MOST_LINES)),
        *(n for n in shares if shares[n]),
    }
    return [
        SourceText(n, text[n], shares.get(n, 0), n in shares) for n in sorted(numbers) if n in text
    ]


def python_listing(own: PythonPart, recording: Recording) -> list[SourceText]:
    """A function's lines, with a little around each that had time; or one line."""
    text = recording.sources.get(own.function.file, {})
    if own.number:
        return [SourceText(own.number, text[own.number], 1, True)] if own.number in text else []
    shares = {line.number or 0: line.part.share / own.part.share for line in own.lines}
    shares = {number: share for number, share in shares.items() if share}
    first = own.function.first_line
    numbers = {first, *(n for line in shares for n in range(max(first, line - 3), line + 1))}
    return [
        SourceText(n, text[n], shares.get(n, 0), n in shares) for n in sorted(numbers) if n in text
    ]


def nest_listing(levels: Sequence[NestLevel], accesses: Sequence[Access]) -> Nest:
    traffic = Counter[AccessText]()
    for each in (x for x in accesses if x.observed):
        traffic[AccessText(each.names, each.line, each.steps)] += each.executed.bytes_l2
    return Nest(
        [LoopInNest(level.name, level.independence) for level in levels],
        [each._replace(bytes_l2=moved) for each, moved in traffic.most_common(_MOST_ACCESSES)],
    )


def instruction_listing(region: Region, chain: Chain | None) -> list[InstructionText]:
    """Those that ran most, in their order."""
    on_chain = {each.address for each in chain.operations} if chain else set()
    found = []
    for number, piece in region.pieces.items():
        times = {operation.address: executed.times for operation, executed in piece.executed}
        for each in piece.loops.operations:
            address = each.address
            is_own = address in times if times else piece.loops.owners.get(address) == region.loop
            if is_own:
                share = region.by_address.get((number, address), 0) / (region.cpu or 1)
                found.append(
                    InstructionText(
                        address, each.text, times.get(address), share, address in on_chain
                    )
                )
    least = _SELDOM * max((each.times or 0 for each in found), default=0)
    found = [each for each in found if (each.times or 0) >= least or each.share >= _SLOW_SHARE]
    found.sort(key=lambda each: (-(each.times or 0), -each.share))
    return sorted(found[:_MOST_INSTRUCTIONS], key=lambda each: each.address)
