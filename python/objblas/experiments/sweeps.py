"""The `perf` experiment: a kernel's variants over sizes, precisions and teams."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from ..base.formatting import counted, format_seconds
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
from ..measure.host import run_id
from ..measure.inputs import inputs_of, shapes_of
from ..measure.prediction import predict_from_counts, predict_from_traffic
from ..measure.problems import Problem, copy_bytes, require_room
from ..measure.roofs.cautions import warn_about_used_roofs
from ..measure.runner import run_cases, warn_of_noise
from ..measure.scorer import GivenRoofs, Scorer
from ..measure.session import MOST_REPS, Each, Progress, Session, dtypes, teams_of
from ..model.dtypes import ELEMENT_BYTES
from ..model.levels import Level
from ..model.presets import load_preset
from ..results.labels import shape_text
from ..results.measurement import Measurement
from ..results.row import Row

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
    preset: str | os.PathLike[str] | None = None,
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
    teams, ranks = session.teams(threads, [session.threads]), session.ranks
    given = {
        key: _given_roofs(peak, bandwidth, preset, *key) for key in product(dtypes(dtype), teams)
    }
    groups = list(product(inputs_of(described, size, matrix), dtypes(dtype), teams))
    for one, precision, team in groups:
        require_room(described, one, precision, 1, ranks.node_ranks or 1, plan.variants)
        needs_dram = cold or not given[precision, team].bandwidth
        if needs_dram and Level.DRAM not in session.roofs.capacities.probe_sizes(team):
            remedy = "`cold` cannot work" if cold else "give its roof as `bandwidth`"
            raise ValueError(f"there is too little memory to outgrow the caches to DRAM; {remedy}")
    session.warn_of_surroundings(teams)
    if plan.blas and plan.blas.pool is None and ranks.rank == 0:
        warn(f"cannot set or read the thread count of {plan.blas.name}; set it yourself")
    if plan.blas and (handicap := plan.blas.handicap(active_isa())) and ranks.rank == 0:
        held = [name for name in _KERNEL_CHOICES if name in os.environ]
        remedy = f"unset {held[0]}" if held else "it does not know this CPU; use a newer build"
        warn(f"{handicap} path, so the race is unfair to it: {remedy}")
    first_run_id = ranks.from_first(run_id())
    everything: list[Row] = []
    for one, precision, team in groups:
        measurements = _measure(plan, one, precision, team, session, given[precision, team])
        for own in measurements if mpi else ():
            own.configuration = replace(own.configuration, rank=ranks.rank)
            own.origin = replace(own.origin, run_id=first_run_id)
        rows = [own.row() for found in ranks.gather(measurements) for own in found]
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
    warn_about_used_roofs(session.roofs)
    return everything


def _given_roofs(peak: Any, bandwidth: Any, preset: Any, dtype: str, threads: int) -> GivenRoofs:
    """A figure that is given wins over the preset's. The preset host is what is measured anyway."""
    peak = None if peak is None else positive("peak", peak)
    bandwidth = None if bandwidth is None else positive("bandwidth", bandwidth)
    if preset is None or os.fspath(preset).strip().lower() == "host":
        return GivenRoofs(peak, bandwidth)
    device = load_preset(preset, threads)
    its_peak = device.peak_tflops.get(dtype, {}).get("vector")
    if not (peak or its_peak):
        raise ValueError(f"{device.name} has no {dtype} vector peak; give it with `peak`")
    return GivenRoofs(
        peak or 1e3 * (its_peak or 0),
        bandwidth or device.bandwidth_gbs.get(Level.DRAM),
        peak_source="given" if peak else device.name,
        bandwidth_source="given" if bandwidth else device.name,
        doubt=device.doubt,
    )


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
    tilings = several([tiles] if isinstance(tiles, tuple) else tiles, kernel.tiles_from)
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
    plan: _Plan, given: KernelInput, dtype: str, threads: int, session: Session, roofs: GivenRoofs
) -> list[Measurement]:
    kernel, shape, copies = plan.kernel, given.shape, None
    if plan.cold:
        copies = -(-session.roofs.capacities.beyond_caches() // copy_bytes(kernel, given, dtype))
    require_room(kernel, given, dtype, copies or 1)
    with session.step(f"Timing {kernel.name} {shape_text(shape)} on {counted(threads, 'thread')}"):
        problem = Problem(kernel, given, dtype, threads, copies)
        settings = list(_settings(plan, problem))
        cases = [problem.case(*setting) for setting in settings]
        run_cases(cases, session.timer, plan.reps, session.host)
        measurements = [case.measurement for case in cases]
        del problem, cases  # the probes need the memory
    session.ranks.gather(None)
    with session.step("Measuring roofs"):
        Scorer(session.roofs, kernel.pattern).score(measurements, roofs)
        for measurement, (variant, _, tiles, _) in zip(measurements, settings):
            traffic = kernel.traffic and kernel.traffic(shape, ELEMENT_BYTES[dtype], variant, tiles)
            if traffic:
                predict_from_traffic(measurement, traffic, session.roofs)
            predict_from_counts(measurement, kernel)
    return measurements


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
