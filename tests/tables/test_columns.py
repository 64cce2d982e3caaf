import warnings
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur import UnspurError, UnspurWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "pair", ["true false", "TRUE False", "Yes no", "Y N", "t f", "WAHR FALSCH", "VRAI FAUX"]
)
def test_booleans(read, values, pair):
    assert read(pair.split())["x"].dtype == bool
    assert values([*pair.split(), "NA", ""]) == [True, False, None, None]


@pytest.mark.parametrize("cells", [["F", "F"], ["No"], ["T", "N"], ["yes", "no", "unknown"]])
def test_categories_that_resemble_booleans_stay_text(values, cells):
    assert values(cells) == cells


def test_text_is_trimmed_and_composed_and_keeps_none_and_na(values):
    assert values([" Ko\u0308ln\u00a0", "None", "NA", "?", " "]) == ["Köln", "None", "NA", None, None]
    assert values(["None", ""]) == ["None", None]


def test_a_type_is_decided_over_all_files(values):
    assert values(["12", "13"], ["V57"], pa.array([7.0])) == ["12", "13", "V57", "7"]
    assert values(["true", "false"], ["1"]) == [True, False, True]
    assert values(["?"], pa.nulls(1), ["2024-03-14"]) == [None, None, datetime(2024, 3, 14)]


@pytest.mark.parametrize("other", ["new york", "New  York", "New York.", "Ｎew York"])
def test_near_spellings_are_pointed_out_and_kept(values, other):
    cells = [other, "New York", "New York", "Paris"]
    with pytest.warns(UnspurWarning, match=f"'New York' and '{other}'"):
        assert values(cells) == cells


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        (pa.array([1, 2], pa.uint8()), ["1", "2"]),
        (pa.array([1, None]), ["1", ""]),
        (pa.array([1.0, 2.0]), ["1.0", "2"]),
        (pa.array([1.5, float("nan")], pa.float32()), ["1.5", "NaN"]),
        (pa.array([Decimal("1.234")]), ["1.234"]),
        (pa.array([2**60]), [str(2**60)]),
        (pa.array([True, None]), ["true", ""]),
        (pa.array([date(2024, 3, 14), None]), ["14 Mar 2024", ""]),
        (
            pa.array([datetime(2024, 3, 14, 2, tzinfo=timezone(timedelta(hours=2)))]),
            ["2024-03-14T02:00+02:00"],
        ),
        (pa.array([datetime(2024, 3, 14, tzinfo=UTC)], pa.timestamp("ns", "UTC")), ["2024-03-14T00:00Z"]),
        (pa.array([timedelta(minutes=1), None]), ["60", ""]),
        (pa.array(["a", None]).dictionary_encode(), ["a", ""]),
        (pa.array([b"a"]), ["a"]),
        (pa.array([["a"]]), ['["a"]']),
        (pa.nulls(2), ["", "?"]),
    ],
)
def test_the_frame_is_the_same_from_typed_and_text_files(read, stored, written):
    pd.testing.assert_frame_equal(read(stored), read(written))


def test_one_guess_covers_many_columns(read):
    assert read({"a": ["1,5"], "b": ["2,5"], "c": ["3"]}).attrs["guesses"] == [
        "Read the comma as the decimal mark in 'a', 'b'; decimal= (--decimal) overrules this."
    ]


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"thousands": "x"}, {"date_order": "ydm"}, {"decimal": ",", "thousands": ","}],
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(UnspurError, match=next(iter(options))):
        read(["1"], **options)


def test_bad_types_are_refused(read):
    with pytest.raises(UnspurError, match="unknown type 'float'"):
        read(["1"], types={"x": "float"})


PIECES = [
    *"0019.,-+/: e()%$'T",
    "12",
    "234",
    "2024",
    "NA",
    "yes",
    "no",
    "kg",
    "Mar",
    "inf",
    "−",
    "１",
    "\0",
    "ſ",
]
CELLS = st.lists(
    st.none() | st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=1, max_size=5
)


@settings(max_examples=150)
@given(
    files=st.lists(CELLS, min_size=1, max_size=2),
    kind=st.sampled_from([None, None, "number", "date", "boolean"]),
    separator=st.sampled_from(",;"),
)
def test_any_cells_give_a_row_each_or_a_message(read, files, kind, separator):
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        try:
            frame = read(*files, separator=separator, types={"x": kind} if kind else {})
        except UnspurError as error:
            assert "'x'" in str(error)
        else:
            assert len(frame) == sum(map(len, files))


def test_many_words_among_numbers_make_text_with_a_note(read):
    frame = read(["1", "A", "2", "P", "3", "M"])
    assert frame["x"].tolist() == ["1", "A", "2", "P", "3", "M"]
    assert "Read numbers as text, since many cells are like 'A'" in frame.attrs["guesses"][0]


def test_a_long_column_of_identifiers_is_text_as_written(values):
    cells = [f"{number * 2654435761 % 2**32:08x}-{number:x}" for number in range(3000)]
    assert values(cells) == cells
