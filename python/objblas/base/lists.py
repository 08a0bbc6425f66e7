"""Arguments that take one value or several."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any


def several(values: Any, convert: Callable[[Any], Any]) -> list[Any]:
    """An argument that takes one value or several, without repeats."""
    return joined_lists(values, lambda value: [convert(value)])


def joined_lists(values: Any, expand: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """As `several`, where one value may stand for many, as a range does."""
    if values is None:
        return []
    lone = isinstance(values, (str, Mapping)) or not isinstance(values, Iterable)
    found = [each for value in ([values] if lone else values) for each in expand(value)]
    return [value for index, value in enumerate(found) if value not in found[:index]]
