import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unspur import UnspurError
from unspur.datasets import flip_split


def with_cells(counts):
    counts = np.asarray(counts)
    return np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])


def cells(y, z, rows):
    return pd.crosstab(y[rows], z[rows]).to_numpy()


def test_counts_are_the_largest_that_the_scarcest_cell_allows():
    y, z = with_cells([[900, 2000], [500, 3000]])
    split = flip_split(y, z, random_state=0)
    assert cells(y, z, split.test).tolist() == [[270, 600], [150, 900]]
    assert cells(y, z, split.train).tolist() == [[630, 70], [70, 630]]
    assert cells(y, z, split.train_like).tolist() == [[270, 30], [30, 270]]
    assert cells(y, z, split.flipped).tolist() == [[17, 149], [149, 17]]


@given(
    shape=st.tuples(st.integers(2, 4), st.integers(2, 5)),
    association=st.floats(0.5, 0.9),
    max_train=st.none() | st.integers(400, 900),
    grouped=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_promises_hold_for_any_shape(shape, association, max_train, grouped, seed):
    rng = np.random.default_rng(seed)
    y, z = with_cells(rng.integers(150, 400, size=shape))
    groups = rng.integers(len(y) // 3, size=len(y)) if grouped else np.arange(len(y))
    split = flip_split(y, z, groups=groups, association=association, max_train=max_train, random_state=seed)

    assert not set(groups[split.train]) & set(groups[split.test])
    assert set(split.train_like) | set(split.flipped) <= set(split.test)
    assert all(len(set(rows)) == len(rows) for rows in split)
    assert len(split.train) <= (max_train or len(y))
    assert len(split.test) / len(y) == pytest.approx(0.3, abs=0.02)
    for rows in (split.train, split.train_like, split.flipped):
        assert len(set(np.bincount(y[rows]))) == 1
    pairs = min(shape)
    paired = y * pairs // shape[0] == z * pairs // shape[1]
    assert paired[split.train].mean() == pytest.approx(association, abs=0.02)


def test_a_seed_holds_out_the_same_rows_at_any_association():
    y, z = with_cells([[200, 200], [200, 200]])
    first, second = flip_split(y, z, random_state=1), flip_split(y, z, association=0.5, random_state=1)
    assert np.array_equal(first.test, second.test)
    assert set(first.test) != set(flip_split(y, z, random_state=2).test)


@pytest.mark.parametrize("continuous_label", [True, False])
def test_continuous_columns_flip_their_correlation(continuous_label):
    y, z = np.random.default_rng(0).normal(size=(2, 5000))
    y = y if continuous_label else (y > 0).astype(int)
    split = flip_split(y, z, random_state=0)
    assert np.corrcoef(y[split.train], z[split.train])[0, 1] > 0.4
    assert np.corrcoef(y[split.flipped], z[split.flipped])[0, 1] < -0.4


def test_pandas_input_gives_positions_and_a_categorical_sets_the_pairing():
    y, z = with_cells([[200, 200], [200, 200]])
    frame = pd.DataFrame({"y": y, "site": pd.Categorical(np.take(["a", "b"], z), ["b", "a", "unused"])})
    frame.index = frame.index[::-1] + 1000
    train = flip_split(frame["y"], frame[["site"]], random_state=0).train
    assert np.mean(y[train] != z[train]) == pytest.approx(0.9, abs=0.01)


Y, Z = with_cells([[50, 50], [50, 50]])


@pytest.mark.parametrize(
    ("y", "z", "options", "message"),
    [
        (*with_cells([[50, 0], [50, 50]]), {}, "No row has label=0 with nuisance=1"),
        (*with_cells([[50, 1], [50, 50]]), {}, "No held-out row has label=0 with nuisance=1"),
        (Y, Z, {"groups": Z}, "No held-out row"),
        (Y, Z, {"max_train": 4}, "No training row"),
        (Y, Z[1:], {}, "199 rows and the label 200"),
        (Y, np.where(Z, np.nan, 1), {}, "missing or infinite in 100"),
        (Y, np.zeros(200), {}, "nothing to flip"),
        (Y, np.arange(200).astype(str), {}, "more cells"),
        (Y, np.column_stack([Z, Z]), {}, r"shape \(200, 2\)"),
        (Y, Z, {"association": 1}, "association=1"),
        (Y, Z, {"test_size": 30}, "test_size=30"),
        ([], [], {}, "nothing to flip"),
    ],
)
def test_bad_input_is_explained(y, z, options, message):
    with pytest.raises(UnspurError, match=message):
        flip_split(y, z, random_state=0, **options)
