"""Leakage, and the features that carry it."""

import numpy as np
import pytest
from scipy import sparse

from unspur import audit


@pytest.mark.parametrize("leak", [0, 0.3])
def test_what_only_follows_a_numeric_label_is_no_leak(leak):
    rng = np.random.default_rng(0)
    y, own = rng.normal(size=(2, 400))
    site = np.where(y + 0.5 * own > 0, "north", "south")
    X = y[:, None] + 0.2 * rng.normal(size=(400, 3))
    X[:, 0] += leak * (site == "north")
    X[rng.random(400) < 0.2, 1] = np.nan
    leakage = audit(y, X[:, 0], nuisance=site, X=X).to_dict()["leakage"]
    assert leakage["is_found"] == bool(leak)
    assert [each["feature"] for each in leakage["carriers"]] == ["column 0"] * bool(leak)


def test_a_features_gaps_do_not_make_its_values_a_carrier():
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=(2, 600))
    test = np.where(rng.random(600) < 0.2 + 0.5 * site, np.nan, y)[:, None]
    for X, expected in [(test, ["missingness"]), (sparse.csr_matrix((600, 3)), [])]:
        carriers = audit(y, y, nuisance=site, X=X).to_dict()["leakage"]["carriers"]
        assert [each["through"] for each in carriers] == expected


def test_leakage_is_found_among_more_columns_than_the_permutations_could_correct_for():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=2000), rng.normal(size=(2000, 60))
    leaking, sound = (
        audit(y, 1 * (2 * y - 1 + each > 0), nuisance=z).to_dict()["leakage"]
        for each in (z[:, 0], rng.normal(size=2000))
    )
    assert leaking["is_found"] and leaking["p_value"] == 0.001
    assert not sound["is_found"]
