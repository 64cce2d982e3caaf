"""A file is read a block at a time. Wherever the borders fall, it gives the same rows, notes and errors."""

import io
import json
import warnings
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unspur import UnspurError, read_table
from unspur._tables import sources


def outcome(content, block):
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        patch.object(sources, "BLOCK_BYTES", block),
    ):
        try:
            frame = read_table(io.BytesIO(content))
        except UnspurError as error:
            return {"error": str(error)}
    cells = frame.astype(object).where(frame.notna(), None).to_dict("list")
    return cells | {"notes": "\n".join([*frame.attrs["guesses"], *(str(each.message) for each in caught)])}


def alike(content, blocks=(7, 40)):
    content = content.encode() if isinstance(content, str) else content
    expected = outcome(content, 2**20)
    for block in blocks:
        assert outcome(content, block) == expected
    return expected


def late(first, last, head="id;x", rows=12):
    return "\n".join([head, *[first] * rows, last, ""])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (late("a;1.234", "b;1,5"), [1234] * 12 + [1.5]),
        (late("1;1.234", "1,5;2"), [1234] * 12 + [2]),
        (late("a;", "b;2"), [None] * 12 + [2]),
        (late("a;5", "b;$7"), [5] * 12 + [7]),
        (late("a;5", "b;007"), ["5"] * 12 + ["007"]),
        (late("a;01/02/2024", "b;13/02/2024"), [pd.Timestamp(2024, 2, day) for day in [1] * 12 + [13]]),
        (late("a;Paris", "b;Zürich").encode("cp1252"), ["Paris"] * 12 + ["Zürich"]),
        (late('a;"Paris"', 'b;say "hi'), ["Paris"] * 12 + ['say "hi']),
        (late('a;"1\r\n""2"""', 'b;"東\n京"'), ['1\r\n"2"'] * 12 + ["東\n京"]),
        (late('a;"1\n2"', r'b;"3\"4"'), ["1\n2"] * 12 + ['3"4']),
        (late("1\n", "2", "x", 3), [1, None] * 3 + [2]),
        (late('{"x": 1}', '{"x": "V1"}', '{"x": 1}'), ["1"] * 13 + ["V1"]),
    ],
    ids=range(12),
)
def test_the_last_row_can_change_how_the_first_is_read(content, expected):
    assert alike(content)["x"] == expected


@pytest.mark.parametrize(
    ("content", "key", "expected"),
    [
        (
            late('"a\nb";1', "c;high\nd;2\n" * 2),
            "error",
            "'high' at line 26 of the stream (one of 2 such rows)",
        ),
        (late('"a\nb";1', "c;1;2"), "error", "Line 26 of"),
        (late('"a";1', '"c;1'), "error", "quotes in line 14"),
        (late("a;1.5", "b;1,5"), "error", "'1.5' at line 2 of the stream but '1,5' at line 14"),
        (late("a;1\nid;x", "b;2"), "notes", "12 rows repeating the header from line 3"),
        (late("a;1\n", "b;2\n\n"), "notes", "12 rows with no values from line 3"),
        (late("a;1\n# note", "b;2"), "notes", "12 rows of comments or notes"),
        (late('{"x": 1}', '{"x": }', '{"x": 1}'), "error", "Line 14 of"),
        (late('{"x": 1}', '{"x": "high"}', '{"x": 1}'), "error", "record 14 of"),
    ],
    ids=range(9),
)
def test_messages_have_the_places_and_counts_of_the_whole_file(content, key, expected):
    assert expected in alike(content)[key]


@pytest.mark.parametrize(("name", "rows"), [("Total", 20_000), ("", 20_001), ("Smith", 20_001)])
def test_totals_are_found_from_the_last_block_of_a_long_file(name, rows):
    content = late("a;3;-2", f"{name};60000;-40000\n" + ";;\n" * 10_000, "id;x;y", 20_000)
    assert len(alike(content, [2**15])["x"]) == rows


def test_parquet_has_the_columns_of_the_whole_file():
    frame = pd.DataFrame(
        {
            "x": [None] * 4 + [1.5, 2],
            "even": [None] * 3 + [[1, 2]] * 3,
            "ragged": [[1, 2]] * 5 + [[1]],
            "inner": [{"a": "u"}] * 6,
        }
    )
    found = alike(frame.rename_axis("row").to_parquet(), [1, 30])
    assert list(found)[:6] == ["row", "x", "even_1", "even_2", "ragged", "inner.a"]
    assert found["row"] == list(range(6))


VALUES = [1, 2.5, 2**70, "007", "word", None, [1, 2], [1], {"a": 1}, {"b": {"c": "d"}}, {}]


@given(
    st.lists(st.dictionaries(st.sampled_from("uv"), st.sampled_from(VALUES)), min_size=2), st.integers(5, 60)
)
def test_any_json_lines(rows, block):
    content = "\n".join(json.dumps({"n": at} | row) for at, row in enumerate(rows)).encode()
    whole, in_blocks = outcome(content, 2**20), outcome(content, block)
    # The columns of inner objects may come in another order.
    whole.pop("notes", None), in_blocks.pop("notes", None)
    assert in_blocks == whole or "error" in in_blocks.keys() & whole.keys()
