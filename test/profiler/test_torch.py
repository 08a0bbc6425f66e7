"""PyTorch's modules and operators, and arithmetic on small integers and 16-bit numbers."""

import sys
from pathlib import Path

import pytest
from pytest import approx

import objblas
from objblas.kernels.instruction_probes import integer_peaks
from objblas.measure.scorer import Scorer
from objblas.profiler.analyse.work import CountedWork
from objblas.profiler.binary.instruction_sets import X86_64
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.diagnose.speeds import roofs_of
from objblas.profiler.recording.contents import Executed, RecordedFunction
from objblas.report.pages.profile import profile_page
from objblas.report.text.profile import profile_text
from objblas.results.measurement import Measurement
from objblas.results.parts import Configuration, Timing, WorkCounts
from programs import frozen_recording, needs_module, needs_x86

pytestmark = needs_x86
MODEL = """import torch, warnings
from torch import nn
warnings.simplefilter("ignore"); torch.set_grad_enabled(False)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        block = lambda: nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256))
        self.blocks, self.head = nn.ModuleList([block(), block()]), nn.Linear(256, 512)
    def forward(self, x):
        for block in self.blocks: x = block(x)
        return self.head(x)
net, x = Net(), torch.randn(512, 256)
"""


@pytest.mark.thorough
def test_modules_and_operators_have_their_own_flops():
    needs_module("torch")
    Path("job.py").write_text(f"{MODEL}for _ in range(40): net(x)")
    found = objblas.profile([sys.executable, "job.py"])
    flops = {row.kernel: row.flops / (40 * 2 * 512 * 256) for row in found.modules}
    assert flops["Net.blocks.*.0"] == approx(2 * 1024, rel=0.02)
    assert flops["Net.head"] == approx(512, rel=0.02)
    assert flops["Net"] == approx(4 * 1024 + 512, rel=0.02)
    assert found.operators[0].kernel == "linear"
    assert found.operators[0].flops == approx(found.modules[0].flops, rel=0.01)


@pytest.mark.thorough
def test_a_compiled_model_still_has_one_graph():
    needs_module("torch")
    compiled = "torch.compile(net, backend='eager', fullgraph=True)"
    Path("job.py").write_text(f"{MODEL}net = {compiled}\nfor _ in range(20): net(x)")
    assert (
        objblas.profile([sys.executable, "job.py"], counter="none").operators[0].kernel == "linear"
    )


@pytest.mark.thorough
def test_a_quantised_layer_and_a_bf16_one():
    torch = needs_module("torch")
    layer, x = torch.nn.Sequential(torch.nn.Linear(512, 512)), torch.randn(256, 512)
    with torch.no_grad(), pytest.warns():
        small = torch.ao.quantization.quantize_dynamic(layer, dtype=torch.qint8)
        row = objblas.benchmark(lambda: small(x))
        layer, x = layer.bfloat16(), x.bfloat16()
        half = objblas.benchmark(lambda: layer(x))
    assert (row.dtype, "GOP/s" in repr(row)) == ("int8", True)
    assert (row.percent_of_level is not None) == bool(integer_peaks())
    assert (half.dtype, half.percent_of_level) == ("bf16", None)


@pytest.mark.thorough
def test_a_frozen_model_is_shown_with_its_types():
    profile = profile_of(frozen_recording("torch_layers"))
    layers = [each.row for each in profile.modules if each.label == "0 (Linear)"]
    by_type = {row.dtype: row for row in layers}
    assert by_type["int8"].flops == approx(40 * 2 * 512 * 1024**2, rel=0.01)
    assert 50 < by_type["int8"].percent_of_level <= 100
    assert by_type["bf16"].percent_of_level is None
    for shown in (profile_text(profile, 20), profile_page(profile)):
        assert " 0 (Linear)" in shown and " int8" in shown and "AddmmBackward" in shown


@pytest.mark.parametrize(
    ("code", "operations"),
    [
        (["c4e27d04c1"], {"int8": 64}),  # vpmaddubsw
        (["c4e27d04c1", "c5fdf5c1"], {"int8": 64}),  # and vpmaddwd, which only widens its sums
        (["c5fdf5c1"], {"int16": 32}),
        (["62f27d4850c1"], {"int8": 128}),  # vpdpbusd
        (["62f27e4852c1"], {"bf16": 64}),  # vdpbf16ps
    ],
)
def test_a_product_that_is_summed_is_two_operations(code, operations):
    work = CountedWork()
    for each in code:
        work.add(X86_64, RecordedFunction(0, code=bytes.fromhex(each)), [Executed(0, 1)])
    assert work.operations_by_type == operations


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "int8"])
def test_with_no_peak_of_its_own_there_is_no_score(dtype):
    counts = WorkCounts(flops=1e9, bytes=1e6, bytes_l1=1e6, counts_source="simulated")
    found = Measurement(Configuration(kernel="layer", dtype=dtype), counts, Timing(seconds=1e-3))
    Scorer(roofs_of(frozen_recording("temporaries", 2).machine)).score([found])
    row = found.row()
    assert (row.percent_of_level, row.percent_of_roofline, row.bound) == (None, None, None)
    assert f"no peak is measured for {dtype}" in repr(row)
