"""The static screens: a subgroup's tile against L1, and a block's step against the LLC."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..base.names import choose
from ..base.quantities import whole
from .advice import advise, llc_fallbacks
from .analysis import Analysis
from .counts import element_bytes
from .hardware import Roofs
from .levels import Level
from .resources import in_clusters, needs, reading_unit
from .roofline import crosses

_MOST_OFFERS = 4
_DOUBLINGS = 24
_USUAL_ATOM = (8, 16, 16)
_READS = {
    "subgroup": "A subgroup reads its own share of A and B from L1 at every step.",
    "warpgroup": "Four warps share one read of B, so the unit at L1 is the {} x {} warpgroup.",
    "block": "The matrix unit reads {} x {} at a time from shared memory, into tensor memory.",
}
_FIRST_LOOK = (
    "This is a screen: a check of one level from the tile's shape alone. It is a first look, not"
    " proof."
)


def sizes(name: str, values: Sequence[int], count: int) -> tuple[int, ...]:
    if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != count:
        raise ValueError(f"{name} must be {count} sizes, not {values!r}")
    return tuple(whole(name, value) for value in values)


def tile_intensity(m: int, n: int, element: int) -> float:
    """Flops a byte, for an m by n tile that stays put while A and B are read."""
    return 2 * m * n / (element * (m + n))


def tile(shape: Sequence[int], subgroups: Sequence[int], roofs: Roofs) -> Analysis:
    """The L1 screen, for one subgroup's share of the tiledMMA `shape` (M, N, K)."""
    (m, n, k), (down, across) = sizes("tile", shape, 3), sizes("subgroups", subgroups, 2)
    if m % down or n % across:
        raise ValueError(f"subgroups {down} x {across} do not divide the tile's {m} x {n}")
    m, n, element = m // down, n // across, element_bytes(roofs.dtype)
    atom, balance = roofs.mma_atom or _USUAL_ATOM, roofs.balance(Level.L1)

    def intensity(m: int, n: int) -> float:
        return tile_intensity(*reading_unit(m, n, (down, across), roofs)[1:], element)

    def resources(m: int, n: int) -> dict[str, Any]:
        return needs(roofs, m * down * n * across, k * (m * down + n * across), down * across)

    reader, rows, columns = reading_unit(m, n, (down, across), roofs)
    assumptions = [_READS[reader].format(rows, columns), _FIRST_LOOK]
    if roofs.mma_atom is None:
        assumptions.insert(1, "The device states no MMA atom; 8 x 16 x 16 is assumed.")
    result = Analysis(
        f"Subgroup tile {m} x {n} x {k}, {roofs.dtype}",
        roofs,
        2 * m * n * k,
        {
            Level.L1: element * k * (m + n)
            if reader == "subgroup"
            else 2 * m * n * k / intensity(m, n)
        },
        assumptions=tuple(assumptions),
        details={"m_sg": m, "n_sg": n, "mma_atom": atom, "balance": balance, "suggestions": []},
    )
    result.details.update(reading_unit=[rows, columns], **resources(m, n))
    if balance is None or result.bound != Level.L1:
        return result

    first_m = next(atom[0] << shift for shift in range(64) if atom[0] << shift >= m)
    offers = _smallest(
        first_m, atom[1], intensity, lambda m, n: crosses(intensity(m, n), balance), resources
    )
    result.details["suggestions"] = [{"m_sg": m, "n_sg": n, "ai_l1": ai} for m, n, ai in offers]
    stuck = (
        f"No N helps while M_sg is {m}. "
        if 2 * rows / element <= balance and reader == "subgroup"
        else ""
    )
    change = f"{stuck}{_offered('M_sg x N_sg', offers)} K alone never helps."
    first = {"tile": (offers[0][0] * down, offers[0][1] * across, k)} if offers else {}
    return replace(result, advice=(advise(roofs, Level.L1, change, **first),))


def block(
    shape: Sequence[int], roofs: Roofs, *, resident: str | None = None, attention: bool = False
) -> Analysis:
    """The LLC screen, for one step of a block (M, N, K) in its steady state.

    `resident` is "a" or "b". With `attention`, M query rows are resident, N key rows arrive at
    each step, and K is the head size.
    """
    return block_within(shape, roofs, resident, attention, None)


