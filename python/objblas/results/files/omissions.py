"""What a reader had to leave out of a file, gathered so that each cause is told once."""

import re
from collections import defaultdict

from ...base.notices import warn

_TOTAL = re.compile(r"(grand |sub-? ?)?totals?:?", re.IGNORECASE)
_MOST_PLACES = 5


def is_total(name: str) -> bool:
    return bool(_TOTAL.fullmatch(name.strip()))


class Omissions:
    def __init__(self, path: object, unit: str = "line") -> None:
        self._path, self._unit = path, unit
        self._places: dict[str, list[int]] = defaultdict(list)

    def add(self, place: int, cause: str) -> None:
        self._places[cause].append(place)

    def warn(self) -> None:
        for cause, places in self._places.items():
            shown = ", ".join(map(str, places[:_MOST_PLACES]))
            if len(places) > _MOST_PLACES:
                shown += f" and {len(places) - _MOST_PLACES} more"
            warn(f"{self._path}, {self._unit} {shown}: {cause}")
