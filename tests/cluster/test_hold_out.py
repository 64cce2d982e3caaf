"""The split and what is extended from the sample, partition by partition and with no cluster."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unspur import UnspurError
from unspur._cluster import hold_out
from unspur._cluster.hold_out import Census
from unspur._cluster.shares import Extrapolator, LabelAndNuisance
from unspur._cluster.table import Layout
from unspur._data.task import task_with


def sides_of(frame, n_partitions=5, groups=()):
    """The sample and the training rows. The index of `frame` becomes the column `row`."""
    layout = Layout(["x"], {"y": {"y": "y"}}, ["x"], ["z"], list(groups), has_classes=True)
    frame = frame.assign(z=0, row=frame.index)
    parts = list(enumerate(frame.iloc[at] for at in np.array_split(np.arange(len(frame)), n_partitions)))
    census = Census.total(*(Census.of(part, number, layout, 0) for number, part in parts))
    split, _ = hold_out.choose_split(census, layout, 0)
    sample = split.stack(*(split.sample(part, number) for number, part in parts))
    return sample, pd.concat([split.rows_of(part, number, held_out=False)[0] for number, part in parts])


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=20_000), "y": rng.integers(2, size=20_000)})


def test_a_fifth_is_held_out_however_the_rows_lie(frame):
    sample, training = sides_of(frame)
    assert 3950 < len(sample) <= 4000
    assert sorted([*sample["row"], *training["row"]]) == list(frame.index)
    assert sample.equals(sides_of(frame.sort_values("y"), 2)[0])


def test_copies_and_groups_stay_on_one_side(frame):
    sample, training = sides_of(pd.concat([frame, frame[:5000]], ignore_index=True))
    assert sample["x"].duplicated().any() and not sample["x"].isin(training["x"]).any()
    sample, training = sides_of(frame.assign(patient=frame.index % 300), groups=["patient"])
    assert len(sample) > 3000 and not sample["patient"].isin(training["patient"]).any()


@pytest.mark.parametrize("n_values", [4, 500])
def test_coarse_features_are_not_taken_for_copies(frame, n_values):
    sample, training = sides_of(frame.assign(x=frame.index % n_values))
    assert len(sample) > 3900 and training["x"].nunique() == n_values


def test_a_rare_class_gets_its_fifth_of_a_small_sample(frame, monkeypatch):
    monkeypatch.setattr(hold_out, "MOST_ROWS", 1000)
    sample, _ = sides_of(frame.assign(y=frame.index < 200))
    assert len(sample) <= 1000 and sample["y"].sum() > 28  # An even draw would give it 10.


def test_few_groups_and_few_rows_are_refused(frame):
    with pytest.raises(UnspurError, match="Too few groups"):
        sides_of(frame.assign(patient=frame.index % 6), groups=["patient"])
    with pytest.raises(UnspurError, match="has 300 rows, too few"):
        sides_of(frame[:300])


@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=8))
def test_sampling_rates_fill_the_sample_and_spare_rare_classes(class_rows):
    class_rows = np.array(class_rows)
    drawn = class_rows * hold_out.sampling_rates(class_rows, 10_000, 500)
    assert drawn.sum() == pytest.approx(min(10_000, class_rows.sum()))
    assert (drawn >= np.minimum(class_rows, 500) - 1e-6).all() and (drawn <= class_rows).all()


def test_values_of_known_cells_are_exact_and_others_stay_in_range():
    rng = np.random.default_rng(0)
    site, label, table = rng.integers(40, size=3000), rng.integers(2, size=3000), rng.normal(size=(40, 2))
    inputs = LabelAndNuisance(pd.DataFrame({"site": [f"site {k}" for k in site]}), label, task_with(2))
    extension = Extrapolator.fit(inputs, table[site, label], task_with(None), has_levels=True, seed=0)
    new = LabelAndNuisance(
        pd.DataFrame({"site": pd.Categorical(["site 7", "site 7", "unseen"])}),
        np.array([0, 1, 1]),
        task_with(2),
    )
    values = extension(new)
    assert values[:2].tolist() == table[7].tolist() and table.min() <= values[2] <= table.max()


@pytest.mark.parametrize(
    ("function", "n_classes", "error"),
    [
        (lambda z, y: np.logaddexp(0, (1 - 2 * y) * z), None, 0.03),
        (lambda z, y: (np.abs(z) > 1).astype(int), 2, 0.02),
        (lambda z, y: np.column_stack([z - y, 2 * z]), None, 0.02),
    ],
    ids=["weights", "classes", "directions"],
)
def test_a_function_of_a_numeric_nuisance_carries_over_to_new_rows(function, n_classes, error):
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=6000), rng.integers(2, size=6000)
    inputs, values = LabelAndNuisance(pd.DataFrame({"z": z}), y, task_with(2)), function(z, y)
    extension = Extrapolator.fit(
        inputs.take(np.arange(4000)), values[:4000], task_with(n_classes), has_levels=False, seed=0
    )
    assert np.abs(extension(inputs.take(np.arange(4000, 6000))) - values[4000:]).mean() < error
