import numpy as np
import pandas as pd
import pytest

from unspur._data.ids import IN_THE_SHELL, find_ids

RNG = np.random.default_rng(0)


def distinct(span, count):
    return RNG.choice(span, count, replace=False)


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("instant", np.arange(1, 25), True),
        ("shuffled", 1000 + distinct(500, 500), True),
        ("sampled", distinct(17_000, 1000), True),
        ("with a gap", np.append(np.arange(100), np.nan), True),
        ("in each file", np.append(np.arange(1, 50), np.arange(1, 30)), True),
        ("encounter_id", distinct(10**8, 100), True),
        ("PatientID", distinct(10**8, 100), True),
        ("Case No.", distinct(10**8, 100), True),
        ("salary", distinct(10**5, 500), False),
        ("sorted price", np.sort(distinct(10**6, 500)), False),
        ("paid", distinct(10**5, 100), False),
        ("reynolds_number", distinct(10**5, 100), False),
        ("rank", 1.0 + distinct(500, 500), False),
        ("visit_id", pd.array(np.arange(500), "Float64"), False),
        ("unbounded", np.append(np.arange(300), np.inf), False),
        ("year", np.arange(1950, 2025), False),
        ("hour", np.arange(240) % 24, False),
        ("dose", np.arange(300) / 2, False),
        ("id", np.arange(10), False),
    ],
)
def test_what_numbers_the_rows(name, values, is_id):
    assert find_ids(pd.DataFrame({name: values}), [name], IN_THE_SHELL, n_files=2) == [name] * is_id
