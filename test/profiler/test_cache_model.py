"""The native counter's cache model, against a plain one and against known kernels."""

import re
import subprocess
from collections import OrderedDict, defaultdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from programs import SUBJECTS, build, by_name, needs_x86

pytestmark = needs_x86
RUNTIME = Path(__file__).parents[2] / "csrc/counter"
SAMPLED_CLASS = 37


class PlainCaches:
    """Each set maps its pages to the stream that dirtied them, the least recent first."""

    def __init__(self, shapes):
        self.shapes, self.sets = shapes, defaultdict(OrderedDict)
        self.traffic = [[0, 0, 0, 0] for _ in range(3)]

    def touch(self, level, page, writer, fetcher):
        if level == 3:
            return
        sets, ways = self.shapes[level]
        held = self.sets[level, (page + page // sets) % sets]
        is_miss, before = page not in held, held.pop(page, None)
        held[page] = before if writer is None else writer
        if is_miss and fetcher is not None:
            self.traffic[fetcher][level] += 1
            self.touch(level + 1, page, None, fetcher)
        if len(held) > ways:
            victim, dirtied_by = held.popitem(last=False)
            if dirtied_by is not None:
                self.traffic[dirtied_by][3 if level == 2 else level] += 1
                self.touch(level + 1, victim, dirtied_by, None)


@pytest.mark.thorough
def test_the_model_agrees_with_a_plain_one_on_any_trace():
    tracer = build("tracer", SUBJECTS / "cache_trace.c", f"-I{RUNTIME}", "-mgeneral-regs-only")
    shape = st.tuples(st.integers(1, 4), st.integers(1, 4))
    access = st.tuples(st.integers(0, 40), st.booleans(), st.integers(0, 2))

    @given(st.tuples(shape, shape, shape), st.lists(access, min_size=50, max_size=300))
    def check(shapes, accesses):
        plain, trace = PlainCaches(shapes), ""
        for page, writes, stream in accesses:
            plain.touch(0, page + 1, stream if writes else None, stream)
            trace += f"{4096 * page + 64 * SAMPLED_CLASS} {int(writes)} {stream}\n"
        command = [tracer, *(str(number) for shape in shapes for number in shape)]
        lines = subprocess.check_output(command, input=trace, text=True).splitlines()
        assert [list(map(int, line.split())) for line in lines] == plain.traffic

    check()


@pytest.mark.thorough
def test_flops_are_exact_and_bytes_within_1_percent_at_every_level(cli, monkeypatch):
    # The longest stride meets a 65th of the lines, and a sample of those must still be within 1%.
    shapes = [(1, 8), (8, 8), (128, 16)]
    monkeypatch.setattr("objblas.profiler.record.native.caches.cache_shapes", lambda *_: shapes)
    program = build("traffic", SUBJECTS / "traffic.c", "-O1", "-march=x86-64", "-pthread")
    done = cli("profile --json --top 99", program, *(4096 * sets * ways for sets, ways in shapes))
    rows = by_name(done)
    known = [line.split() for line in done.err.splitlines() if re.fullmatch(r"\w+( \d+){5}", line)]
    assert len(known) >= 13
    for name, flops, *levels in (line for line in known if line[0] in rows):
        assert rows[name]["flops"] == int(flops), name
        for column, expected in zip(("bytes_l1", "bytes_l2", "bytes_llc", "bytes"), levels):
            # Where none is expected, the first sweep still has to fetch the data.
            margin = 0.01 * (int(expected) or 2 * int(levels[0]))
            assert (rows[name][column] or 0) == approx(int(expected), abs=margin), (name, column)
    assert {name for name, *_ in known} <= set(rows)


EVERY_SECOND_ROW = """typedef float lanes __attribute__((vector_size(16)));
struct { _Alignas(4096) char gap[192]; lanes rows[512][64]; } data;
__attribute__((noipa)) void sweep(int first) {
    for (int row = first; row < 512; row += 2)
        for (int i = 0; i < 64; i++) data.rows[row][i] += 1;
}
int main(void) { for (int round = 0; round < 2000; round++) sweep(FIRST); }"""


@needs_x86
@pytest.mark.parametrize("first", [0, 1])
def test_a_sweep_that_keeps_to_half_of_each_page_has_its_true_traffic(cli, first):
    row = by_name(cli("profile --json", build("rows.c", EVERY_SECOND_ROW, f"-DFIRST={first}")))
    assert row["sweep"]["bytes_l2"] == pytest.approx(2000 * 2 * 256 * 1024, rel=0.02)
