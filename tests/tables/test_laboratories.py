"""The files of statisticians and laboratories: Stata, SAS, SPSS, old workbooks, repeated names, turned tables."""

import datetime
import gzip
import io
import struct
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from unspur import UnspurError, read_table
from unspur._errors import MissingExtraError

DAY = datetime.datetime(2024, 2, 1)
ROWS = [["site", "dose", "day"], ["Zoë", 1.5, DAY], ["york", 2, DAY + datetime.timedelta(hours=6)]]
TABLE = pd.DataFrame(ROWS[1:], columns=ROWS[0])
SURVEY = pd.DataFrame({"sex": [1.0, 2, 1, 9], "pain": [0.0, 4, 10, 99]})
LABELS = {"sex": {1: "male", 2: "female", 9: "refused"}, "pain": {0: "none", 10: "worst"}}


@pytest.fixture
def written(tmp_path):
    library = pytest.importorskip("pyreadstat")

    def written(kind, frame, **how):
        getattr(library, f"write_{kind}")(frame, path := tmp_path / f"table.{kind}", **how)
        return path.read_bytes()

    return written


def xls(rows):
    pytest.importorskip("python_calamine")
    xlwt = pytest.importorskip("xlwt")
    book, as_date = xlwt.Workbook(), xlwt.easyxf(num_format_str="YYYY-MM-DD hh:mm")
    book.add_sheet("Notes").write(0, 0, "Read me")
    sheet = book.add_sheet("Data")
    for at, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(at, column, cell, *[as_date] * isinstance(cell, datetime.datetime))
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def ods(rows, more=""):
    pytest.importorskip("python_calamine")

    def cell(value):
        if isinstance(value, datetime.datetime):
            return f'office:value-type="date" office:date-value="{value.isoformat()}"'
        kind, name = ("string", "string-value") if isinstance(value, str) else ("float", "value")
        return f'office:value-type="{kind}" office:{name}="{value}"'

    lines = ("".join(f"<table:table-cell {cell(value)}/>" for value in row) for row in rows)
    body = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines) + more
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{body}</table:table>')
    return buffer.getvalue()


def xlsx(rows, results=None):
    book = pytest.importorskip("xlsxwriter").Workbook(buffer := io.BytesIO())
    sheet = book.add_worksheet()
    for at, row in enumerate(rows):
        sheet.write_row(at, 0, row)
    for place, (formula, result) in (results or {}).items():
        sheet.write_formula(place, formula, None, result)
    book.close()
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        ("dta", {}),
        ("dta", {"version": 8}),
        ("sav", {}),
        ("sav", {"compress": True}),
        ("xport", {}),
        ("por", {}),
    ],
)
def test_a_package_file_is_known_by_its_content(table_of, written, kind, how):
    table = TABLE.assign(site=["leeds", "york"])
    for content in (plain := written(kind, table, **how), gzip.compress(plain)):
        frame = table_of(content, "no-suffix").rename(columns=str.lower)
        assert frame.to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("workbook", [xls, ods])
def test_an_old_or_open_workbook_is_laid_out_like_any_sheet(table_of, workbook):
    frame = table_of(workbook([["Doses in May"], *ROWS, ["Total", 3.5]]), "no-suffix")
    assert frame.to_dict("list") == TABLE.to_dict("list")


def test_value_labels_replace_codes_only_where_all_have_one(table_of, written):
    content = written("sav", SURVEY, variable_value_labels=LABELS, missing_ranges={"sex": [9], "pain": [99]})
    frame = table_of(content)
    assert frame["sex"].fillna("").tolist() == ["male", "female", "male", ""]
    assert frame["pain"].fillna(-1).tolist() == [0, 4, 10, -1]
    labelled, coded = frame.attrs["guesses"]
    assert "value labels of 'sex'" in labelled and "codes of 'pain'" in coded
    frame = table_of(content, types={"sex": "number", "pain": "text"})
    assert frame.dropna().to_dict("list") == {"sex": [1, 2, 1], "pain": ["none", "4", "worst"]}


def test_statas_missing_codes_are_gaps_even_with_a_label(table_of, written):
    frame, labels = pd.DataFrame({"arm": [1, 2, "a"]}), {"arm": {1: "drug", 2: "placebo", "a": "left"}}
    content = written("dta", frame, variable_value_labels=labels, missing_user_values={"arm": ["a"]})
    assert table_of(content)["arm"].fillna("gap").tolist() == ["drug", "placebo", "gap"]


