"""Scans of planted and of natural tables, every metric's intervals, and forecasts for sites that are then revealed."""

import time
import warnings
from collections.abc import Iterator
from functools import partial, wraps
from itertools import product

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import unspur
from unspur.sources import Length

from ..common import data
from ..common.learners import make_learner, table_encoder
from ..common.runner import SEEDS, Figures, Job
from . import simulations

RUNS_A_SEED, SITE_RUNS_A_SEED = 10, 4
PAIR_FEATURES = ("words", "words and the difference in length")
TIMED_ROWS = {"quick": 5000, "paper": 100_000}
FILES = {
    "stroke": ("stroke_trial/stroke.csv.gz", "dead_or_dependent_6m"),
    "ICU": ("icu_mortality/icu.csv.gz", "died"),
    "bank": ("bank_marketing/bank-full.csv", "y"),
    "income": ("acs_income/acs_income_2018.csv.gz", "income_over_50k"),
}
FORECAST_SEEDS = {"countries": 10, "hospitals": 4, "states": 6}
CENSUS_ROWS = 20_000
LAST_TRAINING_YEAR = 1994
NEXT = "next: "  # before the column that a scan suggests


def jobs(scale: str) -> Iterator[Job]:
    seeds = SEEDS[scale]
    for case, has_shortcut, seed in product(simulations.SCAN_CASES, (True, False), seeds):
        yield Job.of(
            _planted, section="planted", case=case, has_shortcut=has_shortcut, method="scan", seed=seed
        )
    for case, reverses, seed in product(simulations.SITE_CASES, (True, False), seeds):
        yield Job.of(_at_sites, section="sites", case=case, reverses=reverses, method="scan", seed=seed)
    for seed in seeds[:3]:
        yield Job.of(_answer_pairs, section="pairs", method="scan", seed=seed)
    yield Job.of(_time, section="time", rows=TIMED_ROWS[scale], method="scan", seed=seeds[0])
    for file in FILES:
        yield Job.of(_scan_file, section="files", file=file, method="scan", seed=seeds[0])
    for metric, world, seed in product(simulations.METRICS, simulations.WORLDS, seeds):
        yield Job.of(_coverage, section="coverage", world=world, method=metric, seed=seed)
    for sites, count in FORECAST_SEEDS.items():
        for seed in seeds[:count]:
            yield Job.of(_forecast, section="forecast", sites=sites, method="compare", seed=seed)
    for seed in seeds[:3]:
        yield Job.of(_later, section="later", method="compare", seed=seed)


def _quietly(job):
    @wraps(job)
    def run(section: str, **settings) -> Figures:
        with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
            return job(**settings)

    return run


@_quietly
def _planted(case: str, has_shortcut: bool, method: str, seed: int) -> Figures:
    runs = []
    for run in range(RUNS_A_SEED):
        X, y, candidates, groups = simulations.planted(case, has_shortcut, np.random.default_rng([seed, run]))
        frame = unspur.scan(X, y, candidates=candidates, groups=groups, estimator="linear").to_frame()
        alarms = set(frame.index[frame["verdict"] == "leans"])
        runs.append({"first": frame.index[0] == "c0", "found": "c0" in alarms, "any_alarm": bool(alarms)})
    return pd.DataFrame(runs).mean().to_dict()


@_quietly
def _at_sites(case: str, reverses: bool, method: str, seed: int) -> Figures:
    runs = []
    for run in range(SITE_RUNS_A_SEED):
        table, y, groups = simulations.at_sites(case, reverses, np.random.default_rng([seed, run]))
        # The comparison of sites does not depend on the model, so the label itself saves a fit.
        differs = unspur.scan(table, y, prediction=y, groups=groups).to_frame()["varies_by"].notna()
        runs.append({"found": differs["c0"], "any_alarm": differs.any()})
    return pd.DataFrame(runs).mean().to_dict()


@_quietly
def _answer_pairs(method: str, seed: int) -> Figures:
    """Everything is fitted and scanned on the ordinary pairs, and only scored on the adversarial ones."""
    pairs = unspur.read_table(data.data_file("answer_pairs/pairs.csv.gz"))
    X, y, is_ordinary = pairs[["prompt", "a", "b"]], pairs["winner"], (pairs["part"] == "ordinary").to_numpy()
    counts = X.fillna("").map(lambda text: len(text.split()))
    gap = (counts["a"] - counts["b"]).to_frame("gap")
    by_length = LogisticRegression().fit(gap[is_ordinary], y[is_ordinary])
    folds = StratifiedKFold(shuffle=True, random_state=seed)
    held_out = cross_val_predict(
        by_length, gap[is_ordinary], y[is_ordinary], cv=folds, method="predict_proba"
    )
    found = unspur.scan(X[is_ordinary], y[is_ordinary], prediction=held_out, random_state=seed).to_frame()
    figures = {
        "first": found.index[0] == "difference in length between a and b"
        and found["verdict"].iloc[0] == "leans",
        "drop": found["drop"].iloc[0],
        "next_drop": found["drop"].iloc[1],
        "length today": np.mean(by_length.classes_[held_out.argmax(axis=1)] == y[is_ordinary]),
        "length adversarial": by_length.score(gap[~is_ordinary], y[~is_ordinary]),
    }
    for features, table in zip(PAIR_FEATURES, (X, X.assign(gap=gap["gap"])), strict=True):
        report = unspur.compare(
            table[is_ordinary],
            y[is_ordinary],
            nuisance=Length(columns=["a", "b"]),
            estimator="linear",
            metric="accuracy",
            random_state=seed,
            examples=False,
        )
        for name, model in report.models.items():
            figures[f"{features} {name} today"] = report.to_frame().loc[name, "today"]
            figures[f"{features} {name} adversarial"] = np.mean(
                model.predict(table[~is_ordinary]) == y[~is_ordinary]
            )
    return figures


