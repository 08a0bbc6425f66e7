"""This machine's part of a recording: its caches, and the roofs that any analysis may need."""

from collections.abc import Iterable, Iterator

from ...kernels.extension import active_isa
from ...kernels.instruction_probes import instruction_probes, integer_peaks
from ...measure.roofs.cautions import warn_about_used_roofs
from ...measure.roofs.roof import Roof, bandwidth_roofs
from ...measure.session import Session
from ...model.levels import Level
from ..recording.contents import RecordedMachine


def record_machine(session: Session, teams: Iterable[int], cpus: int) -> RecordedMachine:
    roofs = session.roofs
    allowed = session.host.allowed_threads
    own_cpus = min(cpus, allowed)
    with session.step("Measuring roofs"):
        rates = roofs.rates(profile_roofs({min(n, allowed) for n in (1, own_cpus, *teams)}))
    warn_about_used_roofs(roofs)
    entries = [x.as_dict(rate) | {"doubt": roofs.doubts.get(x)} for x, rate in rates.items()]
    capacities = roofs.capacities
    vector_bytes = active_isa().vector_bytes
    return RecordedMachine(
        capacities.topology, capacities.memory, allowed, own_cpus, vector_bytes, entries
    )


def profile_roofs(teams: Iterable[int]) -> Iterator[Roof]:
    yield from (Roof(1, "fp64", None, name) for name in instruction_probes())
    for threads in teams:
        yield from (Roof(threads, "fp64", None, form) for form in ("", "scalar", "unfused"))
        yield from (Roof(threads, dtype) for dtype in integer_peaks())
        yield from (Roof(threads, "fp32"), Roof(threads, "", Level.L1, "triad"))
        for level in Level:
            yield from bandwidth_roofs(level, threads, ("read", "update"))