@pytest.mark.parametrize("kind", ["dta", "sav", "xport", "por", "xls", "ods"])
@pytest.mark.parametrize("share", [0.33, 0.91])
def test_a_file_that_is_cut_short_is_refused(table_of, written, kind, share):
    frame = pd.DataFrame({"a": np.arange(500.0), "b": 0.5})
    workbook = {"xls": xls, "ods": ods}.get(kind)
    content = workbook([["a", "b"], *frame.to_numpy().tolist()]) if workbook else written(kind, frame)
    with pytest.raises(UnspurError, match="is a damaged"):
        table_of(content[: int(share * len(content)) | 1])


def test_a_small_file_that_claims_a_huge_table_is_refused(table_of, written):
    content = written("dta", SURVEY, version=13)
    for rows, message in [(2**27, "500 times its size"), (2**30, "more than 1,000,000,000 cells")]:
        with pytest.raises(UnspurError, match=message):
            table_of(content.replace(b"<N>" + struct.pack("<I", 4), b"<N>" + struct.pack("<I", rows)))
    cells = '<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="9"/>'
    with pytest.raises(UnspurError, match="500 times its size"):
        table_of(
            ods(ROWS, f'<table:table-row table:number-rows-repeated="1000000">{cells}</table:table-row>')
        )


@pytest.mark.parametrize("start", [b"<stata_dta>", b"$FL2@(#) SPSS", b"\xd0\xcf\x11\xe0"])
def test_without_the_libraries_the_extra_is_named(table_of, monkeypatch, start):
    for module in ("pyreadstat", "python_calamine"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=r"\[formats\]"):
        table_of(start + bytes(100))


def test_formulas_that_were_never_computed_are_refused(table_of):
    rows = [["a", "b", "c"], [1, "=A2*2"], [2, "=A3*2"]]
    for results in ({}, {"C2": ("=A2+1", 2), "C3": ("=A3+1", 3)}):
        with pytest.raises(UnspurError, match=r"formulas from row 2 .* never computed"):
            table_of(xlsx(rows, results))


def test_computed_zeros_and_uncomputed_totals_do_no_harm(table_of):
    results = {"B2": ("=A2-1", 0), "B3": ("=A3-1", 1)}
    frame = table_of(xlsx([["a", "b"], [1], [2], ["Total", "=SUM(B2:B3)"]], results))
    assert frame.to_dict("list") == {"a": [1, 2], "b": [0, 1]}
    assert len(table_of(xlsx([["a", "b"], [1, 0], [2, 0], ["Total", "=SUM(B2:B3)"]]))) == 2


def test_an_escaped_line_break_is_one(table_of):
    assert table_of(xlsx([["note", "n"], ["one\r\ntwo_x0041_", 1]]))["note"][0] == "one\r\ntwo_x0041_"


@pytest.mark.parametrize("header", ["a,b,a,a", "a,a.1,a,b", "a,a,a.1,a"])
def test_repeated_names_are_numbered_as_pandas_does(table_of, header):
    frame = table_of(content := f"{header}\n1,2,3,4\n")
    assert frame.to_dict("list") == pd.read_csv(io.StringIO(content)).to_dict("list")
    assert "repeats names" in frame.attrs["guesses"][0]


def test_a_row_of_data_that_repeats_a_word_is_no_header(table_of):
    assert len(table_of("Ann,31,Leeds,45,Leeds\nBob,52,York,7,Hull\n")) == 2
    assert len(table_of("Ann,1,Leeds,2,Leeds\nBob,5,Leeds,7,Hull\n")) == 2


GENES = [["gene", 101, 205, 333], ["TP53", 1.5, 2.25, 4], ["tumour", "yes", "no", "yes"], [7157, 3, 1, 2]]
GENES_CSV = "".join(",".join(map(str, row)) + "\n" for row in GENES)
TURNED = {"gene": [101, 205, 333], "TP53": [1.5, 2.25, 4], "tumour": [True, False, True], "7157": [3, 1, 2]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: GENES_CSV,
        lambda: "Expression levels\n\n" + GENES_CSV.replace(",", ";").replace(".", ","),
        lambda: xlsx(GENES),
        lambda: pd.read_csv(io.StringIO(GENES_CSV)).to_parquet(),
    ],
    ids=["csv", "titled", "xlsx", "parquet"],
)
def test_a_table_is_turned_on_its_side(table_of, make):
    assert table_of(make(), transpose=True).to_dict("list") == TURNED


def test_a_matrix_without_names_is_turned_whole(table_of):
    assert table_of("1,2,3\n4,5,6\n", transpose=True).to_numpy().tolist() == [[1, 4], [2, 5], [3, 6]]


def test_a_stray_value_of_a_turned_table_is_placed_by_its_column(table_of):
    with pytest.raises(UnspurError, match="'oops' at column 5 of"):
        table_of("gene,a,b,c,d\nTP53,1,2,3,oops\n", transpose=True)


