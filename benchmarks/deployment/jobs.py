"""Batches at other associations, batches that should raise no alarm, and batches from new sites."""

import copy
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial, wraps
from itertools import product

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score, roc_auc_score

import unspur
from unspur._api.estimator import opened, set_result
from unspur._nurd import pipeline
from unspur._nurd.rows import Arguments
from unspur.datasets import make_gaussian_classes, make_gaussian_regression

from ..common import data, flip_tasks
from ..common.learners import make_learner
from ..common.measures import flip_scores
from ..common.runner import SEEDS, Figures, Job

ASSOCIATIONS = {"today": 0.9, "none": 0.5, "flipped": 0.1}
SIZES, BATCHES, LARGE = (100, 1000), 4, 100_000
GAUSSIANS = {
    "classes": (make_gaussian_classes, (0.5, 0, -0.9), balanced_accuracy_score),
    "values": (make_gaussian_regression, (1, 0, -1), r2_score),
}
CALM_NUISANCES, SITES, LABELS = ("SEX", "RAC1P"), ("countries", "states"), 50
TIMED = tuple(product(("default", "linear"), (10_000, 100_000)))
_TRAINING_ROWS, _ROWS_A_SITE = 20_000, 200
SHIFTED, CALM = "the association has shifted", "no shift found"


def jobs(scale: str) -> Iterator[Job]:
    seeds = SEEDS[scale][:5]  # A seed takes minutes.
    for seed, (task, learner) in product(seeds, flip_tasks.ROWS):
        for section, compute in (("flip", _flip), ("repair", _repair)):
            yield Job.of(compute, section=section, task=task, method=learner, seed=seed)
    for label, seed in product(GAUSSIANS, seeds):
        yield Job.of(_gaussians, section="gaussians", label=label, method="default", seed=seed)
    for nuisance, seed in product(CALM_NUISANCES, seeds[:3]):
        yield Job.of(_calm, section="calm", nuisance=nuisance, method="default", seed=seed)
    for sites, seed in product(SITES, seeds):
        yield Job.of(_sites, section="sites", sites=sites, method="linear", seed=seed)
    for learner, rows in TIMED:
        yield Job.of(_time, section="time", rows=rows, method=learner, seed=seeds[0])


def _averaged(job):
    """The job yields pairs of a name and a figure, and each name gets their mean."""

    @wraps(job)
    def run(section: str, **settings) -> Figures:
        figures = defaultdict(list)
        with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
            for name, figure in job(**settings):
                figures[name].append(figure)
        return {name: float(np.mean(each)) for name, each in figures.items()}

    return run


def _with_plain(model, X, y, z) -> tuple:
    """NuRD and the plain model, as `compare` gives them, without the cost of its report."""
    with opened(model, Arguments(X, y, z)) as ready:
        plan = pipeline.randomise(ready.rows, ready.settings, ready.backend)
        results = pipeline.fit_nurd(plan), pipeline.fit_baseline(plan, "plain")
    return tuple(set_result(copy.copy(model), result) for result in results)


def _estimated(name: str, result, truth: float) -> Iterator[tuple[str, float]]:
    """A batch without an estimate counts as not covered."""
    yield f"{name} covered", result.estimate is not None and result.interval[0] <= truth <= result.interval[1]
    if result.estimate is not None:
        yield f"{name} error", abs(result.estimate - truth)
        yield f"{name} width", result.interval[1] - result.interval[0]


def _chances(rows: flip_tasks.Draw, among: np.ndarray, association: float) -> np.ndarray:
    cells = 2 * rows.y_test + rows.z_test
    shares = np.where(rows.y_test == rows.z_test, association, 1 - association) / 2
    return among * shares / np.bincount(cells[among])[cells]


