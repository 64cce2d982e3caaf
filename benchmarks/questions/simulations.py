"""Tables with one known shortcut among many columns, and predictions whose true scores under shifts are known."""

from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn import metrics

N_CANDIDATES, N_TIED = 50, 15
SCAN_CASES = ("classes", "a mild tie", "values", "groups")
N_AT_SITES, N_CAUSES = 12, 4
SITE_CASES = {  # rows, sites and the label's intercept
    "5 sites": (3000, 5, 0),
    "30 sites": (6000, 30, 0),
    "30,000 rows": (30_000, 5, 0),
    "a rare class": (6000, 5, -3.5),
    "3 ordered classes": (3000, 5, 0),
    "values": (3000, 5, 0),
    "groups": (8000, 5, 0),
}
_POPULATION = 1_000_000


class Planted(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    candidates: pd.DataFrame  # the first is the shortcut, if there is one
    groups: np.ndarray | None


def planted(case: str, has_shortcut: bool, rng: np.random.Generator, n_rows: int = 3000) -> Planted:
    """Candidates are numbers, or have 2 to 40 levels. The first 15 go with the label. Only a shortcut is in X."""
    repeats = 4 if case == "groups" else 1
    n_units = n_rows // repeats
    y = rng.normal(size=n_units) if case == "values" else (rng.random(n_units) < 0.4).astype(int)
    standard, columns = (y - y.mean()) / y.std(), {}
    for k in range(N_CANDIDATES):
        tie = (0.3 if case == "a mild tie" and k == 0 else 0.7) * (k < N_TIED)
        number, n_levels = tie * standard + rng.normal(size=n_units), rng.choice([0, 2, 5, 12, 40])
        columns[f"c{k}"] = pd.qcut(number, n_levels, labels=False).astype(str) if n_levels else number
    trace = pd.to_numeric(pd.Series(columns["c0"])).to_numpy()
    trace = has_shortcut * (trace - trace.mean()) / trace.std()
    shared = rng.normal(size=(n_units, 5)) + np.column_stack(
        [0.7 * standard, 2 * trace, np.zeros((n_units, 3))]
    )
    unit = np.repeat(np.arange(n_units), repeats)
    X = shared[unit] + 0.3 * rng.normal(size=(len(unit), 5))
    candidates = pd.DataFrame(columns).iloc[unit].reset_index(drop=True)
    return Planted(X, y[unit], candidates, unit if repeats > 1 else None)


def at_sites(
    case: str, reverses: bool, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray | None]:
    """Columns, a label and groups. Sites differ in prevalence and in every column's mean, and in no column's effect.

    If asked, the effect of `c0` is reversed at one site. The columns are numbers, or have 2 to 12 levels.
    """
    n_rows, n_sites, intercept = SITE_CASES[case]
    repeats = 4 if case == "groups" else 1
    site = rng.integers(n_sites, size=n_rows // repeats)
    columns, effects = {}, []
    for k in range(N_AT_SITES):
        number = 0.5 * rng.normal(size=n_sites)[site] + rng.normal(size=len(site))
        n_levels = rng.choice([0, 2, 5, 12])
        effect = pd.qcut(number, n_levels, labels=False) if n_levels else number
        columns[f"c{k}"] = np.char.add("level ", effect.astype(str)) if n_levels else np.exp(number)
        effects.append(0.7 * (k < N_CAUSES) * (effect - effect.mean()) / effect.std())
    effects[0] = np.where(reverses & (site == 0), -effects[0], effects[0])
    linear = intercept + rng.permutation(np.linspace(-1.5, 1.5, n_sites))[site] + sum(effects)
    if case == "values":
        y = linear + rng.uniform(0.5, 2, n_sites)[site] * rng.standard_t(5, len(site))
    else:
        y = np.digitize(
            linear + rng.logistic(size=len(site)), [-1, 1] if case == "3 ordered classes" else [0]
        )
    unit = np.repeat(np.arange(len(site)), repeats)
    table = pd.DataFrame(columns).assign(site=np.char.add("s", site.astype(str)))
    return table.iloc[unit].reset_index(drop=True), y[unit], unit if repeats > 1 else None


class World(NamedTuple):
    site_shares: tuple[float, ...]
    positive: float
    n_rows: int


WORLDS = {
    "3 sites": World((0.3, 0.3, 0.4), 0.4, 1000),
    "15 uneven sites": World(tuple(0.85 ** np.arange(15)), 0.3, 3000),
    "a rare class": World((0.5, 0.5), 0.08, 2000),
}


def _sensitivity(y: np.ndarray, p: np.ndarray, sample_weight: np.ndarray) -> float:
    false, found, _ = metrics.roc_curve(y, p, sample_weight=sample_weight, drop_intermediate=False)
    return float(found[false <= 0.1].max())


def _negated(loss, y, prediction, sample_weight) -> float:
    return -loss(y, prediction, sample_weight=sample_weight)


FOR_CLASSES = {
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "accuracy": metrics.accuracy_score,
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "sensitivity_at_specificity:0.9": _sensitivity,
    "neg_log_loss": partial(_negated, metrics.log_loss),
    "neg_brier_score": partial(_negated, metrics.brier_score_loss),
}
FOR_VALUES = {
    "r2": metrics.r2_score,
    "neg_mean_squared_error": partial(_negated, metrics.mean_squared_error),
    "neg_mean_absolute_error": partial(_negated, metrics.mean_absolute_error),
}
METRICS = FOR_CLASSES | FOR_VALUES


def scored_rows(world: str, metric: str, rng: np.random.Generator, n_rows: int = 0) -> tuple[np.ndarray, ...]:
    """The label, a prediction that rises with the site, and the site. Accuracies get classes."""
    shares, positive, usual = WORLDS[world]
    n_rows, has_classes = n_rows or usual, metric in FOR_CLASSES
    offsets = np.linspace(-1, 1, len(shares))[np.random.default_rng(0).permutation(len(shares))]
    y = (rng.random(n_rows) < positive).astype(int) if has_classes else rng.normal(size=n_rows)
    chances = softmax(
        np.log(shares) + (y - y.mean())[:, None] * offsets * (0.7 if has_classes else 0.3), axis=1
    )
    site = (rng.random((n_rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    if not has_classes:
        return y, 0.5 * y + 0.3 * offsets[site] + 0.5 * rng.normal(size=n_rows), site
    logits = 1.6 * (y - 0.5) + 0.5 * offsets[site] + 1.2 * rng.normal(size=n_rows)
    if metric.endswith("accuracy"):
        return y, (logits > 0).astype(int), site
    return y, expit(logits + np.log(positive / (1 - positive))), site


@lru_cache(maxsize=1)
def shifts(world: str, metric: str) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Many rows, and their weights today, reversed, and in both worst cases.

    A site only moves the scores up or down, so every metric finds the same cells worst.
    """
    y, prediction, site = scored_rows(world, metric, np.random.default_rng(1), _POPULATION)
    strata = y if metric in FOR_CLASSES else pd.qcut(y, 5, labels=False)
    counts = pd.crosstab(strata, site).to_numpy()
    today, sites = counts / counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / len(y)
    order = np.argsort(-pd.crosstab(strata, site, np.abs(y - prediction), aggfunc="mean").to_numpy(), axis=1)
    bounded = np.zeros(counts.shape)
    np.put_along_axis(
        bounded, order, np.diff(np.minimum(5 * sites[order].cumsum(axis=1), 1), prepend=0), axis=1
    )
    mixes = {
        "today": today,
        "reversed": sites**2 / today / (sites**2 / today).sum(axis=1, keepdims=True),
        "bounded_worst_case": bounded,
        "worst_case": np.eye(len(sites))[order[:, 0]],
    }
    weights = pd.DataFrame({name: (mix / today)[strata, site] for name, mix in mixes.items()})
    # A shift never moves the label, not even within one of its ranges.
    weights /= weights.groupby(y if metric in FOR_CLASSES else pd.qcut(y, 200, labels=False)).transform(
        "mean"
    )
    return y, prediction, {name: weights[name].to_numpy() for name in mixes}


@cache
def truths(world: str, metric: str) -> dict[str, float]:
    y, prediction, weights = shifts(world, metric)
    return {name: float(METRICS[metric](y, prediction, sample_weight=own)) for name, own in weights.items()}
