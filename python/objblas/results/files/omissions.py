"""What a reader had to leave out of a file, told once at the end."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ...base.notices import warn

_TOTAL = re.compile(r"(grand |sub-? ?)?totals?:?|summe:?|gesamt:?", re.IGNORECASE)
_MOST_PLACES = 5


def is_total(name: str) -> bool:
    return bool(_TOTAL.fullmatch(name.strip()))


class Omissions:
    def __init__(self, path: object, unit: str = "line") -> None:
        self._path, self._unit = path, unit
        self._places: dict[str, list[int]] = defaultdict(list)

    def add(self, place: int, cause: str) -> None:
        self._places[cause].append(place)

    def add_unversioned(self, line: int, cells: Iterable[str]) -> None:
        """A row of results that does not end in its format_version."""
        filled = [cell for cell in cells if cell.strip()]
        if any(map(is_total, filled)):
            self.add(line, "a row of totals is left out")
        elif len(filled) > 1 and not re.search(r"(?<![a-zA-Z])\d|fp\d", " ".join(filled)):
            self.add(line, "a row without figures, such as one of units, is left out")
        else:
            self.add(line, "a torn row is left out: it was cut short before its format_version")

    def tell(self) -> None:
        for cause, places in self._places.items():
            shown = ", ".join(map(str, places[:_MOST_PLACES]))
            more = f" and {len(places) - _MOST_PLACES} more" * (len(places) > _MOST_PLACES)
            warn(f"{self._path}, {self._unit} {shown}{more}: {cause}")
