import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unspur import UnspurError, read_table


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_separator_is_found(read, separator, newline):
    lines = ['\ufeff"full name"~age', '"a,b;c|d"~1', '"two', 'lines"~2', "", ""]
    frame = read(newline.join(lines).replace("~", separator))
    assert frame.to_dict("list") == {"full name": ["a,b;c|d", f"two{newline}lines"], "age": [1, 2]}


def test_commas_in_a_header_do_not_hide_the_separator(read):
    assert list(read("size, in cm, dry\tkind\n1\ta\n2\tb\n")) == ["size, in cm, dry", "kind"]


@pytest.mark.parametrize(
    "values",
    [
        ["None", "NA", "low"],
        ["007", "12", "3"],
        ["250.1", "V57", "8"],
        ["12345678901234567890", "12345678901234567891"],
        ["2024-02-30", "2024-01-01"],
        ["<=50K", ">50K"],
    ],
)
def test_text_stays_as_written(read, values):
    assert read("\n".join(["label", *values]))["label"].tolist() == values


def test_columns_get_their_types(read):
    frame = read(
        "whole,real,flag,day,word,blank\n1,NA,True,2024-03-01,?,\n-2,1e-3,False,2024-03-02T01:00+01:00,a,\n"
    )
    assert [dtype.kind for dtype in frame.dtypes] == list("ifbMOf")
    np.testing.assert_array_equal(frame["real"], [np.nan, 0.001])
    assert frame["flag"].tolist() == [True, False]
    assert frame["day"].tolist() == [pd.Timestamp("2024-03-01"), pd.Timestamp("2024-03-02")]
    assert frame["word"].isna().tolist() == [True, False]


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_numbers_are_read_to_the_last_bit(tmp_path_factory, numbers):
    path = tmp_path_factory.mktemp("numbers") / "table.csv"
    path.write_text("\n".join(["x", *map(repr, numbers)]))
    assert read_table(path)["x"].tolist() == numbers


def test_gzip_and_parquet_are_known_by_their_content(read):
    frame = pd.DataFrame({"id": [5, 9], "x": [0.5, 1.5]})
    pd.testing.assert_frame_equal(read(gzip.compress(frame.to_csv(index=False).encode())), frame)
    pd.testing.assert_frame_equal(read(frame.set_index("id").to_parquet()), frame)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "no rows"),
        ("a,b\n", "t.csv", "no rows"),
        ("a,b\n1,2\n3\n", "t.csv", "Line 3 .* 1 field"),
        ("a,b\n1,2\n3,4,5\n", "t.csv", "Line 3 .* 3 fields"),
        ('a,b\n1,"open\n2,lost\n', "t.csv", "line 2 .* quotes"),
        ("a,a\n1,2\n", "t.csv", "repeats 'a'"),
        ("a\né\n".encode("latin-1"), "t.csv", "UTF-8"),
        (gzip.compress(b"a\n1\n")[:-5], "t.csv.gz", "damaged gzip"),
        (b"PAR1 cut short", "t.parquet", "damaged Parquet"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_explained(read, content, name, message):
    with pytest.raises(UnspurError, match=message):
        read(content, name)


def test_a_missing_file_or_a_folder_is_explained(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(UnspurError, match="Cannot read"):
            read_table(path)


def test_the_bank_file_is_read_as_pandas_reads_it(data_dir):
    path = data_dir / "bank_marketing" / "bank-full.csv"
    pd.testing.assert_frame_equal(read_table(path), pd.read_csv(path, sep=";"))
