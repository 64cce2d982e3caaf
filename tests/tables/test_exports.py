"""What spreadsheets, R and database clients write."""

import pandas as pd
import pytest

from unspur import UnspurError, UnspurWarning


@pytest.mark.parametrize(("name", "cell"), [("visit_date", 45365), ("OrderDate", 20240314), ("DOB", 45365)])
def test_numbers_under_the_name_of_a_date_get_a_warning_and_an_option(table_of, name, cell):
    content = f"{name},x\n{cell},1\n,2\n"
    with pytest.warns(UnspurWarning, match="--type COL=date"):
        assert table_of(content)[name][0] == cell
    assert table_of(content, types={name: "date"})[name][0] == pd.Timestamp("2024-03-14")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "cell"), [("updates", 45365), ("sales_to_date", 45365), ("date", 14)])
def test_other_numbers_stay_numbers(table_of, name, cell):
    assert table_of(f"{name},x\n{cell},1\n")[name].tolist() == [cell]


@pytest.mark.parametrize(
    "content",
    [
        "id,name\n--,----\n1,a\n2,b\n\n(2 rows affected)\n",
        " id | name\n----+------\n  1 | a\n  2 | b\n(2 rows)\n\n",
        "| id | name |\n|---:|:---|\n| 1 | a |\n| 2 | b |\n",
    ],
)
def test_dashes_below_the_header_are_no_row(table_of, content):
    table = table_of(content)
    assert table.to_dict("list") == {"id": [1, 2], "name": ["a", "b"]}
    assert any("dashes" in line for line in table.attrs["guesses"])


@pytest.mark.parametrize("content", ['"x" "y"\n"1" 1.5 "a b"\n"2" 2 "c"\n', "x\ty\n1\t1.5\ta b\n2\t2\tc\n"])
def test_row_names_of_r(table_of, content):
    assert table_of(content).to_dict("list") == {"row_name": [1, 2], "x": [1.5, 2], "y": ["a b", "c"]}


def test_decimal_commas_between_commas_are_not_row_names(table_of):
    with pytest.raises(UnspurError, match="3 cells"):
        table_of("id,x\n1,1,5\n2,2,5\n")


@pytest.mark.parametrize("cells", [" $1,234.50 \n2; $-   ", "1.234,50 €\n2; -   € "])
def test_accounting_dash_is_zero(table_of, cells):
    assert table_of(f"id;x\n1;{cells}\n")["x"].tolist() == [1234.5, 0]


def test_database_null_is_missing_among_words(table_of):
    assert table_of("id\tc\n1\ta\n2\t\\N\n")["c"].isna().tolist() == [False, True]


def test_codes_guarded_for_a_spreadsheet(table_of):
    assert table_of('zip,x\n="00123",1\n="14567",2\n')["zip"].tolist() == ["00123", "14567"]
