"""Wherever the borders fall, a stream gives the rows, the notices and the errors of a whole reading."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tempfile
import warnings
import zipfile
from unittest.mock import patch

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur import UnspurError, read_table
from unspur._tables import ReadOptions, TableFormat, limits, read, stream, streaming
from unspur._tables.values import ColumnFormat, pieces

TRAINED = {
    "x": ColumnFormat("number", decimal="."),
    "flag": ColumnFormat("number", binary=True),
    "day": ColumnFormat("date", date_order="mdy"),
    "ok": ColumnFormat("boolean"),
    "town": ColumnFormat("text", levels=("Paris", "Zürich")),
}
LIKE = TableFormat(("id", *TRAINED), True, TRAINED)


def whole(sources, options, **how):
    reading = read(sources, options, **how)
    return (
        reading.frame,
        {name: cells.to_pylist() for name, cells in reading.verbatim.items()},
        reading.guesses,
    )


def streamed(block):
    def streamed(sources, options, **how):
        # Short files must make as much of their digests as long ones do.
        with (
            patch.object(streaming, "BLOCK", block),
            patch.multiple(pieces, _MOST_PIECES=3, _FIRST_CELLS=22 if how["like"] is None else 0),
            stream(sources, options, **how) as rows,
        ):
            frames, kept = zip(*rows.batches, strict=True)
        assert rows.rows == sum(map(len, frames))
        texts = {name: [cell for piece in kept for cell in piece[name].to_pylist()] for name in kept[0]}
        return pd.concat(frames, ignore_index=True), texts, rows.guesses

    return streamed


def outcome(reader, contents, like=LIKE, keep=(), **options):
    sources = [io.BytesIO(content) if isinstance(content, bytes) else content for content in contents]
    only = like and list(like.columns)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            frame, kept, guesses = reader(
                sources, ReadOptions(**options), like=like, only=only, verbatim=keep
            )
        except UnspurError as error:
            return {"error": str(error)}
    cells = frame.astype(object).where(frame.notna(), None).to_dict("list")
    return cells | {"kept": kept, "notices": "\n".join([*guesses, *(str(w.message) for w in caught)])}


def alike(*contents, blocks=(7, 40), **how):
    contents = [content.encode() if isinstance(content, str) else content for content in contents]
    expected = outcome(whole, contents, **how)
    for block in blocks:
        assert outcome(streamed(block), contents, **how) == expected
    return expected


def late(first, last, head="id;x", rows=12):
    return "\n".join([head, *[first] * rows, last, ""])


@pytest.mark.parametrize(
    ("content", "key", "expected"),
    [
        (late("a;1.234", "b;1,5"), "x", [1234] * 12 + [1.5]),
        (late("a;1.234", "b;2"), "x", [1.234] * 12 + [2]),
        (late("1;1.234", "1,5;2", "flag;x"), "x", [1234] * 12 + [2]),
        (late("a;", "b;2"), "x", [None] * 12 + [2]),
        (late("a;5", "b;$7"), "x", [5] * 12 + [7]),
        (late("a;1", "Total;12"), "x", [1] * 12),
        (late("a;1", ";12"), "x", [1] * 12),
        (late("a;1", ";13"), "x", [1] * 12 + [13]),
        (late("a;1", "Total;12\n\nSource: our records\nDone"), "x", [1] * 12),
        (late("a;1", "b;yes", "id;flag"), "flag", [1] * 13),
        (
            late("a;01/02/2024", "b;13/02/2024", "id;day"),
            "day",
            [pd.Timestamp(2024, 2, d) for d in [1] * 12 + [13]],
        ),
        (
            late("a;01/02/2024", "b;2024-03-04", "id;day"),
            "day",
            [pd.Timestamp(2024, 1, 2)] * 12 + [pd.Timestamp(2024, 3, 4)],
        ),
        (late("a;Paris", "b;ZÜRICH", "id;town").encode("cp1252"), "town", ["Paris"] * 12 + ["Zürich"]),
        (late('a;"Paris"', 'b;say "hi', "id;town"), "town", ["Paris"] * 12 + ['say "hi']),
        (late('a;"1\r\n""2"""', 'b;"東\n京"', "id;town"), "town", ['1\r\n"2"'] * 12 + ["東\n京"]),
        (late('a;"1\n2"', r'b;"3\"4"', "id;town"), "town", ["1\n2"] * 12 + ['3"4']),
        (late("1\n", "2", "x", 3), "x", [1, None] * 3 + [2]),
    ],
    ids=range(17),
)
def test_the_last_row_can_change_how_the_first_is_read(content, key, expected):
    assert alike(content)[key] == expected


