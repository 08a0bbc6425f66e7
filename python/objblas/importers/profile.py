"""What a format's reader hands back, and what the table of formats holds of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass
class Profile:
    drafts: list[Any]  # of rows, with their counts and times
    on_tensor_cores: set[int | None] = field(default_factory=set)  # launch numbers


class Format(NamedTuple):
    description: str
    read: Callable[[str, object], Profile | None]  # of a text and its path; None if not its own
