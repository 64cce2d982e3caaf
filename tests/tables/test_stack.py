"""Several files as one table, and later files read as the training file was."""

from dataclasses import replace

import pytest

from unspur import UnspurError, read_table
from unspur._io import model_file
from unspur._tables import ReadOptions, TableFormat, find_column, read
from unspur._tables.values import ColumnFormat


def test_files_stack_by_name_each_in_its_own_form(saved):
    paths = [
        saved("Blood Sugar,ward\n1.5,a\n", "2024_cleveland.csv"),
        saved("WARD;blood_sugar;extra\nb;2,25;7\n", "2024_switzerland.csv"),
        saved("3,c\n", "2024_st_mary.csv"),
    ]
    frame = read_table(paths, file_column="site")
    assert frame.fillna(0).to_dict("list") == {
        "Blood Sugar": [1.5, 2.25, 3],
        "ward": ["a", "b", "c"],
        "extra": [0, 7, 0],
        "site": ["cleveland", "switzerland", "st_mary"],
    }
    assert sum("no column 'extra'" in guess for guess in frame.attrs["guesses"]) == 2


def test_files_of_one_name_are_told_apart_by_their_folders(saved):
    paths = [saved("x\n1\n", f"{folder}/data.csv") for folder in ("01", "02")]
    assert read_table(paths, file_column="site")["site"].tolist() == ["01", "02"]


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ("p,q\n1,2\n", {}, "stacked by name"),
        ("1,2,3\n", {}, "3 columns with no names, where 2"),
        ("a,b\n1,2\n", {"file_column": "A"}, "already has a column"),
    ],
)
def test_files_that_do_not_stack_are_explained(saved, other, options, message):
    with pytest.raises(UnspurError, match=message):
        read_table([saved("a,b\n1,2\n"), saved(other, "other.csv")], **options)


@pytest.fixture
def trained(saved):
    reading = read(saved("Zip Code,durée,label\nA1,1.5,p\n12,2.5,q\n", "train.csv"))
    return model_file.decode(*model_file.encode(replace(reading.format, label="label")))


@pytest.mark.parametrize(
    "content",
    ["DURE\u0301E;zip_code\n3,5;12\n", "12,3.5,p\n", "12\t3.5\n", '{"zipcode": 12, "durée": 3.5}'],
    ids=["respelt", "no header", "no header or label", "json"],
)
def test_one_row_reads_as_in_training(saved, trained, content):
    frame = read(saved(content), like=trained, only=["Zip Code", "durée"]).frame
    assert frame.to_dict("list") == {"Zip Code": ["12"], "durée": [3.5]}


def test_other_columns_are_not_typed_and_can_be_carried_as_written(saved):
    like = TableFormat(("x", "Other"), True, dict.fromkeys(["x", "Other"], ColumnFormat("number")))
    path = saved("x,other,Row ID\n1,oops,0.50\n2,1,1e3\n")
    reading = read(path, like=like, only=["x"], verbatim=["row_id"])
    assert list(reading.frame) == ["x"] and reading.verbatim["Row ID"].to_pylist() == ["0.50", "1e3"]
    with pytest.raises(UnspurError, match="oops"):
        read(path, like=like)


def test_one_later_file_is_named_as_in_training(saved):
    options = ReadOptions(file_column="site")
    paths = [saved("x\n1\n", f"processed.{site}.data") for site in ("va", "bern")]
    assert read(paths[0], options, like=read(paths, options).format).frame["site"].tolist() == ["va"]


def test_a_column_is_found_as_a_person_would_find_it():
    assert find_column("blood_sugar", ["Blood Sugar", "age"]) == "Blood Sugar"
    assert find_column("a", ["A", "a"]) == "a"
    with pytest.raises(UnspurError, match="could be 'a b', 'A_B'"):
        find_column("ab", ["a b", "A_B"])
    with pytest.raises(UnspurError, match=r"The label 'agee'.*Did you mean 'age'"):
        find_column("agee", ["age"], "label")


def test_a_guess_that_files_share_is_one_line(saved):
    paths = [saved("1;2\n", name) for name in ("a.csv", "b.csv")]
    separator, header, _ = read_table(paths).attrs["guesses"]
    assert separator.startswith("Found a semicolon") and f"line 1 of {paths[0]}, {paths[1]} as data" in header
