"""Rules for a loop whose iterations wait for each other."""

from dataclasses import replace

from ...results.dependences import Link
from ...results.evidence import CarriedValue, ChainKind, Resource, SameAddress
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..binary.dataflow import Chain
from ..binary.work import InstructionWork
from ..recording.observations import DependenceKind
from .diagnosis import Diagnosis
from .limits import Demands
from .reordering import has_only_reductions
from .variables import carried_variable
from .vector_obstacles import vector_target

_CHAINS_AT_ONCE = 4  # as the remedies say


def dependency(diagnosis: Diagnosis) -> Finding | None:
    chain = diagnosis.traits.chain
    loop = diagnosis.loop
    if not (chain and loop and diagnosis.is_held_by(Resource.CHAIN)):
        return None
    work = next((each.work for each in chain.operations if each.work.flops), InstructionWork())
    cycles = diagnosis.speeds.cycles(chain.seconds) * max(1, work.lanes) / diagnosis.traits.unrolled
    variable = carried_variable(chain, diagnosis.region, diagnosis.recording)
    dependence = next(iter(loop.independence.obstacles), None)
    kind = _kind_of(chain)
    if kind is ChainKind.RECURRENCE and has_only_reductions(loop):
        kind = ChainKind.REDUCTION
    evidence = CarriedValue(kind, max(1, round(cycles)), work.lanes > 1, variable, dependence)
    remedy = _remedy(diagnosis, chain, evidence, work)
    if not remedy:
        return diagnosis.finding(Obstacle.DEPENDENCY, evidence)
    name, target, mended = remedy
    if any(each.is_strided(0) for each in diagnosis.accesses):  # their misses would come next
        return diagnosis.finding(Obstacle.DEPENDENCY, evidence, name, target=target)
    return diagnosis.finding(
        Obstacle.DEPENDENCY, evidence, name, diagnosis.gain_with(mended), target
    )


def _kind_of(chain: Chain) -> ChainKind:
    if chain.memory_seconds > thresholds.CHAIN_IN_MEMORY_SHARE * chain.seconds:
        return ChainKind.THROUGH_MEMORY
    return ChainKind.REDUCTION if chain.is_reduction else ChainKind.RECURRENCE


def _remedy(
    diagnosis: Diagnosis, chain: Chain, value: CarriedValue, work: InstructionWork
) -> tuple[RemedyName, Target, Demands] | None:
    """With the demands that would be left. Those that keep the answer bit for bit come first."""
    loop, outer = diagnosis.loop, diagnosis.outer_loop
    assert loop
    demands = diagnosis.demands
    stores = [each for each in chain.operations if each.memory and each.memory.writes]
    if value.kind is ChainKind.THROUGH_MEMORY and all(map(loop.main.is_fixed, stores)):
        in_registers = 1 - chain.memory_seconds / chain.seconds
        mended = replace(demands, chain_seconds=in_registers * demands.chain_seconds)
        return RemedyName.LOCAL_VARIABLE, Target(loop.name), mended
    side_by_side = replace(demands, chain_seconds=demands.chain_seconds / _CHAINS_AT_ONCE)
    if outer and _can_interleave(diagnosis):
        target = Target(loop.name, outer.name, independence=outer.independence)
        return RemedyName.INTERLEAVE, target._replace(size=_CHAINS_AT_ONCE), side_by_side
    if not (has_only_reductions(loop) and loop.is_counted):
        return None
    # OpenMP takes no array's element, and GCC often leaves the loop scalar with a copy of one.
    is_element = any(each.is_element for each in loop.independence.reductions)
    vectors = None if is_element else vector_target(diagnosis)
    if vectors and work.bits and not value.is_vector:
        size = diagnosis.build.vector_bytes
        return RemedyName.SIMD, vectors, demands.widened(size, 8 * size / work.bits)
    target = Target(loop.name, size=_CHAINS_AT_ONCE, independence=loop.independence)
    return RemedyName.PARTIAL_RESULTS, target, side_by_side


def _can_interleave(diagnosis: Diagnosis) -> bool:
    loop, outer = diagnosis.loop, diagnosis.outer_loop
    assert loop and outer
    is_free = outer.is_counted and outer.independence.verdict and outer.trips >= _CHAINS_AT_ONCE
    return bool(is_free and loop.is_counted and not loop.is_uneven)


def same_address(diagnosis: Diagnosis) -> Finding | None:
    """Updates through indices, which the code alone does not show to be a chain."""
    loop = diagnosis.loop
    if not (loop and loop.main.observed and diagnosis.traits.is_innermost):
        return None
    stores = {x.operation.address: x for x in diagnosis.accesses if x.writes}
    for seen in diagnosis.nests.seen.dependences[loop.main.number or 0]:
        store = stores.get(seen.earlier[1])
        if seen.kind is not DependenceKind.READ_AFTER_WRITE or not (store and store.observed):
            continue
        if not loop.main.values.has_address_from_data(store.operation):
            continue
        repeating_share = min(1, seen.adjacent / store.observed.times)
        wait = diagnosis.speeds.latency("forward") + diagnosis.speeds.latency(store.operation.kind)
        share = (
            repeating_share
            * store.executed.times
            * wait
            / diagnosis.threads
            / diagnosis.own_seconds
        )
        if share >= max(thresholds.EXPLAINING_SHARE, diagnosis.explained_share):
            return _repeated_updates(
                diagnosis, SameAddress(store.line, store.names, repeating_share), share
            )
    return None


def _repeated_updates(diagnosis: Diagnosis, evidence: SameAddress, share: float) -> Finding:
    assert diagnosis.loop
    share = min(share, 1 - diagnosis.explained_share)
    dependences = diagnosis.loop.independence.dependences
    sums = [each for each in dependences if each.link is Link.ARRAY_SUM]
    if not (sums and all(each.link.is_sum for each in dependences)):
        return diagnosis.finding(Obstacle.DEPENDENCY, evidence, share=share)
    as_reductions = tuple(each._replace(link=Link.REDUCTION) for each in sums)
    target = Target(
        diagnosis.loop.name,
        names=evidence.arrays,
        size=_CHAINS_AT_ONCE,
        independence=diagnosis.loop.independence._replace(dependences=as_reductions),
    )
    name = RemedyName.SEPARATE_COPIES
    return diagnosis.finding(Obstacle.DEPENDENCY, evidence, name, target=target, share=share)
