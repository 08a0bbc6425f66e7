"""What the printed text says of the level that limits a measurement."""

import pytest

from objblas import Row
from objblas.report.text.perf import perf_text


@pytest.mark.parametrize(
    ("working_set", "percent", "verdict"),
    [
        (90e6, 98, "so DRAM does not limit them"),
        (90e6, 130, "which is why '% of max' passes 100"),
        (320e6, 98, "their limit lies between DRAM's"),
        (320e6, 101, "their limit lies between DRAM's"),
    ],
)
def test_dram_is_ruled_out_only_for_arrays_that_fit_a_cache(working_set, percent, verdict):
    work = {"kernel": "axpy", "variant": "omp", "n": 8, "flops": 16, "bytes": 192, "oi": 1 / 12}
    roofs = {"peak_gflops": 144, "bandwidth_gbs": 34, "roofline_gflops": 2.8, "capacity_l3": 110e6}
    scores = {"bound": "memory", "level": "L3", "percent_of_roofline": percent}
    row = Row(**work, **roofs, **scores, seconds=1, gflops=2.7, gbs=33, working_set=working_set)
    assert verdict in " ".join(perf_text([row], {"omp": "OpenMP"}, first=True).split())


@pytest.mark.parametrize(
    ("level", "rates"),
    [("L3", "0.500 GFLOPS, 4.00 GB/s, 0.125 flop/byte at L3"), (None, "0.500 GFLOPS")],
)
def test_a_counted_call_has_its_rates_at_the_level_that_limits_it(level, rates):
    counts = {"counts_source": "simulated", "flops": 1e9, "bytes_llc": 8e9, "bytes": 64}
    row = Row(kernel="call", **counts, seconds=2, gflops=0.5, gbs=3.2e-8, oi=1.6e7, level=level)
    assert repr(row).splitlines()[0].endswith(rates)
