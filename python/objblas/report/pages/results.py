"""Saved results and roofs as one HTML page."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from ...base.formatting import figure, format_seconds, percent
from ...results.files.roof_files import RoofFile
from ...results.row import Row, label, own_roof
from ...results.totals import SLOW
from ..charts.machine import machine_panel
from ..charts.plotting import moves_on_roofline, outside, sweep_panels
from ..charts.rows import drawable, roofline_panel
from ..sweeps import Sweep, grouped
from ..text.cluster import NODE_HEADINGS, main_roofs, node_lines
from ..text.machine import host_facts, roof_tables
from ..text.sweeps import saved_table
from .hover import date_text
from .html import chart, document, element, table

_MOST = 6  # of sweeps, of rooflines and of machines
_HOST = attrgetter("host", "cpu", "isa", "compiler", "version")
_HEADINGS = (
    *("Configuration", "Time", "GFLOPS", "GB/s", "Flop/byte", "Bound", "Of roofline"),
    *("Of own roof", "Spread", "Host", "Date"),
)


def page(
    rows: Sequence[Row],
    sweeps: Sequence[Sweep],
    machines: Sequence[RoofFile],
    sources: Sequence[str],
) -> str:
    counts = {"rows": len(rows), "roofs": sum(len(machine.rows) for machine in machines)}
    held = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    hint = " Point at a mark on a chart for its whole name and its figures." * bool(rows)
    parts = [
        element("h1", "objblas report"),
        element("p", f"{held} from {', '.join(sources)}.{hint}"),
    ]
    for sweep in sweeps[:_MOST]:
        parts += _sweep(sweep)
    parts += _left_out(sweeps, "sweeps")
    stacked = [sweep for sweep in sweeps[:_MOST] if not moves_on_roofline(sweep)]
    parts += _rooflines(outside(stacked, drawable(rows)))
    parts += _machines(machines)
    if rows:
        parts += [element("h2", "Measurements"), table(_HEADINGS, map(_cells, rows)), *_hosts(rows)]
    return document("objblas report", parts)


def _left_out(things: Sequence[object], what: str) -> list[str]:
    more = len(things) - _MOST
    return [element("p", f"{more} more {what} are not drawn.")] if more > 0 else []


def _sweep(sweep: Sweep) -> Iterator[str]:
    (maker, settings), first = saved_table(sweep.rows), sweep.rows[0]
    lines = [line for rows in settings for line in maker.lines(rows)]
    yield element("h2", maker.heading())
    latest = max(sweep.rows, key=lambda row: row.timestamp or "")
    if first.host:
        yield element("p", f"On {first.host}, last run {date_text(latest)}.")
    yield from map(chart, sweep_panels(sweep))
    headings = max(map(list, lines), key=lambda names: len(names))
    yield table(headings, ([line.get(x, "-") for x in headings] for line in lines), named=False)
    yield element("p", maker.notes(lines))


def _rooflines(rows: Sequence[Row]) -> Iterator[str]:
    """Rows of one chart share their roofs. The parts of a profile belong together anyway."""

    def setting(row: Row) -> str:
        profiled = row.time_share or row.launch is not None
        own = label(row, ("input",) if profiled else ("dtype", "threads"))
        return ", ".join(filter(None, ("Roofline", row.cpu or row.roof_source, own)))

    settings = list(grouped(rows, setting).items())
    for title, found in settings[:_MOST]:
        yield element("h2", title)
        yield chart(roofline_panel(found))
    yield from _left_out(settings, "settings")


def _machines(machines: Sequence[RoofFile]) -> Iterator[str]:
    roofs = [row for machine in machines for row in machine.rows]
    if len({row.host for row in roofs}) > 1 or any(row.rank for row in roofs):
        yield element("h2", "Nodes")
        yield element("p", f"The slowest first. Those under {SLOW:.0%} of the median are shaded.")
        for title, ranks in main_roofs(roofs).items():
            lines, paces = zip(*node_lines(ranks))
            yield element("h3", title)
            yield table(NODE_HEADINGS, lines, ["bad" * (pace < SLOW) for pace in paces])
    for machine in machines[:_MOST]:
        own = [row for row in machine.rows if row.rank == machine.rows[0].rank]
        whose = ", ".join(filter(None, (own[0].host, label(own[0], ("rank",)))))
        yield element("h2", f"The roofs of {whose or 'a machine'}")
        latest = max(own, key=lambda row: row.timestamp or "")
        facts = [*host_facts(machine.host, own), ("Measured", date_text(latest))]
        yield element("p", " ".join(f"{name}: {value}." for name, value in facts))
        yield from map(chart, filter(None, [machine_panel(own)]))
        yield from (table(*each) for each in roof_tables(own))
    yield from _left_out(machines, "machines")


def _cells(row: Row) -> tuple[str, ...]:
    launch = "" if row.launch is None else f", launch {row.launch}"
    share = row.percent_of_level
    return (
        label(row) + launch + (f" (doubtful: {row.doubt})" if row.doubt else ""),
        "-" if row.seconds is None else format_seconds(row.seconds),
        *map(figure, (row.gflops, row.gbs, row.oi)),
        row.bound or "-",
        percent(row.percent_of_roofline),
        "-" if share is None else f"{percent(share)} {own_roof(row) or ''}",
        percent(None if row.spread is None else 100 * row.spread),
        row.host or "-",
        date_text(row),
    )


def _hosts(rows: Sequence[Row]) -> list[str]:
    lines = [
        (
            *(fact or "-" for fact in host),
            ", ".join(sorted({row.blas for row in found if row.blas})) or "-",
            date_text(max(found, key=lambda row: row.timestamp or "")),
        )
        for host, found in grouped((row for row in rows if row.host or row.cpu), _HOST).items()
    ]
    headings = ("Host", "CPU", "Code path", "Compiler", "objblas", "BLAS", "Last run")
    return [element("h2", "Hosts"), table(headings, lines)] if lines else []
