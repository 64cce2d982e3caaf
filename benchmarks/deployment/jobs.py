"""Batches at other associations and prevalences, batches that should raise no alarm, and batches from new sites."""

import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial, wraps
from itertools import chain, product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import (
    accuracy_score,
    average_precision_score,
    balanced_accuracy_score,
    log_loss,
    r2_score,
    roc_auc_score,
)

import unspur
from unspur.datasets import make_gaussian_classes, make_gaussian_regression

from ..common import data, flip_tasks
from ..common.learners import make_learner, table_encoder
from ..common.measures import flip_scores
from ..common.runner import SEEDS, Figures, Job
from . import change

ASSOCIATIONS = {"today": 0.9, "none": 0.5, "flipped": 0.1}
SIZES, BATCHES, LARGE = (100, 1000), 4, 100_000
GAUSSIANS = {
    "classes": (make_gaussian_classes, (0.5, 0, -0.9), balanced_accuracy_score),
    "values": (make_gaussian_regression, (1, 0, -1), r2_score),
}
CALM_NUISANCES, SITES, LABELS = ("SEX", "RAC1P"), ("countries", "states"), 50
METHODS = ("plain", "reweighted", "NuRD")
NETWORK_TASKS = ("adult", "bank", "wine")
# The positive class's share in training and in the batches.
PREVALENCES = {"rises": (0.04, 0.2), "falls": (0.25, 0.05)}
PREVALENCE_TASKS, PREVALENCE_LEARNERS = ("adult", "stroke"), ("linear", "trees", "network")
PREVALENCE_SCORES = {
    "accuracy": lambda y, model, X: accuracy_score(y, model.predict(X)),
    "balanced_accuracy": lambda y, model, X: balanced_accuracy_score(y, model.predict(X)),
    "average_precision": lambda y, model, X: average_precision_score(y, model.predict_proba(X)[:, 1]),
}
# For batches that have the nuisance. Each case has tasks, as pairs of a name and a learner.
COLUMN_CASES = {
    "the flip tasks": flip_tasks.ROWS,
    "the stroke trial's countries": (("countries", "linear"),),
    "the same, with a third missing": (("some countries", "linear"),),
    "Gaussian classes, by a number": (("classes", "linear"),),
    "Gaussian values, by a number": (("values", "linear"),),
}
TEXT_LEARNERS = ("linear", "default")
TIMED = tuple(product(("default", "linear"), (10_000, 100_000)))
_TRAINING_ROWS, _ROWS_A_SITE, _PREVALENCE_ROWS = 20_000, 200, 4000
SHIFTED, CALM = "the association has shifted", "no shift found"


def jobs(scale: str) -> Iterator[Job]:
    seeds = SEEDS[scale][:5]  # A seed takes minutes.
    for seed, (task, learner) in product(seeds, flip_tasks.ROWS):
        for section, compute in (("flip", _flip), ("repair", _repair)):
            yield Job.of(compute, section=section, task=task, method=learner, seed=seed)
    # This needs no fit of ours, and a reference's luck decides all its batches together, so it takes every seed.
    for seed, (task, learner) in product(SEEDS[scale], flip_tasks.ROWS):
        yield Job.of(_reference, section="reference", task=task, method=learner, seed=seed)
    for seed, (task, learner) in product(seeds, chain(*COLUMN_CASES.values())):
        yield Job.of(_column, section="column", task=task, method=learner, seed=seed)
    for learner, seed in product(TEXT_LEARNERS, SEEDS[scale]):
        yield Job.of(_against_weights, section="weights", method=learner, seed=seed)
    for task, seed in product(NETWORK_TASKS, seeds):
        yield Job.of(_network, section="network", task=task, method="network", seed=seed)
    for task, learner, seed in product(PREVALENCE_TASKS, PREVALENCE_LEARNERS, seeds):
        yield Job.of(_prevalence, section="prevalence", task=task, method=learner, seed=seed)
    for label, seed in product(GAUSSIANS, seeds):
        yield Job.of(_gaussians, section="gaussians", label=label, method="default", seed=seed)
    for nuisance, seed in product(CALM_NUISANCES, seeds[:3]):
        yield Job.of(_calm, section="calm", nuisance=nuisance, method="default", seed=seed)
    for sites, seed in product(SITES, seeds):
        yield Job.of(_sites, section="sites", sites=sites, method="linear", seed=seed)
    for task, method, seed in product(change.CASES, change.METHODS, SEEDS[scale]):
        yield Job.of(_averaged(change.simulated), section="change", task=task, method=method, seed=seed)
    for task, method in product(change.DATED, change.METHODS):
        yield Job.of(_averaged(change.dated), section="dated", task=task, method=method, seed=seeds[0])
    for learner, rows in TIMED:
        yield Job.of(_time, section="time", rows=rows, method=learner, seed=seeds[0])


