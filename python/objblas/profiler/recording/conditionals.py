"""Leaves out the branches of a preprocessor's conditionals that were not compiled."""

import re
from collections.abc import Collection, Mapping
from itertools import pairwise

_CONDITIONAL = re.compile(r"\s*#\s*(if|el|endif)")


def compiled_lines(lines: Mapping[int, str], with_code: Collection[int]) -> dict[int, str]:
    """A branch was not compiled if another has code. `with_code` are the numbers of such lines."""
    kept = dict(lines)
    open_conditionals: list[list[int]] = []  # each with the lines of its directives
    for number, text in sorted(lines.items()):
        found = _CONDITIONAL.match(text)
        if found and found[1] == "if":
            open_conditionals.append([number])
        elif found and open_conditionals:
            open_conditionals[-1].append(number)
        if found and found[1] == "endif" and open_conditionals:
            branches = [range(a + 1, b) for a, b in pairwise(open_conditionals.pop())]
            unused = [x for x in branches if not any(line in with_code for line in x)]
            if len(unused) < len(branches):
                kept |= {line: "" for branch in unused for line in branch}
    return kept
