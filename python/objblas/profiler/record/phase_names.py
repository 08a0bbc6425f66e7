"""Which functions a user means by a name."""

import re
from collections.abc import Iterator
from functools import cache

from ..binary.elf import Binary
from ..binary.functions import library_name, source_name

_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")


class PhaseName:
    """Its namespaces, its class and its template's arguments may be left out."""

    def __init__(self, name: str, is_fortran: bool) -> None:
        self._wanted = {name, name.lower()} if is_fortran else {name}
        self._endings = tuple(f"{joint}{each}" for each in self._wanted for joint in ("::", "."))
        self.matches = cache(self._matches)

    def matches_symbol(self, symbol: str) -> bool:
        return bool(symbol) and any(map(self.matches, spellings(symbol)))

    def symbols_in(self, binary: Binary) -> Iterator[tuple[str, int]]:
        """Each with its address."""
        own_names = {re.split("::|[.]", each.partition("<")[0])[-1] for each in self._wanted}
        for symbol, start in binary.symbols():
            if any(each in symbol for each in own_names) and self.matches_symbol(symbol):
                yield symbol, start

    def _matches(self, name: str) -> bool:
        bare = name
        while (shorter := _TEMPLATE_ARGUMENTS.sub("", bare)) != bare:
            bare = shorter
        return any(form in self._wanted or form.endswith(self._endings) for form in (name, bare))


def spellings(symbol: str) -> set[str]:
    return {symbol, *source_name(symbol, False), library_name(symbol)[0]}
