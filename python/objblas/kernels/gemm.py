"""C = alpha A B + beta C."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..model.names import choose
from ..model.quantities import whole
from .blas import LARGEST_INDEX, Blas, load_blas
from .checks import check_operands, check_output, check_shapes, real_scalar
from .extension import active_isa, library
from .request import Array, Request, Tiles, make_request, thread_count
from .schedule import Schedule

VARIANTS = ("auto", "naive", "tiled", "packed", "blas")  # numbered as in fsrc/gemm.fypp
TAKE_TILES = ("auto", "tiled", "packed")
DEFAULT_TILES = (64, 256, 64)  # for `tiled`: long along a row of a C-ordered array

_shortcut = library.shortcut


def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    variant: str = "auto",
    threads: int | None = None,
    tiles: Tiles | None = None,
) -> Array:
    """Return alpha a @ b + beta c, in place when c is given.

    The operands are 2-D float64 or float32 arrays with any strides. `variant` is "auto" (our
    fastest), "naive", "tiled", "packed" or "blas". `tiles` is the cache block (m, n, k).
    """
    if c is None:
        check_operands(2, a=a, b=b)
        check_shapes(a, b, None)
        c, beta = np.empty((a.shape[0], b.shape[1]), a.dtype), 0.0
    usual = variant == "auto" and tiles is None and (threads is None or type(threads) is int)
    if usual and _shortcut(_auto_request(threads), alpha, beta, a, b, c):
        return c

    alpha, beta = real_scalar("alpha", alpha), real_scalar("beta", beta)
    check_operands(2, a=a, b=b, c=c)
    check_shapes(a, b, c)
    check_output("c", c, a=a, b=b)
    variant = choose("variant", variant, VARIANTS)
    request = gemm_request(variant, threads, tiles, load_blas() if variant == "blas" else None)
    if variant == "blas":
        return _blas_gemm(request, thread_count(threads), alpha, a, b, beta, c)
    if library.gemm(request, library.describe(a, b, c), alpha, beta) < 0:
        raise MemoryError("no memory for GEMM's packed panels; use smaller tiles")
    return c


def gemm_request(
    variant: str,
    threads: int | None,
    tiles: Any = None,
    blas: Blas | None = None,
    schedule: Schedule | None = None,
) -> Request:
    if tiles is None:
        tiles = DEFAULT_TILES if variant == "tiled" else None
    elif variant not in TAKE_TILES:
        raise ValueError(f"tiles applies to {', '.join(TAKE_TILES)}, not to {variant!r}")
    elif isinstance(tiles, str) or not hasattr(tiles, "__len__") or len(tiles) != 3:
        raise ValueError(f"tiles must be three sizes (m, n, k), not {tiles!r}")
    else:
        tiles = tuple(whole("tiles", size, LARGEST_INDEX) for size in tiles)
    return make_request(VARIANTS.index(variant), threads, schedule, tiles, blas)


def packed_blocks(shape: Tiles, element_bytes: int, tiles: Tiles | None = None) -> Tiles:
    """The cache blocks that `packed` uses on one thread, for C-ordered operands."""
    isa = active_isa()
    tile = (*isa.register_tile(element_bytes), isa.vector_bytes // element_bytes, element_bytes)
    # The kernel runs down columns, so it sees a C-ordered product with m and n exchanged.
    request = gemm_request("packed", 1, tiles and (tiles[1], tiles[0], tiles[2]))
    n, m, k = library.gemm_blocks(request, tile, (shape[1], shape[0], shape[2]))
    return int(m), int(n), int(k)


@lru_cache(maxsize=64)
def _auto_request(threads: int | None) -> Request:
    return gemm_request("auto", threads)


def _blas_gemm(
    request: Request, threads: int, alpha: float, a: Array, b: Array, beta: float, c: Array
) -> Array:
    if max(*a.shape, *b.shape) > LARGEST_INDEX:
        raise ValueError("a or b is too long for a 32-bit BLAS; use variant='auto'")
    operands = [array if _suits_blas(array) else array.copy() for array in (a, b, c)]
    with load_blas().limited(threads):
        library.gemm(request, library.describe(*operands), alpha, beta)
    if operands[2] is not c:
        c[...] = operands[2]
    return c


def _suits_blas(array: Array) -> bool:
    """Contiguous one way, and stepping forward past a whole row or column the other."""
    axes = sorted(
        (step // array.itemsize, n) for step, n in zip(array.strides, array.shape) if n > 1
    )
    if any(not 0 < step <= LARGEST_INDEX // size for step, size in axes):
        return False
    return len(axes) < 2 or (axes[0][0] == 1 and axes[1][0] >= axes[0][1])
