"""A machine's roofs as tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

from ...base.formatting import counted, figure, format_capacity
from ...base.text import facts, joined, paragraph, table
from ...results.files.roof_files import PEAK, roof_file
from ...results.labels import label
from ...results.row import Row


def machine_text(document: dict[str, Any]) -> str:
    host, rows = roof_file(document)
    tables = (table(*each) for each in roof_tables(rows))
    about = "Measured roofs\n" + facts(host_facts(host, rows))
    return "\n\n".join([about, *tables, paragraph(host["byte_counting"])])


def host_facts(host: dict[str, Any], rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Those that the file has: one that was written by hand may have none."""
    found = [("CPU", f"{host['cpu']}, {host.get('isa')} path")] if host.get("cpu") else []
    with suppress(LookupError, TypeError, AttributeError):
        used = {"CPU": len(host["cpus"]), "core": host["cores"], "NUMA node": host["numa_nodes"]}
        found.append(("In use", ", ".join(counted(n, noun) for noun, n in used.items())))
        caches = [
            f"{level.upper()} {len(sizes)} x {format_capacity(sizes[0])}"
            if len(set(sizes)) == 1
            else f"{level.upper()} {format_capacity(sum(sizes))} in all"
            for level, sizes in host["cache_bytes"].items()
        ]
        found.append(("Caches", f"{', '.join(caches) or 'none'} (from {host['cache_source']})"))
    return found + [("In doubt", row.doubt) for row in rows if row.doubt][:1]


def roof_tables(rows: Sequence[Row]) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The peaks by precision, and the bandwidths by pattern: headings, then lines."""
    for heading, peaks, column in (
        ("Peak, GFLOPS", True, attrgetter("dtype")),
        ("Bandwidth, GB/s", False, attrgetter("variant")),
    ):
        lines: dict[str, dict[str, str]] = {}
        for row in rows:
            if (row.kernel == PEAK) == peaks:
                name = joined(", ", not peaks and row.kernel, label(row, ("threads",)))
                lines.setdefault(name, {})[column(row) or "-"] = figure(row.gflops or row.gbs)
        if columns := list(dict.fromkeys(name for line in lines.values() for name in line)):
            cells = [[name, *(line.get(x, "-") for x in columns)] for name, line in lines.items()]
            yield [heading, *columns], cells
