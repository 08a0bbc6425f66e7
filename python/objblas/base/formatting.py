"""Numbers as they are shown: with a unit, and no more digits than they deserve."""

from __future__ import annotations

import math


def format_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size * 0.9995:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f} B"


def format_capacity(count: int) -> str:
    """A cache's size, in the binary units that its maker quotes."""
    return f"{count / 2**20:.4g} MiB" if count >= 2**20 else f"{count / 2**10:.4g} KiB"


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{format_figure(seconds / size, 3)} {unit}"
    return f"{format_figure(seconds / 1e-9, 3)} ns"


def format_age(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return counted(int(seconds // size), unit)
    return "under a minute"


def format_figure(value: float, digits: int = 4) -> str:
    """Significant digits, without an exponent for everyday sizes."""
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return "%.*f" % (decimals if decimals > 0 else 0, value)  # noqa: UP031 - twice as quick


def figure(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else format_figure(value, digits)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"


def counted(count: int, noun: str) -> str:
    """As in "1 thread" and "1,024 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def rate_text(rate: float, unit: str = "FLOP/s") -> str:
    """From billions a second."""
    prefixes = (("P", 1e6), ("T", 1e3), ("G", 1.0), ("M", 1e-3), ("k", 1e-6))
    prefix, size = next((pair for pair in prefixes if rate >= 0.9995 * pair[1]), ("", 1e-9))
    return f"{rate / size:.3g} {prefix}{unit}"
