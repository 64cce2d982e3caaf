import io

import numpy as np
import pandas as pd
import pytest

from unspur import UnspurWarning, read_table
from unspur._data.numbers import warn_of_sentinels

SCORES = [85, 100, 103, 120, np.nan]


@pytest.mark.parametrize(
    ("values", "found"),
    [
        *(([*SCORES, mark], [str(mark)]) for mark in (-9999, -999, -99, 999, 9999, 99999, -999.9)),
        ([*SCORES, -9999, 9999], ["-9999", "9999"]),
        ([0, 40_000, 90_000, -999], ["-999"]),
        ([-20.5, 31.0, -9999], ["-9999"]),
        ([0, 4000, 41_310, 99_999], []),  # a cap
        ([-800, 500, -999], []),
        ([1, 5, 99], []),
        ([0, 999], []),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "Float64"])
def test_only_nines_that_stand_apart_are_noted(recwarn, values, found, dtype):
    warn_of_sentinels(pd.Series(values, name="score", dtype=dtype))
    assert [str(note.message).split()[0] for note in recwarn] == found


def test_the_reader_names_the_columns_and_the_option(recwarn):
    text = "a,b,c\n100,-9999,1\n-9999,5,2\n104,7,3\n"
    read_table(io.StringIO(text), missing=["-9999"])
    assert not recwarn
    with pytest.warns(UnspurWarning, match=r"of 'a', 'b',.*--missing -9999"):
        read_table(io.StringIO(text))
