"""Each method's risks by the horizon, scored on held-out rows by scikit-survival."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from unspur import NuRDClassifier, audit

from ..common.measures import bounded_worst_case
from ..common.runner import SEEDS, Figures, Job
from .cohorts import COHORTS, Cohort, outcome, recurrence

METHODS = ("Cox", "forest", "censored rows dropped", "plain", "NuRD")
FOLLOW_UPS = {"none censored": (9, 9), "uneven": (9, 1.5), "one falls short": (9, 0.8)}
_DRAWS_A_SEED = 20


def jobs(scale: str) -> Iterator[Job]:
    for seed in SEEDS[scale]:
        for cohort, method in product([*COHORTS, "gbsg"], METHODS):
            yield Job.of(_cohort, section=cohort, method=method, seed=seed)
        for follow_up in FOLLOW_UPS:
            yield Job.of(_coverage, section="coverage", follow_up=follow_up, method="audit", seed=seed)


def _cohort(section: str, method: str, seed: int) -> Figures:
    from sksurv.metrics import brier_score, cumulative_dynamic_auc

    if section == "gbsg":
        train, test = recurrence()
    else:
        whole = COHORTS[section]()
        train, test = map(
            whole.take, train_test_split(np.arange(len(whole.y)), test_size=0.3, random_state=seed)
        )
    risks, horizon = _risks(method, train, test.X, seed), test.horizon
    # Later times do not matter, and scikit-survival refuses those at which its censoring curve is 0.
    is_later = test.y["time"] > horizon
    y = outcome(test.y["event"] & ~is_later, np.where(is_later, horizon + 1, test.y["time"]))
    figures = {"auc": cumulative_dynamic_auc(test.y, y, risks, [horizon])[0][0]}
    if section == "gbsg":
        return figures
    is_known = y["event"] | is_later
    is_right = (risks > _kaplan_meier(train)) == y["event"]
    return figures | {
        "brier": brier_score(test.y, y, 1 - risks, [horizon])[1][0],
        "risk": risks.mean(),
        "kaplan_meier": _kaplan_meier(test),
        "bounded": bounded_worst_case(y["event"][is_known], is_right[is_known], test.site[is_known]),
    }


def _kaplan_meier(cohort: Cohort) -> float:
    from sksurv.nonparametric import kaplan_meier_estimator

    times, survival = kaplan_meier_estimator(cohort.y["event"], cohort.y["time"])
    return 1 - survival[times <= cohort.horizon][-1]


def _risks(method: str, train: Cohort, X: pd.DataFrame, seed: int) -> np.ndarray:
    if method in ("plain", "NuRD"):
        model = NuRDClassifier(method=method, horizon=train.horizon, random_state=seed)
        return model.fit(train.X, train.y, nuisance=train.site).predict_proba(X)[:, 1]
    if method == "censored rows dropped":
        event = train.y["event"] & (train.y["time"] <= train.horizon)
        known = event | (train.y["time"] >= train.horizon)
        model = NuRDClassifier(method="plain", random_state=seed)
        return model.fit(train.X[known], event[known], nuisance=train.site[known]).predict_proba(X)[:, 1]
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    y = train.y
    if method == "Cox":
        peer = CoxPHSurvivalAnalysis(alpha=1.0)
    else:
        peer = RandomSurvivalForest(min_samples_leaf=15, random_state=seed)
        # Each leaf stores a curve over all distinct times, so they are rounded up to a fiftieth of the horizon.
        y = outcome(y["event"], np.ceil(y["time"] / train.horizon * 50) / 50 * train.horizon)
    peer.fit(encoder.fit_transform(train.X), y)
    curves = peer.predict_survival_function(encoder.transform(X), return_array=True)
    return 1 - curves[:, peer.unique_times_ <= train.horizon][:, -1]


def _coverage(section: str, follow_up: str, method: str, seed: int) -> Figures:
    """How often an audit's interval holds the AUC that no censoring would give, and how often it finds leaning."""
    rng = np.random.default_rng(seed)

    def simulated(n_rows: int, longest: tuple[float, float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # The risk does not differ between the two sites. Only the follow-up does.
        x, site = rng.normal(size=n_rows), rng.integers(2, size=n_rows)
        time = rng.weibull(1.3, n_rows) * np.exp(0.7 - 0.7 * x)
        end = np.array(longest)[site] * rng.uniform(1 / 3, 1, n_rows)
        return outcome(time <= end, np.minimum(time, end)), expit(x - 0.8), site

    y, risks, _ = simulated(500_000, (9, 9))
    truth, found = roc_auc_score(y["event"] & (y["time"] <= 1), risks), []
    for _ in range(_DRAWS_A_SEED):
        y, risks, site = simulated(2000, FOLLOW_UPS[follow_up])
        report = audit(y, risks, nuisance=site, horizon=1, metric="roc_auc", random_state=seed)
        today = report.to_dict()["model"]["today"]
        found.append(
            [today["value"] - truth, today["low"] <= truth <= today["high"], "leans" in report.verdict]
        )
    return dict(zip(["bias", "covered", "leans"], np.mean(found, axis=0), strict=True))
