"""The quick ways to bin and to test a wide table's features, against the plain ones."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from unspur import audit
from unspur._data.label import Label
from unspur._questions.audit.leakage import ranks_within


@given(st.integers(0, 10_000), st.integers(1, 1500), st.sampled_from([1, 3, 12, 10_000]))
def test_bins_from_sorted_edges_are_those_of_mean_ranks(seed, n_rows, n_values):
    rng = np.random.default_rng(seed)
    strata, values = 2 * rng.integers(2, size=n_rows), rng.integers(n_values, size=(n_rows, 3)).astype(float)
    sizes = np.bincount(strata)[strata, None]
    ranks = pd.DataFrame(values).groupby(strata).rank().to_numpy() - 0.5
    expected = (ranks / sizes * np.sqrt(sizes / 8).astype(int).clip(2, 8)).astype(int)
    np.testing.assert_array_equal(ranks_within(strata, values, Label(strata, np.arange(3))), expected)


def test_a_features_gaps_do_not_make_its_values_a_carrier():
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=(2, 600))
    test = np.where(rng.random(600) < 0.2 + 0.5 * site, np.nan, y)[:, None]
    for X, expected in [(test, ["missingness"]), (sparse.csr_matrix((600, 3)), [])]:
        carriers = audit(y, y, nuisance=site, X=X).to_dict()["leakage"]["carriers"]
        assert [each["through"] for each in carriers] == expected