def block_within(
    shape: Sequence[int],
    roofs: Roofs,
    resident: str | None,
    attention: bool,
    extent: tuple[int, int] | None,
    subgroups: int | None = None,
) -> Analysis:
    """In an operator of so many rows and columns, beyond which a block holds only padding."""
    m, n, k = sizes("block", shape, 3)
    resident = resident and choose("resident operand", resident, "ab")
    if attention and resident:
        raise ValueError("`resident` does not go with attention, where the queries are resident")
    element, alone = element_bytes(roofs.dtype), roofs
    products, kept = (2, "a") if attention else (1, resident)

    def used(m: int, n: int) -> tuple[int, int]:
        return (min(m, extent[0]), min(n, extent[1])) if extent else (m, n)

    def resources(m: int, n: int) -> dict[str, Any]:
        if attention:  # the scores and the outputs; and K and V, which may take turns in one buffer
            return needs(roofs, m * (n + k), k * n, subgroups)
        return needs(roofs, m * n, k * (m + n), subgroups)

    def intensity(m: int, n: int) -> float:
        m, n = used(m, n)
        return 2 * products * m * n * k / streamed(m, n)

    def streamed(m: int, n: int) -> int:
        return element * k * products * (m * (kept != "a") + n * (kept != "b"))

    def enough(m: int, n: int) -> bool:
        return crosses(
            intensity(m, n), in_clusters(alone, m, n, intensity)[0].balance(Level.LLC) or 0
        )

    given, (m, n) = (m, n), used(m, n)
    roofs, remarks = in_clusters(alone, *given, intensity)
    balance = roofs.balance(Level.LLC)

    result = Analysis(
        f"{'Attention block' if attention else 'Block'} {m} x {n} x {k}, {roofs.dtype}",
        roofs,
        2 * products * m * n * k,
        {Level.LLC: streamed(m, n)},
        assumptions=("Bytes are those the block asks of the LLC, not DRAM refills.", _FIRST_LOOK),
        details={"balance": balance, "suggestions": [], **resources(*given)},
        remarks=remarks,
    )
    if kept:
        once = element * k * (m if kept == "a" else n)
        first = replace(result, traffic={Level.LLC: streamed(m, n) + once})
        result.details["first_step"] = {
            "ai_llc": first.level(Level.LLC).intensity,
            "bound": first.bound,
        }
    if balance is None or result.bound != Level.LLC:
        return result

    offers = _smallest(*given, intensity, enough, resources)
    result.details["suggestions"] = [{"m": m, "n": n, "k": k, "ai_llc": ai} for m, n, ai in offers]
    change = f"{_offered('M x N', offers)} {llc_fallbacks(roofs)}"
    if extent and not enough(*extent):
        change = (
            f"No block helps: the operator has only {extent[0]:,} x {extent[1]:,} outputs to share"
            " a read."
        )
        if attention:
            change += " Let a block take all the query heads of a key head."
    first_offer = {"block": (*offers[0][:2], k)} if offers else {}
    return replace(result, advice=(advise(roofs, Level.LLC, change, **first_offer),))


def _smallest(
    first_m: int,
    first_n: int,
    intensity: Callable[[int, int], float],
    enough: Callable[[int, int], bool],
    resources: Callable[[int, int], dict[str, Any]],
) -> list[tuple[int, int, float]]:
    """The smallest doubled shapes that reach the peak and fit the device. A shape is left out if
    another that will do is smaller in both directions."""
    offers: list[tuple[int, int, float]] = []
    for m in (first_m << shift for shift in range(_DOUBLINGS)):
        widths = (first_n << shift for shift in range(_DOUBLINGS))
        n = next((n for n in widths if enough(m, n)), None)
        if n and (not offers or n < offers[-1][1]):
            offers.append((m, n, intensity(m, n)))
    offers = [offer for offer in offers if resources(*offer[:2]).get("fits", True)]
    return sorted(offers, key=lambda offer: (offer[0] * offer[1], offer[0]))[:_MOST_OFFERS]


def _offered(what: str, offers: list[tuple[int, int, float]]) -> str:
    if not offers:
        return "No tile that fits the device crosses the balance point."
    first, *others = (f"{m} x {n} (intensity {intensity:.4g})" for m, n, intensity in offers)
    return f"Take {what} = {first}" + "".join(f", or {other}" for other in others) + "."
