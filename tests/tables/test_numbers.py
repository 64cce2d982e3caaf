import io

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur import UnspurError, UnspurWarning


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" 1.5", "-2 ", "+3", "1e3", ".5"], [1.5, -2, 3, 1000, 0.5]),
        (["1,5", "2", "1,5E+03"], [1.5, 2, 1500]),
        (["1,234.5", "3,400", "1,23,456"], [1234.5, 3400, 123456]),
        (["1.234,5", "3.400"], [1234.5, 3400]),
        (["1\u00a0234,5", "3 400", "1\u202f000"], [1234.5, 3400, 1000]),
        (["1'234.5", "3’400"], [1234.5, 3400]),
        (["−1.5", "2.5-", "(3)"], [-1.5, -2.5, -3]),
        (["$1.5", "$-2", "-$3", "($4)", "5"], [1.5, -2, -3, -4, 5]),
        (["1,5 €", "-2 €"], [1.5, -2]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["12 kg", "7.5kg"], [12, 7.5]),
        (["１２３．５", "1"], [123.5, 1]),
        (["inf", "-Infinity", "1"], [float("inf"), -float("inf"), 1]),
    ],
)
def test_forms_of_numbers(values, cells, expected):
    assert values(cells, separator=";") == expected


@pytest.mark.parametrize("mark", ["", "?", "NA", "n/a", "NaN", "null", "None", "-", "#N/A", "#DIV/0!", None])
@pytest.mark.parametrize("number", ["1.5", "1,5"])
def test_missing_among_numbers(values, number, mark):
    assert values([number, mark]) == [1.5, None]


def test_whole_numbers_become_integers(read):
    column = read(["1.0", "2.0"], ["1"])["x"]
    assert column.dtype == "int64"
    assert column.tolist() == [1, 2, 1]


def test_given_missing_values_match_however_the_number_is_stored(values):
    found = values(["-999", "-999.0", "unknown", "1"], pa.array([-999.0, 2.5]), missing=["-999", "unknown"])
    assert found == [None, None, None, 1, None, 2.5]


@pytest.mark.parametrize(
    ("cell", "separator"), [("1.234", ";"), ("1.234", "\t"), ("1,234", ";"), ("1,234", ",")]
)
def test_an_ambiguous_mark_stops_and_an_option_settles_it(values, cell, separator):
    with pytest.raises(UnspurError, match=rf"'x' has '{cell}' at line 3 of a.csv.*decimal= \(--decimal\)"):
        values(["7", cell], separator=separator)
    assert values([cell], separator=separator, decimal=cell[1]) == [1.234]
    assert values([cell], separator=separator, thousands=cell[1]) == [1234]
    assert values([cell], separator=separator, thousands=" ") == [1.234]


def test_points_between_commas_are_decimals_with_no_remark(read):
    result = read(["1.234", "5.678"])
    assert (result["x"].tolist(), result.attrs["guesses"]) == ([1.234, 5.678], [])


def test_other_columns_of_the_same_file_settle_the_mark(read):
    result = read({"x": ["1.234"], "y": ["0,5"]}, {"x": ["1.234"], "y": ["0.5"]}, separator=";")
    assert result["x"].tolist() == [1234, 1.234]
    assert all("decimal= (--decimal)" in line for line in result.attrs["guesses"])
    assert any("thousands separator in 'x'" in line for line in result.attrs["guesses"])


def test_evidence_far_down_a_column_counts(values):
    assert values(["1.234"] * 2000 + ["1.5"], separator=";")[0] == 1.234


def test_two_marks_in_one_column_stop(values):
    with pytest.raises(UnspurError, match=r"'1.5' at line 2 .* '2,5' at line 3"):
        values(["1.5", "2,5"])
    with pytest.raises(UnspurError, match="no number with the decimal mark ','"):
        values(["1.5"], decimal=",")


