import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unspur._data.ranks import quantile_bins
from unspur._learners.folds import encode_groups, join_duplicates, make_folds
from unspur._learners.sampling import resample, thin


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=2).filter(
        lambda rows: len({g for _, g in rows}) > 1
    )
)
def test_folds_hold_each_row_out_once_and_keep_groups_whole(rows):
    cells, groups = np.array(rows).T
    folds = make_folds(cells, groups, 5, np.random.default_rng(0))
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(len(rows)))
    for train, held_out in folds:
        assert len(train) and len(held_out)
        assert not set(groups[train]) & set(groups[held_out])


def test_a_rare_cell_is_spread_evenly():
    cells = np.repeat([0, 1], [990, 10])
    folds = make_folds(cells, np.arange(1000), 5, np.random.default_rng(0))
    assert [cells[held_out].sum() for _, held_out in folds] == [2] * 5


def test_rows_without_a_group_stand_alone():
    assert encode_groups(["a", None, "a", None], 4).tolist() == [0, 1, 0, 2]


def test_chance_repeats_of_coarse_features_are_not_duplicates():
    rng = np.random.default_rng(0)
    hashes, rows = rng.integers(100, size=2000), np.arange(2000)
    assert join_duplicates(rows, hashes, rng.integers(2, size=2000))[1] == 0
    joined, n_copies = join_duplicates(rows, hashes, hashes % 2)
    assert (len(set(joined)), n_copies) == (100, 1900)


@given(st.lists(st.integers(0, 6) | st.floats(-1e6, 1e6), min_size=1), st.integers(1, 6))
def test_quantile_bins_are_ordered_and_never_empty(values, n_bins):
    values = np.sort(np.array(values, dtype=float))
    codes, names = quantile_bins(values, n_bins)
    assert np.unique(codes).tolist() == list(range(len(names)))
    assert (np.diff(codes) >= 0).all()
    assert (np.diff(codes)[np.diff(values) == 0] == 0).all()
    assert (len(names) > 1) == (n_bins > 1 and np.ptp(values) > 0)


def test_thinning_and_resampling_keep_the_weighted_shares():
    cells = np.repeat([0, 1, 2], [1800, 150, 50])
    weights, rng = 1 / np.bincount(cells)[cells], np.random.default_rng(0)
    kept, new_weights = thin(weights, cells, rng)
    assert len(kept) < 400
    assert np.bincount(cells[kept], new_weights) == pytest.approx([1, 1, 1], abs=0.02)
    assert np.ptp(np.bincount(cells[resample(weights, cells, rng)])) <= 1
