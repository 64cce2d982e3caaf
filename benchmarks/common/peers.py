"""unspur and its peers for tables. Each takes a problem, an unfitted learner and a seed, and fits a model.

The peers use nothing from unspur.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from unspur import UnspurError

from .problems import Problem, normal_scores

FAIRLEARN_STEPS = 10
_SLOW_IMPORTS = {"leace": "concept_erasure", "fairlearn": "fairlearn.reductions"}


def balancing_weights(problem: Problem) -> np.ndarray:
    """p(y) / p(y | z), from counts, or from a model that is exact for the simulated tasks."""
    y, z = problem.y, problem.z
    if problem.regression:
        u, v = normal_scores(y), normal_scores(z)
        rho = np.corrcoef(u, v)[0, 1]
        weights = norm.pdf(u) / norm.pdf(u, rho * v, np.sqrt(1 - rho**2))
    elif problem.continuous_nuisance:
        given_z = LogisticRegression().fit(z[:, None], y).predict_proba(z[:, None])
        weights = np.bincount(y)[y] / given_z[np.arange(len(y)), y]
    else:
        cell = y * (z.max() + 1) + z
        weights = np.bincount(y)[y] * np.bincount(z)[z] / np.bincount(cell)[cell]
    return weights / weights.mean()


def plain(problem: Problem, learner: Any, seed: int) -> Any:
    return learner.fit(problem.X, problem.y)


def reweighted(problem: Problem, learner: Any, seed: int) -> Any:
    return learner.fit(problem.X, problem.y, sample_weight=balancing_weights(problem))


def subsampled(problem: Problem, learner: Any, seed: int) -> Any:
    rng = np.random.default_rng(seed)
    if problem.continuous_nuisance:
        # There are no cells to cut down, so rows are kept in proportion to their weights.
        weights = balancing_weights(problem)
        rows = np.flatnonzero(rng.random(len(weights)) * np.quantile(weights, 0.99) < weights)
    else:
        cells = pd.DataFrame({"y": problem.y, "z": problem.z}).groupby(["y", "z"])
        rows = cells.sample(cells.size().min(), random_state=rng).index.to_numpy()
    return learner.fit(problem.X[rows], problem.y[rows])


def covariate(problem: Problem, learner: Any, seed: int) -> Any:
    def beside(X: Any, columns: np.ndarray) -> Any:
        columns = np.broadcast_to(columns, (X.shape[0], columns.shape[-1]))
        return sparse.hstack([X, columns], format="csr") if sparse.issparse(X) else np.hstack([X, columns])

    z = _nuisance_columns(problem)
    learner.fit(beside(problem.X, z), problem.y)
    return _after(lambda X: beside(X, z.mean(axis=0)), learner)


def leace(problem: Problem, learner: Any, seed: int) -> Any:
    import torch
    from concept_erasure import LeaceEraser

    torch.set_num_threads(1)
    weights = balancing_weights(problem)
    # LEACE takes no weights, and on the rows as they are it would erase the label with the nuisance.
    # So it sees each row repeated in proportion to its weight.
    n_draws = round(min(weights.sum() / weights.min(), 2 * len(weights)))
    rows = np.searchsorted(np.cumsum(weights), (np.arange(n_draws) + 0.5) * weights.sum() / n_draws)
    X, z = _dense(problem.X), _nuisance_columns(problem)
    eraser = LeaceEraser.fit(torch.tensor(X[rows]), torch.tensor(z[rows]))

    def erase(X: Any) -> np.ndarray:
        return eraser(torch.tensor(_dense(X))).numpy()

    return _after(erase, learner.fit(erase(X), problem.y, sample_weight=weights))


def fairlearn(problem: Problem, learner: Any, seed: int) -> Any:
    from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient

    z = pd.qcut(problem.z, 4, labels=False) if problem.continuous_nuisance else problem.z
    mixture = ExponentiatedGradient(learner, EqualizedOdds(), max_iter=FAIRLEARN_STEPS)
    mixture.fit(_dense(problem.X), problem.y, sensitive_features=z)
    return _Seeded(mixture, seed)


def unconfounded(problem: Problem, learner: Any, seed: int) -> Any:
    return learner.fit(*problem.unconfounded)


def nurd(problem: Problem, learner: Any, seed: int) -> Any:
    from unspur import NuRDClassifier, NuRDRegressor

    model = (NuRDRegressor if problem.regression else NuRDClassifier)(learner, random_state=seed)
    return model.fit(problem.X, problem.y, nuisance=problem.z, groups=problem.groups)


PEERS = {method.__name__: method for method in (plain, reweighted, subsampled, covariate, leace, fairlearn)}
METHODS = PEERS | {"nurd": nurd, "unconfounded": unconfounded}


def import_ahead(method: str) -> None:
    """Keep a method's imports out of its time."""
    if method == "nurd":
        from unspur import NuRDClassifier, NuRDRegressor  # noqa: F401
    elif method in _SLOW_IMPORTS:
        import_module(_SLOW_IMPORTS[method])


def unless_refused(fit: Callable[..., Any], *arguments: Any) -> Any:
    """The model, or None from a method that finds no shortcut to infer."""
    try:
        return fit(*arguments)
    except UnspurError as error:
        print(f"Refused: {error}", file=sys.stderr)
        return None


class _Seeded:
    """fairlearn's model draws one of its members for each row."""

    def __init__(self, mixture: Any, seed: int):
        self.mixture, self.seed = mixture, seed

    def predict(self, X: Any) -> np.ndarray:
        return self.mixture.predict(_dense(X), random_state=self.seed)


def _after(transform: Callable[[Any], Any], fitted: Any) -> Any:
    return make_pipeline(FunctionTransformer(transform), fitted)


def _nuisance_columns(problem: Problem) -> np.ndarray:
    if problem.continuous_nuisance:
        return problem.z[:, None]
    levels = np.unique(problem.z)
    return np.equal.outer(problem.z, levels[1:] if len(levels) == 2 else levels).astype(float)


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X
