"""Whether a trial's output says what the baseline's does."""

import hashlib
import io
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-6
_LARGEST_TEXT = 10**7  # bytes; a larger file must be the same byte for byte
_NUMBER = re.compile(
    r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d{1,4})?|\b(?:nan|inf(?:inity)?)\b)", re.I
)
_TIME_OF_DAY = re.compile(r"\b\d{1,2}:\d\d:\d\d(\.\d+)?\b")
# A time that is printed with few digits may be equal in every baseline run, and still be no answer.
_TIME_BEFORE = re.compile(
    r"\b(time|timing|runtime|elapsed|wall|took|seconds)\b[\W_]*(\w+\W*)?$", re.I
)
_TIME_AFTER = re.compile(r"\s*\(?([mun]?)(s|secs?|seconds)\b", re.I)
_SPEED_BEFORE = re.compile(r"(threads|[kmgt]flops?(/s)?|[kmg]i?b/s|speed-?up)\b[\W_]*$", re.I)
_SPEED_AFTER = re.compile(
    r"\s*((\w+ )?threads?|(proc|processor|core|cpu|[kmgt]flop)s?|[kmg]i?b/s"
    r"|% (cpu|of (\w+ ){0,3}time))\b",
    re.I,
)
# A line that echoes a setting, or says how much memory was taken, changes with the setting.
_ABOUT_THE_RUN = re.compile(
    r"\b(G?OMP_[A-Z]|[A-Z]+_NUM_THREADS|MALLOC_[A-Z]|GLIBC_TUNABLES)"
    r"|(?i:^\W*using\b.*\bthread|\bmemory\b.*\d ?[kmg]i?b(ytes)?\b)"
)
_SHORT_DECIMAL = re.compile(r"\d{1,2}\.\d{1,3}")
_PER_SECOND = {"": 1, "m": 1e3, "u": 1e6, "n": 1e9}
_JITTER = (
    1e-3  # a number that varies less among the baseline's runs is rounding, and still compared
)


class Number(NamedTuple):
    text: str
    before: str
    after: str

    @property
    def value(self) -> float:
        return float(self.text.lower().replace("d", "e"))

    @property
    def last_place(self) -> float:
        """One unit of its last digit. A whole number is exact."""
        if "." not in self.text:
            return 0
        return float(f"1e{Decimal(self.text.lower().replace('d', 'e')).as_tuple().exponent}")

    @property
    def is_short_cell(self) -> bool:
        """It has few digits, and no label of its own."""
        has_label = any(map(str.isalpha, self.before))
        return not has_label and bool(_SHORT_DECIMAL.fullmatch(self.text))

    def measures_the_run(self, seconds: float) -> bool:
        """By its label. One that is called a time must also be no longer than the run."""
        if _SPEED_BEFORE.search(self.before) or _SPEED_AFTER.match(self.after):
            return True
        unit = _TIME_AFTER.match(self.after)
        is_time = unit or _TIME_BEFORE.search(self.before)
        most = 1.1 * seconds * _PER_SECOND[unit[1].lower() if unit else ""]
        return bool(is_time) and 0 <= self.value <= most + self.last_place


Numbers = dict[str, list[Number]]  # in order, by the rest of their line; each line adds a blank one
_LINE = Number("0", "", "")


def numbers_in(data: bytes) -> Numbers:
    found: Numbers = defaultdict(list)
    for line in data.decode(errors="replace").splitlines():
        if _ABOUT_THE_RUN.search(line):
            continue
        line = _TIME_OF_DAY.sub("", line)
        texts, words = _NUMBER.findall(line), _NUMBER.split(line)
        if form := "#".join(" ".join(each.split()) for each in words):
            found[form] += [_LINE, *map(Number, texts, words, words[1:])]
    return found


def content_of(path: Path) -> bytes:
    if path.stat().st_size <= _LARGEST_TEXT:
        return path.read_bytes()
    with path.open("rb") as file:
        return b"\0" + hashlib.file_digest(file, "sha256").digest()


