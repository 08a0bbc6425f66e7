"""softmax(scale Q K') V."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..host.limits import require_memory
from ..model.counts import attention_counts
from .checks import check_operands, check_output, real_scalar
from .description import Kernel, Reference, Shape, Variant
from .foreign import as_numpy, of_same_kind
from .request import Request, Tiles, run

_REFERENCE_SCORES = 2**22  # at a time
_SMALL_BYTES = 2**26  # asking how much memory is free would cost more than such a call


def attention(
    q: Any,
    k: Any,
    v: Any,
    out: Any = None,
    *,
    causal: bool = False,
    lengths: Any = None,
    scale: float | None = None,
    variant: str = "auto",
    threads: int | None = None,
    tiles: Tiles | None = None,
) -> Any:
    """Return softmax(scale q k') v for each head, in `out` when it is given.

    q is (b, h, s, d), and k and v are (b, h_kv, s_kv, d), where h_kv divides h. All are float64 or
    float32, with any strides. `scale` is 1/sqrt(d) unless given. A `causal` mask is aligned to the
    last key, so the last query sees every key; PyTorch aligns it to the first. `variant` is "auto",
    "fused" or "unfused". `tiles` is the fused block: (query rows, keys).

    `lengths` has each sequence's number of keys, and the keys after those are never read. A causal
    mask is then aligned to each sequence's last key. If it has fewer keys than there are queries,
    the queries after those are padding too, and their output is zero.
    """
    inputs, given_out = (q, k, v), out
    q, k, v, out = map(as_numpy, ("q", "k", "v", "out"), (*inputs, out))
    check_operands(4, q=q, k=k, v=v, **({} if out is None else {"out": out}))
    if not isinstance(causal, (bool, np.bool_, int)):
        raise TypeError(f"causal must be True or False, not {type(causal).__name__}")
    _check_shapes(q, k, v, out, bool(causal))
    lengths = None if lengths is None else _checked_lengths(lengths, k)
    scale = 1 / math.sqrt(q.shape[3] or 1) if scale is None else real_scalar("scale", scale)
    variant = KERNEL.variant_named(variant)
    if tiles is not None:
        KERNEL.require_taker("tiles", [variant])
        tiles = KERNEL.tiles_from(tiles)
    request = KERNEL.request(variant, threads, tiles=tiles)
    scores = math.prod(q.shape[:3]) * k.shape[2] * q.itemsize
    if variant == "unfused" and scores > _SMALL_BYTES:
        require_memory(scores, "storing the scores")
    if out is None:
        out = np.empty(q.shape, q.dtype)
    else:
        check_output("out", out, q=q, k=k, v=v)
    if q.size and k.size and lengths is not None:
        _without_padding(request, (q, k, v, out), lengths, scale, bool(causal), variant)
    elif q.size and k.size:
        run(request, (q, k, v, out), (scale, bool(causal)))
    else:
        out[...] = 0  # a sum over no keys
    return of_same_kind(out, *inputs) if given_out is None else given_out


def _checked_lengths(given: Any, k: Array) -> Array:
    lengths = np.asarray(as_numpy("lengths", given))
    b, _, s_kv, _ = k.shape
    if lengths.size and lengths.dtype.kind not in "iu":
        raise TypeError(f"lengths must be integers, not {lengths.dtype}")
    if lengths.shape != (b,):
        raise ValueError(
            f"lengths must have one number for each of {b} sequences, not shape {lengths.shape}"
        )
    if outside := lengths[(lengths < 0) | (lengths > s_kv)].tolist():
        raise ValueError(f"lengths must be from 0 to k's {s_kv} keys, not {outside[0]}")
    return lengths.astype(np.int64)


def _without_padding(
    request: Request,
    operands: tuple[Array, Array, Array, Array],
    lengths: Array,
    scale: float,
    causal: bool,
    variant: str,
) -> None:
    q, k, v, out = operands
    queries = np.minimum(lengths, q.shape[2]) if causal else q.shape[2] * (lengths > 0)
    for batch in np.flatnonzero(queries < q.shape[2]):
        out[batch, :, queries[batch] :] = 0
    if variant == "unfused":
        for batch in np.flatnonzero(lengths):
            rows = np.s_[batch : batch + 1, :, : queries[batch]]
            keys = np.s_[batch : batch + 1, :, : lengths[batch]]
            run(request, (q[rows], k[keys], v[keys], out[rows]), (scale, causal))
    elif longest := lengths.max():
        run(request, (q, k[:, :, :longest], v[:, :, :longest], lengths, out), (scale, causal))


def _check_shapes(q: Array, k: Array, v: Array, out: Array | None, causal: bool) -> None:
    (b, h, s, d), (_, h_kv, s_kv, _) = q.shape, k.shape
    if k.shape != (b, h_kv, s_kv, d):
        raise ValueError(f"k must have q's batch and head size, {b} and {d}, but is {k.shape}")
    if v.shape != k.shape:
        raise ValueError(f"v must have k's shape, {k.shape}, not {v.shape}")
    if h and (not h_kv or h % h_kv):
        raise ValueError(f"k's {h_kv} heads must divide q's {h}")
    if causal and s > s_kv:
        raise ValueError(f"causal attention needs s <= s_kv, but s is {s} and s_kv is {s_kv}")
    if out is not None and out.shape != q.shape:
        raise ValueError(f"out must have q's shape, {q.shape}, not {out.shape}")


def _reference(q: Array, k: Array, v: Array, out: Array, causal: bool) -> Reference:
    """Errors are relative to the largest output."""
    (b, h, s, d), (_, h_kv, s_kv, _) = q.shape, k.shape
    expected, step = np.empty(q.shape), max(1, _REFERENCE_SCORES // s_kv)
    for batch, head in np.ndindex(b, h):
        keys, values = (array[batch, head * h_kv // h].astype(np.float64) for array in (k, v))
        for first in range(0, s, step):
            scores = q[batch, head, first : first + step] @ keys.T / math.sqrt(d)
            if causal:
                scores[~np.tri(len(scores), s_kv, first + s_kv - s, bool)] = -np.inf
            weights = np.exp(scores - scores.max(axis=1, keepdims=True))
            weights /= weights.sum(axis=1, keepdims=True)
            expected[batch, head, first : first + step] = weights @ values
    return Reference(expected, float(np.abs(expected).max()))


def _scores(shape: Shape) -> int:
    return shape["b"] * shape["h"] * shape["s"] * shape["s_kv"]


KERNEL = Kernel(
    name="attn",
    dimensions={
        "b": "batch, default 1",
        "h": "query heads, default 8",
        "s": "queries",
        "d": "head size, default 64",
        "s_kv": "keys, default as many as queries",
        "h_kv": "key and value heads, default as many as query heads",
    },
    defaults={"b": 1, "h": 8, "d": 64, "s_kv": "s", "h_kv": "h"},
    switches={"causal": "a query sees no later key"},
    operands={
        "q": ("b", "h", "s", "d"),
        "k": ("b", "h_kv", "s_kv", "d"),
        "v": ("b", "h_kv", "s_kv", "d"),
        "out": ("b", "h", "s", "d"),
    },
    scalars=lambda shape: (1 / math.sqrt(shape["d"]), shape.get("causal", 0)),
    counts=attention_counts,
    modelled=True,
    reference=_reference,
    tolerance=lambda shape: 16 * (1 + math.sqrt(shape["s_kv"]) + math.sqrt(shape["d"])),
    variants={
        "unfused": Variant(
            "Unfused", counts=partial(attention_counts, unfused=True), stored=_scores
        ),
        "fused": Variant("Fused", takes=("tiles",)),
        "auto": Variant("Auto", usual=False, takes=("tiles",)),
    },
    tile_names=("rows", "keys"),
    sizes=(2048,),
    reps=10,
)
