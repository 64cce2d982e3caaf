"""Packed files, streams, workbooks, JSON, Parquet, arrays, and the limits on them."""

import bz2
import datetime
import gzip
import io
import lzma
import pickle
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unspur import UnspurError, read_table
from unspur._tables import limits

CSV = b"id,x\n5,0.5\n9,1.5\n"
TABLE = {"id": [5, 9], "x": [0.5, 1.5]}


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def npy(array):
    return written(lambda file: np.save(file, array))


FORMATS = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": zipped({"t.csv": CSV, "__MACOSX/._t.csv": b"\0"}),
    "parquet": pd.DataFrame(TABLE, index=[7, 2]).to_parquet(),
    "parquet with an index": pd.DataFrame(TABLE).set_index("id").to_parquet(),
    "xlsx": workbook(data=[[], [None, "Title"], [None, "id", "x"], [None, 5, 0.5], [None, 9, "1.5"]]),
    "json lines": b'{"id": 5, "x": 0.5}\n\n{"x": "1.5", "id": 9}',
    "json array": b'[{"id": 5, "x": 0.5},\n {"id": 9, "x": 1.5}]',
    "json wrapped": b'{"rows": [{"id": 5, "x": 0.5}, {"id": 9, "x": 1.5}]}',
    "npy records": npy(np.array([(5, 0.5), (9, 1.5)], dtype=[("id", ">i4"), ("x", "f2")])),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_a_format_is_known_by_its_content(table_of, kind):
    frame = table_of(FORMATS[kind], "no-suffix")
    assert list(frame.to_dict("list").items()) == list(TABLE.items())


def test_streams_and_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV))))
    for source in ("-", io.BytesIO(CSV), io.StringIO(CSV.decode())):
        assert read_table(source).to_dict("list") == TABLE


def test_the_sheet_with_a_table_is_chosen_and_another_can_be(table_of):
    book = workbook(Notes=[["Read me"], ["first"]], May=[["a", "b"], [1, 2]], June=[["a", "b"], [3, 4]])
    frame = table_of(book)
    assert frame["a"].tolist() == [1] and "Read sheet 'May'" in frame.attrs["guesses"][0]
    assert [table_of(book, sheet=sheet)["a"][0] for sheet in ("june", 3, "3")] == [3, 3, 3]
    with pytest.raises(UnspurError, match=r"no sheet 'July'.*'Notes', 'May', 'June'"):
        table_of(book, sheet="July")


def test_a_sheets_own_types_are_kept_below_a_header_and_above_totals(table_of):
    day = datetime.datetime(2024, 2, 1)
    rows = [["code", "x", "day"], ["007", 1.234, day], ["12", 2.125, day], ["Total", 3.359, None]]
    frame = table_of(workbook(data=rows), decimal=",")
    assert frame.to_dict("list") == {"code": ["007", "12"], "x": [1.234, 2.125], "day": [day, day]}


def test_formulas_without_a_result_are_told_of(table_of):
    frame = table_of(workbook(data=[["a", "b"], [1, "=A2*2"]]))
    assert "formulas with no saved result" in frame.attrs["guesses"][0]


def test_inner_objects_and_vectors_become_columns(table_of):
    nested = pd.DataFrame({"at": [{"site": "a"}, {"site": "b"}], "v": [[1, 2], None], "tags": [["p"], []]})
    for content in (nested.to_json(orient="records", lines=True), nested.to_parquet()):
        frame = table_of(content).fillna(-1)
        assert frame.to_dict("list") == {
            "at.site": ["a", "b"],
            "v_1": [1, -1],
            "v_2": [2, -1],
            "tags": ['["p"]', "[]"],
        }


def test_images_are_flattened_for_a_table_and_whole_as_an_array(saved):
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    path = saved(written(lambda file: np.savez_compressed(file, images=images, y=[0, 1])), "set.npz")
    np.testing.assert_array_equal(read_table(path, sheet="images"), images.reshape(2, 12))
    with pytest.raises(UnspurError, match=r"2 arrays.*'images', 'y'"):
        read_table(path)