@pytest.mark.parametrize(
    ("kind", "shown_as", "count", "day"),
    [
        ("dta", "%tdDD/NN/CCYY", 23000, "2022-12-21"),
        ("dta", "%-td", -1, "1959-12-31"),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 23000.25 * 864e5, "2022-12-21 06:00"),
        ("dta", "%tm", 755, "2022-12-01"),
        ("dta", "%tq", 251, "2022-10-01"),
        ("xport", "MONYY7.", 23000, "2022-12-21"),
        ("xport", "WORDDATE18.", 23000, "2022-12-21"),
        ("xport", "DTDATE9.", 23000.25 * 86_400, "2022-12-21 06:00"),
        ("xport", "E8601DA10.", 23000, "2022-12-21"),
        ("xport", "DATE9.", 2_936_549, "9999-12-31"),
        ("sav", "EDATE10", 13_891_219_200.0, "2022-12-24"),
        ("sav", "MOYR8", 13_891_219_200.0, "2022-12-24"),
    ],
)
def test_a_date_is_one_however_it_is_shown(table_of, written, kind, shown_as, count, day):
    frame = pd.DataFrame({"seen": pd.Series([count, None], dtype=object), "n": 1})
    seen = table_of(written(kind, frame, variable_format={"seen": shown_as}))["seen"]
    assert seen[0] == pd.Timestamp(day) and seen[1] is pd.NaT


def test_a_missing_code_is_found_among_short_floats(table_of):
    pytest.importorskip("pyreadstat")
    pd.DataFrame({"t": np.float32([1.5, -99.9])}).to_stata(buffer := io.BytesIO(), write_index=False)
    assert table_of(buffer.getvalue(), missing=["-99.9"])["t"].isna().tolist() == [False, True]


@pytest.mark.parametrize("labels", [LABELS["sex"], {1: "male", 2: "female"}])
def test_a_code_named_as_missing_is_so_with_a_label_or_without(table_of, written, labels):
    frame = table_of(written("sav", SURVEY, variable_value_labels={"sex": labels}), missing=["9"])
    assert frame["sex"].fillna("").tolist() == ["male", "female", "male", ""]


def test_labels_and_codes_are_not_stacked_in_one_column(saved, written):
    labelled = saved(written("sav", SURVEY, variable_value_labels=LABELS), "a.sav")
    assert read_table([labelled, saved("sex,pain\n2,1\n")])["sex"].tolist() == [1, 2, 1, 9, 2]
    assert set(read_table([labelled, saved("sex,pain\nmale,1\n")])["sex"]) == set(LABELS["sex"].values())


def test_text_of_another_encoding_is_no_damage(table_of, written):
    content = written("xport", pd.DataFrame({"name": ["Zox"]})).replace(b"Zox", "Zoë".encode("cp1252"))
    with pytest.raises(UnspurError, match="Give encoding="):
        table_of(content)
    assert table_of(content, encoding="latin-1")["name"][0] == "Zoë"


def test_a_stata_file_that_is_cut_in_its_labels_is_refused(table_of, written):
    with pytest.raises(UnspurError, match="cut short"):
        table_of(written("dta", SURVEY, variable_value_labels=LABELS)[:-50])


@pytest.mark.parametrize("last", [[3], ["Total"]])
def test_an_error_or_a_given_total_does_not_vouch_for_zeros(table_of, last):
    results = {"B4": ("=SUM(B2:B3)", 6) if last == ["Total"] else ("=#NUM!", "#NUM!")}
    with pytest.raises(UnspurError, match="never computed"):
        table_of(xlsx([["a", "b"], [1, "=A2*2"], [2, "=A3*2"], last], results))


def test_formulas_that_are_all_false_were_computed(table_of):
    results = {"B2": ("=A2>5", False), "B3": ("=A3>5", False)}
    assert table_of(xlsx([["a", "b"], [1], [2]], results))["b"].tolist() == [False, False]


def test_the_formulas_of_a_turned_table_are_judged_by_row(table_of):
    content = xlsx([["gene", "a", "b"], ["x"], ["y", "=B2", "=C2"]], {"B2": ("=1", 1), "C2": ("=2", 2)})
    with pytest.raises(UnspurError, match=r"from row 3 .* never computed"):
        table_of(content, transpose=True)


@pytest.mark.parametrize("header", [",a,b", "gene,ctl,ctl", "a,b"])
def test_a_turned_table_keeps_its_rows_of_words(table_of, header):
    frame = table_of(f"{header}\nclass,ALL,AML\nTP53,1,2\nBRCA1,4,5\n", transpose=True)
    assert frame.iloc[:, 0].tolist() == header.split(",")[-2:]
    assert list(frame)[1:] == ["class", "TP53", "BRCA1"]


