"""The peers of the natural tasks. They use nothing from unspur, and all train with equal classes.

Each takes the training rows, an unfitted learner and a seed, and returns a function that predicts. Those that know
the site take the new rows in place of the seed, and return their predictions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import StandardScaler

from .tasks import Half, strata_of

Predict = Callable[[Any], np.ndarray]

DRO_ROUNDS, DRO_STEP = 5, 1.0
FEWEST_ROWS_A_CELL = 20


def _cells(rows: Half) -> tuple[np.ndarray, np.ndarray]:
    return strata_of(rows.y), np.unique(rows.z, return_inverse=True)[1]


def _rescaled(weights: np.ndarray, rows: Half) -> np.ndarray:
    """With equal classes, or for a value with its own distribution, at a mean of 1."""
    strata = strata_of(rows.y)
    wanted = np.bincount(strata)[strata] if rows.y.dtype.kind == "f" else 1
    weights = weights * wanted / np.bincount(strata, weights)[strata]
    return weights / weights.mean()


def _independent(rows: Half) -> np.ndarray:
    strata, z = _cells(rows)
    cell = strata * (z.max() + 1) + z
    return _rescaled(np.bincount(z)[z] / np.bincount(cell)[cell], rows)


def plain(rows: Half, learner: Any, seed: int) -> Predict:
    return learner.fit(rows.X, rows.y, sample_weight=_rescaled(np.ones(len(rows.y)), rows)).predict


def reweighted(rows: Half, learner: Any, seed: int) -> Predict:
    return learner.fit(rows.X, rows.y, sample_weight=_independent(rows)).predict


def subsampled(rows: Half, learner: Any, seed: int) -> Predict:
    """In each level, as many rows of each class as its rarer class has. Equal levels would leave no rows."""
    cells = pd.DataFrame({"y": rows.y, "z": rows.z}).sample(frac=1, random_state=seed)
    fewest = pd.crosstab(cells.z, cells.y).min(axis=1)
    kept = cells.index[cells.groupby(["y", "z"]).cumcount() < cells.z.map(fewest)].to_numpy()
    return learner.fit(rows.X[kept], rows.y[kept]).predict


def group_dro(rows: Half, learner: Any, seed: int) -> Predict:
    """Start from the reweighted fit, raise each cell's weight by its loss, and average the rounds' models."""
    strata, z = _cells(rows)
    cell, weights, models = strata * (z.max() + 1) + z, _independent(rows), []
    for _ in range(DRO_ROUNDS):
        models.append(clone(learner).fit(rows.X, rows.y, sample_weight=weights))
        said = _expected(models[-1], rows.X)
        if is_classifier(learner):
            losses = -np.log(np.where(rows.y, said, 1 - said).clip(1e-6))
        else:
            losses = (said - rows.y) ** 2 / rows.y.var()
        # A tiny cell's loss is mostly chance, so it is drawn toward its stratum's.
        excess = losses - (np.bincount(strata, losses) / np.bincount(strata))[strata]
        shrunk = np.bincount(cell, excess) / (np.bincount(cell) + FEWEST_ROWS_A_CELL)
        weights = _rescaled(weights * np.exp(DRO_STEP * shrunk[cell]), rows)
    return lambda X: _decided(learner, np.mean([_expected(model, X) for model in models], axis=0))


def covariate(rows: Half, learner: Any, seed: int) -> Predict:
    """Train with the nuisance as a feature, and average the prediction over its levels by their shares."""
    z = _cells(rows)[1]
    levels = np.eye(z.max() + 1)

    learner.fit(_beside(rows.X, levels[z]), rows.y, sample_weight=_rescaled(np.ones(len(z)), rows))

    def predict(X: Any) -> np.ndarray:
        at_each = [
            _expected(learner, _beside(X, levels[np.full(X.shape[0], level)])) for level in range(len(levels))
        ]
        return _decided(learner, np.average(at_each, axis=0, weights=np.bincount(z)))

    return predict


def with_site(rows: Half, new: Half, learner: Any) -> np.ndarray:
    """The plain fit, with indicators of the site among its features."""
    return _with_indicators(rows, new, learner, _rescaled(np.ones(len(rows.y)), rows))


def reweighted_with_site(rows: Half, new: Half, learner: Any) -> np.ndarray:
    return _with_indicators(rows, new, learner, _independent(rows))


def _with_indicators(rows: Half, new: Half, learner: Any, weights: np.ndarray) -> np.ndarray:
    X, X_new = (_beside(each.X, each.z[:, None] == np.unique(rows.z)) for each in (rows, new))
    return learner.fit(X, rows.y, sample_weight=weights).predict(X_new)


def standardised_by_site(rows: Half, new: Half, learner: Any) -> np.ndarray:
    """The plain fit, on features with each site's training mean and spread taken out. Sparse ones are only scaled."""
    X, X_new = (each.X.tolil() if sparse.issparse(each.X) else each.X.copy() for each in (rows, new))
    for site in np.unique(rows.z):
        scaler = StandardScaler(with_mean=not sparse.issparse(X)).fit(rows.X[rows.z == site])
        for scaled, each in ((X, rows), (X_new, new)):
            if (at := np.flatnonzero(each.z == site)).size:
                scaled[at] = scaler.transform(each.X[at])
    return learner.fit(X, rows.y, sample_weight=_rescaled(np.ones(len(rows.y)), rows)).predict(X_new)


def _beside(X: Any, columns: np.ndarray) -> Any:
    return sparse.hstack([X, columns], format="csr") if sparse.issparse(X) else np.hstack([X, columns])


def _expected(model: Any, X: Any) -> np.ndarray:
    return model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)


def _decided(learner: Any, expected: np.ndarray) -> np.ndarray:
    return (expected > 0.5).astype(int) if is_classifier(learner) else expected


PEERS = {
    "plain": plain,
    "reweighted": reweighted,
    "subsampled": subsampled,
    "GroupDRO": group_dro,
    "covariate": covariate,
}
PEERS_WITH_THE_SITE = {
    "site as a feature": with_site,
    "reweighted, site as a feature": reweighted_with_site,
    "standardised by site": standardised_by_site,
}