BAD = {
    "damaged gzip": gzip.compress(CSV)[:-5],
    "damaged Parquet": FORMATS["parquet"][:-9],
    "damaged zip": FORMATS["xlsx"][:-30],
    "damaged NumPy": npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"),
    "holds 2 files": zipped({"a.csv": CSV, "b.csv": CSV}),
    "Python objects": npy(np.array([{}, 1], dtype=object)),
    "a pickle": pickle.dumps(TABLE),
    "Line 2 .* not valid JSON": b'{"a": 1}\n{"a": 2,}\n',
    "'a' is there twice": b'{"a": 1, "a": 2}\n',
    "orient='records'": pd.DataFrame(TABLE).to_json(),
    "Line 1 .* not valid JSON.* a comment": b'// rows\n{"a": 1}\n',
    "beside an inner key": b'{"a.b": 1, "a": {"b": 2}}',
    "damaged Parquet .*Mars": written(
        lambda file: pq.write_table(pa.table({"t": pa.array([0], pa.timestamp("s", "Mars/Olympus"))}), file)
    ),
    "Record 1 .* not a JSON object": b"[[1, 2], [3, 4]]",
    "archive within an archive": gzip.compress(zipped({"t.csv": CSV})),
    "Strict Open XML": zipped(
        {
            "[Content_Types].xml": "",
            "xl/workbook.xml": '<a xmlns="http://purl.oclc.org/ooxml/spreadsheetml/main"/>',
        }
    ),
    "nested too deeply": b"[" * 100_000,
}


@pytest.mark.parametrize("message", BAD)
def test_a_file_that_cannot_be_read_is_explained(table_of, message):
    with pytest.raises(UnspurError, match=message):
        table_of(BAD[message])


def test_a_missing_file_a_folder_or_no_file_is_explained(tmp_path):
    for source in (tmp_path / "absent.csv", tmp_path, pd.DataFrame(TABLE), []):
        with pytest.raises(UnspurError, match=r"Cannot read|No file"):
            read_table(source)


@pytest.mark.parametrize(
    ("limit", "value", "content", "message"),
    [
        ("MOST_BYTES", 10, CSV, "limit for one file"),
        ("MOST_BYTES", 500, gzip.compress(CSV * 100), "Unpacked"),
        ("ALWAYS_UNPACKED", 1000, bz2.compress(b"1\n" * 100_000), "500 times its size"),
        ("ALWAYS_UNPACKED", 1000, zipped({"t.csv": b"1\n" * 1_000_000}), "500 times its size"),
        *(("MOST_COLUMNS", 1, content, "2 columns") for content in (CSV, FORMATS["json lines"])),
        ("MOST_CELLS", 3, FORMATS["xlsx"], "cells"),
        ("LONGEST_CELL", 20, b"a,b\n1,x\n2," + b"y" * 21, "cell in line 3"),
    ],
    ids=range(8),
)
def test_limits(table_of, monkeypatch, limit, value, content, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(UnspurError, match=message):
        table_of(content)


def test_a_long_cell_within_the_limit_is_read(table_of):
    assert len(table_of(f'n, t\n1, "{"word " * 40_000}end"\n')["t"][0]) == 200_003


def mutated(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 5)):
        at, span = random.integers(len(content) + 1), random.integers(1, 8)
        marks = bytes(random.choice(list(b'",;\t|\r\n\\ #0.-{}[]'), span).tolist())
        edits = (b"", marks, marks[:1], random.bytes(span), content[max(at - 20, 0) : at])
        content[at : at + random.choice([0, span])] = edits[random.integers(len(edits))]
    return bytes(content)