def _averaged(job):
    """The job yields pairs of a name and a figure, and each name gets their mean, NaN aside."""

    @wraps(job)
    def run(section: str, **settings) -> Figures:
        figures = defaultdict(list)
        with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
            for name, figure in job(**settings):
                figures[name].append(figure)
        return {name: float(pd.Series(each, dtype=float).mean()) for name, each in figures.items()}

    return run


def _by_method(model, X, y, z) -> dict:
    return {method: clone(model).set_params(method=method).fit(X, y, nuisance=z) for method in METHODS}


def _classifier(learner: str, seed: int):
    if learner != "network":
        return unspur.NuRDClassifier(make_learner(learner, seed), random_state=seed)
    from unspur.neural import NeuralNuRDClassifier

    return NeuralNuRDClassifier(random_state=seed)


def _estimated(name: str, result, truth: float) -> Iterator[tuple[str, float]]:
    """A batch without an estimate counts as not covered, and has no error or width."""
    yield f"{name} covered", result.estimate is not None and result.interval[0] <= truth <= result.interval[1]
    yield f"{name} error", np.nan if result.estimate is None else abs(result.estimate - truth)
    yield f"{name} width", np.nan if result.estimate is None else result.interval[1] - result.interval[0]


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
    X, y, models = rows.X_test, rows.y_test, _by_method(_classifier(method, seed), *rows[:3])
    nurd, ours = models["NuRD"], models["plain"]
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
        truth = balanced_accuracy_score(y[batch], models["reweighted"].predict(X[batch]))
        yield from _estimated(f"{at} reweighted", unspur.monitor(models["reweighted"], X[batch]), truth)
    batch = rng.choice(len(y), LARGE, p=_chances(rows, np.ones(len(y), bool), ASSOCIATIONS["today"]))
    yield "large alarm", unspur.monitor(nurd, X[batch]).verdict != CALM


def _with_nuisance(X, z: np.ndarray):
    if isinstance(X, pd.DataFrame):
        return X.assign(site=z)
    return sparse.hstack([X, z[:, None]], format="csr") if sparse.issparse(X) else np.column_stack([X, z])


def _shifted_rows(task: str, seed: int, rng: np.random.Generator):
    """The training rows, and a function that draws (X, y, z) at an association, from one half of the other rows."""
    if task in GAUSSIANS:
        make, ties, _ = GAUSSIANS[task]
        at = dict(zip(ASSOCIATIONS, ties, strict=True))
        return make(10_000, a=ties[0], random_state=rng), lambda when, size, half: make(
            size, a=at[when], random_state=rng
        )
    if task in flip_tasks.TASKS:
        rows = flip_tasks.draw(task, seed)
        train, (X, y, z) = rows[:3], rows[3:6]

        def chances(when: str, among: np.ndarray) -> np.ndarray:
            return _chances(rows, among, ASSOCIATIONS[when])
    else:
        X, y, z, _ = data.stroke()
        is_train = rng.random(len(y)) < 0.5
        train, (X, y, z) = ((X[own], y[own], z[own]) for own in (is_train, ~is_train))
        lift = pd.Series(y).groupby([y, z]).transform("size") / pd.Series(y).groupby(z).transform("size")
        lift = lift.to_numpy() / np.bincount(y)[y]

        def chances(when: str, among: np.ndarray) -> np.ndarray:
            weights = among * lift ** -list(ASSOCIATIONS).index(when)
            return weights / weights.sum()

    is_first = rng.random(len(y)) < 0.5

    def drawn(when: str, size: int, half: int):
        at = rng.choice(len(y), size, p=chances(when, is_first == half))
        return X.take(at) if isinstance(X, pd.DataFrame) else X[at], y[at], z[at]

    return train, drawn