def test_an_index_with_no_name_names_the_columns_of_a_turned_table(table_of):
    content = pd.DataFrame({"a": [1, 2], "b": [3, 4]}, ["TP53", "BRCA1"]).to_parquet()
    expected = {"column_1": ["a", "b"], "TP53": [1, 3], "BRCA1": [2, 4]}
    assert table_of(content, transpose=True).to_dict("list") == expected


@pytest.mark.parametrize("kind", ["dta", "xport"])
def test_a_bare_count_of_days_starts_in_1960(table_of, written, kind):
    frame = table_of(written(kind, pd.DataFrame({"visit": [23000.0]})), types={"visit": "date"})
    assert frame["visit"].tolist() == [pd.Timestamp("2022-12-21")]


@pytest.mark.parametrize(
    ("kind", "shown_as", "unit"), [("sav", "DTIME11", 1), ("xport", "TIME8.", 1), ("dta", "%tcHH:MM", 1000)]
)
def test_a_duration_keeps_its_days(table_of, written, kind, shown_as, unit):
    seconds = [7200, 93_600, 180_000]
    content = written(
        kind, pd.DataFrame({"stay": np.multiply(seconds, float(unit))}), variable_format={"stay": shown_as}
    )
    assert table_of(content)["stay"].tolist() == seconds


def test_a_transport_file_must_be_one_whole_data_set(table_of, written):
    content = written("xport", pd.DataFrame(np.ones((100, 7))).add_prefix("v"), file_format_version=5)
    assert table_of(content).shape == (100, 7)
    with pytest.raises(UnspurError, match="cut short"):
        table_of(content[:-160])
    with pytest.raises(UnspurError, match="2 data sets"):
        table_of(content + content[240:])


def test_codes_that_share_a_label_stay_distinct(table_of, written):
    labels = {"area": {1: "Central", 2: "North", 3: "Central"}}
    content = written("dta", pd.DataFrame({"area": [1, 2, 3]}), variable_value_labels=labels)
    assert table_of(content)["area"].tolist() == ["Central (1)", "North", "Central (3)"]


def test_a_sas_format_finds_its_labels_whatever_its_width(tmp_path, written, monkeypatch):
    """No library writes a catalog, so its reader is replaced."""
    written(
        "sas7bdat",
        pd.DataFrame({"a": ["1", "2"], "b": ["1", "2"]}),
        variable_format={"a": "$SEX.", "b": "$SEX6."},
    )
    (tmp_path / "formats.sas7bcat").touch()
    catalog = SimpleNamespace(value_labels={"$SEX.": {"1": "Male", "2": "Female"}})
    monkeypatch.setattr("pyreadstat.read_sas7bcat", lambda path: (None, catalog))
    assert read_table(tmp_path / "table.sas7bdat").to_dict("list") == {
        name: ["Male", "Female"] for name in "ab"
    }


def test_an_old_stata_file_may_use_its_spare_byte(table_of, written):
    content = written("dta", SURVEY, version=10)
    assert table_of(content[:3] + b"\x1c" + content[4:]).shape == SURVEY.shape


def test_an_open_workbook_with_a_far_cell_is_refused_before_it_is_loaded(table_of):
    gap = '<table:table-row table:number-rows-repeated="900000"><table:table-cell/></table:table-row>'
    far = '<table:table-cell table:number-columns-repeated="999"/>'
    far += '<table:table-cell office:value-type="float" office:value="1"/>'
    assert len(table_of(ods(ROWS, gap))) == 2
    with pytest.raises(UnspurError, match="column 1,000"):
        table_of(ods(ROWS, f"{gap}<table:table-row>{far}</table:table-row>"))


def test_formulas_of_an_open_workbook_with_no_result_are_told_of(table_of):
    frame = table_of(
        ods(ROWS, '<table:table-row><table:table-cell table:formula="of:=1"/></table:table-row>')
    )
    assert "formulas with no saved result" in frame.attrs["guesses"][0]


def test_flags_beside_each_sample_of_a_turned_table_are_told_of(table_of):
    frame = table_of("gene,1,flag,2,flag\nTP53,1,A,2,P\nBRCA1,4,P,5,P\n", transpose=True)
    assert any("as text, since many cells are like 'A'" in guess for guess in frame.attrs["guesses"])


def test_an_open_workbook_that_repeats_a_long_text_is_refused_before_it_is_loaded(table_of):
    cell = f'<table:table-cell office:value-type="string"><text:p>{"x" * 10_000}</text:p></table:table-cell>'
    with pytest.raises(UnspurError, match="500 times its size"):
        table_of(ods(ROWS, f'<table:table-row table:number-rows-repeated="100000">{cell}</table:table-row>'))
