"""Matrix Market files as programs and editors really write them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from objblas.measure.matrix_files import read_matrices

SPARSE = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1.5\n2 2 25\n"


def read(text, name="a.mtx"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    matrix = read_matrices(name)[""]
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


@pytest.mark.parametrize(
    "text",
    [
        SPARSE.replace("25", "2.5D+01"),
        SPARSE.replace("1.5", "+1.5"),
        SPARSE.rstrip() + " ",
        SPARSE.rstrip() + "\r",
        SPARSE.replace("\n", "\r\n").replace(" 1 ", "\t1\t"),
        "\ufeff" + SPARSE,
        "\n " + SPARSE,
        SPARSE[1:].upper(),
        SPARSE.replace("\n2 2 2", "\n% made in Düsseldorf\n\n2 2 2") + "\n\n",
        SPARSE.encode("utf-16"),
        gzip.compress(SPARSE.encode()),
    ],
)
def test_a_dialect_gives_the_same_matrix(text):
    assert read(text).tolist() == [[1.5, 0], [0, 25]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SPARSE.replace("1.5", "1,5"), "line 3: expected 3 numbers.*'1 1 1,5'"),
        (SPARSE.replace("25", "25 7"), "line 4: expected 3 numbers"),
        (SPARSE.replace("2 2 25", "2 1.5 25"), "line 4: expected 3 numbers, 2 of them whole"),
        (SPARSE.replace("2 2 25", "2 3 25"), r"entry 2 is at \(2, 3\)"),
        (SPARSE.replace("2 2 2\n", "2 2 3\n"), "should have 3 entries, but has only 2"),
        (SPARSE + "1 2 7\n", "should have 2 entries, but has more"),
        (SPARSE.replace("2 2 2\n", f"2 2 {10**13}\n"), "memory"),
        (SPARSE.replace("1.5", "1" * 10**5), "line 3: it is longer than the limit"),
        ("1,2\n3,4\n", "lacks a first line"),
        (gzip.compress(SPARSE.encode())[:-12], "cannot read"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_is_wrong_is_named(text, words):
    with pytest.raises((ValueError, MemoryError), match=words):
        read(text)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_each_symmetry_as_scipy_writes_it(layout, symmetry):
    part = np.arange(16.0).reshape(4, 4) ** 2
    part = part + 1j * part[::-1] if symmetry == "hermitian" else part
    image = {"general": 0, "skew-symmetric": -part.T}.get(symmetry, part.conj().T)
    scipy.io.mmwrite("b.mtx", layout(part + image), symmetry=symmetry)
    assert np.array_equal(read(Path("b.mtx").read_text()), part + image)
