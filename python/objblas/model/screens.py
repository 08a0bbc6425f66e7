"""The static screens: a subgroup's tile against L1, and a block's step against the LLC."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from .advice import advise, llc_fallbacks
from .counts import element_bytes
from .hardware import Roofs
from .names import choose
from .quantities import whole
from .roofline import Analysis, crosses

_MOST_OFFERS = 4
_DOUBLINGS = 24
_USUAL_ATOM = (8, 16, 16)
_FIRST_LOOK = "A static screen is a first look, not proof."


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
    atom, balance = roofs.mma_atom or _USUAL_ATOM, roofs.balance("L1")
    assumptions = ["A subgroup reads its own share of A and B from L1 at every step.", _FIRST_LOOK]
    if roofs.mma_atom is None:
        assumptions.insert(1, "The device states no MMA atom; 8 x 16 x 16 is assumed.")
    result = Analysis(
        f"Subgroup tile {m} x {n} x {k}, {roofs.dtype}",
        roofs,
        2 * m * n * k,
        {"L1": element * k * (m + n)},
        assumptions=tuple(assumptions),
        details={"m_sg": m, "n_sg": n, "mma_atom": atom, "balance": balance, "suggestions": []},
    )
    if balance is None or result.bound != "L1":
        return result

    first_m = next(atom[0] << shift for shift in range(64) if atom[0] << shift >= m)
    offers = _smallest(first_m, atom[1], lambda m, n: tile_intensity(m, n, element), balance)
    result.details["suggestions"] = [{"m_sg": m, "n_sg": n, "ai_l1": ai} for m, n, ai in offers]
    stuck = f"No N helps while M_sg is {m}. " if 2 * m / element <= balance else ""
    change = f"{stuck}{_offered('M_sg x N_sg', offers)} K alone never helps."
    return replace(result, advice=(advise(roofs, "L1", change),))


def block(
    shape: Sequence[int], roofs: Roofs, *, resident: str | None = None, attention: bool = False
) -> Analysis:
    """The LLC screen, for one step of a block (M, N, K) in its steady state.

    `resident` is "a" or "b". With `attention`, M query rows are resident, N key rows arrive at
    each step, and K is the head size.
    """
    m, n, k = sizes("block", shape, 3)
    resident = resident and choose("resident operand", resident, "ab")
    if attention and resident:
        raise ValueError("`resident` does not go with attention, where the queries are resident")
    element, balance = element_bytes(roofs.dtype), roofs.balance("LLC")
    products, kept = (2, "a") if attention else (1, resident)

    def streamed(m: int, n: int) -> int:
        return element * k * products * (m * (kept != "a") + n * (kept != "b"))

    result = Analysis(
        f"{'Attention block' if attention else 'Block'} {m} x {n} x {k}, {roofs.dtype}",
        roofs,
        2 * products * m * n * k,
        {"LLC": streamed(m, n)},
        assumptions=("Bytes are those the block asks of the LLC, not DRAM refills.", _FIRST_LOOK),
        details={"balance": balance, "suggestions": []},
    )
    if kept:
        once = element * k * (m if kept == "a" else n)
        first = replace(result, traffic={"LLC": streamed(m, n) + once})
        result.details["first_step"] = {
            "ai_llc": first.level("LLC").intensity,
            "bound": first.bound,
        }
    if balance is None or result.bound != "LLC":
        return result

    offers = _smallest(m, n, lambda m, n: 2 * products * m * n * k / streamed(m, n), balance)
    result.details["suggestions"] = [{"m": m, "n": n, "k": k, "ai_llc": ai} for m, n, ai in offers]
    change = f"{_offered('M x N', offers)} {llc_fallbacks(roofs)}"
    return replace(result, advice=(advise(roofs, "LLC", change),))


def _smallest(
    first_m: int, first_n: int, intensity: Callable[[int, int], float], balance: float
) -> list[tuple[int, int, float]]:
    """Doublings that cross the balance point, none larger both ways than another, least first."""
    offers: list[tuple[int, int, float]] = []
    for m in (first_m << shift for shift in range(_DOUBLINGS)):
        widths = (first_n << shift for shift in range(_DOUBLINGS))
        n = next((n for n in widths if crosses(intensity(m, n), balance)), None)
        if n and (not offers or n < offers[-1][1]):
            offers.append((m, n, intensity(m, n)))
    return sorted(offers, key=lambda offer: (offer[0] * offer[1], offer[0]))[:_MOST_OFFERS]


def _offered(what: str, offers: list[tuple[int, int, float]]) -> str:
    if not offers:
        return "No tile of a practical size crosses the balance point."
    first, *others = (f"{m} x {n} (intensity {intensity:.4g})" for m, n, intensity in offers)
    return f"Take {what} = {first}" + "".join(f", or {other}" for other in others) + "."
