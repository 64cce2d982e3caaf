import csv
import io
import sys

import pandas as pd
import pytest

from unspur import UnspurError, UnspurWarning, read_table
from unspur._io.tables import write_table

FRAME = pd.DataFrame({"prediction": ["007", "None", 'a,"b"\tc', "<=50K", "-1", "-"], "p": [-1 / 3] * 6})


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
    write_table(FRAME, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), FRAME)


@pytest.mark.parametrize("path", [None, "-"])
def test_standard_output(capsys, path):
    write_table(pd.DataFrame({"a": [1], "b": ["x"]}), path)
    assert capsys.readouterr().out == "a,b\n1,x\n"


def test_a_spreadsheet_sees_text_and_no_formula(capsys):
    with pytest.warns(UnspurWarning, match="apostrophe"):
        write_table(pd.DataFrame({"@name": ["=1+1", "fine"], "x": [-1, 2]}))
    assert capsys.readouterr().out == "'@name,x\n'=1+1,-1\nfine,2\n"


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_are_found_in_any_column_and_numbers_are_left_alone(capsys, dtype):
    formulas, harmless = ["+A1", " =x", "\t@SUM(1)", "-2+3", "-1\n=x"], ["-1,5", "-1e-05", "+3%", "-", "a=b"]
    with pytest.warns(UnspurWarning, match="apostrophe"):
        write_table(pd.DataFrame({"n": 1, "text": pd.Series([*formulas, *harmless, None], dtype=dtype)}))
    written = [row[1] for row in csv.reader(io.StringIO(capsys.readouterr().out))]
    assert written == ["text", *(f"'{text}" for text in formulas), *harmless, ""]


def test_a_carriage_return_starts_no_row(tmp_path):
    write_table(pd.DataFrame({"text": ["a\r=1+1"], "n": [1]}), tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["text", "n"], ["a\r=1+1", "1"]]


def test_standard_output_is_utf8_in_any_locale(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    write_table(pd.DataFrame({"größe": ["東京"]}))
    assert sys.stdout.buffer.getvalue().decode() == "größe\n東京\n"


@pytest.mark.parametrize("name", ["p.xlsx", "p.json", "p.csv.zip", "p.parquet.gz"])
def test_no_csv_in_disguise(tmp_path, name):
    with pytest.raises(UnspurError, match="does not write"):
        write_table(FRAME, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def write_half(self, path, **options):
        path.write_text("half")
        raise KeyboardInterrupt

    path = tmp_path / "p.csv"
    path.write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", write_half)
    with pytest.raises(KeyboardInterrupt):
        write_table(FRAME, path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"p.csv": "old"}
