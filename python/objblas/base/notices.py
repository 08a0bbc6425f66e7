"""How the library tells its user something: through the logger `objblas`, which never raises.

A message names an argument in backticks. A command shows its own flag in that place.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("objblas")
warn, note = logger.warning, logger.info


@contextmanager
def collecting_warnings(found: list[str]) -> Iterator[None]:
    """Adds each warning to the list, once. It is still given as usual."""

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and record.getMessage() not in found:
            found.append(record.getMessage())
        return True

    logger.addFilter(collect)
    try:
        yield
    finally:
        logger.removeFilter(collect)


@contextmanager
def without_notices() -> Iterator[None]:
    def refuse(_: logging.LogRecord) -> bool:
        return False

    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)
