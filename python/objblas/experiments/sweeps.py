"""The `perf` experiment: a kernel's variants over sizes, precisions and teams."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from ..base.formatting import format_seconds, threads_text
from ..base.lists import several
from ..base.names import choose
from ..base.notices import warn
from ..base.quantities import positive, whole
from ..kernels.blas import Blas, load_blas
from ..kernels.catalog import FIRST, KERNELS
from ..kernels.description import Kernel, KernelInput, Shape
from ..kernels.extension import active_isa
from ..kernels.request import Tiles
from ..kernels.schedule import Schedule, resolve_schedule
from ..measure.inputs import inputs_of, shapes_of
from ..measure.prediction import with_model, with_prediction
from ..measure.problems import Problem, copy_bytes, require_room
from ..measure.runner import run_cases, warn_of_noise
from ..measure.scorer import Scorer
from ..measure.session import MOST_REPS, Each, Progress, Session, dtypes, teams_of
from ..model.dtypes import ELEMENT_BYTES
from ..results.row import Row, changed, shape_text

_KERNEL_CHOICES = ("OPENBLAS_CORETYPE", "BLIS_ARCH_TYPE", "MKL_ENABLE_INSTRUCTIONS")
_PATIENCE_SECONDS = 15  # for one variant that nobody asked for by name


def sweep(
    kernel: str = FIRST.name,
    *,
    size: Any = None,
    matrix: Any = None,
    dtype: Any = "fp64",
    threads: Any = None,
    variant: Any = None,
    schedule: Any = None,
    tiles: Any = None,
    reps: int | None = None,
    cold: bool = False,
    blas: str | os.PathLike[str] | None = None,
    peak: float | None = None,
    bandwidth: float | None = None,
    refresh: bool = False,
    mpi: bool = False,
    each: Each | None = None,
    progress: Progress | None = None,
) -> list[Row]:
    """Time a kernel's variants against the roofline, as `objblas perf` does, and return the rows.

    `size` to `tiles` take one value or a list, and every combination is timed. A size or a number
    of threads may be a range that doubles, such as "1e3:1e8". `each` is called with the rows of one
    size, precision and team as they finish. Under MPI, rank 0 gets all rows.
    """
    session, described = Session(refresh, mpi, progress), KERNELS[choose("kernel", kernel, KERNELS)]
    plan = _plan(described, variant, schedule, tiles, blas, reps, cold)
    given = {"peak": peak, "bandwidth": bandwidth}
    scorer = Scorer(
        session.machine, *(x if x is None else positive(n, x) for n, x in given.items())
    )
    teams, ranks = session.teams(threads, [session.threads]), session.ranks
    groups = list(product(inputs_of(described, size, matrix), dtypes(dtype), teams))
    for one, precision, team in groups:
        require_room(described, one, precision, 1, ranks.node_ranks or 1, plan.variants)
        if (cold or not bandwidth) and "DRAM" not in session.machine.levels.probe_sizes(team):
            remedy = "`cold` cannot work" if cold else "give its roof as `bandwidth`"
            raise ValueError(f"there is too little memory to outgrow the caches to DRAM; {remedy}")
    session.warn_of_surroundings(teams)
    if plan.blas and plan.blas.pool is None and ranks.rank == 0:
        warn(f"cannot set or read the thread count of {plan.blas.name}; set it yourself")
    if plan.blas and (handicap := plan.blas.handicap(active_isa())) and ranks.rank == 0:
        held = [name for name in _KERNEL_CHOICES if name in os.environ]
        remedy = f"unset {held[0]}" if held else "it does not know this CPU; use a newer build"
        warn(f"{handicap} path, so the race is unfair to it: {remedy}")
    run_id = ranks.from_first(session.machine.host.stamp()["run_id"])

    everything: list[Row] = []
    for group in groups:
        rows = _measure(plan, *group, session, scorer)
        if mpi:
            rows = [changed(row, rank=ranks.rank, run_id=run_id) for row in rows]
        rows = [row for found in ranks.gather(rows) for row in found]
        if rows and each:
            each(rows)
        everything += rows
    # Only now, so that no warning breaks into a table.
    for name, (shape, seconds) in plan.left_out.items() if ranks.rank == 0 else ():
        warn(
            f"{name} is left out where it would be slow: about {format_seconds(seconds)} at"
            f" {shape_text(shape)}. Ask for it with `variant` {name}."
        )
    warn_of_noise(everything, ("variant",))
    session.machine.tell_of_roofs()
    return everything


def outline(kernel: str, size: Any, matrix: Any, dtype: Any, threads: Any) -> list[Row]:
    """A bare row for each size, precision and team that `sweep` will time. It reads no matrix."""
    described = KERNELS[kernel]
    names = [Path(name).name for name in matrix or described.generators]
    settings = product(
        names or (None,), shapes_of(described, size), dtypes(dtype), teams_of(threads) or (None,)
    )
    return [
        Row(kernel=kernel, input=name, shape=shape, dtype=precision, threads_asked=team)
        for name, shape, precision, team in settings
    ]


@dataclass(frozen=True)
class _Plan:
    kernel: Kernel
    variants: Sequence[str]
    named: bool  # the variants were asked for, however long they take
    schedules: Sequence[Schedule]
    tilings: Sequence[Tiles]
    blas: Blas | None
    reps: int
    cold: bool
    # Filled in on the way: where each slow variant was first left out, and its estimated seconds.
    left_out: dict[str, tuple[Shape, float]] = field(default_factory=dict)


def _plan(
    kernel: Kernel, variant: Any, schedule: Any, tiles: Any, blas: Any, reps: Any, cold: bool
) -> _Plan:
    named = several(variant, kernel.variant_named)
    variants = named or [name for name, variant in kernel.variants.items() if variant.usual]
    for setting, value in {"schedule": schedule, "tiles": tiles, "blas": blas}.items():
        if value:
            kernel.require_taker(setting, variants)
    taken = {setting for name in variants for setting in kernel.variants[name].takes}
    tilings = several(
        [tiles] if isinstance(tiles, tuple) else tiles,
        kernel.tiles_from,
    )
    return _Plan(
        kernel,
        variants,
        bool(named),
        several(schedule or [None], resolve_schedule) if "schedule" in taken else [],
        tilings,
        load_blas(blas and os.fspath(blas)) if "blas" in taken else None,
        whole("`reps`", kernel.reps if reps is None else reps, MOST_REPS),
        cold,
    )


def _measure(
    plan: _Plan, given: KernelInput, dtype: str, threads: int, session: Session, scorer: Scorer
) -> list[Row]:
    kernel, machine, shape, copies = plan.kernel, session.machine, given.shape, None
    if plan.cold:
        copies = -(-machine.levels.beyond_caches() // copy_bytes(kernel, given, dtype))
    require_room(kernel, given, dtype, copies or 1)
    with session.step(f"Timing {kernel.name} {shape_text(shape)} on {threads_text(threads)}"):
        problem = Problem(kernel, given, dtype, threads, copies)
        settings = list(_settings(plan, problem))
        cases = [problem.case(*setting) for setting in settings]
        rows = [row for row, _ in run_cases(cases, machine.timer, plan.reps, machine.host)]
        del problem, cases  # the probes need the memory
    session.ranks.gather(None)
    with session.step("Measuring roofs"):
        rows = scorer.score_all(rows, kernel.pattern)
        for index, (variant, _, tiles, _) in enumerate(settings):
            traffic = kernel.traffic and kernel.traffic(shape, ELEMENT_BYTES[dtype], variant, tiles)
            if traffic:
                rows[index] = with_prediction(rows[index], traffic, machine)
    return [with_model(row, kernel) for row in rows]


def _settings(plan: _Plan, problem: Problem) -> Iterator[tuple[Any, ...]]:
    """Each case's variant, schedule, tiles and BLAS."""
    for name in plan.variants:
        variant = plan.kernel.variants[name]
        if variant.corner and not plan.named:
            seconds = problem.estimate_seconds(name, variant.corner(problem.threads))
            if (seconds := seconds * (plan.reps + 3)) > _PATIENCE_SECONDS:
                plan.left_out.setdefault(name, (problem.shape, seconds))
                continue
        yield from product(
            [name],
            plan.schedules if "schedule" in variant.takes else [None],
            plan.tilings if plan.tilings and "tiles" in variant.takes else [variant.tiles],
            [plan.blas if "blas" in variant.takes else None],
        )
