"""Whole operators: GEMM and attention, from DRAM down to the subgroup's tile."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from . import screens
from .advice import advise
from .counts import Counts, attention_counts, gemm_counts
from .hardware import LEVELS, Roofs
from .quantities import positive
from .roofline import Advice, Analysis, crosses

_WIDEST_GROUP = 4096


@dataclass(frozen=True)
class _Operator:
    title: str
    count: Callable[[tuple[int, int] | None], Counts]  # for a span of the output that shares reads
    extent: tuple[int, int]  # the rows and columns that blocks tile
    head_size: int | None  # attention only
    assumptions: tuple[str, ...]
    less_traffic: str


def gemm(
    m: int,
    n: int,
    k: int,
    roofs: Roofs,
    *,
    batch: int = 1,
    accumulate: bool = False,
    out_dtype: str | None = None,
    **known: Any,
) -> Analysis:
    """Which roof binds a GEMM.

    `known` takes what else is known of the kernel: block=(M, N, K), group=(GM, GN),
    tile=(M, N, K), subgroups=(SM, SN), and a profiler's time_ms, bytes_mem, bytes_llc, bytes_l1.
    """
    count = partial(
        gemm_counts, m, n, k, roofs.dtype, batch=batch, accumulate=accumulate, out_dtype=out_dtype
    )
    title = f"GEMM {m} x {n} x {k}{f', batch {batch}' if batch != 1 else ''}, {roofs.dtype}"
    remedy = "fuse it with the operator before or after, narrow the types, or batch more rows"
    operator = _Operator(title, lambda span: count(reuse=span), (m, n), None, (), remedy)
    return _analyse(operator, roofs, **known)


def attention(
    b: int,
    h: int,
    s: int,
    d: int,
    roofs: Roofs,
    *,
    s_kv: int | None = None,
    h_kv: int | None = None,
    causal: bool = False,
    unfused: bool = False,
    out_dtype: str | None = None,
    **known: Any,
) -> Analysis:
    """Which roof binds attention's forward pass. `known` is as for `gemm`."""

    def count(span: tuple[int, int] | None) -> Counts:
        return attention_counts(
            *(b, h, s, d, roofs.dtype),
            s_kv=s_kv,
            h_kv=h_kv,
            causal=causal,
            unfused=unfused,
            out_dtype=out_dtype,
            reuse=span and span[0],
        )

    title = (
        f"{'Unfused' if unfused else 'Fused'}{' causal' * causal} attention b={b} h={h} s={s} d={d}"
        f" s_kv={s_kv or s} h_kv={h_kv or h}, {roofs.dtype}"
    )
    remedy = (
        "fuse it, so that scores and probabilities never reach memory"
        if unfused
        else "share K and V among more query heads, narrow their type, or take more queries a pass"
    )
    assumptions = ("Softmax flops are left out.",)
    return _analyse(_Operator(title, count, (s, s_kv or s), d, assumptions, remedy), roofs, **known)


def _analyse(
    operator: _Operator,
    roofs: Roofs,
    *,
    block: Sequence[int] | None = None,
    group: Sequence[int] | None = None,
    tile: Sequence[int] | None = None,
    subgroups: Sequence[int] | None = None,
    time_ms: float | None = None,
    bytes_mem: float | None = None,
    bytes_llc: float | None = None,
    bytes_l1: float | None = None,
) -> Analysis:
    if group is not None and block is None:
        raise ValueError("`group` counts blocks, so it needs `block`")
    if (tile is None) != (subgroups is None):
        raise ValueError("`tile` and `subgroups` go together")
    least = operator.count(None)
    traffic: dict[str, float] = {"memory": least.bytes}
    basis = {"memory": "DRAM bytes are a best case: each operand moves once."}
    details: dict[str, Any] = {}
    stages: dict[str, Analysis] = {}

    if block is not None:
        details["block"] = m, n, k = screens.sizes("block", block, 3)
        m, n = min(m, operator.extent[0]), min(n, operator.extent[1])  # padding does no work
        fused = operator.head_size is not None
        stages["LLC"] = screens.block((m, n, operator.head_size or k), roofs, attention=fused)
        basis["LLC"] = f"LLC bytes follow from a {m} x {n} block in its steady state."
        details["ai_mem_no_reuse"] = operator.count((m, n)).intensity
        if group is not None:
            down, across = screens.sizes("group", group, 2)
            traffic["memory"] = operator.count((down * m, across * n)).bytes
            basis["memory"] = f"DRAM bytes assume that {down} x {across} blocks share operands."
        if bytes_mem is None:
            details.update(_reuse_needed(operator, (m, n), roofs, stated=group is not None))
    if tile is not None and subgroups is not None:
        stages["L1"] = screens.tile(tile, subgroups, roofs)
        basis["L1"] = " ".join(stages["L1"].assumptions)
        details.update({key: stages["L1"].details[key] for key in ("m_sg", "n_sg", "mma_atom")})
    for level, stage in stages.items():
        traffic[level] = least.flops * stage.traffic[level] / stage.flops

    measured = {
        level: positive(f"the bytes of {level}", moved)
        for level, moved in zip(LEVELS, (bytes_l1, bytes_llc, bytes_mem))
        if moved is not None
    }
    basis.update({level: f"Bytes at {level} are the profiler's." for level in measured})
    result = Analysis(
        operator.title,
        roofs,
        least.flops,
        {**traffic, **measured},
        seconds=None if time_ms is None else positive("time_ms", time_ms) / 1e3,
        assumptions=(*basis.values(), *operator.assumptions),
        details=details,
    )
    return replace(result, advice=_advice(result, operator, stages), warnings=_doubts(result))


