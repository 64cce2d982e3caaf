import warnings
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur import UnspurError, UnspurWarning
from unspur._io.model_file import decode, encode
from unspur._tables.values import ColumnFormat, ValueOptions, looks_typed

LABEL = {"x": "label"}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "pair", ["true false", "TRUE False", "Yes no", "Y N", "t f", "WAHR FALSCH", "VRAI FAUX"]
)
def test_booleans(read, values, pair):
    assert read(pair.split()).frame["x"].dtype == bool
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
    assert values(cells, types=LABEL) == cells


@pytest.mark.parametrize(
    "cells",
    [["None", "NA", "a"], ["007", "1"], ["yes", "no"], ["True", "False"], ["1", "2", "other"], ["1 star"]],
)
def test_labels_stay_as_written(values, cells):
    assert values([*cells, "?"], types=LABEL) == [*cells, None]


def test_labels_that_are_numbers(values):
    assert values(["2,5", "NA"], types=LABEL) == [2.5, None]
    with pytest.raises(UnspurError, match="'abc'"):
        values([*map(str, range(50)), "abc"], types=LABEL)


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
        (pa.array([[1, 2]]), ["[1, 2]"]),
        (pa.nulls(2), ["", "?"]),
    ],
)
def test_the_frame_is_the_same_from_typed_and_text_files(read, stored, written):
    pd.testing.assert_frame_equal(read(stored, separator=None).frame, read(written).frame)


@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        (["V57", "250"], ["250"], "250"),
        (["V57", "250"], pa.array([250.0]), "250"),
        (["a", "b"], ["NA"], "NA"),
        (["1", "2"], ["NA"], None),
        (["1", "2"], ["007"], 7),
        (["0", "1"], ["yes"], 1),
        (["yes", "no"], ["0"], False),
        (["true", "false"], ["F"], False),
        (["1,5"], ["1,234"], 1.234),
        (["1,5"], ["1.25"], 1.25),
        (["1.5"], ["1.234"], 1.234),
        (["13/01/2024"], ["01/02/2024"], datetime(2024, 2, 1)),
        (["13/01/2024"], ["01/13/2024"], datetime(2024, 1, 13)),
        ([""], ["a"], "a"),
    ],
)
def test_one_row_reads_as_in_training(read, values, training, later, expected):
    saved = decode(*encode(read(training, separator=";").formats))
    assert values(later, separator=";", like=saved) == [expected]


@pytest.mark.parametrize(("kind", "dtype"), [("number", "f"), ("date", "M"), ("boolean", "b"), ("text", "O")])
def test_an_empty_column_keeps_its_training_type(read, kind, dtype):
    assert read([""], like={"x": ColumnFormat(kind)}).frame["x"].dtype.kind == dtype


def test_points_between_commas_stay_decimals_after_training_on_decimal_commas(read, values):
    assert values(["1.234"], like=read(["1,5"], separator=";").formats) == [1.234]


def test_options_beat_training(read, values):
    assert values(["1,234"], like=read(["1,5"]).formats, decimal=".") == [1234]
    assert values(["12"], like=read(["a"]).formats, types={"x": "number"}) == [12]


def test_what_training_did_not_hold_is_named(read, values):
    with pytest.raises(UnspurError, match="held numbers in training, but has 'yes' at line 2"):
        values(["yes"], like=read(["1", "2"]).formats)
    with pytest.warns(UnspurWarning, match="'maybe' at line 2"):
        assert values(["maybe"], like=read(["yes", "no"]).formats) == [None]


@pytest.mark.parametrize("types", [{}, LABEL])
def test_categories_take_their_training_spelling(read, values, types):
    like = read([">50K", "<=50K"], types=types).formats
    result = read([">50K.", "<=50k", "new"], like=like, types=types)
    assert result.frame["x"].tolist() == [">50K", "<=50K", "new"]
    assert "'>50K.' as '>50K'" in result.guesses[0]
    assert values([">50K."], like=like, types={"x": "text"}) == [">50K."]


def test_ids_are_not_kept_in_the_format(read):
    assert read([f"name {number}" for number in range(100)]).formats["x"].levels == ()


def test_one_guess_covers_many_columns(read):
    assert read({"a": ["1,5"], "b": ["2,5"], "c": ["3"]}).guesses == [
        "Read the comma as the decimal mark in 'a', 'b'; decimal= (--decimal) overrules this."
    ]


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"thousands": "x"}, {"date_order": "ydm"}, {"decimal": ",", "thousands": ","}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(UnspurError, match=next(iter(options))):
        ValueOptions(**options)


def test_bad_types_are_refused(read):
    with pytest.raises(UnspurError, match="unknown type 'float'"):
        read(["1"], types={"x": "float"})


def test_looks_typed():
    assert all(map(looks_typed, ["1,5", " $3", "14 Mar 2024", "TRUE", "NA", ""]))
    assert not any(map(looks_typed, ["age", "x1", "Total", "2nd", "y", "t", "2020 sales"]))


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
CELLS = st.lists(st.none() | st.lists(st.sampled_from(PIECES), max_size=6).map("".join), max_size=5)


@settings(max_examples=300)
@given(
    files=st.lists(CELLS, min_size=1, max_size=2),
    kind=st.sampled_from([None, None, "number", "date", "boolean", "label"]),
    separator=st.sampled_from([",", ";", None]),
)
def test_any_cells_give_a_row_each_or_a_message(read, files, kind, separator):
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        try:
            frame = read(*files, separator=separator, types={"x": kind} if kind else {}).frame
        except UnspurError as error:
            assert "'x'" in str(error)
        else:
            assert len(frame) == sum(map(len, files))