@_quietly
def _time(rows: int, method: str, seed: int) -> Figures:
    X, y, candidates, _ = simulations.planted("classes", True, np.random.default_rng(seed), rows)
    X = np.hstack([X, np.random.default_rng(seed).normal(size=(rows, 15))])
    scan, trees = partial(unspur.scan, X, y, candidates=candidates), make_learner("trees", seed)
    works = {
        "plain": partial(cross_val_predict, trees, X, y, method="predict_proba"),
        "same_learner": partial(scan, estimator=trees),
        "default": scan,
        "given": partial(scan, prediction=1 / (1 + np.exp(-X[:, :2].sum(axis=1)))),
    }
    seconds = {}
    for name, work in works.items():
        start = time.process_time()
        work()
        seconds[name] = time.process_time() - start
    return seconds


@_quietly
def _scan_file(file: str, method: str, seed: int) -> Figures:
    path, label = FILES[file]
    table = unspur.read_table(data.data_file(path))
    found = unspur.scan(
        table.drop(columns=label), table[label], metric="roc_auc", random_state=seed
    ).to_dict()
    leaned_on = [each for each in found["candidates"] if each["verdict"] == "leans" and not each["like"]]
    suggested = next(each for each in found["candidates"] if each["column"] == found["next"]["nuisance"])
    counts = {"candidates": len(found["candidates"]), "today": found["today"]}
    differing = [each for each in found["candidates"] if each["varies_by"]]
    counts |= {"leaned on": len(leaned_on), "differing": len(differing)}
    return (
        counts
        | {NEXT + suggested["name"]: suggested["drop"]}
        | {each["name"]: each["drop"] for each in differing if each in leaned_on}
    )


@_quietly
def _coverage(world: str, method: str, seed: int) -> Figures:
    runs, truths = [], simulations.truths(world, method)
    for run in range(RUNS_A_SEED):
        y, prediction, site = simulations.scored_rows(world, method, np.random.default_rng([seed, run]))
        report = unspur.audit(y, prediction, nuisance=site, metric=method)
        found = report.to_dict()["model"]
        runs.append({name: _covers(found[name], truth) for name, truth in truths.items()})
        if method == "roc_auc":
            y, prediction, weights = simulations.shifts(world, method)
            kept = np.average(
                prediction >= (report.threshold or 0), weights=y * weights["bounded_worst_case"]
            )
            runs[-1] |= {"has_threshold": report.threshold is not None, "keeps": kept >= 0.9}
    return pd.DataFrame(runs).mean().to_dict()


def _covers(interval: dict, truth: float) -> bool:
    return (interval["low"] is None or interval["low"] <= truth) and truth <= interval["high"]


def _sites(sites: str, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    if sites == "states":
        X, y, site, _ = data.income()
        rows = np.random.default_rng(seed).permutation(len(y))[:CENSUS_ROWS]
        return X.iloc[rows], y[rows], site[rows].astype(str)
    X, y, country, _ = data.stroke()
    return X, y, country if sites == "countries" else data.stroke_file()["HOSPNUM"].astype(str).to_numpy()


@_quietly
def _forecast(sites: str, method: str, seed: int) -> Figures:
    """A quarter of the sites are kept from `compare` altogether."""
    X, y, site = _sites(sites, seed)
    names = np.random.default_rng(seed).permutation(np.unique(site))
    new, known = names[: len(names) // 4], np.isin(site, names[len(names) // 4 :])
    report = unspur.compare(X[known], y[known], across=site[known], estimator="linear", metric="roc_auc")
    large = [
        at
        for at in (site == name for name in new)
        if at.sum() >= 30 and np.bincount(y[at], minlength=2).min() >= 5
    ]
    scores = {
        name: np.array([roc_auc_score(y[at], model.predict_proba(X[at])[:, 1]) for at in large])
        for name, model in report.models.items()
    }
    ends = next(
        m["forecast"] for m in report.to_dict()["across"]["models"] if m["name"] == report.recommended
    )
    return {name: own.mean() for name, own in scores.items()} | {
        "sites": len(large),
        "covered": sum(_covers(ends, score) for score in scores[report.recommended]),
        "width": ends["high"] - ends["low"],
        "recommended": scores[report.recommended].mean(),
    }


@_quietly
def _later(method: str, seed: int) -> Figures:
    (X, y, country, _), dates = data.stroke(), pd.to_datetime(data.stroke_file()["RDATE"])
    early = (dates.dt.year <= LAST_TRAINING_YEAR).to_numpy()
    report = unspur.compare(
        X[early], y[early], nuisance=country[early], across=dates[early], metric="roc_auc", random_state=seed
    )
    logistic = make_pipeline(table_encoder(), LogisticRegression(max_iter=1000)).fit(X[early], y[early])
    models = report.models | {"logistic": logistic, "recommended": report.models[report.recommended]}
    return {
        name: roc_auc_score(y[~early], model.predict_proba(X[~early])[:, 1]) for name, model in models.items()
    }