@pytest.mark.parametrize(
    ("content", "key", "expected"),
    [
        (
            late('"a\nb";1', "c;high\nd;2\n" * 3),
            "error",
            "'high' at line 26 of the stream (one of 3 such rows)",
        ),
        (late('"a\nb";1', "c;1;2"), "error", "Line 26 of"),
        (late('"a";1', '"c;1'), "error", "quotes in line 14"),
        (late("a;1.5", "b;1,5"), "error", "'1.5' at line 2 of the stream but '1,5' at line 14"),
        (late("a;5", "b;5 kg\n" * 13), "error", "'5' at line 2 of the stream (one of 12 such rows)"),
        (late("a;0", "b;2\n" + "c;1\n" * 12 + "d;yes", "id;flag"), "error", "'yes' at line 27"),
        (late("é;1", "b;2").encode() + b"\xff;3\n", "error", "Line 15 of"),
        (
            late("a;yes\nb;maybe", "c;no", "id;ok"),
            "notices",
            "'maybe' at line 3 of the stream (one of 12 such",
        ),
        (late("a;1\nid;x", "b;2"), "notices", "12 rows repeating the header from line 3"),
        (late("a;1\n", "b;2\n\n"), "notices", "12 rows with no values from line 3"),
        (late("a;1\n# note", "b;2"), "notices", "12 short lines as a comment ('# note'), from line 3"),
        (late('{"x":\n1}', '{"x": }', ""), "error", "Line 26 of"),
        (late('{"x": 1}', '{"x": "high"}', ""), "error", "record 13 of"),
        (late('{"x": 1}', "[1]", ""), "error", "Record 13 of"),
    ],
    ids=range(14),
)
def test_messages_have_the_places_and_counts_of_the_whole_file(content, key, expected):
    assert expected in alike(content)[key]


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", content)
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zipped])
def test_a_packed_file_leaves_no_copy_behind(pack, saved, tmp_path, monkeypatch):
    path = saved(pack(late("007;1", "é;2").encode("utf-16")), "data/t.csv")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert alike(path, keep=["id"])["kept"] == {"id": ["007"] * 12 + ["é"]}
    assert [file.name for file in tmp_path.iterdir()] == ["data"]


def test_the_limits_on_size_are_for_whole_readings(saved, monkeypatch):
    path = saved(gzip.compress(late("a;1", "b;2").encode()))
    monkeypatch.setattr(limits, "MOST_BYTES", 20)
    monkeypatch.setattr(limits, "MOST_CELLS", 20)
    assert "limit" in outcome(whole, [path])["error"]
    assert len(outcome(streamed(16), [path])["x"]) == 13


def test_a_file_that_shrinks_between_passes_is_reported(saved, monkeypatch):
    path = saved(late("a;1", "b;2"))
    monkeypatch.setattr(streaming, "BLOCK", 16)
    with stream(path, ReadOptions()) as rows:
        path.write_text("id;x\n")
        with pytest.raises(UnspurError, match="while it was read"):
            list(rows.batches)


