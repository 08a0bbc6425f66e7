"""A measurement's configuration and roofs in words."""

from collections.abc import Iterable

from ..base.formatting import counted
from ..model.levels import Level
from .parts import Configuration, Origin, Scores

# The columns that tell one configuration from another, in the order that a label has them.
CONFIGURATION = (
    *("kernel", "scope", "input", "variant", "dtype", "shape", "schedule", "tiles", "cold"),
    *("threads", "bind", "wait", "environment", "flags", "rank"),
)
_WORDING = {
    "tiles": "tiles {}",
    "cold": "cold",
    "bind": "bind={}",
    "wait": "wait={}",
    "rank": "rank {}",
}


def label(configuration: Configuration, columns: tuple[str, ...] = CONFIGURATION) -> str:
    """As far as `columns` goes: "axpy omp fp64 n=1000 on 2 threads"."""
    words: list[str] = []
    for name in columns:
        value = getattr(configuration, name)
        if name == "shape":
            value = shape_text(shape_of(configuration))
        elif name == "threads" and value:
            value = f"on {counted(value, 'thread')}" if words else counted(value, "thread")
        if value or (name == "rank" and value == 0):
            words.append(_WORDING[name].format(value) if name in _WORDING else value)
    return " ".join(words)


def shape_of(configuration: Configuration) -> dict[str, int]:
    """Format 1 has only m, n and k."""
    if configuration.shape:
        return configuration.shape
    sizes = (("m", configuration.m), ("n", configuration.n), ("k", configuration.k))
    return {name: size for name, size in sizes if size is not None}


def shape_text(shape: dict[str, int]) -> str:
    """A matrix product is MxNxK, and other sizes go by their names."""
    if list(shape) == ["m", "n", "k"]:
        return "x".join(map(str, shape.values()))
    return " ".join(f"{name}={size}" for name, size in shape.items())


def own_roof(scores: Scores) -> str | None:
    """The roof that `percent_of_level` is a share of: "peak", or the name of a level."""
    return "peak" if scores.level_bound == "compute" else scores.level_bound or scores.level


def roof_phrase(name: str | None) -> str:
    return "peak" if name == "peak" else f"{name} roof"


def marked(name: object, doubtful: object) -> str:
    return f"~{name}" if doubtful else str(name)


def level_names(origins: Iterable[Origin]) -> dict[Level, str]:
    """The last cache is L3 where every row is known to be a CPU's, and otherwise LLC."""
    on_cpus = all(origin.cpu for origin in origins)
    return {level: level.cpu_name if on_cpus else level.name for level in Level}


def bound_name(bound: str | None, names: dict[Level, str]) -> str:
    return {str(level): name for level, name in names.items()}.get(bound or "", bound or "-")


def openmp_settings(configuration: Configuration) -> dict[str, str]:
    """The environment that gives a program this configuration."""
    names = ("OMP_SCHEDULE", "OMP_NUM_THREADS", "OMP_PROC_BIND", "OMP_WAIT_POLICY")
    values = (configuration.schedule, configuration.threads, configuration.bind, configuration.wait)
    return {name: str(value) for name, value in zip(names, values) if value}