@pytest.mark.parametrize("stray", ["12 kg", "12kg", "abc", "<5", "about 3", "10²", "50%"])
def test_stray_text_is_named(values, stray):
    cells = ["1", "2", stray, "4"]
    with pytest.raises(UnspurError) as error:
        values(cells)
    for words in ("'x'", repr(stray), "line 4 of a.csv", "missing= (--missing)", "types= (--type COL=text)"):
        assert words in str(error.value)
    assert values(cells, missing=[stray]) == [1, 2, None, 4]
    assert values(cells, types={"x": "text"}) == cells


def test_a_frequent_word_among_measurements_is_a_stray_but_among_counts_a_category(values):
    with pytest.raises(UnspurError, match="one of 20 such rows"):
        values([*map(str, range(50)), *["unknown"] * 20])
    assert values(["0", "1", "2", "3+"] * 10)[:4] == ["0", "1", "2", "3+"]


@pytest.mark.parametrize(
    "cells",
    [
        ["12", "007"],
        ["1", "12345678901234567"],
        ["250.83", "428", "276", "8", "V57", "E909"],
        ["3G", "4G"],
        ["10th", "11th"],
        ["0x10", "0x11"],
    ],
)
def test_codes_stay_text(values, cells):
    assert values(cells) == cells


def test_a_code_can_be_read_as_a_number(values):
    assert values(["007"], types={"x": "number"}) == [7]


def test_units_must_agree_between_files(read):
    with pytest.raises(UnspurError, match="one unit"):
        read(["5 kg"], ["5 lb"])
    with pytest.warns(UnspurWarning, match="one scale"):
        read(["12%"], ["0.12"])


@settings(max_examples=150)
@given(
    numbers=st.lists(st.integers(-9999, 9999) | st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    places=st.integers(0, 4),
    marks=st.sampled_from(
        [(".", gap) for gap in ("", ",", " ", "'")] + [(",", g) for g in ("", ".", "\u00a0")]
    ),
    negative=st.sampled_from(["-{}", "−{}", "{}-", "({})"]),
    unit=st.sampled_from(["{}", "${}", "{} €", "{}%", "{} kg"]),
)
def test_any_numbers_read_back_or_are_refused(values, numbers, places, marks, negative, unit):
    def written(number):
        digits = f"{abs(number) / 10**places:,.{places}f}".translate({ord("."): marks[0], ord(","): marks[1]})
        return (negative if number < 0 else "{}").format(unit.format(digits))

    cells, expected = [written(number) for number in numbers], [number / 10**places for number in numbers]
    assert values(cells, separator=";", decimal=marks[0]) == expected
    try:
        assert values(cells, separator=";") == expected
    except UnspurError as error:
        assert "--decimal" in str(error)
        assert places == 3 or (places == 0 and marks[1] in (".", ","))


@pytest.mark.parametrize(
    ("late", "expected"),
    [
        ("", None),
        ("-", None),
        ("NA", None),
        (" 2.5 ", 2.5),
        ("+2", 2),
        ("1e3", 1000),
        ("2,5", 2.5),
        ("(2)", -2),
    ],
)
def test_a_late_cell_in_another_form(values, late, expected):
    assert values([*map(str, range(2, 1500)), "1", late, "3"])[-3:] == [1, expected, 3]


@pytest.mark.parametrize("late", ["007", "0x10", "12345678901234567", "123456789012345678901234"])
def test_a_late_code_makes_the_column_text(values, late):
    assert values([*map(str, range(2, 1500)), "1", late])[-2:] == ["1", late]


def test_a_sheet_may_mix_true_numbers_with_typed_ones(table_of):
    def sheet(*cells):
        pd.DataFrame({"x": cells, "typed": "1,5"}).to_excel(file := io.BytesIO(), index=False)
        return file.getvalue()

    assert table_of(sheet(1.25, "2,5", 3))["x"].tolist() == [1.25, 2.5, 3]
    assert table_of(sheet(1.234, "n/a", 2.5), decimal=",")["x"].dropna().tolist() == [1.234, 2.5]
    assert table_of(sheet(1.234, "a", "b", "c"))["x"][0] == "1.234"
    with pytest.raises(UnspurError, match="may be a true number"):
        table_of(sheet(1.234, "2,5"))
    with pytest.raises(UnspurError, match="no one decimal mark"):
        table_of(sheet(1.5, "2,5", "1,234"))