@_averaged
def _column(task: str, method: str, seed: int):
    """The same batches without the nuisance's column and with it."""
    rng = np.random.default_rng([seed, 4])
    (X, y, z), drawn = _shifted_rows(task, seed, rng)
    kind, score = (
        (unspur.NuRDRegressor, r2_score)
        if task == "values"
        else (unspur.NuRDClassifier, balanced_accuracy_score)
    )
    model = kind(method, nuisance="site" if isinstance(X, pd.DataFrame) else X.shape[1], random_state=seed)
    nurd, plain = (
        clone(model).set_params(method=each).fit(_with_nuisance(X, z), y) for each in ("NuRD", "plain")
    )
    for when in ASSOCIATIONS:
        later = drawn(when, 5000, 1)
        for _ in range(BATCHES):
            X_new, y_new, z_new = drawn(when, max(SIZES), 0)
            if task == "some countries":
                z_new = np.where(rng.random(len(z_new)) < 1 / 3, None, z_new)
            for given, batch in (("without", X_new), ("with", _with_nuisance(X_new, z_new))):
                for name, own in (("NuRD", nurd), ("plain", plain)):
                    found, truth = unspur.monitor(own, batch), score(y_new, own.predict(X_new))
                    if task == "values":  # The monitor's R² is against the variance of the training labels.
                        truth = 1 - (1 - truth) * y_new.var() / y.var()
                    yield from _estimated(f"{given} {name}", found, truth)
                    yield f"{given} {when} alarm", found.verdict != CALM
                    yield f"{given} used", found.to_dict()["rows_with_nuisance"] > 0
                yield f"{given} {when} adapted", score(later[1], nurd.adapt(batch).predict(later[0]))


@_averaged
def _against_weights(method: str, seed: int):
    """On TF-IDF, against a logistic regression that is told the true shares, and retrained with weights for them."""
    rows, rng = flip_tasks.draw("reviews-tfidf", seed), np.random.default_rng([seed, 5])
    learner = None if method == "default" else make_learner(method, seed)
    model = unspur.NuRDClassifier(learner, nuisance=rows.X_train.shape[1], random_state=seed)
    model.fit(_with_nuisance(rows.X_train, rows.z_train), rows.y_train)
    X, y, cells = rows.X_test, rows.y_test, 2 * rows.y_train + rows.z_train
    for when, association in ASSOCIATIONS.items():
        shares = np.where(rows.y_train == rows.z_train, association, 1 - association) / 2
        weights = shares * len(cells) / np.bincount(cells)[cells]
        told = make_learner("linear", seed).fit(rows.X_train, rows.y_train, sample_weight=weights)
        for _ in range(BATCHES):
            is_batch = rng.random(len(y)) < 0.5
            batch = rng.choice(len(y), max(SIZES), p=_chances(rows, is_batch, association))
            models = {
                "NuRD": model,
                "adapted": model.adapt(X[batch]),
                "with the column": model.adapt(_with_nuisance(X[batch], rows.z_test[batch])),
                "told": told,
            }
            for name, each in models.items():
                yield f"{when} {name}", _chances(rows, ~is_batch, association) @ (each.predict(X) == y)


def _frozen(task: str, method: str, seed: int):
    """A plain model, and the third of the training rows that are kept from it."""
    rows, rng = flip_tasks.draw(task, seed), np.random.default_rng([seed, 2])
    is_kept = rng.permutation(len(rows.y_train)) % 3 == 0
    return rows, rng, is_kept, make_learner(method, seed).fit(rows.X_train[~is_kept], rows.y_train[~is_kept])


@_averaged
def _reference(task: str, method: str, seed: int):
    rows, rng, is_kept, frozen = _frozen(task, method, seed)
    third = tuple(each[is_kept] for each in rows[:3])
    for association in ASSOCIATIONS.values():
        yield from _of_a_batch("frozen", frozen, rows, association, rng, third)