def _reuse_needed(
    operator: _Operator, block: tuple[int, int], roofs: Roofs, stated: bool
) -> dict[str, Any]:
    """Whether the two ends straddle the balance point, and the smallest group that crosses it."""
    balance = roofs.balance("memory")

    def enough(down: int, across: int) -> bool:
        span = (down * block[0], across * block[1])
        return balance is None or crosses(operator.count(span).intensity, balance)

    if enough(1, 1) or not crosses(operator.count(None).intensity, balance or 0):
        return {"depends_on_reuse": False, "smallest_group": None}
    rows, columns = (min(-(-n // size), _WIDEST_GROUP) for n, size in zip(operator.extent, block))
    groups: list[tuple[int, int]] = []
    for down in range(1, rows + 1):
        if groups and down > min(a * b for a, b in groups):
            break
        across = 1 + bisect_left(_Lazy(partial(enough, down)), True, 0, columns)
        if across <= columns:
            groups.append((down, across))
    smallest = min(groups, key=lambda group: (group[0] * group[1], sum(group)), default=None)
    return {"depends_on_reuse": not stated, "smallest_group": smallest}


@dataclass(frozen=True)
class _Lazy:
    """Lets `bisect` search a function of 1, 2, 3..., on Pythons whose bisect takes no key."""

    test: Callable[[int], bool]

    def __getitem__(self, index: int) -> bool:
        return self.test(index + 1)


def _advice(
    result: Analysis, operator: _Operator, stages: dict[str, Analysis]
) -> tuple[Advice, ...]:
    """One entry for each level under the peak, the lowest ceiling first."""
    roofs, found = result.roofs, []
    for level in sorted(map(result.level, LEVELS), key=lambda level: level.ceiling_tflops or 0):
        if not (level.intensity and level.balance):
            continue
        under = not crosses(level.intensity, level.balance)
        factor = f"{level.balance / level.intensity:.3g}"
        if level.name == "memory":
            if under or result.details.get("depends_on_reuse"):
                found.append(advise(roofs, "memory", _memory_change(result, operator, factor)))
        elif under and level.name in stages and stages[level.name].advice:
            found += stages[level.name].advice
        elif under:
            how = "raise M_sg, then N" if level.name == "L1" else "raise the block's M and N"
            found.append(advise(roofs, level.name, f"Move {factor} times fewer bytes: {how}."))
    return tuple(found)


def _memory_change(result: Analysis, operator: _Operator, factor: str) -> str:
    group = result.details.get("smallest_group")
    if group:
        return (
            f"Order the blocks so that groups of {group[0]} x {group[1]} share their operands in"
            " the LLC: that is the smallest group that crosses the balance point."
        )
    least = operator.count(None)
    if crosses(least.intensity, result.roofs.balance("memory") or 0):
        return (
            "The operator itself is not memory bound: raise the reuse between blocks, by their"
            f" traversal order, toward its least traffic of {least.bytes:,} bytes."
        )
    return (
        f"Move {factor} times fewer bytes for these flops: {operator.less_traffic}."
        " Tiling cannot cross the balance point, as even the best case is under it."
    )


def _doubts(result: Analysis) -> tuple[str, ...]:
    """A kernel cannot beat a roof, so the figures or the roof must be off."""
    achieved, found = result.achieved_tflops, []
    if not (achieved and result.seconds):
        return ()
    if achieved > result.roofs.peak_tflops:
        found.append(
            f"the time implies {achieved:.4g} TFLOP/s, above the peak of"
            f" {result.roofs.peak_tflops:.4g}; check its unit, the shape and the dtype"
        )
    for level in map(result.level, LEVELS):
        if level.bytes and level.ceiling_tflops and achieved > level.ceiling_tflops:
            found.append(
                f"the time implies {level.bytes / result.seconds / 1e9:.5g} GB/s at {level.name},"
                f" above its roof of {level.bandwidth_gbs:.5g}; check the time and the bytes"
            )
    return tuple(found)
