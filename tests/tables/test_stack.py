"""Several files as one table."""

import pytest

from unspur import UnspurError, read_table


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


def test_a_guess_that_files_share_is_one_line(saved):
    paths = [saved("1;2\n", name) for name in ("a.csv", "b.csv")]
    separator, header, _ = read_table(paths).attrs["guesses"]
    assert separator.startswith("Found a semicolon") and f"line 1 of {paths[0]}, {paths[1]} as data" in header


def test_an_option_finds_a_column_as_a_person_would(table_of):
    assert table_of("Blood Sugar,a,A\n1,2,3\n", types={"blood_sugar": "text", "a": "text"}).iloc[
        0
    ].tolist() == ["1", "2", 3]
    with pytest.raises(UnspurError, match="could be 'a b', 'A_B'"):
        table_of("a b,A_B\n1,2\n", types={"ab": "text"})
