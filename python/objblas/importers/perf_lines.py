"""perf stat's output, as text in any locale, or from -x or -j: its runs and their counts."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_UNITS = "MiB|MB|Bytes|msec|ns|Joules"
_VALUE = r"<not (?:counted|supported)>|\d(?:[\d.,'\u2019\u00a0\u202f\u2009]| (?=\d{3}(?!\d)))*"
_EVENT = r"[A-Za-z][\w.:=/-]*"
_TEXT = re.compile(
    rf"(?:(?P<time>\d+\.\d{{9}})\s+)?(?:(?P<where>CPU\d+|[SN]\d+[\w-]*(?=\s+\d)|\S+-\d+)\s+)?"
    rf"(?:(?<=\s)\d+\s+(?=[\d<]))??(?P<value>{_VALUE})\s+(?:(?P<unit>{_UNITS})\s+)?"
    rf"(?P<event>{_EVENT}(?: \[\w+\])?)(?:\s.*?)??(?:\s*[(\[] ?(?P<share>[\d.,]+)%[)\]])?"
)
# In a locale with a decimal comma, perf writes that comma even between commas.
_CSV = re.compile(
    r"(?:(?P<time>\d+\.\d{9}|summary)[,;\t|] *)?"
    r"(?:(?P<where>CPU\d+|[SN]\d+[\w-]*[,;\t|]\d+|[^,;\t|]+-\d+)[,;\t|])?"
    r"(?P<value><not (?:counted|supported)>|\d+(?:[.,]\d+)?)(?P<mark>[,;\t|])"
    rf"(?P<unit>{_UNITS}|)(?P=mark)(?P<event>{_EVENT}(?: \[\w+\])?)"
    r"(?:(?:(?P=mark).*?)??(?P=mark)\d+(?P=mark)(?P<share>\d+(?:[.,]\d\d?(?!\d))?))?(?:(?P=mark).*)?"
)
_JSON_FIELD = re.compile(r'"([\w-]+)"\s*:\s*(?:"([^"]*)"|(\d+(?:[.,]\d+)?))')
_JSON_PLACES = ("cpu", "core", "cluster", "cache", "die", "socket", "node", "thread")
_HEADER = re.compile(r"Performance counter stats for (?:'(.*)'|.*?)(?: \(\d+ runs\))?:")
_ELAPSED = re.compile(r"(\d+[.,]\d+)(?: \+- [\d.,]+)? +seconds time elapsed")


class Reading(NamedTuple):
    where: str  # the CPU, socket or thread, if perf was asked to keep them apart
    event: str
    value: float | None
    unit: str
    share: float  # the percentage of the time for which it had a counter


@dataclass
class PerfRun:
    path: object
    command: str | None = None
    seconds: float | None = None
    end: float | None = None  # of an interval
    readings: list[Reading] = field(default_factory=list)


def runs(text: str, path: object) -> list[PerfRun]:
    found = [PerfRun(path)]
    for line in map(str.strip, text.splitlines()):
        if header := _HEADER.search(line.replace("\u00a0", " ")):
            found.append(PerfRun(path, header[1] or ""))
        elif line.startswith("# started on"):
            found.append(PerfRun(path))
        elif elapsed := _ELAPSED.match(line):
            found[-1].seconds = _decimal(elapsed[1])
            found.append(PerfRun(path))
        elif (fields := _fields(line)) and fields["time"] != "summary":
            end, last = fields["time"] and _decimal(fields["time"]), found[-1].end or 0
            if end and end != last:
                found.append(PerfRun(path, seconds=end - last if end > last else end, end=end))
            if end or not last:  # between intervals, only a program writes lines with no time
                found[-1].readings.append(_reading(fields))
    return [own for run in found if run.readings for own in _repeats(run)]


def _fields(line: str) -> dict[str, str] | None:
    if '"counter-value"' in line:
        given = {key: text or number for key, text, number in _JSON_FIELD.findall(line)}
        names = {"time": "interval", "unit": "unit", "event": "event", "share": "pcnt-running"}
        fields = {name: given.get(key, "") for name, key in names.items()}
        where = " ".join(given.get(place, "") for place in _JSON_PLACES)
        return fields | {"where": where, "value": given.get("counter-value", "<"), "exact": "yes"}
    if found := _CSV.fullmatch(re.sub(r'" *|(?<=[,;]) +', "", line)):
        return found.groupdict("") | {"exact": "yes"}
    found = _TEXT.fullmatch(line)
    return found.groupdict("") if found else None


def _reading(fields: dict[str, str]) -> Reading:
    text, value = fields["value"], None
    if "exact" in fields and re.fullmatch(r"\d+([.,]\d+)?", text):
        value = _decimal(text)
    elif text[:1].isdigit():
        # Thousands come in threes. So in any locale, a mark before two last digits is decimal.
        value = int(re.sub(r"\D", "", text)) / (100 if re.search(r"[.,]\d\d$", text) else 1)
    share = _decimal(fields["share"]) if re.fullmatch(r"\d+([.,]\d+)?", fields["share"]) else 100
    return Reading(fields["where"], fields["event"], value, fields["unit"], share)


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


def _repeats(run: PerfRun) -> list[PerfRun]:
    """Only text has a header. Elsewhere, the same events all over again are another run."""
    keys = [reading[:2] for reading in run.readings]
    period = keys.index(keys[0], 1) if keys.count(keys[0]) > 1 else len(keys)
    if run.seconds or keys != keys[:period] * (len(keys) // period):
        return [run]
    starts = range(0, len(keys), period)
    return [PerfRun(run.path, run.command, readings=run.readings[i : i + period]) for i in starts]
