"""One table, written in any of the ways in which people save it, reads back equal."""

import csv
import datetime
import gzip
import io
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur import read_table
from unspur._tables import sources

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")

# The first row leaves no doubt about the decimal mark, the date order and the encoding.
FIRST = {"note": "Zoë Müller", "count": 7, "dose": 0.25, "seen": datetime.datetime(2024, 3, 25), "ill": True}
SECOND = FIRST | {"note": "fine", "ill": False}
ROWS = st.fixed_dictionaries(
    {
        # The letters at both ends keep a text from being a number, a missing value or padded.
        "note": st.text("ab ,;|\t\"'\n\\#1", max_size=8).map("w{}z".format),
        "count": st.integers(-(10**7), 10**7),
        "dose": st.integers(-(10**7), 10**7).map(lambda number: number / 100),
        "seen": st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)).map(
            lambda day: datetime.datetime.combine(day, datetime.time())
        ),
        "ill": st.booleans(),
    }
)
TABLES = st.builds(
    lambda rows, names: pd.DataFrame([FIRST, SECOND, *rows], columns=names),
    st.lists(ROWS, max_size=12),
    st.permutations(list(FIRST)),
)
WAYS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "line_end": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "marks": st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")]),
        "unit": st.sampled_from(["{}", "${}", "{} €", "{}%"]),
        "date": st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]),
        "booleans": st.sampled_from([("False", "True"), ("FALSE", "TRUE"), ("no", "yes"), ("N", "Y")]),
        "above": st.sampled_from(
            [[], [["An export"], []], [["Doses", "", "", "", ""]], [["By", "Kim"], ["On", "3 May"]]]
        ),
        "has_empty_row": st.booleans(),
        "has_totals": st.booleans(),
        "is_packed": st.booleans(),
        "block": st.sampled_from([50, 2**20]),
    }
)


def written(table, way):
    def number(value, places):
        return f"{value:,.{places}f}".translate({ord("."): way["marks"][0], ord(","): way["marks"][1]})

    spelled = table.assign(
        count=[number(value, 0) for value in table["count"]],
        dose=[way["unit"].format(number(value, 2)) for value in table["dose"]],
        seen=table["seen"].dt.strftime(way["date"]),
        ill=[way["booleans"][value] for value in table["ill"].tolist()],
    )
    rows = [*way["above"], list(table), *spelled.to_numpy().tolist()]
    rows[-1:-1] = [[]] * way["has_empty_row"]
    totals = {"note": "Total", "count": number(table["count"].sum(), 0)}
    rows += [[totals.get(name, "") for name in table]] * way["has_totals"]
    lines = []
    for row in rows:
        csv.writer(line := io.StringIO(), delimiter=way["separator"], quoting=way["quoting"]).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + way["line_end"])
    content = "".join(lines).encode(way["encoding"])
    return gzip.compress(content) if way["is_packed"] else content


@settings(max_examples=250)
@given(TABLES, WAYS)
def test_delimited_text(table, way):
    # With tabs, a cell of several lines can be two rows with stray quotes; only the user knows.
    quotes = True if way["separator"] == "\t" else None
    with patch.object(sources, "BLOCK_BYTES", way["block"]):
        frame = read_table(io.BytesIO(written(table, way)), quotes=quotes)
    assert frame.to_dict("list") == table.to_dict("list")


@given(TABLES, st.sampled_from(["xlsx", "parquet", "lines", "array"]))
def test_typed_formats(table, kind):
    file = io.BytesIO()
    if kind == "xlsx":
        table.to_excel(file, index=False)
    elif kind == "parquet":
        table.to_parquet(file)
    else:
        table.to_json(file, orient="records", lines=kind == "lines", date_format="iso")
    assert read_table(io.BytesIO(file.getvalue())).to_dict("list") == table.to_dict("list")