def _with_class_shares_by_em(batch: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """From probabilities under equal classes."""
    shares = np.full(2, 0.5)
    for _ in range(100):
        shares = (batch * shares / (batch @ shares)[:, None]).mean(axis=0)
    return (scored * shares).argmax(axis=1)


@_averaged
def _flip(task: str, method: str, seed: int):
    """Half of the held-out rows give the batches, with replacement, and the other half score the models."""
    rows, rng = flip_tasks.draw(task, seed), np.random.default_rng([seed, 2])
    X, y, learner = rows.X_test, rows.y_test, make_learner(method, seed)
    nurd, ours = _with_plain(unspur.NuRDClassifier(learner, random_state=seed), *rows[:3])
    plain = make_learner(method, seed).fit(rows.X_train, rows.y_train).predict(X)
    robust, probabilities = nurd.predict(X), ours.predict_proba(X)
    for (when, association), size, _ in product(ASSOCIATIONS.items(), SIZES, range(BATCHES)):
        is_batch, at = rng.random(len(y)) < 0.5, f"{when} {size}"
        batch = rng.choice(len(y), size, p=_chances(rows, is_batch, association))
        predictions = {
            "plain": plain,
            "NuRD": robust,
            "classes by EM": _with_class_shares_by_em(probabilities[batch], probabilities),
            "adapted": nurd.adapt(X[batch]).predict(X),
        }
        for name, predicted in predictions.items():
            yield f"{at} {name}", _chances(rows, ~is_batch, association) @ (predicted == y)
        found, truth = unspur.monitor(nurd, X[batch]), balanced_accuracy_score(y[batch], robust[batch])
        yield from _estimated(f"{at} NuRD", found, truth)
        yield f"{at} shifted", found.verdict == SHIFTED
        yield f"{at} alarm", found.verdict != CALM
        truth = balanced_accuracy_score(y[batch], probabilities[batch].argmax(axis=1))
        yield from _estimated(f"{at} plain", unspur.monitor(ours, X[batch]), truth)
        yield f"{at} confidence error", abs(probabilities[batch].max(axis=1).mean() - truth)
    batch = rng.choice(len(y), LARGE, p=_chances(rows, np.ones(len(y), bool), ASSOCIATIONS["today"]))
    yield "large alarm", unspur.monitor(nurd, X[batch]).verdict != CALM


@_averaged
def _repair(task: str, method: str, seed: int):
    rows, rng = flip_tasks.draw(task, seed), np.random.default_rng([seed, 2])
    is_kept = rng.permutation(len(rows.y_train)) % 3 == 0
    third = tuple(each[is_kept] for each in rows[:3])
    frozen = make_learner(method, seed).fit(rows.X_train[~is_kept], rows.y_train[~is_kept])
    models = {"frozen": frozen}
    for name, estimator in (("repaired", FrozenEstimator(frozen)), ("anew", make_learner(method, seed))):
        models[name] = unspur.NuRDClassifier(estimator, random_state=seed).fit(*third[:2], nuisance=third[2])
    for name, model in models.items():
        figures = flip_scores(rows.y_test, model.predict(rows.X_test), rows.z_test)
        yield from ((f"{name} {figure}", figures[figure]) for figure in ("train_like", "worst_case"))
    # Each call fits to the reference, so each seed takes one association.
    chances = _chances(rows, np.ones(len(rows.y_test), bool), list(ASSOCIATIONS.values())[seed % 3])
    batch = rng.choice(len(chances), max(SIZES), p=chances)
    truth = balanced_accuracy_score(rows.y_test[batch], frozen.predict(rows.X_test[batch]))
    found = unspur.monitor(frozen, rows.X_test[batch], third)
    yield from _estimated("frozen", found, truth)


@_averaged
def _gaussians(label: str, method: str, seed: int):
    (make, ties, score), rng = GAUSSIANS[label], np.random.default_rng(seed)
    kind = unspur.NuRDClassifier if label == "classes" else unspur.NuRDRegressor
    nurd, plain = _with_plain(kind(random_state=seed), *make(a=ties[0], random_state=rng))
    for when, a in zip(ASSOCIATIONS, ties, strict=True):
        X, y, _ = make(20_000, a=a, random_state=rng)
        there = make_learner("linear", seed, regression=label == "values").fit(
            *make(a=a, random_state=rng)[:2]
        )
        for name, model in {"plain": plain, "NuRD": nurd, "trained there": there}.items():
            yield f"{when} {name}", score(y, model.predict(X))
        for _ in range(BATCHES):
            batch = make(max(SIZES), a=a, random_state=rng)
            yield f"{when} adapted", score(y, nurd.adapt(batch.X).predict(X))
            found = unspur.monitor(plain, batch.X)
            yield from _estimated(f"{when} plain", found, score(batch.y, plain.predict(batch.X)))
            yield f"{when} shifted", found.verdict == SHIFTED


@_averaged
def _calm(nuisance: str, method: str, seed: int):
    table, rng = (
        pd.read_csv(data.data_file("acs_employment/employment_ma.csv.gz")),
        np.random.default_rng(seed),
    )
    X, y = (
        table.drop(columns=["id", "employed", "year", "prediction", "predicted_probability"]),
        table["employed"],
    )
    first = rng.permutation(np.flatnonzero(table["year"] == table["year"].min()))[:_TRAINING_ROWS]
    model = unspur.NuRDClassifier(nuisance=nuisance, random_state=seed).fit(X.iloc[first], y.iloc[first])
    for year in np.unique(table["year"])[1:]:
        rows = rng.permutation(np.flatnonzero(table["year"] == year))
        for name, batch in [("year", rows), *(("1000", some) for some in rows[:10_000].reshape(10, -1))]:
            found = unspur.monitor(model, X.iloc[batch])
            yield f"{name} alarm", found.verdict != CALM
            yield from _estimated(
                name, found, balanced_accuracy_score(y.iloc[batch], model.predict(X.iloc[batch]))
            )


@_averaged
def _sites(sites: str, method: str, seed: int):
    """A third of the sites are new. Half of each one's rows are the batch, and the others score the models."""
    (X, y, site, _), rng = (
        data.stroke() if sites == "countries" else data.income(),
        np.random.default_rng(seed),
    )
    names = rng.permutation(np.unique(site))
    new = names[: len(names) // 3]
    known = rng.permutation(np.flatnonzero(~np.isin(site, new)))[:_TRAINING_ROWS]
    model = unspur.NuRDClassifier(method, random_state=seed).fit(
        X.iloc[known], y[known], nuisance=site[known]
    )
    for name in new:
        rows = rng.permutation(np.flatnonzero(site == name))[: 2 * max(SIZES)]
        if len(rows) < _ROWS_A_SITE:
            continue
        batch, scored = np.array_split(rows, 2)
        labels = np.where(np.arange(len(batch)) < LABELS, y[batch], np.nan)
        models = {
            "NuRD": model,
            "adapted": model.adapt(X.iloc[batch]),
            "labelled": model.adapt(X.iloc[batch], labels),
        }
        for own, each in models.items():
            probabilities = each.predict_proba(X.iloc[scored])[:, 1]
            yield f"{own} log loss", log_loss(y[scored], probabilities)
            yield f"{own} AUC", roc_auc_score(y[scored], probabilities)
        yield "unfamiliar", unspur.monitor(model, X.iloc[batch]).estimate is None


@_averaged
def _time(rows: int, method: str, seed: int):
    (X, y, z, _), rng = data.adult(), np.random.default_rng(seed)
    train = rng.permutation(len(y))[:10_000]
    model = unspur.NuRDClassifier(None if method == "default" else method, random_state=seed)
    model.fit(X.iloc[train], y[train], nuisance=z[train])
    batch = X.iloc[rng.integers(len(y), size=rows)]
    works = {"predict": model.predict, "monitor": partial(unspur.monitor, model), "adapt": model.adapt}
    for name, work in works.items():
        seconds = []
        for _ in range(6):
            start = time.process_time()
            work(batch)
            seconds.append(time.process_time() - start)
        yield name, np.median(seconds[1:])
        yield f"first {name}", seconds[0]
