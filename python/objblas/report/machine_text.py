"""A machine's roofs as text."""

from typing import Any

from ..model.quantities import format_capacity
from ..model.text import facts, figure, paragraph, table
from ..results.roof import Roof, roof_from


def machine_text(document: dict[str, Any]) -> str:
    host, roofs = document["host"], dict(map(roof_from, document["roofs"]))
    caches = [
        f"{level} {len(sizes)} x {format_capacity(sizes[0])}"
        if len(set(sizes)) == 1
        else f"{level} {format_capacity(sum(sizes))} in all"
        for level, sizes in host["cache_bytes"].items()
    ]
    about = [
        ("CPU", f"{host['cpu']}, {host['isa']} path"),
        (
            "In use",
            f"{len(host['cpus'])} CPUs, {host['cores']} cores, {host['numa_nodes']} NUMA node(s)",
        ),
        ("Caches", f"{', '.join(caches) or 'none'} (from {host['cache_source']})"),
    ]
    if doubt := next((roof["doubt"] for roof in document["roofs"] if "doubt" in roof), None):
        about.append(("In doubt", doubt))
    dtypes, patterns = (
        list(dict.fromkeys(filter(None, names)))
        for names in ([roof.dtype for roof in roofs], [roof.pattern for roof in roofs])
    )
    peaks = [
        (_team(threads), *(figure(roofs[Roof(threads, dtype)]) for dtype in dtypes))
        for threads in dict.fromkeys(roof.threads for roof in roofs)
    ]
    bandwidths = [
        (
            f"{level}, {_team(threads)}",
            *(figure(roofs[Roof(threads, "", level, p)]) for p in patterns),
        )
        for threads, level in dict.fromkeys(
            (roof.threads, roof.level) for roof in roofs if roof.level
        )
    ]
    return "\n\n".join(
        [
            "Measured roofs\n" + facts(about),
            table(("Peak, GFLOPS", *dtypes), peaks),
            table(("Bandwidth, GB/s", *patterns), bandwidths),
            paragraph(host["byte_counting"]),
        ]
    )


def _team(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"
