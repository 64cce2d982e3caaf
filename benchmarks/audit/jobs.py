"""Audits of simulations, comparisons on the flip tasks, and the time for a million predictions."""

import tempfile
import time
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import unspur

from ..common import flip_tasks
from ..common.costs import in_own_process, peak_megabytes
from ..common.learners import make_learner
from ..common.measures import flip_scores
from ..common.runner import SEEDS, Figures, Job
from . import simulations

SIMULATIONS = {
    "coverage": simulations.KNOWN_WORST_CASE,
    "alarms": simulations.NO_LEAKAGE,
    "power": simulations.LEAKAGE,
}
RUNS_A_SEED = {"coverage": 15, "alarms": 40, "power": 10}
MODELS = ("plain", "NuRD")
IRRELEVANT_ROWS = (("adult", "linear"), ("wine", "linear"), ("reviews-tfidf", "linear"))
FEWER_SEEDS = {("adult", "trees"): 5, ("bank", "trees"): 5, ("reviews-minilm", "trees"): 2}
TIMED_ROWS = {"quick": 50_000, "paper": 1_000_000}
TIMED_CASES = ("5 levels", "5 levels, with groups", "a continuous nuisance", "regression")


def jobs(scale: str) -> Iterator[Job]:
    seeds = SEEDS[scale]
    for section, cases in SIMULATIONS.items():
        for case, seed in product(cases, seeds):
            yield Job.of(_simulate, section=section, case=case, method="audit", seed=seed)
    for case in TIMED_CASES:
        yield Job.of(_time, section="time", case=case, rows=TIMED_ROWS[scale], method="audit", seed=seeds[0])
    for seed, (task, learner) in product(seeds, flip_tasks.ROWS):
        if seed in seeds[: FEWER_SEEDS.get((task, learner))]:
            yield Job.of(_flip, section="flip", task=task, learner=learner, method="compare", seed=seed)
    for (task, learner), seed, nuisance in product(IRRELEVANT_ROWS, seeds[:5], flip_tasks.NOISE_KINDS):
        settings = {"task": task, "learner": learner, "nuisance": nuisance}
        yield Job.of(_irrelevant, section="irrelevant", **settings, method="compare", seed=seed)


def _simulate(section: str, case: str, method: str, seed: int) -> Figures:
    runs = []
    for run in range(RUNS_A_SEED[section]):
        sample = SIMULATIONS[section][case](np.random.default_rng([seed, run]))
        with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
            summary = unspur.audit(
                sample.y, sample.prediction, nuisance=sample.nuisance, groups=sample.groups, random_state=run
            ).to_dict()
        if section != "coverage":
            runs.append({"found": summary["leakage"]["is_found"]})
            continue
        truth, estimate = sample.worst_case(summary), summary["model"]["worst_case"]
        low = -np.inf if estimate["low"] is None else estimate["low"]
        high = np.inf if estimate["high"] is None else estimate["high"]
        runs.append({"covered": low <= truth <= high, "width": high - low, "bias": estimate["value"] - truth})
    return pd.DataFrame(runs).mean().to_dict()


def sampling_variance(rows: flip_tasks.Draw, prediction: np.ndarray) -> float:
    """Of the gap between two flipped accuracies of one fixed model, on the training and on the test cells."""
    variance = 0.0
    for label, level in product((0, 1), repeat=2):
        tested = (rows.y_test == label) & (rows.z_test == level)
        n_trained = np.sum((rows.y_train == label) & (rows.z_train == level))
        accuracy, weight = np.mean(prediction[tested] == label), 0.05 if label == level else 0.45
        variance += weight**2 * accuracy * (1 - accuracy) * (1 / n_trained + 1 / tested.sum())
    return variance


def _train_like(y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The most of these shuffled rows that have equal classes, and the nuisance equal to the label in 90%."""
    cells = [np.flatnonzero((y == label) & (z == level)) for label, level in product((0, 1), repeat=2)]
    shares = (9, 1, 1, 9)
    unit = min(len(cell) // share for cell, share in zip(cells, shares, strict=True))
    return np.concatenate([cell[: unit * share] for cell, share in zip(cells, shares, strict=True)])


def _flip(section: str, task: str, learner: str, method: str, seed: int) -> Figures:
    rows = flip_tasks.draw(task, seed)
    X, y, z = rows.X_train, rows.y_train, rows.z_train
    base = make_learner(learner, seed)
    summary = unspur.compare(X, y, nuisance=z, estimator=base, random_state=seed).to_dict()
    predicted = {model["name"]: model["reversed"]["value"] for model in summary["comparison"]["models"]}
    fitted = {
        "NuRD": unspur.NuRDClassifier(base, random_state=seed).fit(X, y, nuisance=z),
        "plain": make_learner(learner, seed).fit(X, y),
    }
    figures = {"switch": summary["verdict"]["code"] == "switch"}
    for name in MODELS:
        prediction = fitted[name].predict(rows.X_test)
        figures[f"{name} predicted"] = predicted[name]
        figures[f"{name} truth"] = flip_scores(rows.y_test, prediction, rows.z_test)["flipped"]
        figures[f"{name} variance"] = sampling_variance(rows, prediction)
    held_out = _train_like(rows.y_test, rows.z_test)
    probability = fitted["plain"].predict_proba(rows.X_test[held_out])
    audited = unspur.audit(
        rows.y_test[held_out], probability, nuisance=rows.z_test[held_out], random_state=seed
    )
    return figures | {"found": audited.to_dict()["leakage"]["is_found"], "audited_rows": len(held_out)}


def _irrelevant(section: str, task: str, learner: str, nuisance: str, method: str, seed: int) -> Figures:
    problem, base = flip_tasks.irrelevant(task, seed, nuisance), make_learner(learner, seed)
    with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
        verdict = unspur.compare(
            problem.X, problem.y, nuisance=problem.z, estimator=base, random_state=seed
        ).verdict
    return {"switch": verdict == "switch", "keep": verdict == "keep the plain model"}


def _predictions(case: str, rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=rows)
    z = rng.normal(signal)
    score = rng.normal(signal + 0.3 * z)
    table = pd.DataFrame(
        {
            "label": np.where(signal > 0, "ill", "well"),
            "prediction": expit(-score).round(6),
            "nuisance": np.char.add("site ", np.digitize(z, [-1.2, -0.4, 0.4, 1.2]).astype(str)),
        }
    )
    changes = {
        "5 levels, with groups": {"group": rng.integers(rows // 5, size=rows)},
        "a continuous nuisance": {"nuisance": z.round(6)},
        "regression": {"label": signal.round(6), "prediction": score.round(6)},
    }
    return table.assign(**changes.get(case, {}))


def _read_and_audit(path: Path) -> Figures:
    audit = unspur.audit  # imports stay out of the time
    start = time.process_time()
    table = pd.read_csv(path)
    read = time.process_time()
    audit(
        table["label"], table["prediction"], nuisance=table["nuisance"], groups=table.get("group")
    ).to_dict()
    return {
        "read_seconds": read - start,
        "seconds": time.process_time() - read,
        "megabytes": peak_megabytes(),
    }


def _time(section: str, case: str, rows: int, method: str, seed: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "predictions.csv"
        _predictions(case, rows, seed).to_csv(path, index=False)
        return in_own_process(_read_and_audit, path)
