"""A kernel as data. Whatever times, checks or offers a kernel works from this alone."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from ..model.counts import Counts
from ..model.names import choose
from ..model.quantities import parse_sizes, whole
from .blas import LARGEST_INDEX, Blas
from .extension import library
from .request import Array, Request, Tiles, make_request, thread_count
from .schedule import Schedule

Shape = dict[str, int]  # each dimension's size


class Variant(NamedTuple):
    title: str
    usual: bool = True  # timed when no variant is named
    takes: tuple[str, ...] = ()  # of schedule, tiles and blas
    tiles: Tiles | None = None  # when none are given
    # For one that can take minutes: given the threads, a corner of the problem to estimate it by.
    corner: Callable[[int], Shape] | None = None


class Reference(NamedTuple):
    """An answer computed without the kernel, and the size that its errors are relative to."""

    expected: Array
    scale: float


class Traffic(NamedTuple):
    """The modelled bytes of one call: at L1, and beyond a cache of any capacity."""

    at_l1: float
    beyond: Callable[[int], float]


class Workload(NamedTuple):
    """A loop of the kernel's that obeys the schedule it is given."""

    size: int
    variant: str
    iterations: Callable[[Shape], int]
    tiles: Tiles | None = None
    routine: str | None = None  # if not the kernel's own
    bounds: Callable[[Shape], Array] | None = None  # where each iteration starts: a first operand


@dataclass(frozen=True, kw_only=True)
class Kernel:
    name: str  # also that of its Fortran routine
    dimensions: Mapping[str, str]  # and what each means; each is a flag of `perf`
    operands: Mapping[str, tuple[str, ...]]  # and their dimensions; the output is last
    scalars: tuple[float, ...] = ()  # those that it is timed with
    reads_output: bool = False
    elementwise: bool = False  # so the answer repeats where the operands do
    counts: Callable[..., Counts]  # of each dimension and the dtype, by name
    pattern: str | None = None  # the probe that touches memory as it does, if one does
    reference: Callable[..., Reference]  # of the operands before the call
    tolerance: Callable[[Shape], float]  # in epsilons
    variants: Mapping[str, Variant]
    sizes: tuple[Any, ...]
    reps: int
    traffic: Callable[[Shape, int, str, Tiles | None], Traffic | None] | None = None
    workloads: Mapping[str, Workload] = field(default_factory=dict)

    def shape_from(self, size: Any) -> Shape:
        """From one number for all dimensions, or one each: as MxNxK, in order, or by name."""
        names = list(self.dimensions)
        if isinstance(size, str):
            size = parse_sizes(size, names)
        elif isinstance(size, Mapping):
            if set(size) != set(names):
                raise ValueError(f"{self.name} needs {', '.join(f'`{name}`' for name in names)}")
            size = [size[name] for name in names]
        sizes = size if isinstance(size, Sequence) else [size] * len(names)
        if len(sizes) != len(names):
            raise ValueError(f"{self.name} has the sizes {', '.join(names)}, not {size!r}")
        exact = (int(n) if isinstance(n, float) and n.is_integer() else n for n in sizes)
        return {name: whole(name, n) for name, n in zip(names, exact)}

    def extents(self, shape: Shape) -> list[tuple[int, ...]]:
        return [tuple(shape[name] for name in axes) for axes in self.operands.values()]

    def elements(self, shape: Shape) -> list[int]:
        return list(map(math.prod, self.extents(shape)))

    def variant_named(self, name: object) -> str:
        return choose(f"{self.name} variant", name, self.variants)

    def require_taker(self, setting: str, variants: Sequence[str]) -> None:
        """A setting that no chosen variant takes would be ignored in silence."""
        takers = [name for name, variant in self.variants.items() if setting in variant.takes]
        if not set(takers) & set(variants):
            where = " or ".join(f"variant={name!r}" for name in takers) or "other kernels"
            raise ValueError(f"`{setting}` applies only to {where}")

    def request(
        self,
        variant: str,
        threads: int | None,
        schedule: Schedule | None = None,
        tiles: Tiles | None = None,
        blas: Blas | None = None,
    ) -> Request:
        tiles, routines = tiles or self.variants[variant].tiles, blas.routines if blas else ()
        return make_request(self.name, variant, thread_count(threads), schedule, tiles, routines)

    def shortcut(self, request: Request) -> Callable[..., bool]:
        """A call of (*scalars, *operands) that runs if they are plainly right, and says so."""
        number = list(self.dimensions).index
        axes = tuple(bytes(map(number, own)) for own in self.operands.values())
        call: Callable[..., bool] = library().shortcut(request, axes)
        return call


class Shortcuts(dict[int | None, Callable[..., bool]]):
    """A kernel's shortcut to `auto`, by thread count. A dict, as nothing is quicker to ask."""

    _all: ClassVar[list["Shortcuts"]] = []

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._all.append(self)

    @classmethod
    def forget_all(cls) -> None:
        for shortcuts in cls._all:
            shortcuts.clear()

    def __missing__(self, threads: int | None) -> Callable[..., bool]:
        return self.setdefault(
            threads, self._kernel.shortcut(self._kernel.request("auto", threads))
        )


def tiles_from(tiles: Any) -> Tiles:
    if isinstance(tiles, str) or not hasattr(tiles, "__len__") or len(tiles) != 3:
        raise ValueError(f"tiles must be three sizes (m, n, k), not {tiles!r}")
    m, n, k = (whole("tiles", size, LARGEST_INDEX) for size in tiles)
    return m, n, k
