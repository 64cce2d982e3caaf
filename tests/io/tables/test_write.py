import pandas as pd
import pytest

from unspur import UnspurWarning, read_table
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
