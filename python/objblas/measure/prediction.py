"""A kernel's modelled traffic, held against this machine's caches and roofs."""

from ..kernels.description import Kernel, Traffic
from ..model.roofline import lowest_roof
from ..results.row import Row, changed
from .roofs.measured import Machine


def with_prediction(row: Row, traffic: Traffic, machine: Machine) -> Row:
    levels, threads = machine.levels, row.threads or 1
    moved, served_by = {"L1": traffic.at_l1}, {"L1": "L1", "LLC": "L3", "memory": "DRAM"}
    # Each level serves what the cache before it misses.
    for inner, name in ({2: "LLC", 3: "memory"} if 3 in levels.caches else {2: "memory"}).items():
        if inner in levels.caches and (row.cold or (row.bytes or 0) > levels.most(inner, threads)):
            moved[name] = traffic.beyond(levels.least(inner, threads) // threads)
    rates = {name: machine.bandwidth(served_by[name], threads) for name in moved}
    limit = lowest_roof(row.flops, machine.peak(row.dtype or "fp64", threads), moved, rates)
    ceilings = {
        f"predicted_{name.lower()}_gflops": rate and rate * (row.flops or 0) / moved[name]
        for name, rate in rates.items()
    }
    bound, gflops, _ = limit or (None, None, 0)
    return changed(row, predicted_bound=bound, predicted_gflops=gflops, **ceilings)


def with_model(row: Row, kernel: Kernel) -> Row:
    """What the counts alone predict for a scored row, on its own roofs."""
    if kernel.modelled:
        return changed(row, predicted_bound=row.bound, predicted_gflops=row.roofline_gflops)
    if kernel.bytes_without_reuse and row.bandwidth_gbs:
        moved = kernel.bytes_without_reuse(**row.shape or {}, dtype=row.dtype)
        return changed(row, predicted_memory_gflops=row.bandwidth_gbs * (row.flops or 0) / moved)
    return row
