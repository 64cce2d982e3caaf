"""Why the score changed: simulations whose true split is known, and two real tables split by time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import unspur

from ..common import data

PARTS = ("classes", "association", "within_cells")
METHODS = ("plain", "NuRD")
FITS, _TRAINING_ROWS, _ORACLE_ROWS = 10, 3000, 120_000


@dataclass(frozen=True)
class Population:
    prevalence: float = 0.4
    association: float = 1.5  # the log odds of the last site against the first, in a positive row
    signal: float = 1.5
    n_sites: int = 3
    new_share: float = 0.0  # of the rows, at a site where the signal is lost
    group_size: int = 1

    def table(self) -> np.ndarray:
        """p(z | y) at the known sites."""
        return softmax(np.outer([-1, 1], np.linspace(0, self.association, self.n_sites)), axis=1)

    def draw(
        self, n_rows: int, rng: np.random.Generator, is_numeric: bool
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """A group's rows share their label, their site and half of their noise."""
        groups = np.arange(n_rows) // self.group_size
        y = (rng.random(n_rows) < self.prevalence).astype(int)[groups]
        z = (rng.random(n_rows)[groups, None] > self.table().cumsum(axis=1)[y]).sum(axis=1)
        is_new = rng.random(n_rows) < self.new_share
        noise = (rng.normal(size=(2, n_rows)) + rng.normal(size=(2, n_rows))[:, groups]) / np.sqrt(2)
        label = y + rng.uniform(-0.5, 0.5, n_rows) if is_numeric else y
        X = pd.DataFrame(
            {
                "marker": self.signal * label * ~is_new + noise[0],
                "scanner": 3 * z / (self.n_sites - 1) + noise[1],
                "site": np.char.add("s", np.where(is_new, self.n_sites, z).astype(str)),
                "person": groups,
            }
        )
        return X, label


@dataclass(frozen=True)
class Case:
    before: Population
    after: Population
    metric: str = "accuracy"
    n_rows: int = 1000
    labelled_share: float = 1.0
    is_weighted: bool = False


_USUAL, _CHANGED = Population(), Population(prevalence=0.2, association=-1, signal=1)
CASES = {
    "nothing changes": Case(_USUAL, _USUAL),
    "the classes change": Case(_USUAL, replace(_USUAL, prevalence=0.1)),
    "the association reverses": Case(_USUAL, replace(_USUAL, association=-1.5)),
    "the signal weakens": Case(_USUAL, replace(_USUAL, signal=0.7)),
    "all three change": Case(_USUAL, _CHANGED),
    "the same, in balanced accuracy": Case(_USUAL, _CHANGED, "balanced_accuracy"),
    "the same, in ROC AUC": Case(_USUAL, _CHANGED, "roc_auc"),
    "the same, with a numeric label": Case(_USUAL, _CHANGED, "neg_mean_squared_error"),
    "the same, with 100 rows labelled": Case(_USUAL, _CHANGED, labelled_share=0.1),
    "the same, with weights": Case(_USUAL, _CHANGED, is_weighted=True),
    "the same, in groups of 5": Case(replace(_USUAL, group_size=5), replace(_CHANGED, group_size=5)),
    "the same, with a new site": Case(_USUAL, replace(_CHANGED, new_share=0.2)),
    "the same, with 12 sites and 200 rows": Case(
        replace(_USUAL, n_sites=12), replace(_CHANGED, n_sites=12), n_rows=200
    ),
}
DATED = ("bank: the second half of the calls", "stroke trial: 1995 and later")


def shapley(score: Callable[[int, int, int], float]) -> np.ndarray:
    """Each factor's mean effect over the six orders, from the score with each factor before (0) or after (1)."""
    scores, parts = {corner: score(*corner) for corner in product((0, 1), repeat=3)}, np.zeros(3)
    for order in permutations(range(3)):
        corner = [0, 0, 0]
        for factor in order:
            parts[factor] -= scores[tuple(corner)] / 6
            corner[factor] = 1
            parts[factor] += scores[tuple(corner)] / 6
    return parts


