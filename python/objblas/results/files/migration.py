"""Bringing the values of an older row to today's meaning of each column."""

from typing import Any

from ...base.documents import VERSIONS
from ...model.levels import Level

# Up to this format, `profile` kept L2's figures in the LLC's columns.
_LAST_WITH_L2_AS_LLC = 2
_LEVEL_COLUMNS = ("bytes{}", "oi{}", "bandwidth{}_gbs")


def migrate(values: dict[str, Any]) -> dict[str, Any]:
    """In place. A row keeps its format_version, so a second call must change nothing."""
    if values.get("format_version", VERSIONS["results"]) > _LAST_WITH_L2_AS_LLC:
        return values
    if values.get("counts_source") == "simulated" and values.get("bytes_l2") is None:
        for pattern in _LEVEL_COLUMNS:
            values[Level.L2.column(pattern)] = values.get(Level.LLC.column(pattern))
            values[Level.LLC.column(pattern)] = None
        if values.get("bound") == Level.LLC:
            values["bound"] = Level.L2.value
    if values.get("bytes_l2") and values.get("flops") is not None and not values.get("oi_l2"):
        values["oi_l2"] = values["flops"] / values["bytes_l2"]
    return values
