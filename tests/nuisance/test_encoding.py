import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from unspur._data.label import read_label
from unspur._nuisance.encoding import read_nuisance

CODES = np.arange(200) % 4
LABEL = read_label(np.arange(200) < 100)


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
        (pd.date_range("2020", periods=8, tz="UTC").repeat(25), None),
    ],
)
def test_how_a_column_is_taken(values, levels):
    (column,) = read_nuisance(values, LABEL).columns
    assert column.levels == levels


def test_distinct_whole_numbers_can_be_declared_a_quantity():
    assert read_nuisance(np.arange(200), LABEL, categorical=False).kinds == {"nuisance": "number"}


def test_many_whole_numbers_are_codes_only_if_their_order_means_nothing():
    rng = np.random.default_rng(0)
    age = rng.integers(100, size=3000)
    label = read_label(rng.random(3000) < age / 100)
    frame = pd.DataFrame({"age": age, "site": rng.permutation(100)[age], "noise": rng.permutation(age)})
    assert read_nuisance(frame, label).kinds == {"age": "number", "site": "category", "noise": "number"}


@pytest.mark.parametrize("threshold", [19, 20])
def test_a_number_at_which_the_label_takes_one_step_is_no_code(threshold):
    rng = np.random.default_rng(0)
    age = rng.integers(40, size=5000)
    label = read_label(rng.random(5000) < np.where(age < threshold, 0.02, 0.98))
    assert read_nuisance(pd.DataFrame({"age": age}), label).kinds == {"age": "number"}
