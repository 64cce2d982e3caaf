from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur import UnspurError


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-03-14", "2024/3/14", "14/03/2024", "3/14/2024", "14.03.2024", "14. 3. 2024", "14-03-2024"],
        *["3/14/24", "14 Mar 2024", "14-MAR-24", "14MAR2024", "March 14th, 2024", "14. März 2024"],
        *["Thu, 14 Mar 2024", "14 de marzo de 2024", "2024年3月14日"],
    ],
)
def test_forms_of_dates(values, cell):
    assert values([cell, "NA", ""]) == [datetime(2024, 3, 14), None, None]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T13:05:00",
        "2024-03-14 13:05",
        "14MAR2024:13:05:00",
        "3/14/2024 1:05 PM",
        "14.03.2024, 13:05:00.000",
    ],
)
def test_forms_of_times(values, cell):
    assert values([cell]) == [datetime(2024, 3, 14, 13, 5)]


@pytest.mark.parametrize(
    ("cell", "hour"),
    [
        ("2024-03-14T13:05Z", 13),
        ("2024-03-14T15:05:00+02:00", 15),
        ("14 Mar 2024 07:35 -0530", 7),
        ("2024-03-14 13:05 UTC", 13),
    ],
)
def test_times_with_an_offset_keep_it(values, cell, hour):
    time, gap, never = values([cell, "", cell.replace("2024", "9999")])
    assert (time, time.hour, gap, never.year) == (datetime(2024, 3, 14, 13, 5, tzinfo=UTC), hour, None, 9999)


def test_an_ambiguous_order_stops_and_an_option_settles_it(values):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(UnspurError, match=r"'01/02/2024' at line 3 of a.csv.*date_order= \(--date-order\)"):
        values(cells)
    assert values(cells, date_order="dmy")[1] == datetime(2024, 2, 1)
    assert values(cells, date_order="mdy")[1] == datetime(2024, 1, 2)
    assert values(["24/01/02"], date_order="ymd") == [datetime(2024, 1, 2)]


def test_other_columns_of_the_same_file_settle_the_order(values):
    files = [{"x": ["01/02/2024"], "y": [proof]} for proof in ("13/01/2024", "01/13/2024")]
    assert values(*files) == [datetime(2024, 2, 1), datetime(2024, 1, 2)]


def test_dates_against_the_order_stop(values):
    with pytest.raises(UnspurError, match="--date-order"):
        values(["13/01/2024", "01/13/2024"] * 10)
    with pytest.raises(UnspurError, match="--date-order"):
        values(["13/01/2024"], date_order="mdy")


@pytest.mark.parametrize("stray", ["soon", "2023-02-29", "2024-01-01 25:00"])
def test_a_stray_among_dates_is_named(values, stray):
    with pytest.raises(UnspurError, match=f"holds dates, but has '{stray}' at line 4"):
        values(["2024-01-01", "2024-01-02", stray])


@pytest.mark.parametrize("cells", [["1.2.10", "2.0.11"], ["1234-56-78", "4321-87-65"], ["12:30", "13:00"]])
def test_what_only_resembles_dates_stays_text(values, cells):
    assert values(cells) == cells


def test_bare_numbers_are_dates_only_on_request(values):
    cells = ["20240314", "45365", "45365.3336805556"]
    day = datetime(2024, 3, 14)
    assert values(cells, types={"x": "date"}) == [day, day, datetime(2024, 3, 14, 8, 0, 30)]
    assert values(cells)[0] == 20240314


@settings(max_examples=100)
@given(
    times=st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)), min_size=1, max_size=4),
    date=st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y"]
    ),
    time=st.sampled_from(["", " %H:%M", "T%H:%M:%S.%f", " %I:%M:%S %p"]),
)
def test_any_dates_read_back_or_are_refused(values, times, date, time):
    cells = [moment.strftime(date + time) for moment in times]
    expected = [datetime.strptime(cell, date + time) for cell in cells]
    assert values(cells, date_order="mdy" if date.startswith("%m") else "dmy") == expected
    try:
        assert values(cells) == expected
    except UnspurError as error:
        assert "--date-order" in str(error)
        assert max(moment.day for moment in times) <= 12


def test_the_zero_date_of_mysql_is_missing(values):
    assert values(["2024-03-14", "0000-00-00", "0000-00-00 00:00:00"]) == [datetime(2024, 3, 14), None, None]


def test_a_date_named_as_missing_is_so_however_it_is_stored(values):
    stored = pa.array([datetime(1900, 1, 1), datetime(2024, 3, 14)])
    assert values(["1900-01-01"], stored, missing=["1900-01-01"]) == [None, None, datetime(2024, 3, 14)]


@pytest.mark.parametrize(
    "stored", [pa.array([0, 2**31 - 1], pa.date32()), pa.array([0, 2**63 - 1], pa.timestamp("us"))]
)
def test_a_stored_time_beyond_the_calendar_is_missing(values, stored):
    assert values(stored) == [datetime(1970, 1, 1), None]
    assert values(stored, types={"x": "text"}) == ["1970-01-01", None]
