"""What a page says of the rows under the pointer."""

from collections.abc import Iterator, Sequence

from ...base.formatting import figure, format_seconds, rate_text
from ...results.compare.history import date_of
from ...results.row import Row, label, own_roof

_MOST_ROWS = 8


def hover_text(rows: Sequence[Row]) -> Iterator[str]:
    """Lines. A whole name may be very long, so rows that share one have it once."""
    distinct, name = list({id(row): row for row in rows}.values()), None
    for row in distinct[:_MOST_ROWS]:
        if label(row) != name:
            name = label(row)
            yield name + (f" ({row.location})" if row.location else "")
        facts = list(filter(None, _facts(row)))
        yield from (f"    {line}" for line in ([facts[0]] if distinct[4:] else facts))
    if distinct[_MOST_ROWS:]:
        yield f"and {len(distinct) - _MOST_ROWS} more, which the tables have"


def _facts(row: Row) -> Iterator[str]:
    timed = row.seconds and (row.bytes or row.flops or not (row.gflops or row.gbs))
    yield _joined(
        row.launch is not None and f"launch {row.launch}",
        row.gflops and rate_text(row.gflops),
        row.gbs and rate_text(row.gbs, "B/s"),
        timed and format_seconds(row.seconds or 0),
        row.time_share and f"{row.time_share:.1%} of the run",
        row.doubt and "in doubt",
    )
    levels = (("", row.oi), (" at LLC", row.oi_llc), (" at L1", row.oi_l1))
    yield _joined(*(oi and f"{figure(oi, 3)} flop/byte{level}" for level, oi in levels))
    own = "peak" if own_roof(row) == "peak" else f"{own_roof(row)} roof"
    if row.percent_of_level:
        yield f"{row.percent_of_level:.0f}% of the {own}"
    elif row.percent_of_roofline:
        yield _joined(
            row.bound and f"{row.bound} bound", f"{row.percent_of_roofline:.0f}% of the roofline"
        )
    yield _joined(row.host, row.timestamp and date_text(row))
    yield row.doubt or ""


def date_text(row: Row) -> str:
    date = date_of(row)
    return f"{date:%Y-%m-%d %H:%M} UTC" if date else row.timestamp or "-"


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)
