"""Which code works on 16-bit numbers by widening them, as it must where the CPU has no such
arithmetic. Its instructions are those of fp32, so only the library's names can tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from .contents import Recording, Site

_LIBRARIES = re.compile(r"libtorch|libmkl|libdnnl|_multiarray_umath")
_NAMES = {"bf16": re.compile(r"BFloat16|bf16"), "fp16": re.compile(r"c104Half|fp?16|^HALF_")}


def narrow_types(
    recording: Recording, site_seconds: Iterable[tuple[Site, float]]
) -> dict[tuple[int, int | None], str | None]:
    """By a function's number and a line of Python, or None for all lines: the type that most of
    its time was spent on."""
    own_types = [
        _type_in(function.symbol) if _LIBRARIES.match(recording.files[function.file].name) else None
        for function in recording.functions
    ]
    if not any(own_types):
        return {}
    seconds = defaultdict[tuple[int, int | None], Counter[str | None]](Counter)
    for site, own in site_seconds:
        numbers = (site.function, *(x.function for x in recording.samples.callers_of(site)))
        found = next(filter(None, (own_types[n] for n in numbers if n is not None)), None)
        for line in {None, site.python_line}:
            seconds[site.function, line][found] += round(1e9 * own)
    return {key: by_type.most_common(1)[0][0] for key, by_type in seconds.items()}


def _type_in(symbol: str | None) -> str | None:
    return next((name for name, pattern in _NAMES.items() if pattern.search(symbol or "")), None)