def damaged_inside(content, random):
    """A zip's checksums would stop nearly every change before a reader saw it."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice([name for name in files if "theme" not in name])
    return zipped(files | {name: mutated(files[name], random)})


SEEDS = FORMATS | {
    "csv": 'Title\n\nname,x,day\n,kg,\n"é, b",1.5,2024-01-02\nc,2,2024-01-03\nTotal,3.5,\n'.encode(),
    "tsv": 'a\tb\r\n"x\t1,5\r\ny\t2\r\n'.encode("utf-16"),
    "one column": b"x\n1\n2\n",
    "nested json": b'{"a": {"b": [1, 2]}, "c": "\\ud83d\\ude00"}\n{"a": null, "c": true}\n',
    "npz": zipped({"x.npy": npy(np.eye(2))}),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", SEEDS)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(kind):
    random, refused = np.random.default_rng(0), 0
    for _ in range(40):
        damage = damaged_inside if SEEDS[kind].startswith(b"PK") and random.random() < 0.7 else mutated
        try:
            assert len(read_table(io.BytesIO(damage(SEEDS[kind], random)))) > 0
        except UnspurError:
            refused += 1
    assert refused > 0


def test_a_sheet_with_a_far_cell_is_refused_and_one_with_a_far_row_is_not(table_of):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, 2]]:
        book.active.append(row)
    book.active.cell(90_000, 1, 3)
    assert table_of(written(book.save))["a"].tolist() == [1, 3]
    book.active.cell(90_000, 1000, 1)
    with pytest.raises(UnspurError, match="row 90,000 and column 1,000"):
        table_of(written(book.save))


def test_empty_lines_below_a_wide_header_are_refused_before_they_fill_memory(table_of):
    names = ",".join(f"c{column}" for column in range(2000))
    with pytest.raises(UnspurError, match="empty lines"):
        table_of(f"{names}\n{'1,' * 1999}1" + "\n" * 100_000)


def test_durations_are_seconds_in_every_format(table_of):
    stays = [datetime.timedelta(hours=hours) for hours in (2, 26, 50)]
    frame = pd.DataFrame({"stay": stays, "n": 1})
    for content in (workbook(data=[["stay", "n"], *([stay, 1] for stay in stays)]), frame.to_parquet()):
        assert table_of(content)["stay"].tolist() == [7200, 93_600, 180_000]
    assert table_of(npy(frame["stay"].to_numpy())).iloc[:, 0].tolist() == [7200, 93_600, 180_000]


def test_times_of_spark_far_from_today(table_of):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)]
    how = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    content = written(lambda file: pq.write_table(pa.table({"until": times}), file, **how))
    assert table_of(content)["until"].dt.year.tolist() == [9999, 1500]


@pytest.fixture
def folder(tmp_path):
    parts = {"Paris/part.10": [3], "Paris/part.2": [1, 2], "Paris/part.3": [], "Z%C3%BCrich/part.0": [4]}
    for name, values in parts.items():
        (path := tmp_path / "data" / f"town={name}.parquet").parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"x": pa.array(values, pa.int64())}), path)
    return tmp_path / "data"


def test_a_folder_of_parquet_files_is_one_table(folder):
    for name in ("_SUCCESS", "README.md"):
        (folder / name).touch()
    frame = read_table(folder)
    assert frame.to_dict("list") == {"x": [1, 2, 3, 4], "town": ["Paris"] * 3 + ["Zürich"]}
    assert ["README.md" in guess and "_SUCCESS" not in guess for guess in frame.attrs["guesses"]] == [True]
    with pytest.raises(UnspurError, match="cannot turn"):
        read_table(folder, transpose=True)


@pytest.mark.parametrize(
    ("log", "system"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/1.commit", "Hudi"),
        ("../metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_whose_log_says_which_files_count_is_refused(folder, log, system):
    (folder / log).parent.mkdir()
    (folder / log).touch()
    for part in (folder, folder / "town=Paris"):
        with pytest.raises(UnspurError, match=system):
            read_table(part)
