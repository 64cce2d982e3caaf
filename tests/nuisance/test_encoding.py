import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from unspur._nuisance.encoding import read_nuisance

CODES = np.arange(200) % 4


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (CODES, ("0", "1", "2", "3")),
        (CODES.astype(float), ("0", "1", "2", "3")),
        ([1, 1.0, "1", "a"] * 50, ("1", "a")),
        (CODES > 1, ("False", "True")),
        (["a", None, "b", np.nan] * 50, ("a", "b", "(missing)")),
        (pd.array([1, None, 2, 2] * 50, dtype="Int64"), ("1", "2", "(missing)")),
        (pd.Categorical(["b", "a"] * 100, categories=["z", "b", "a"]), ("b", "a")),
        (sparse.csr_array((CODES > 1)[:, None].astype(int)), ("0", "1")),
        (["a"] * 194 + list("bbccdd"), ("a", "(rare)")),
        (np.arange(200) % 60, None),
        (CODES / 3, None),
        (pd.date_range("2020", periods=200, tz="UTC"), None),
    ],
)
def test_how_a_column_is_taken(values, levels):
    (column,) = read_nuisance(values, 200).columns
    assert column.levels == levels


def test_distinct_whole_numbers_can_be_declared_a_quantity():
    assert read_nuisance(np.arange(200), 200, categorical=False).kinds == {"nuisance": "number"}