@_averaged
def _repair(task: str, method: str, seed: int):
    rows, rng, is_kept, frozen = _frozen(task, method, seed)
    third = tuple(each[is_kept] for each in rows[:3])
    models = {"frozen": frozen}
    for name, estimator in (("repaired", FrozenEstimator(frozen)), ("anew", make_learner(method, seed))):
        models[name] = unspur.NuRDClassifier(estimator, random_state=seed).fit(*third[:2], nuisance=third[2])
    for name, model in models.items():
        figures = flip_scores(rows.y_test, model.predict(rows.X_test), rows.z_test)
        yield from ((f"{name} {figure}", figures[figure]) for figure in ("train_like", "worst_case"))
    ours = _classifier(method, seed).fit(
        rows.X_train[~is_kept], rows.y_train[~is_kept], nuisance=rows.z_train[~is_kept]
    )
    for association in ASSOCIATIONS.values():
        yield from _of_a_batch("ours", ours, rows, association, rng, third)


def _of_a_batch(name: str, model, rows: flip_tasks.Draw, association: float, rng, reference=None):
    chances = _chances(rows, np.ones(len(rows.y_test), bool), association)
    batch = rng.choice(len(chances), max(SIZES), p=chances)
    truth = balanced_accuracy_score(rows.y_test[batch], model.predict(rows.X_test[batch]))
    yield from _estimated(name, unspur.monitor(model, rows.X_test[batch], reference), truth)


@_averaged
def _network(task: str, method: str, seed: int):
    rows, rng = flip_tasks.draw(task, seed), np.random.default_rng([seed, 2])
    model = _classifier(method, seed).fit(*rows[:2], nuisance=rows.z_train)
    for association, _ in product(ASSOCIATIONS.values(), range(BATCHES)):
        yield from _of_a_batch("network", model, rows, association, rng)


@_averaged
def _prevalence(task: str, method: str, seed: int):
    """Each class's rows stay as they are, and only its share changes. A reference is a third of the training rows."""
    (X, y, z, _), rng = getattr(data, task)(), np.random.default_rng([seed, 3])
    X, y, z = table_encoder().fit_transform(X), np.asarray(y), np.asarray(z)
    is_later = rng.random(len(y)) < 0.4

    def drawn(among: np.ndarray, size: int, share: float) -> np.ndarray:
        counts = enumerate([size - round(share * size), round(share * size)])
        own = [
            rng.choice(np.flatnonzero(among & (y == code)), count, replace=False) for code, count in counts
        ]
        return rng.permutation(np.concatenate(own))

    for direction, (before, after) in PREVALENCES.items():
        train = drawn(~is_later, _PREVALENCE_ROWS, before)
        if method == "network":
            models = {"network": (_classifier(method, seed).fit(X[train], y[train], nuisance=z[train]), None)}
        else:
            ours = _by_method(_classifier(method, seed), X[train], y[train], z[train])
            known, own = np.split(train, [len(train) // 3])
            other = make_learner(method, seed).fit(X[own], y[own])
            models = {name: (model, None) for name, model in ours.items()}
            models["frozen"] = other, (X[known], y[known], z[known])
        for (name, (model, reference)), (metric, score), _ in product(
            models.items(), PREVALENCE_SCORES.items(), range(2)
        ):
            batch = drawn(is_later, max(SIZES), after)
            found = unspur.monitor(model, X[batch], reference, metric=metric)
            yield from _estimated(f"{direction} {name}", found, score(y[batch], model, X[batch]))


@_averaged
def _gaussians(label: str, method: str, seed: int):
    (make, ties, score), rng = GAUSSIANS[label], np.random.default_rng(seed)
    kind = unspur.NuRDClassifier if label == "classes" else unspur.NuRDRegressor
    train, reference = (make(size, a=ties[0], random_state=rng) for size in (10_000, 2000))
    models = _by_method(kind(random_state=seed), *train)
    nurd, plain = models["NuRD"], models["plain"]
    frozen = make_learner("linear", seed, regression=label == "values").fit(*train[:2])
    watched = {name: (model, None) for name, model in models.items()} | {"frozen": (frozen, reference)}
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
            for name, (model, known) in watched.items():
                found, predicted = unspur.monitor(model, batch.X, known), model.predict(batch.X)
                truth = score(batch.y, predicted)
                if label == "values":  # The monitor's R² is against the variance of the labels that it knows.
                    truth = 1 - np.mean(np.square(batch.y - predicted)) / (known or train).y.var()
                yield from _estimated(f"{when} {name}", found, truth)
                yield f"{when} {name} shifted", found.verdict == SHIFTED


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