def _true_parts(model, case: Case, samples: list[tuple[pd.DataFrame, np.ndarray]]) -> np.ndarray:
    """From the populations' exact shares, and many rows of each cell."""
    populations, n_sites, new = (case.before, case.after), case.before.n_sites, case.after.new_share
    predict = (lambda X: model.predict_proba(X)[:, 1]) if case.metric == "roc_auc" else model.predict
    predictions = [predict(X) for X, _ in samples]
    cells = [y.round().astype(int) * (n_sites + 1) + X["code"].to_numpy() for X, y in samples]

    def score(classes: int, association: int, within: int) -> float:
        table = np.pad((1 - new) * populations[association].table(), ((0, 0), (0, 1)))
        table += new * (np.eye(n_sites + 1)[-1] if within else np.pad(case.before.table(), ((0, 0), (0, 1))))
        prevalence = 0.5 if case.metric == "balanced_accuracy" else populations[classes].prevalence
        own, y, predicted = cells[within], samples[within][1], predictions[within]
        weights = (table * [[1 - prevalence], [prevalence]]).ravel()[own] / np.bincount(own)[own]
        if case.metric == "roc_auc":
            return roc_auc_score(y, predicted, sample_weight=weights)
        return weights @ (predicted == y if "accuracy" in case.metric else -np.square(predicted - y))

    return shapley(score)


def simulated(task: str, method: str, seed: int) -> Iterator[tuple[str, float]]:
    """Every batch has a fit of its own, since the intervals also count the training rows' sampling error."""
    case, rng = CASES[task], np.random.default_rng([seed, 6, list(CASES).index(task)])
    is_numeric = case.metric == "neg_mean_squared_error"
    evenly = [
        replace(each, prevalence=0.5, association=0, group_size=1) for each in (case.before, case.after)
    ]
    samples = [each.draw(_ORACLE_ROWS, rng, is_numeric) for each in evenly]
    samples = [(X.assign(code=X.pop("site").str[1:].astype(int)), y) for X, y in samples]
    kind = unspur.NuRDRegressor if is_numeric else unspur.NuRDClassifier
    for _ in range(FITS):
        model = kind("linear", nuisance="site", groups="person", method=method, random_state=seed)
        model.fit(*case.before.draw(_TRAINING_ROWS, rng, is_numeric))
        X, y = case.after.draw(case.n_rows, rng, is_numeric)
        y = np.where(rng.random(len(y)) < case.labelled_share, y, np.nan)
        weights = rng.lognormal(size=len(y)) if case.is_weighted else None
        found = unspur.monitor(model, X, y=y, sample_weight=weights, metric=case.metric).to_dict()["change"]
        truths = _true_parts(model, case, samples)
        yield "gap", abs(sum(found[part]["value"] for part in PARTS) - found["total"]["value"])
        for part, truth in zip((*PARTS, "total"), (*truths, truths.sum()), strict=True):
            yield f"{part} covered", found[part]["low"] - 1e-9 <= truth <= found[part]["high"] + 1e-9
            yield f"{part} truth", truth
            yield f"{part} value", found[part]["value"]


def dated(task: str, method: str, seed: int) -> Iterator[tuple[str, float]]:
    if task == DATED[0]:
        X, y, z, _ = data.bank_by_month()
        is_later = np.arange(len(y)) >= len(y) // 2
    else:
        X, y, z, _ = data.stroke()
        is_later = (data.stroke_file()["RDATE"] >= "1995").to_numpy()
    model = unspur.NuRDClassifier("linear", method=method, random_state=seed)
    model.fit(X[~is_later], y[~is_later], nuisance=z[~is_later])
    found = unspur.monitor(model, X[is_later], y=y[is_later], nuisance=z[is_later], metric="accuracy")
    change = found.to_dict()["change"]
    yield "new", change["rows_at_new_sites"] / change["rows"]
    for part, key in product((*PARTS, "total"), ("value", "low", "high")):
        yield f"{part} {key}", change[part][key]
