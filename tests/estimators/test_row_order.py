"""A model file does not tell where a row stood in the training data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import unspur
from unspur import NuRDClassifier, NuRDRegressor
from unspur._estimators.row_order import without_row_order

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
N = 800


def visits(drift=0.0):
    rng = np.random.default_rng(0)
    ill = rng.random(N) < 0.5
    north = ill == (rng.random(N) < 0.8)
    marker = 1.5 * ill + rng.normal(size=N) + drift * np.repeat(rng.normal(size=20), N // 20)
    return pd.DataFrame({"marker": marker, "scan": 3 * north + rng.normal(size=N)}), ill, north


def columns_in(path):
    """Every array of the file that has a value for each row."""
    return [each.astype(float).ravel() for each in load_file(path).values() if each.size == N and each.std()]


@pytest.mark.parametrize("kind", ["classes", "values", "groups", "dates", "drift", "adapted"])
def test_no_array_follows_the_rows_or_sorts_them_back(kind, tmp_path):
    X, ill, north = visits(drift=1.0 * (kind in ("drift", "dates")))
    y = ill + X["marker"] / 4 if kind == "values" else ill
    nuisance = pd.Series(pd.date_range("2024-01-01", periods=N, freq="min")) if kind == "dates" else north
    model = (NuRDRegressor if kind == "values" else NuRDClassifier)("linear", strength=1, random_state=0)
    model.fit(X, y, nuisance=nuisance, groups=np.arange(N) // 2 if kind == "groups" else None)
    model = model.adapt(X.assign(scan=3 - X["scan"])) if kind == "adapted" else model
    model.save(tmp_path / "model")

    columns = columns_in(tmp_path / "model")
    assert any(np.array_equal(np.sort(column), np.sort(y)) for column in columns)
    for order in (np.arange(N), *(np.argsort(column, kind="stable") for column in columns)):
        assert max(abs(np.corrcoef(column[order], y)[0, 1]) for column in columns) < 0.2

    loaded = unspur.load(tmp_path / "model")
    assert loaded.audit_.to_dict() == model.audit_.to_dict()
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    if kind in ("drift", "dates"):
        assert loaded.audit_.to_dict()["data"]["design_effect"] > 2  # 1 for independent rows


def test_the_file_is_the_same_for_any_order_of_the_held_out_rows():
    """So no seed can lead back to the order."""
    X, ill, north = visits()
    fit = NuRDClassifier("linear", random_state=0).fit(X, ill, nuisance=north).result_.fit
    rows, order = fit.held_out, np.random.default_rng(1).permutation(N)
    moved = replace(
        rows,
        label=rows.label.take(order),
        scores=rows.scores[order],
        bins=replace(rows.bins, codes=rows.bins.codes[order]),
    )
    one, other = (without_row_order(replace(fit, held_out=each)).held_out for each in (rows, moved))
    np.testing.assert_array_equal(one.scores, other.scores)
