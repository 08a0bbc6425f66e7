"""Whole operators: GEMM and attention, from DRAM down to the subgroup's tile."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..base.quantities import positive
from . import screens
from .advice import advise
from .analysis import Advice, Analysis
from .counts import Counts, attention_counts, element_bytes, gemm_counts
from .expected.estimates import Expected, expected_attention, expected_gemm
from .expected.kernels import Heads, Product
from .hardware import Roofs
from .levels import GPU_LEVELS, Level
from .resources import launch
from .roofline import crosses, least_that

_WIDEST_GROUP = 4096
_OF_THE_TILE = ("m_sg", "n_sg", "mma_atom", "reading_unit")
_RESOURCES = ("fits", "faults", "registers_per_thread", "shared_bytes", "resident_blocks")
_BYTES = {Level.L1: "bytes_l1", Level.LLC: "bytes_llc", Level.DRAM: "bytes_mem"}
_MOST_ROWS = 2**24


@dataclass(frozen=True)
class _Operator:
    title: str
    count: Callable[[tuple[int, int] | None], Counts]  # for a span of the output that shares reads
    extent: tuple[int, int]  # the rows and columns that blocks tile
    head_size: int | None  # attention only
    assumptions: tuple[str, ...]
    less_traffic: str
    problems: int  # independent ones, each tiled by blocks of its own
    # A change of shape that reaches memory's balance point: in words, and as arguments.
    reshape: Callable[[float], tuple[str, dict[str, Any]] | None]
    expect: Callable[[float, float], Expected | None]  # from its bounds, cold and warm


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
    remedy = "fuse it with the operator before or after, or narrow the types"

    def reshape(balance: float) -> tuple[str, dict[str, Any]] | None:
        def enough(rows: int) -> bool:
            return crosses(gemm_counts(rows, *count.args[1:], **count.keywords).intensity, balance)

        rows = least_that(enough, _MOST_ROWS)
        return (
            (f"Batch more rows: from m = {rows:,}, memory no longer binds.", {"m": rows})
            if rows
            else None
        )

    def expect(cold: float, warm: float) -> Expected | None:
        output = max(2, element_bytes(out_dtype or roofs.dtype)) * (2 if accumulate else 1)
        return expected_gemm(roofs, Product(m, n, k, batch, output_bytes=output), cold, warm)

    operator = _Operator(
        title, lambda span: count(reuse=span), (m, n), None, (), remedy, batch, reshape, expect
    )
    result = _analyse(operator, roofs, **known)
    if batch > 1 and result.bound == Level.DRAM and m < min(n, k):
        hint = (
            f"Each of the {batch} products reads a B of its own here. If they share one, as"
            f" a layer's weights are shared, give `m` {m * batch} and no `batch`."
        )
        return replace(result, remarks=(hint, *result.remarks))
    return result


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

    def count(span: tuple[int, int] | None, queries: int = s, stored: bool = unfused) -> Counts:
        return attention_counts(
            *(b, h, queries, d, roofs.dtype),
            s_kv=s if s_kv is None else s_kv,
            h_kv=h_kv,
            causal=causal,
            unfused=stored,
            out_dtype=out_dtype,
            reuse=span and span[0],
        )

    def reshape(balance: float) -> tuple[str, dict[str, Any]] | None:
        if unfused and crosses(count(None, stored=False).intensity, balance):
            return "Keep the scores out of memory: once it is fused, memory no longer binds.", {
                "unfused": False
            }
        keys = s_kv or s
        # Under a causal mask, intensity grows with the queries only up to about half the keys.
        most = keys // 2 if causal else keys
        queries = least_that(lambda rows: crosses(count(None, rows).intensity, balance), most)
        words = f"Take more queries a pass: from s = {queries or 0:,}, memory no longer binds."
        return (words, {"s": queries, "s_kv": keys}) if queries else None

    title = (
        f"{'Unfused' if unfused else 'Fused'}{' causal' if causal else ''} attention b={b} h={h}"
        f" s={s} d={d} s_kv={s_kv or s} h_kv={h_kv or h}, {roofs.dtype}"
    )
    remedy = (
        "fuse it, so that scores and probabilities never reach memory"
        if unfused
        else "share K and V among more query heads, or narrow their type"
    )

    def expect(cold: float, warm: float) -> Expected | None:
        heads = Heads(b, h, h_kv or h, s, s_kv or s, d, causal)
        return None if unfused else expected_attention(roofs, heads, cold, warm)

    assumptions = ("Softmax flops are left out.",)
    operator = _Operator(
        title, count, (s, s_kv or s), d, assumptions, remedy, b * h, reshape, expect
    )
    return _analyse(operator, roofs, **known)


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
    traffic: dict[Level, float] = {Level.DRAM: least.bytes}
    # A library has tiles of its own, so its time follows from the shape alone.
    plain = Analysis(operator.title, roofs, least.flops, dict(traffic))
    cold = plain.predicted_seconds or 0
    expected = operator.expect(cold, plain.warm_seconds or cold)
    basis = {Level.DRAM: "DRAM bytes are a best case: each operand moves once."}
    details: dict[str, Any] = {}
    stages: dict[Level, Analysis] = {}
    remarks: list[str] = []

    if block is not None:
        details["block"] = m, n, k = screens.sizes("block", block, 3)
        fused, team = (
            operator.head_size is not None,
            subgroups and math.prod(screens.sizes("subgroups", subgroups, 2)),
        )
        shape = (m, n, operator.head_size or k)
        stages[Level.LLC] = screens.block_within(
            shape, roofs, None, fused, operator.extent, team or None
        )
        if bytes_llc is None:  # a profiler counts a shared read once
            roofs, remarks = stages[Level.LLC].roofs, [*stages[Level.LLC].remarks]
        m, n = min(m, operator.extent[0]), min(n, operator.extent[1])  # padding does no work
        basis[Level.LLC] = f"LLC bytes follow from a {m} x {n} block in its steady state."
        details["ai_mem_no_reuse"] = operator.count((m, n)).intensity
        if group is not None:
            down, across = screens.sizes("group", group, 2)
            traffic[Level.DRAM] = operator.count((down * m, across * n)).bytes
            basis[Level.DRAM] = f"DRAM bytes assume that {down} x {across} blocks share operands."
        if bytes_mem is None:
            details.update(_reuse_needed(operator, (m, n), roofs, stated=group is not None))
    if tile is not None and subgroups is not None:
        stages[Level.L1] = screens.tile(tile, subgroups, roofs)
        basis[Level.L1] = " ".join(stages[Level.L1].assumptions)
        details.update({key: stages[Level.L1].details[key] for key in _OF_THE_TILE})
    remarks = _add_resources(details, operator, stages, roofs) + remarks
    for level, stage in stages.items():
        traffic[level] = least.flops * stage.traffic[level] / stage.flops

    measured = {
        level: positive(f"the bytes of {level}", moved)
        for level, moved in zip(GPU_LEVELS, (bytes_l1, bytes_llc, bytes_mem))
        if moved is not None
    }
    basis.update({level: f"Bytes at {level} are the profiler's." for level in measured})
    result = Analysis(
        operator.title,
        roofs,
        least.flops,
        {**traffic, **measured},
        seconds=None if time_ms is None else positive("time_ms", time_ms) / 1e3,
        assumptions=(
            *basis.values(),
            *operator.assumptions,
            *([expected.basis] if expected else []),
        ),
        expected=expected,
        details=details,
        remarks=tuple(remarks),
    )
    screened = {level: stage for level, stage in stages.items() if level not in measured}
    return replace(
        result,
        advice=_advice(result, operator, screened, Level.DRAM in measured),
        warnings=_doubts(result),
    )


def _add_resources(
    details: dict[str, Any], operator: _Operator, stages: dict[Level, Analysis], roofs: Roofs
) -> list[str]:
    """The block's needs, unless it fits and the tile does not. Returns remarks on the launch."""
    checked = [stage.details for stage in stages.values() if "fits" in stage.details]
    if not checked:
        return []
    worst = min(checked, key=lambda own: own["fits"])
    details.update({key: worst[key] for key in _RESOURCES})
    if "block" not in details:
        return []
    down, across = (-(-n // size) for n, size in zip(operator.extent, details["block"]))
    # A block of attention walks along all the keys.
    blocks = operator.problems * down * (across if operator.head_size is None else 1)
    figures, remarks = launch(roofs, blocks, worst["resident_blocks"])
    details.update(figures)
    return remarks


def _reuse_needed(
    operator: _Operator, block: tuple[int, int], roofs: Roofs, stated: bool
) -> dict[str, Any]:
    """Whether DRAM binds without reuse between blocks but not with it, and how much is enough."""
    balance = roofs.balance(Level.DRAM)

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
        across = least_that(partial(enough, down), columns)
        if across:
            groups.append((down, across))
    smallest = min(groups, key=lambda group: (group[0] * group[1], sum(group)), default=None)
    return {"depends_on_reuse": not stated, "smallest_group": smallest}


def _advice(
    result: Analysis, operator: _Operator, stages: dict[Level, Analysis], measured: bool
) -> tuple[Advice, ...]:
    """One entry for each level under the peak, the lowest ceiling first."""
    roofs, found = result.roofs, []
    for level in sorted(GPU_LEVELS, key=lambda level: result.level(level).ceiling_tflops or 0):
        intensity, balance = result.level(level).intensity, roofs.balance(level)
        if not (intensity and balance):
            continue
        under = not crosses(intensity, balance)
        fewer = math.ceil(100 * balance / intensity) / 100  # rounded up, so that it is enough
        move = f"Move {fewer:,g} times fewer bytes"
        enough = {_BYTES[level]: result.flops / intensity / fewer}
        if level is Level.DRAM:
            if under or result.details.get("depends_on_reuse"):
                change, arguments = _memory_change(result, operator, move, measured)
                found.append(advise(roofs, level, change, **(arguments or enough)))
        elif under and level in stages and stages[level].advice:
            found += stages[level].advice
        elif under:
            how = "raise M_sg, then N" if level is Level.L1 else "raise the block's M and N"
            found.append(advise(roofs, level, f"{move}: {how}.", **enough))
    return tuple(found)


def _memory_change(
    result: Analysis, operator: _Operator, move: str, measured: bool
) -> tuple[str, dict[str, Any] | None]:
    """In words; and as arguments, unless it is just to move fewer bytes."""
    group, balance = result.details.get("smallest_group"), result.roofs.balance(Level.DRAM) or 0
    if group:
        return (
            f"Order the blocks so that groups of {group[0]} x {group[1]} share their operands in"
            " the LLC: that is the smallest group that crosses the balance point.",
            {"group": group},
        )
    least = operator.count(None)
    if crosses(least.intensity, balance):
        return (
            "The operator itself is not memory bound: raise the reuse between blocks, by their"
            f" traversal order, toward its least traffic of {least.bytes:,} bytes.",
            {"bytes_mem": least.bytes},
        )
    # A new shape is judged by its best case, which says nothing if the traffic is more.
    best_case = not measured and result.traffic[Level.DRAM] == least.bytes
    words, arguments = (operator.reshape(balance) if best_case else None) or ("", None)
    return (
        f"{words} {f'Or m{move[1:]}' if words else move} for these flops: {operator.less_traffic}."
        " Tiling cannot cross the balance point, as even the best case is under it.".strip(),
        arguments and {**arguments, "group": None},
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
    for level in map(result.level, GPU_LEVELS):
        may_be_warm = level.name == Level.DRAM and result.seconds >= (
            result.warm_seconds or math.inf
        )
        if (
            level.bytes
            and level.ceiling_tflops
            and achieved > level.ceiling_tflops
            and not may_be_warm
        ):
            found.append(
                f"the time implies {level.bytes / result.seconds / 1e9:.5g} GB/s at {level.name},"
                f" above its roof of {level.bandwidth_gbs:.5g}; check the time and the bytes"
            )
    return tuple(found)
