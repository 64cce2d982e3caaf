"""Sets and intervals at a nominal 90%, scored on new rows at three associations."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.model_selection import train_test_split

from unspur import NuRDClassifier, NuRDRegressor
from unspur.datasets import make_gaussian_regression

from ..common import flip_tasks
from ..common.learners import make_learner
from ..common.runner import SEEDS, Figures, Job

COVERAGE = 0.9
TASKS = flip_tasks.ROWS
SITES, _ROWS_AT_SITES = (8, 40, 200), 4000
METHODS = ("split", "split by class", "plain", "NuRD")
# The share of rows whose nuisance equals the label, and the Gaussian regression's slope.
SHIFTS = {"today": (0.9, 1.0), "independent": (0.5, 0.0), "flipped": (0.1, -1.0)}


def jobs(scale: str) -> Iterator[Job]:
    for seed in SEEDS[scale]:
        for (task, learner), method in product(TASKS, METHODS):
            yield Job.of(_sets, section=task, learner=learner, method=method, seed=seed)
        for method in ("split", "plain", "NuRD"):
            yield Job.of(_intervals, section="regression", learner="linear", method=method, seed=seed)
        for n_sites, method in product(SITES, ("plain", "NuRD")):
            yield Job.of(_sites, section="sites", n_sites=n_sites, method=method, seed=seed)


def _sets(section: str, learner: str, method: str, seed: int) -> Figures:
    rows, base = flip_tasks.draw(section, seed), make_learner(learner, seed)
    if method.startswith("split"):
        sets = _split_sets(base, rows, method == "split by class", seed)
    else:
        model = NuRDClassifier(base, method=method, random_state=seed)
        sets = model.fit(rows.X_train, rows.y_train, nuisance=rows.z_train).predict_set(rows.X_test, COVERAGE)
    y, z, figures = rows.y_test.astype(int), rows.z_test.astype(int), {}
    for shift, (association, _) in SHIFTS.items():
        weights = np.where(y == z, association, 1 - association) / np.bincount(2 * y + z)[2 * y + z]
        figures[f"covered_{shift}"] = np.average(sets[np.arange(len(y)), y], weights=weights)
        figures[f"decided_{shift}"] = np.average(sets.sum(axis=1) == 1, weights=weights)
    return figures


def _intervals(section: str, learner: str, method: str, seed: int) -> Figures:
    rng, base = np.random.default_rng(seed), make_learner(learner, seed, regression=True)
    X, y, z = make_gaussian_regression(random_state=rng)
    if method == "split":
        predict = _split_intervals(base, X, y, seed)
    else:
        predict = NuRDRegressor(base, method=method, random_state=seed).fit(X, y, nuisance=z).predict_interval
    figures = {}
    for shift, (_, slope) in SHIFTS.items():
        test = make_gaussian_regression(a=slope, random_state=rng)
        lower, upper = predict(test.X).T
        figures[f"covered_{shift}"] = np.mean((lower <= test.y) & (test.y <= upper))
    return figures | {"width": np.mean(upper - lower)}


def _sites(section: str, n_sites: int, method: str, seed: int) -> Figures:
    """Equally large sites, whose scanners read higher where the label is commoner."""
    rng = np.random.default_rng(seed)
    offsets = rng.normal(size=n_sites)
    rates = expit(1.5 * offsets)

    def features(y: np.ndarray, site: np.ndarray) -> np.ndarray:
        return rng.normal(np.column_stack([2 * y, 2 * offsets[site]]))

    site = rng.integers(n_sites, size=_ROWS_AT_SITES)
    y = 1 * (rng.random(len(site)) < rates[site])
    model = NuRDClassifier("linear", method=method, categorical_nuisance=True, random_state=seed)
    model.fit(features(y, site), y, nuisance=site)

    shape = (2, n_sites, 2000)
    y, site, _ = np.indices(shape).reshape(3, -1)
    sets = model.predict_set(features(y, site), COVERAGE)
    covered, decided = (
        each.reshape(shape).mean(axis=2) for each in (sets[np.arange(len(y)), y], sets.sum(axis=1) == 1)
    )
    today = np.stack([1 - rates, rates])
    # Each class moves to its worst sites, and none of them takes more than five times its share.
    worst = np.diff(np.minimum(np.arange(n_sites + 1) * 5 / n_sites, 1))
    return {
        "covered_today": np.average(covered, weights=today),
        "covered_worst": np.mean(np.sort(covered, axis=1) @ worst),
        "decided_today": np.average(decided, weights=today),
    }


def _split_sets(model: Any, rows: flip_tasks.Draw, by_class: bool, seed: int) -> np.ndarray:
    """Split conformal sets, with one minus the probability as the score, calibrated on a third of the rows."""
    X, X_held, y, y_held = train_test_split(
        rows.X_train, rows.y_train.astype(int), test_size=1 / 3, random_state=seed
    )
    scores = 1 - model.fit(X, y).predict_proba(X_held)[np.arange(len(y_held)), y_held]
    cutoffs = [_quantile(scores[y_held == code] if by_class else scores) for code in (0, 1)]
    return 1 - model.predict_proba(rows.X_test) <= cutoffs


def _split_intervals(
    model: Any, X: np.ndarray, y: np.ndarray, seed: int
) -> Callable[[np.ndarray], np.ndarray]:
    X, X_held, y, y_held = train_test_split(X, y, test_size=1 / 3, random_state=seed)
    radius = _quantile(np.abs(model.fit(X, y).predict(X_held) - y_held))
    return lambda rows: model.predict(rows)[:, None] + [-radius, radius]


def _quantile(scores: np.ndarray) -> float:
    return np.sort(scores)[int(np.ceil(COVERAGE * (len(scores) + 1))) - 1]
