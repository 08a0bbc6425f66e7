"""Numbers under any locale: 1,234.5 and 1.234,5 and 1 234,5 are all the same."""

from __future__ import annotations

import re

_GROUPING_SPACE = re.compile("[ '\u00a0\u202f\u2009\u2019_](?=\\d{3}(?!\\d))")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})"
        rf"(\{mark}\d*)?([eEdD][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def readings(text: str) -> dict[str, str]:
    """What `text` can mean, as Python would write it, for each decimal mark that explains it.

    "89,6" has one reading and "fast" has none. "1,234" has two, and the caller must choose.
    """
    text = _GROUPING_SPACE.sub("", text.replace("\u2212", "-"))
    return {
        mark: text.replace(group, "").replace(",", ".").lower().replace("d", "e")
        for mark, group in (".,", ",.")
        if _FORMS[mark].fullmatch(text)
    }


def is_ambiguous(found: dict[str, str]) -> bool:
    return len(set(found.values())) > 1


def ambiguity(found: dict[str, str]) -> str:
    """The two ways to write an ambiguous number so that it has one reading."""
    whole, decimal = sorted(found.values(), key=len)
    return f"ambiguous: write {whole} or {decimal}0"
