"""The quick way through a long CSV file must give what the ordinary way gives."""

import warnings

import numpy as np
import pandas as pd
import pytest

from unspur import UnspurError, read_table
from unspur._tables import clean

N = 12_000


def lines():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "n": rng.integers(1, 900, N),
            "dose": np.where(rng.random(N) < 0.1, np.nan, rng.gamma(2, size=N).round(4)),
            "site": rng.choice(["north", "Leeds, west", "Zoë"], N),
            "visit": np.datetime64("2020-01-01") + rng.integers(0, 1500, N),
            "smoker": rng.random(N) < 0.2,
        }
    )
    return frame.to_csv(index=False, lineterminator="\n").splitlines()


LINES = lines()


def outcome(path, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            frame = read_table(path, **options)
        except UnspurError as error:
            return pd.DataFrame(), str(error)
    return frame, (frame.attrs, [str(warning.message) for warning in caught])


@pytest.fixture
def both_ways(saved, monkeypatch):
    """Asserts that they agree, and says whether the quick way was taken."""

    def both_ways(content, **options):
        path, taken, whole = saved(content), [], clean._read
        expected, said = outcome(path, **options)
        monkeypatch.setattr(clean, "BLOCK", 2**16)
        monkeypatch.setattr(clean, "_read", lambda *given: taken.append(whole(*given)) or taken[0])
        found, also_said = outcome(path, **options)
        pd.testing.assert_frame_equal(found, expected)
        assert also_said == said
        return bool(taken)

    return both_ways


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("options", [{}, {"types": {"n": "text"}}, {"types": {"site": "number"}}])
def test_a_clean_file_takes_the_quick_way(both_ways, end, options):
    assert both_ways(end.join(LINES) + end, **options)


@pytest.mark.parametrize(
    ("row", "is_quick"),
    [
        ("5.5,1.5,north,2020-01-01,True", True),
        (",1.5,north,2020-01-01,True", True),
        ("5,NA,north,2020-01-01 10:30,maybe", True),
        ("5,-9999, North ,2020-01-01,", True),
        ("007,1.5,north,2020-01-01,True", False),
        ("12345678901234567,1.5,north,2020-01-01,True", False),
        ("5,lots,north,2020-01-01,True", False),
        ('5,"1,5",north,2020-01-01,True', False),
        ("5,1.5,north,03/04/2020,True", False),
        ("5,1.5,north,2020-01-01T10:00+02:00,True", False),
        ('5,1.5,"north,2020-01-01,True', False),
        ("5,1.5,north", False),
        ("# a note", False),
        (",,,,", False),
        ("", False),
        (LINES[0], False),
    ],
)
def test_a_late_oddity_is_read_as_ever(both_ways, row, is_quick):
    assert both_ways("\n".join([*LINES[:-500], row, *LINES[-500:]])) == is_quick


@pytest.mark.parametrize("row", ["5,1.5,Total,,", "Exported by the ward", "\x1a"])
def test_a_closing_row_is_read_as_ever(both_ways, row):
    assert not both_ways("\n".join([*LINES, row]))


def test_cells_of_several_lines_across_blocks(both_ways):
    both_ways("\n".join([*LINES, *['5,1.5,"a\n6,1.5,b,2020-01-01,True\nc",2020-01-01,True'] * 4000]))


def test_a_late_byte_of_another_encoding(both_ways):
    plain = "\n".join(LINES).replace("ë", "e")
    assert not both_ways(f"{plain}\n5,1.5,Zoë,2020-01-01,True".encode("cp1252"))


def test_one_columns_decimal_point_settles_anothers(both_ways):
    assert both_ways("\n".join(["a;b", *(f"{k % 9 + 1}.{k % 900 + 100};0.{k}5" for k in range(2 * N))]))


def test_a_type_finds_the_copy_of_a_repeated_name(both_ways):
    assert both_ways("\n".join(["a,a", *(f"{k},{k % 7}.50" for k in range(2 * N))]), types={"a.1": "text"})
