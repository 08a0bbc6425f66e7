"""y = alpha x + y."""

from functools import lru_cache

from ..model.names import choose
from .blas import Blas, load_blas
from .checks import check_operands, check_output, real_scalar
from .extension import library
from .request import Array, Request, make_request, thread_count
from .schedule import Schedule, resolve_schedule

VARIANTS = ("auto", "blas", "omp", "simd", "schedule")  # numbered as in fsrc/axpy.fypp

_shortcut = library.shortcut


def axpy(
    alpha: float,
    x: Array,
    y: Array,
    *,
    variant: str = "auto",
    threads: int | None = None,
    schedule: str | None = None,
) -> Array:
    """Add alpha x to y in place, and return y.

    x and y are 1-D float64 or float32 arrays of one length, with any strides. `variant` is
    "auto" (our fastest), "blas", "omp", "simd" or "schedule"; the last takes a `schedule`
    spelled as in OMP_SCHEDULE.
    """
    usual = variant == "auto" and schedule is None and (threads is None or type(threads) is int)
    if usual and _shortcut(_auto_request(threads), alpha, x, y):
        return y

    alpha, x = real_scalar("alpha", alpha), _checked_input(x, y)
    views = library.describe(x, y)
    variant = choose("variant", variant, VARIANTS)
    chosen = resolve_schedule(schedule) if variant == "schedule" or schedule is not None else None
    if schedule is not None and variant != "schedule":
        raise ValueError(f"schedule applies to variant='schedule', not to {variant!r}")
    if variant == "blas":
        with load_blas().limited(thread_count(threads)):
            library.axpy(axpy_request(variant, threads, blas=load_blas()), views, alpha)
    else:
        library.axpy(axpy_request(variant, threads, chosen), views, alpha)
    return y


def axpy_request(
    variant: str, threads: int | None, schedule: Schedule | None = None, blas: Blas | None = None
) -> Request:
    return make_request(VARIANTS.index(variant), threads, schedule, blas=blas)


@lru_cache(maxsize=64)
def _auto_request(threads: int | None) -> Request:
    return axpy_request("auto", threads)


def _checked_input(x: Array, y: Array) -> Array:
    check_operands(1, x=x, y=y)
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} elements, but y has {len(y)}")
    same = x.ctypes.data == y.ctypes.data and (x.strides == y.strides or len(x) == 1)
    check_output("y", y, **({} if same else {"x": x}))
    return x.copy() if x.strides == (0,) else x  # Fortran has no stride of zero
