"""A fit on a cluster against the default fit on one machine, once a numeric nuisance's association is reversed."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from unspur import NuRDClassifier, NuRDRegressor
from unspur._cluster import backend, hold_out

dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")

FEATURES = ["marker", "ward", "grey"]


def draw(n_rows, n_classes, needs_trees, association, seed):
    """`grey` shows only the nuisance, `age`. If it `needs_trees`, the ward sets the marker's sign."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows)
    age, marker = association * y + rng.normal(size=n_rows), y + rng.normal(size=n_rows)
    ward = rng.choice([-1, 1], n_rows)
    if needs_trees:
        marker = ward * (marker - y.mean())
    elif n_classes:
        ward = pd.Categorical(np.where(rng.random(n_rows) < 0.6, y, rng.permutation(y)).astype(str))
    grey = age + rng.normal(0, 0.3, n_rows)
    return pd.DataFrame({"marker": marker, "ward": ward, "grey": grey, "age": age, "y": y})


def fit(table, n_classes, seed):
    model = (NuRDClassifier if n_classes else NuRDRegressor)(random_state=seed)
    return model.fit(table[FEATURES], table["y"], nuisance=table["age"])


def reversed_scores(n_rows, n_classes, needs_trees, seed):
    """Accuracy or R² in points: of the cluster's fit, then of the local one."""
    frame, new = draw(n_rows, n_classes, needs_trees, 1, seed), draw(50_000, n_classes, needs_trees, -1, 99)
    models = [fit(table, n_classes, seed) for table in (dd.from_pandas(frame, npartitions=4), frame)]
    errors = np.array([model.predict(new[FEATURES]) - new["y"] for model in models])
    return 100 * (
        np.mean(errors == 0, axis=1) if n_classes else 1 - np.mean(errors**2, axis=1) / new["y"].var()
    )


@pytest.mark.slow
def test_three_classes_do_as_well_as_on_one_machine(client):
    """Trees alone lose several points where a class has no rows, at the far end of the nuisance."""
    on_cluster, local = reversed_scores(9000, 3, False, seed=0)
    assert on_cluster > local - 1


@pytest.mark.slow
def test_the_linear_models_worker_gets_no_more_rows_than_a_sample(client, monkeypatch):
    monkeypatch.setattr(hold_out, "MOST_ROWS", 1000)
    sizes, distribute = [], backend.distribute

    def measuring(job, partitions, sampler, workers):
        shares = distribute(job, partitions, sampler, workers)
        if sampler.view == "linear":
            sizes.extend(len(share.result().target) for share in shares)
        return shares

    monkeypatch.setattr(backend, "distribute", measuring)
    fit(dd.from_pandas(draw(10_000, 2, False, 1, 0), npartitions=2), 2, 0)
    assert len(sizes) >= 2 and all(700 < size < 1100 for size in sizes)


@pytest.mark.skipif("UNSPUR_FIGURES" not in os.environ, reason="takes minutes: set UNSPUR_FIGURES=1")
@pytest.mark.filterwarnings("ignore:Sending large graph")
@pytest.mark.parametrize("n_rows", [9000, 250_000])
@pytest.mark.parametrize(
    ("name", "n_classes", "needs_trees"),
    [
        ("2 classes", 2, False),
        ("3 classes", 3, False),
        ("A number", None, False),
        ("2 classes, through an interaction", 2, True),
        ("3 classes, through an interaction", 3, True),
    ],
)
def test_the_manuals_figures(client, n_rows, name, n_classes, needs_trees):
    scores = np.mean([reversed_scores(n_rows, n_classes, needs_trees, seed) for seed in range(3)], axis=0)
    print(f"\n{name}, {n_rows:,} rows: {scores[0]:.1f} on a cluster, {scores[1]:.1f} locally")
    page = (Path(__file__).parents[2] / "benchmarks" / "figures" / "cluster.md").read_text(encoding="utf-8")
    (line,) = [line for line in page.splitlines() if line.startswith(f"| {name} |")]
    stated = [float(cell) for cell in line.split("|")[2:-1]]
    assert scores == pytest.approx(stated[:2] if n_rows == 9000 else stated[2:], abs=0.5)
