"""Accents survive reading and appending, and no file gets two encodings."""

import codecs
import csv
import io
import os
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from objblas import Row, import_rows, load, save
from objblas.results.files.decoding import decode

PATH = Path("results.csv")
WESTERN = bytes(range(128, 256)).decode("cp1252", "ignore")
EARLIER = [Row(kernel="réaction", gflops=1.5), Row(kernel="Größe", gflops=2.5)]
NOTES = ["Remarque é", "après mise à jour", "Müller\u2019s nœud €5"]


def saved_by_excel(delimiter, encoding="cp1252", notes=NOTES):
    save(EARLIER, overwrite=True)
    lines = list(csv.reader(PATH.read_text("utf-8").splitlines()))
    for line, note in zip(lines, notes):
        line.append(note)
    with PATH.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(lines)
    return PATH.read_bytes()


def last_column(encoding):
    return [line[-1] for line in csv.reader(io.StringIO(PATH.read_text(encoding)))]


@settings(max_examples=300)
@given(
    st.text(WESTERN + 'abc,;"(<= ', max_size=12),
    st.sampled_from(["{},1,2\n", "name;flops\n{};1\n", "# coding: latin-1\n{} \n"]),
    st.sampled_from(["cp1252", "utf-8", "utf-8-sig", "utf-16"]),
)
@example("€", "{},1,2\n", "cp1252")
@example("°±²×÷½", "{},1,2\n", "utf-8")  # noqa: RUF001
def test_a_small_table_is_decoded_exactly(name, form, encoding):
    text = form.format(f"{name} à")  # a lone accent is not UTF-8, whatever comes before it
    assert decode(text.encode(encoding), "a.csv").text == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_one_accent_at_the_end_of_a_large_file(encoding):
    text = "kernel,1.5,2\n" * 10**6 + "nœud,1,2\n"
    assert decode(text.encode(encoding), "a.csv").text.endswith("\nnœud,1,2\n")


@pytest.mark.parametrize("notes", [NOTES, []])
@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("name", ["crème", "Łódź 行列"])
def test_new_accents_turn_the_whole_file_into_utf8(delimiter, name, notes, caplog):
    original = saved_by_excel(delimiter, notes=notes)
    assert load(PATH) == EARLIER
    assert save(Row(kernel=name)).read_bytes() == original
    assert save(Row(kernel=name)) is None
    assert load(PATH) == [*EARLIER, Row(kernel=name), Row(kernel=name)]
    assert PATH.read_bytes().startswith(codecs.BOM_UTF8)
    assert last_column("utf-8-sig")[: len(notes)] == notes
    assert not caplog.text


def test_plain_letters_are_appended_in_the_files_own_encoding():
    original = saved_by_excel(",")
    assert save(Row(kernel="axpy")) is None
    assert PATH.read_bytes().startswith(original)
    assert last_column("cp1252") == [*NOTES, ""]
    assert load(PATH) == [*EARLIER, Row(kernel="axpy")]


def test_a_last_accent_with_no_line_end_is_not_taken_for_a_torn_letter():
    PATH.write_bytes(saved_by_excel(",", notes=["note", "", "café"]).rstrip())
    save(Row(kernel="axpy"))
    assert last_column("utf-8-sig") == ["note", "", "café", ""]


def test_a_byte_order_mark_stays_with_the_accents_that_need_it():
    saved_by_excel(";", "utf-8-sig")
    save(Row(kernel="axpy"))
    assert PATH.read_bytes().startswith(codecs.BOM_UTF8)


def test_a_file_that_a_release_left_in_two_encodings_opens_whole(caplog):
    original = (Path(__file__).parent / "two_encodings/results.csv").read_bytes()
    PATH.write_bytes(original)
    rows = [*EARLIER, Row(kernel="crème", gflops=3.5), Row(kernel="Łódź č", gflops=4.5)]
    assert load(PATH) == rows
    save(Row(kernel="axpy"))
    assert save(Row(kernel="nœud")).read_bytes().startswith(original)
    assert load(PATH) == [*rows, Row(kernel="axpy"), Row(kernel="nœud")]
    assert "Łódź č" in PATH.read_text("utf-8-sig")
    assert not caplog.text


def test_json_results_in_windows_1252():
    Path("a.json").write_text('{"rows": [{"kernel": "nœud"}]}', "cp1252")
    save(Row(kernel="Łódź"), "a.json")
    assert [row.kernel for row in load("a.json")] == ["nœud", "Łódź"]


def test_an_imported_table_in_windows_1252_through_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, "name;flops;bytes;seconds\r\nnœud €;8;4;0,5".encode("cp1252"))
    os.close(writing)
    [row] = import_rows(f"/dev/fd/{reading}")
    os.close(reading)
    assert row.kernel == "nœud €"
