"""Any table, written in any dialect, reads back equal."""

import csv
import gzip
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur import read_table

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")

# The letters at both ends keep a text from being a number, a missing value or padded.
TEXT = st.text("ab é,;|\t\"'\n\\#1", max_size=8).map("w{}z".format)
NUMBERS = st.integers(-(10**6), 10**6), st.integers(-(10**6), 10**6).map(lambda n: n / 100 + 1 / 128)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 6))
    names = draw(
        st.lists(
            st.from_regex(r"[a-z]{1,4}( [a-z]{2})?k", fullmatch=True), min_size=2, max_size=5, unique=True
        )
    )
    kinds = [draw(st.sampled_from([TEXT, *NUMBERS])) for _ in names]
    return {
        name: draw(st.lists(kind, min_size=rows, max_size=rows))
        for name, kind in zip(names, kinds, strict=True)
    }


@settings(max_examples=150)
@given(
    tables(),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.booleans(),
    st.booleans(),
)
def test_delimited_text(table, separator, line_end, quoting, encoding, titled, packed):
    lines = ["An export", ""] if titled else []
    for row in [table, *zip(*table.values(), strict=True)]:
        csv.writer(line := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    content = (line_end.join(lines) + line_end).encode(encoding)
    # With tabs, a cell of several lines can be two rows with stray quotes; only the user knows.
    quotes = True if separator == "\t" else None
    frame = read_table(io.BytesIO(gzip.compress(content) if packed else content), quotes=quotes)
    assert frame.to_dict("list") == table


@given(tables(), st.sampled_from(["xlsx", "parquet", "lines", "array"]))
def test_typed_formats(table, kind):
    frame, file = pd.DataFrame(table), io.BytesIO()
    if kind == "xlsx":
        frame.to_excel(file, index=False)
    elif kind == "parquet":
        frame.to_parquet(file)
    else:
        frame.to_json(file, orient="records", lines=kind == "lines")
    pd.testing.assert_frame_equal(read_table(io.BytesIO(file.getvalue())), frame, rtol=1e-12)
