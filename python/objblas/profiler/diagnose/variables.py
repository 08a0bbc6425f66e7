"""Finds in the source text the variable that a chain of dependencies carries."""

import re

from ..analyse.regions import Region
from ..binary.dataflow import Chain
from ..recording.contents import Recording

_FOR_HEADER = re.compile(r"\bfor\s*\([^;]*;[^;]*;[^)]*\)")
_ASSIGNMENT = re.compile(r"(\w+)\s*(?:\[[^=;]*\]|\([^=;]*\))?\s*([-+*/]?)=(?!=)([^;]*)")


def carried_variable(chain: Chain, region: Region, recording: Recording) -> str | None:
    """The one that a line on the chain computes from itself."""
    on_chain = {each.address for each in chain.operations}
    for piece in region.pieces.values():
        addresses = (x.address for x, _ in piece.executed if x.address in on_chain)
        for line in filter(None, map(piece.loops.paths.line_at, addresses)):
            text = recording.sources.get(line.file, {}).get(line.line, "")
            for name, operator, value in _ASSIGNMENT.findall(_FOR_HEADER.sub(";", text)):
                if operator or re.search(rf"\b{name}\b", value):
                    return str(name)
    return None
