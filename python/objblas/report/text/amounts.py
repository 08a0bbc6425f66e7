"""Large counts in a few characters."""

from ...base.formatting import format_bytes


def amount(count: float | None) -> str:
    return "-" if count is None else format_bytes(count).removesuffix("B").replace(" ", "")
