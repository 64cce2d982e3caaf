import csv
import io
import sys
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from unspur import UnspurError, UnspurWarning, read_table
from unspur._tables import write_table

FRAME = pd.DataFrame({"prediction": ["007", "None", 'a,"b"\tc', "<=50K", "-1", "-"], "p": [-1 / 3] * 6})


def write(frame, path=None):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    write_table([table[:1], table[1:]], path)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("p.csv", b"prediction,p\n"),
        ("p.TSV", b"prediction\tp\n"),
        ("p.parquet", b"PAR1"),
        ("p.csv.gz", b"\x1f"),
    ],
)
def test_the_suffix_sets_the_format_and_nothing_is_lost(tmp_path, name, start):
    write(FRAME, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), FRAME)


@pytest.mark.parametrize("path", [None, "-"])
def test_standard_output(capsys, path):
    write(pd.DataFrame({"a": [1], "b": ["x"]}), path)
    assert capsys.readouterr().out == "a,b\n1,x\n"


def test_a_spreadsheet_sees_text_and_no_formula(capsys):
    with pytest.warns(UnspurWarning, match="apostrophe"):
        write(pd.DataFrame({"@name": ["=1+1", "fine"], "x": [-1, 2]}))
    assert capsys.readouterr().out == "'@name,x\n'=1+1,-1\nfine,2\n"


@pytest.mark.parametrize("dtype", [object, "string"])
def test_formulas_are_found_in_any_column_and_numbers_are_left_alone(capsys, dtype):
    formulas, harmless = ["+A1", " =x", "\t@SUM(1)", "-2+3", "-1\n=x"], ["-1,5", "-1e-05", "+3%", "-", "a=b"]
    with pytest.warns(UnspurWarning, match="5 cells.*apostrophe"):
        write(pd.DataFrame({"n": 1, "text": pd.Series([*formulas, *harmless, None], dtype=dtype)}))
    written = [row[1] for row in csv.reader(io.StringIO(capsys.readouterr().out))]
    assert written == ["text", *(f"'{text}" for text in formulas), *harmless, ""]


def test_a_carriage_return_starts_no_row(tmp_path):
    write(pd.DataFrame({"text": ["a\r=1+1"], "n": [1]}), tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["text", "n"], ["a\r=1+1", "1"]]


def test_standard_output_is_utf8_in_any_locale(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    write(pd.DataFrame({"größe": ["東京"]}))
    assert sys.stdout.buffer.getvalue().decode() == "größe\n東京\n"


@pytest.mark.parametrize("name", ["p.xlsx", "p.json", "p.csv.zip", "p.parquet.gz"])
def test_no_csv_in_disguise(tmp_path, name):
    with pytest.raises(UnspurError, match="does not write"):
        write(FRAME, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["p.csv", "p.csv.gz", "p.parquet", None])
def test_a_late_failure_writes_nothing(tmp_path, capsys, name):
    def pieces():
        yield pa.table({"a": [1]})
        raise KeyboardInterrupt

    (path := tmp_path / (name or "other")).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(pieces(), name and path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {path.name: "old"}
    assert capsys.readouterr().out == ""


def test_cells_are_written_as_pandas_writes_them(capsys):
    rng = np.random.default_rng(0)
    odd = [0.0, -0.0, 1.0, 1e-4, 1e-5, 1e15, 1e16, 5e-324, np.nan, np.inf, -np.inf]
    floats = np.r_[odd, rng.normal(size=5000) * 10.0 ** rng.integers(-9, 20, 5000)]
    words = rng.choice(["a", "", 'b"', "c,d", "e\nf", " g "], len(floats))
    frame = pd.DataFrame({"x,": floats, "short": floats.astype("float32"), "word": words, "flag": floats > 0})
    with warnings.catch_warnings(action="error"):
        write(frame)
    assert capsys.readouterr().out == frame.to_csv(index=False, lineterminator="\n")


def test_whole_numbers_with_a_gap_stay_whole_for_pandas(tmp_path):
    write_table([pa.table({"id": [2**60 + 1, None]})], tmp_path / "p.parquet")
    assert pd.read_parquet(tmp_path / "p.parquet")["id"][0] == 2**60 + 1
