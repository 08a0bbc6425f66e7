"""What holds of every kernel in the catalog. A new one needs nothing added here."""

from dataclasses import replace

import numpy as np
import pytest

import objblas
from objblas.kernels.blas import load_blas
from objblas.kernels.catalog import KERNELS
from objblas.kernels.description import Variant
from objblas.kernels.extension import library
from objblas.kernels.request import make_request, run
from objblas.kernels.shortcuts import shortcut
from objblas.measure.host import describe_host
from objblas.measure.inputs import inputs_of
from objblas.measure.problems import Problem, copy_bytes
from objblas.measure.runner import WrongAnswerError, run_cases
from objblas.measure.timer import Timer

every_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
VARIANTS = [(kernel, variant) for kernel in KERNELS for variant in KERNELS[kernel].variants]


def sized(kernel, size):
    return inputs_of(kernel, size)[-1]


def distinct(kernel, edge):
    """No two sizes alike, but for those that default to another."""
    free = [name for name in kernel.dimensions if not isinstance(kernel.defaults.get(name), str)]
    return sized(kernel, {name: edge + 2 * index for index, name in enumerate(free)})


def ragged(kernel):
    """An output of more than one period of the operands' values."""
    return distinct(kernel, round(70_000 ** (1 / len(list(kernel.operands.values())[-1]))))


@pytest.mark.parametrize("dtype", ["fp64", "fp32"])
@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_every_variant_gives_the_reference_answer(every_isa, name, variant, dtype):
    kernel = KERNELS[name]
    blas = load_blas() if "blas" in kernel.variants[variant].takes else None
    for shape in (sized(kernel, 1), ragged(kernel)):
        case = Problem(kernel, shape, dtype, 3).case(variant, blas=blas)
        assert max(case.check()[1], case.check()[1]) <= case.tolerance


@every_kernel
@pytest.mark.parametrize("fault", [1e-1, np.nan])
def test_one_wrong_element_withholds_the_rate(kernel, fault):
    problem = Problem(kernel, ragged(kernel), "fp32", 2)
    right = problem.case("auto").task.run

    def wrong(calls):
        team = right(calls)
        problem.operands.arrays[-1][0].flat[-1] += fault
        return team

    with pytest.raises(WrongAnswerError):
        run_cases([problem.case("auto", loop=wrong)], Timer(), 1, describe_host())


@every_kernel
def test_a_variant_that_fortran_lacks_is_refused(kernel):
    unwritten = replace(kernel, variants={"novel": Variant("Novel")})
    problem = Problem(unwritten, sized(kernel, 5), "fp64", 1)
    with pytest.raises(RuntimeError, match=f"{kernel.name} has no variant novel"):
        problem.case("novel").check()


@every_kernel
def test_cold_calls_walk_through_copies_that_are_counted_as_laid_out(kernel):
    problem = Problem(kernel, sized(kernel, 5), "fp64", 1, copies=4)
    arrays, output = problem.operands.arrays, problem.operands.arrays[-1]
    assert copy_bytes(kernel, sized(kernel, 5), "fp64") == sum(array.strides[0] for array in arrays)
    for calls, reached in ((3, [0, 1, 2]), (2, [0, 3])):
        output[...] = 7
        problem.case("auto").task.run(calls)
        assert [index for index in range(4) if (output[index] != 7).any()] == reached


@every_kernel
def test_the_counts_cover_the_operands(kernel):
    row = Problem(kernel, ragged(kernel), "fp32", 1).case("auto").measurement.row()
    given = 4 * sum(array.size for array in ragged(kernel).arrays)
    assert row.bytes >= row.working_set == given + 4 * sum(kernel.elements(row.shape))


@pytest.mark.parametrize("name", [name for name in KERNELS if not KERNELS[name].read])
def test_the_shortcut_holds_each_axis_to_its_dimension(name):
    kernel = KERNELS[name]
    letters = dict(zip(kernel.dimensions, "abcdef"))
    form = " ".join("".join(map(letters.get, axes)) for axes in kernel.operands.values())
    call = shortcut(kernel.request("auto", 1), form)
    shape = distinct(kernel, 2).shape
    extents, scalars = kernel.extents(shape), list(map(float, kernel.scalars(shape)))
    assert call(*scalars, *map(np.ones, extents)).shape == extents[-1]
    for index, extent in enumerate(extents):
        for axis in range(len(extent)):
            longer = [size + (each == axis) for each, size in enumerate(extent)]
            shapes = [*extents[:index], longer, *extents[index + 1 :]]
            assert call(*scalars, *map(np.ones, shapes)) is None


def test_the_command_follows_from_a_description(cli, monkeypatch, capfd):
    """The same routine, under another name and with other dimensions and defaults."""
    gemm = KERNELS["gemm"]

    class Renamed(type(gemm)):
        def request(self, *settings):
            return gemm.request(*settings)

    changes = {
        "name": "gram",
        "dimensions": {"rows": "vectors", "row_length": "their length"},
        "operands": {"a": ("rows", "row_length"), "b": ("row_length", "rows"), "c": ("rows",) * 2},
        "counts": lambda rows, row_length, dtype: gemm.counts(rows, rows, row_length, dtype),
        "tolerance": lambda shape: 99,
        "variants": {"packed": Variant("Own title")},
        "traffic": None,
    }
    monkeypatch.setitem(KERNELS, "gram", Renamed(**vars(gemm) | changes))
    done = cli("perf gram --rows 12 --row-length 34 --reps 1 --threads 1")
    assert all(words in done.said for words in ("rows=12 row_length=34", "Own title"))
    [row] = objblas.load("results.csv")
    assert row.shape == {"rows": 12, "row_length": 34}
    assert row.flops == 2 * 144 * 34
    assert row.n is None
    assert "needs --rows, --row-length" in cli("perf gram --rows 12 --n 3").said
    with pytest.raises(SystemExit):
        cli("perf --help")
    assert "gram: their length" in " ".join(capfd.readouterr().out.split())


def test_the_boundary_refuses_what_does_not_fit_its_layout():
    request, array = make_request("first_touch", "auto", 1), np.ones(3)
    with pytest.raises(Exception, match="request_words"):
        run(request[:-1], [array])
    with pytest.raises(Exception, match="view_words"):
        library().run(request, library().describe(array)[:, :-1], ())
    with pytest.raises(RuntimeError, match="lists the routine"):
        make_request("nothing", "auto", 1)
    assert array.sum() == 3
