"""What the model predicts for a kernel, on this machine's caches and roofs."""

from dataclasses import replace
from typing import Any

from ..kernels.description import Kernel, Traffic
from ..model.levels import Level
from ..model.roofline import lowest_roof
from ..results.measurement import Measurement
from .roofs.measured import MeasuredRoofs


def predict_from_traffic(measurement: Measurement, traffic: Traffic, roofs: MeasuredRoofs) -> None:
    capacities, threads, counts = roofs.capacities, measurement.threads, measurement.counts
    moved = {Level.L1: traffic.at_l1}
    # Each level serves what the cache before it misses.
    beyond = {2: Level.LLC, 3: Level.DRAM} if 3 in capacities.caches else {2: Level.DRAM}
    for cache in beyond.keys() & capacities.caches:
        overflows = (counts.bytes or 0) > capacities.reachable(cache, threads)
        if overflows or measurement.configuration.cold:
            moved[beyond[cache]] = traffic.beyond(capacities.assured(cache, threads) // threads)
    rates = {level: roofs.bandwidth(level, threads) for level in moved}
    peak = roofs.peak(measurement.configuration.dtype or "fp64", threads)
    bound, gflops, _ = lowest_roof(counts.flops, peak, moved, rates) or (None, None, 0)
    ceilings: dict[str, Any] = {
        f"predicted_{level.lower()}_gflops": rate and rate * (counts.flops or 0) / moved[level]
        for level, rate in rates.items()
    }
    ceilings |= {"predicted_bound": bound and str(bound), "predicted_gflops": gflops}
    measurement.findings = replace(measurement.findings, **ceilings)


def predict_from_counts(measurement: Measurement, kernel: Kernel) -> None:
    """For one that has been scored, on its own roofs."""
    setup, scores, found = measurement.configuration, measurement.scores, measurement.findings
    if kernel.modelled:
        found = replace(
            found, predicted_bound=scores.bound, predicted_gflops=scores.roofline_gflops
        )
    elif kernel.bytes_without_reuse and scores.bandwidth_gbs:
        moved = kernel.bytes_without_reuse(**setup.shape or {}, dtype=setup.dtype)
        ceiling = scores.bandwidth_gbs * (measurement.counts.flops or 0) / moved
        found = replace(found, predicted_memory_gflops=ceiling)
    measurement.findings = found