def test_parquet_has_the_columns_of_the_whole_file(tmp_path):
    frame = pd.DataFrame(
        {
            "x": [None] * 4 + [1.5, 2],
            "even": [None] * 3 + [[1, 2]] * 3,
            "ragged": [[1, 2]] * 5 + [[1]],
            "inner": [{"a": "u"}] * 6,
        }
    )
    frame.rename_axis("row").to_parquet(tmp_path / "t.parquet")
    found = alike(tmp_path / "t.parquet", like=None, blocks=[1, 100])
    assert list(found)[:6] == ["row", "x", "even_1", "even_2", "ragged", "inner.a"]
    assert found["row"] == list(range(6))


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    for name, values in {
        "town=Paris/part.10": [3],
        "town=Paris/part.2": [1, 2],
        "town=Paris/part.3": [],
        "town=Z%C3%BCrich/part.0": [4],
    }.items():
        (path := tmp_path / f"{name}.parquet").parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"x": pa.array(values, pa.int64())}), path)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.md").touch()
    expected = {"x": [1, 2, 3, 4], "town": ["Paris"] * 3 + ["Zürich"]}
    assert read_table(tmp_path).to_dict("list") == expected
    assert expected.items() <= (found := alike(tmp_path)).items()
    assert "README.md" in found["notices"] and "_SUCCESS" not in found["notices"]


def test_each_file_keeps_its_own_marks_and_kept_cells_share_one_type():
    found = alike(late("007;1.234", "8;1,5"), late('{"id": 9, "x": 1.234}', "", ""), keep=["id"])
    assert found["x"] == [1234] * 12 + [1.5] + [1.234] * 12
    assert found["kept"]["id"] == ["007"] * 12 + ["8"] + ["9"] * 12


CELLS = {
    "id": ["007", "8", "é", "a\nb", 'say "hi"', "東京, 日本", "a\r\n;b", "\ufeffx"],
    "x": ["1", "0", "1.234", "2.5", "1,5", "1,234", "$4", "5 kg", "NA", "1e3", " 7 ", "high"],
    "flag": ["0", "1", "yes", "2", "1.0"],
    "day": [
        "01/02/2024",
        "03/03/2024",
        "13/01/2024",
        "01/13/2024",
        "2024-03-14",
        "45365",
        "2024-03-14T10:00Z",
    ],
    "ok": ["yes", "no", "1", "maybe", "?"],
    "town": ["Paris", "PARIS", "zürich.", "Leeds", "12"],
}


@st.composite
def tables(draw, cells=CELLS):
    """Each column has a usual cell and a rare one, so that few tables hold a fault."""
    count, names = (
        draw(st.integers(3, 30)),
        draw(st.lists(st.sampled_from(list(cells)), min_size=1, unique=True)),
    )
    columns = {}
    for name in names:
        usual, rare = (draw(st.sampled_from(["", *cells[name]][::-1])) for _ in range(2))
        places = draw(st.sets(st.integers(0, count - 1), max_size=3))
        columns[name] = [rare if row in places else usual for row in range(count)]
    return columns


@settings(max_examples=60)
@given(
    tables(),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.lists(st.sampled_from(["", "# a comment", "Total", "Source: our records"]), max_size=2),
    st.sampled_from([LIKE, None]),
    st.integers(5, 150),
)
def test_any_delimited_text(table, separator, line_end, encoding, closing, like, block):
    lines = []
    for row in [table, *zip(*table.values(), strict=True)]:
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    content = line_end.join([*lines, *closing]).encode(encoding, "replace")
    alike(content, like=like, keep=list(table)[:1], blocks=[block])


VALUES = [
    1,
    2.5,
    2**60,
    2**70,
    "007",
    "1,5",
    True,
    None,
    [1, 2],
    [1.5, 2],
    [1],
    [],
    {"a": 1},
    {"b": {"c": "d"}},
    {},
]


@given(tables(dict.fromkeys("uvw", VALUES)), st.sampled_from([None, 1]), st.integers(5, 150))
def test_any_json_lines(table, indent, block):
    rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    lines = (
        json.dumps({key: cell for key, cell in row.items() if cell != ""}, indent=indent) for row in rows
    )
    alike("\n".join(lines), like=None, blocks=[block])