class Expected:
    """One output, as all the baseline's runs so far have given it."""

    def __init__(self, name: str, tolerance: float) -> None:
        self.name, self._tolerance = name, tolerance
        self._contents: list[bytes] = []  # the distinct ones
        self._runs: list[Numbers] = []
        self._seconds = 0.0

    def learn(self, data: bytes, seconds: float) -> None:
        self._seconds = max(self._seconds, seconds)
        if data not in self._contents:
            self._contents.append(data)
            self._runs.append({} if b"\0" in data else numbers_in(data))

    def coverage(self) -> tuple[int, int]:
        """How many values are compared, and how many left out. A line of words alone is one."""
        if b"\0" in self._contents[0]:
            return (
                (1, 0)
                if len(self._contents) == 1 or _array(self._contents[0]) is not None
                else (0, 1)
            )
        first = self._runs[0]
        values = sum(sum(x is not _LINE for x in own) or len(own) for own in first.values())
        compared = sum(
            sum(1 for _ in self._steady(form)) if "#" in form else len(first[form])
            for form in self._steady_forms()
        )
        return compared, values - compared

    def difference(self, data: bytes) -> str | None:
        if data in self._contents:
            return None
        if b"\0" in self._contents[0] or b"\0" in data:
            return self._binary_difference(data)
        own, forms = numbers_in(data), self._steady_forms()
        for form in forms:
            if len(own.get(form, ())) != len(self._runs[0][form]):
                return f"{self.name} lacks or repeats the line {form[:40]!r}"
            for index, number, allowed in self._steady(form):
                other = own[form][index]
                if not _is_within(other.value, number.value, allowed + self._slack(number, other)):
                    return f"{self.name} has {other.text} for {number.text} in {form[:40]!r}"
        is_all_steady = all(len(run) == len(forms) for run in self._runs)
        added = next((form for form in own if form not in forms), None) if is_all_steady else None
        return added and f"{self.name} has the new line {added[:40]!r}"

    def _slack(self, number: Number, other: Number) -> float:
        if not number.last_place and not other.last_place and "e" not in number.text.lower():
            return 0
        # A tiny change can turn the last printed digit. But 0.1 for 0.2 is no such thing.
        turned = min(number.last_place or math.inf, other.last_place or math.inf)
        turned = 1.001 * turned if turned <= _JITTER * abs(number.value) and self._tolerance else 0
        return max(self._tolerance * abs(number.value), turned)

    def _steady_forms(self) -> list[str]:
        first, *others = self._runs
        return [x for x in first if all(len(run.get(x, ())) == len(first[x]) for run in others)]

    def _steady(self, form: str) -> Iterator[tuple[int, Number, float]]:
        """Each with its place, and with how far it may stray for the baseline's own jitter."""
        columns = list(zip(*(run[form] for run in self._runs)))
        starts = [index for index, column in enumerate(columns) if column[0] is _LINE]
        for start, end in itertools.pairwise([*starts, len(columns)]):
            jitters = {index: _jitter(columns[index]) for index in range(start + 1, end)}
            steady = {index: jitter for index, jitter in jitters.items() if jitter is not None}
            # In a named row of timings, a share with few digits is equal only by chance.
            is_timings = form[0].isalpha() and 2 * len(steady) <= len(jitters)
            for index, jitter in steady.items():
                number = columns[index][0]
                if not (
                    number.measures_the_run(self._seconds) or (is_timings and number.is_short_cell)
                ):
                    yield index, number, 10 * jitter

    def _binary_difference(self, data: bytes) -> str | None:
        expected, own = _array(self._contents[0]), _array(data)
        if expected is not None and own is not None and own.shape == expected.shape:
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            is_close = np.allclose(own, expected, 0, self._tolerance * scale, equal_nan=True)
            return None if is_close else f"{self.name} has other numbers"
        return (
            f"{self.name} has other bytes"
            if len(self._contents) == 1 or expected is not None
            else None
        )


def _jitter(runs: tuple[Number, ...]) -> float | None:
    """How far one number strays among the baseline's runs. None if that is more than rounding."""
    first = runs[0]
    if all(each.text == first.text for each in runs):
        return 0
    spread = max(x.value for x in runs) - min(x.value for x in runs)
    return spread if "." in first.text and spread <= _JITTER * abs(first.value) else None


def _is_within(value: float, expected: float, allowed: float) -> bool:
    if not math.isfinite(expected):
        return value == expected or (math.isnan(value) and math.isnan(expected))
    return abs(value - expected) <= allowed


def _array(data: bytes) -> "np.typing.NDArray[np.inexact] | None":
    """That of a .npy file of floating-point numbers."""
    try:
        found = np.lib.format.read_array(io.BytesIO(data))
    except (ValueError, EOFError):
        return None
    return found if found.dtype.kind in "fc" else None
