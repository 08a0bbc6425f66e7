"""Long C++ names, shortened to what tells them apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

_SHORT = 24  # a name of no more letters is left whole
_VAGUE = 8
_WORD = re.compile(r"[A-Za-z0-9]+")
_PIECES = re.compile(r"[<>()\[\]]|[^<>()\[\]]+")


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Each function's own name; and where several share one, the first words that differ."""
    families = defaultdict(list)
    for name in dict.fromkeys(names):
        families[_stem(name)].append(name)
    return {
        name: name if len(name) <= _SHORT or stem == name else _with_words(stem, words)
        for stem, family in families.items()
        for name, words in _differences(
            {name: _WORD.findall(name) for name in family} if family[1:] else {family[0]: []}
        )
    }


def _with_words(stem: str, words: list[str]) -> str:
    return f"{stem}<{','.join(words)}>" if words else stem


def _stem(name: str) -> str:
    if len(name) <= _SHORT or not ("::" in name or "<" in name or re.search(r"\w\(", name)):
        return name
    kept: list[str] = []
    opened: list[int] = []  # where each bracket that is still open stands in what is kept
    for piece in _PIECES.findall(name):
        while piece in ")]" and opened and kept[opened[-1]] == "<":  # that one was an operator
            opened.pop()
        if opened and kept[opened[-1]] + piece in ("<>", "()", "[]"):
            del kept[opened.pop() :]
            continue
        if piece in "<([":
            opened.append(len(kept))
        kept.append(piece)
    bare = "".join(kept)
    scopes = next(reversed(bare.removesuffix(".kd").split()), name).split("::")
    # A very short name, such as Kernel, says nothing without its namespace.
    return "::".join(filter(None, scopes[-1 - (len(scopes[-1]) <= _VAGUE) :])) or name


def _differences(family: dict[str, list[str]]) -> Iterator[tuple[str, list[str]]]:
    longest = max(map(len, family.values()))
    for place in range(longest if len(family) > 1 else 0):
        branches: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for name, words in family.items():
            branches[words[place] if place < len(words) else ""][name] = words[place + 1 :]
        if len(branches) > 1:
            for word, branch in branches.items():
                for name, more in _differences(branch):
                    yield name, [word, *more] if word else more
            return
    for index, name in enumerate(family, 1):  # they differ in their signs alone
        yield name, [f"#{index}"] if len(family) > 1 else []
