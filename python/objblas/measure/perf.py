"""The `perf` experiment: every variant of one kernel at one size, on one team."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..kernels.blas import Blas
from ..kernels.gemm import DEFAULT_TILES, TAKE_TILES
from ..kernels.limits import require_memory
from ..kernels.request import Tiles
from ..kernels.schedule import Schedule
from ..model.quantities import format_seconds
from ..results.row import Row
from .machine import Machine
from .prediction import with_prediction
from .problems import AxpyProblem, GemmProblem, copy_bytes, footprint, working_set
from .runner import Case, Scorer, run_cases

DEFAULT_VARIANTS = {
    "axpy": ("blas", "omp", "simd", "schedule"),
    "gemm": ("naive", "tiled", "packed", "blas"),
}
_PATIENCE_SECONDS = 15  # for one variant that nobody asked for by name


@dataclass(frozen=True)
class Plan:
    kernel: str
    variants: Sequence[str]
    reps: int
    schedules: Sequence[Schedule] = (Schedule(),)
    tiles: Sequence[Tiles] = ()
    cold: bool = False
    blas: Blas | None = None
    skip_slow: bool = False


def require_room(shape: tuple[int, ...], dtype: str, copies: int = 1, ranks: int = 1) -> None:
    what = f"size {'x'.join(map(str, shape))}" + (f" on {ranks} ranks" if ranks > 1 else "")
    require_memory(ranks * footprint(shape, dtype, copies), what)


def measure_group(
    plan: Plan, shape: tuple[int, ...], dtype: str, threads: int, machine: Machine
) -> tuple[list[Row], list[str]]:
    """Unscored rows, and a note for each variant that was left out."""
    copies = 1
    if plan.cold:
        if "DRAM" not in machine.levels.probe_sizes(threads):
            raise ValueError("--cold needs more memory than is available, to outgrow the caches")
        copies = -(-machine.levels.beyond_caches() // copy_bytes(shape, dtype))
    require_room(shape, dtype, copies)
    notes: list[str] = []
    if plan.kernel == "axpy":
        cases = _axpy_cases(plan, AxpyProblem(shape[0], dtype, threads, copies, plan.cold))
    else:
        problem = GemmProblem((shape[0], shape[1], shape[2]), dtype, threads, copies, plan.cold)
        cases = _gemm_cases(plan, problem, notes)
    return [row for row, _ in run_cases(cases, machine.timer, plan.reps, machine.host)], notes


def score_group(rows: Sequence[Row], shape: tuple[int, ...], scorer: Scorer) -> list[Row]:
    size = working_set(shape, rows[0].dtype or "fp64")
    scored = scorer.score_all(rows, size, "update" if len(shape) == 1 else None)
    return [with_prediction(row, scorer.machine) for row in scored]


def _axpy_cases(plan: Plan, problem: AxpyProblem) -> list[Case]:
    return [
        problem.case(variant, schedule, plan.blas if variant == "blas" else None)
        for variant in plan.variants
        for schedule in (plan.schedules if variant == "schedule" else [None])
    ]


def _gemm_cases(plan: Plan, problem: GemmProblem, notes: list[str]) -> list[Case]:
    cases = []
    for variant in plan.variants:
        if plan.skip_slow and variant in ("naive", "tiled"):
            seconds = problem.estimate_seconds(variant) * (plan.reps + 3)
            if seconds > _PATIENCE_SECONDS:
                notes.append(
                    f"{variant} is left out: it would take about {format_seconds(seconds)}."
                    f" Ask for it with --variant {variant}."
                )
                continue
        usual = DEFAULT_TILES if variant == "tiled" else None
        tilings: Sequence[Tiles | None] = plan.tiles if variant in TAKE_TILES else []
        for tiles in tilings or [usual]:
            cases.append(problem.case(variant, tiles, plan.blas if variant == "blas" else None))
    return cases
