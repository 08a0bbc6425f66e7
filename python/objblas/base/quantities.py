"""Numbers as people type them: 1e6, 1_000_000, 1.0d6, 10M, 2^20, 89,6 and 89.6 GB/s."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from .decimal_marks import ambiguity, is_ambiguous, readings

LARGEST_COUNT = 2**62

_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "p": 10**15}
_PREFIXES.update(ki=2**10, mi=2**20, gi=2**30, ti=2**40)
_SMALL_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "n": 1e-9}
_BYTE_RATE, _FLOP_RATE = r"b(?:ytes?)?(?:/s(?:ec)?|ps)", r"(?:fl)?ops?(?:/s(?:ec)?)?"
# Each unit: how its base may be spelled after a prefix, and its size in that base.
_UNITS = {
    "": ("", 1.0),
    "%": ("%", 1.0),
    "bytes": (r"b(?:ytes?)?", 1.0),
    "flops": (r"flops?", 1.0),
    "GB/s": (_BYTE_RATE, 1e9),
    "GFLOPS": (_FLOP_RATE, 1e9),
    "TFLOPS": (_FLOP_RATE, 1e12),
    "MHz": ("hz", 1e6),
    "ms": (r"s(?:ec(?:onds?)?)?", 1e-3),
}
_NUMBER = re.compile(r"([+-]?[.,]?\d[\d.,_' ]*?) ?(?:[ed]([+-]?\d{1,4}))? ?([^\d.,_' ]*)")


def parse_real(text: str, unit: str = "") -> float:
    """A positive, finite number, converted to `unit` if it came with another."""
    value, suffix = _split(text, whole=False)
    return positive(f"{text.strip()!r}", float(value) * _scale(text, suffix, unit), quoted=True)


def parse_count(text: str) -> int:
    """A whole number of at least one."""
    value, suffix = _split(text, whole=True)
    value *= int(_scale(text, suffix, ""))
    if value <= 0:
        raise ValueError(f"{text.strip()!r} must be greater than zero")
    if value > LARGEST_COUNT:
        raise ValueError(f"{text.strip()!r} is too large")
    if value != int(value):
        raise ValueError(f"{text.strip()!r} is not a whole number")
    return int(value)


def parse_range(text: str) -> list[int]:
    """One count; or LOW:HIGH, which doubles from the first and ends on the second."""
    ends = text.split(":")
    if len(ends) > 2 or (len(ends) == 2 and not all(map(str.strip, ends))):
        raise ValueError(f"{text!r} is not a range: give LOW:HIGH, which goes in doubling steps")
    low, high = parse_count(ends[0]), parse_count(ends[-1])
    if low > high:
        raise ValueError(f"the range {text!r} must start at its lower end")
    return [low << step for step in range(high.bit_length()) if low << step < high] + [high]


def split_sizes(text: str, names: Sequence[str]) -> list[str]:
    """The text of a size for each name, as in MxNxK; or one for all."""
    parts = re.split("[xX\u00d7]", text) if len(names) > 1 else [text]
    if len(parts) not in (1, len(names)):
        form = "x".join(name.upper() for name in names)
        ranges = "; each may be a range, as in 8x8x64:4096" if ":" in text else ""
        raise ValueError(f"{text!r} is not a shape: give one number, or {form}{ranges}")
    return parts * (len(names) // len(parts))


def parse_sizes(text: str, names: Sequence[str]) -> list[int]:
    return [parse_count(part) for part in split_sizes(text, names)]


def positive(name: str, value: Any, quoted: bool = False) -> float:
    """`value`, if it is a real number above zero and below infinity."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not (math.isfinite(value) and float(value) > 0):
        found = "" if quoted else f", not {value}"
        raise ValueError(f"{name} must be finite and greater than zero{found}")
    return float(value)


def whole(name: str, value: Any, most: int = LARGEST_COUNT) -> int:
    """`value`, if it is an integer from one to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    if not 1 <= int(value) <= most:
        limit = "at least 1" if int(value) < 1 else f"at most {most}"
        raise ValueError(f"{name} must be {limit}, not {value}")
    return int(value)


def _split(text: str, whole: bool) -> tuple[Decimal, str]:
    """The number, and the unit after it."""
    tidy = " ".join(text.replace("\ufeff", "").replace("\u2212", "-").split())
    if re.search(r"\d ?[KMGT]b(/s|ps)$", tidy):
        raise ValueError(f"{tidy!r} is ambiguous: b means bits and B bytes; write GB/s")
    power = re.fullmatch(r"(\d{1,2}) ?(?:\^|\*\*) ?(\d{1,2})", tidy)
    if power:
        return Decimal(int(power[1]) ** int(power[2])), ""
    match = _NUMBER.fullmatch(tidy.lower())
    found = readings(re.sub(r"(?<=\d)_(?=\d)", "", match[1])) if match else {}
    if not (match and found):
        raise ValueError(f"{tidy!r} is not a finite number")
    digits, exponent, suffix = match.groups()
    # Only a bare count can be sure that 100,000 is not 100: 1,555M could be either.
    expected_sign = "," if whole and not exponent and not suffix else "."
    if is_ambiguous(found) and expected_sign not in digits:
        raise ValueError(f"{tidy!r} is {ambiguity(found)}")
    return Decimal(f"{found.get('.') or found[',']}e{exponent or 0}"), suffix


def _scale(text: str, suffix: str, unit: str) -> float:
    if not suffix:
        return 1.0
    base, size = _UNITS[unit]
    prefixes = _SMALL_PREFIXES if unit == "ms" else _PREFIXES
    for prefix, factor in prefixes.items():
        if re.fullmatch(f"{prefix}(?:{base})?", suffix):
            return float(factor / size)
    expected = f"a number of {unit}" if unit else "a plain number"
    raise ValueError(f"{text.strip()!r} has an unknown unit; expected {expected}")
