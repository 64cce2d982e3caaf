"""NuRD and its peers on each task, and audits of simulations with a known answer."""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import unspur

from ..common.costs import timed
from ..common.runner import SEEDS, Figures, Job
from . import simulations, tasks
from .peers import PEERS

RUNS_A_SEED = {"coverage": 20, "broken": 10}
OURS = ("strength 0", "NuRD", "default learner")
COMPARED = ("plain", "reweighted", "NuRD")


def jobs(scale: str) -> Iterator[Job]:
    for seed in SEEDS[scale]:
        for task, method in product(tasks.TASKS, (*PEERS, *OURS)):
            is_spared = method == "default learner" and seed not in SEEDS[scale][:3]  # over a minute a seed
            if (task, method) != ("hours", "subsampled") and not is_spared:
                yield Job(_task, {"section": "tasks", "task": task, "method": method, "seed": seed})
        for case in simulations.KNOWN:
            yield Job(_coverage, {"section": "coverage", "case": case, "method": "audit", "seed": seed})
        for nuisance, cell in product(simulations.BROKEN_NUISANCES, simulations.BROKEN_ACCURACIES):
            settings = {"section": "broken", "nuisance": nuisance, "cell": cell}
            yield Job(_broken, settings | {"method": "audit", "seed": seed})


def _task(section: str, task: str, method: str, seed: int) -> Figures:
    (train, test), learner = tasks.halves(task, seed), tasks.learner_for(task, seed)
    if method in PEERS:
        predict, seconds = timed(PEERS[method], train, learner, seed)
        return {"seconds": seconds} | tasks.score(test, predict(test.X))

    settings = {"strength": 0 if method == "strength 0" else "auto", "random_state": seed}
    X, X_test = (train.table, test.table) if method == "default learner" else (train.X, test.X)
    learner = None if method == "default learner" else learner
    if task == "hours":
        model: Any = unspur.NuRDRegressor(learner, **settings)
    else:
        model = unspur.NuRDClassifier(learner, class_prior="balanced", **settings)
    with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
        if method == "strength 0":
            return tasks.score(test, model.fit(X, train.y, nuisance=train.z).predict(X_test))
        report = unspur.compare(X, train.y, nuisance=train.z, estimator=model)
    scores = {name: tasks.score(test, each.predict(X_test)) for name, each in report.models.items()}
    bounded = {name: each["bounded"] for name, each in scores.items()}
    return scores["NuRD"] | {
        "strength": report.models["NuRD"].strength_,
        "shown": report.to_dict()["model"]["bounded_worst_case"]["value"],
        "decided": report.verdict != "too few rows to tell",
        "regret": max(bounded.values()) - bounded[report.recommended],
        **{f"takes {name}": report.recommended == name for name in COMPARED},
    }


def audit(sample: simulations.Sample) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
        return unspur.audit(
            sample.y, sample.prediction, nuisance=sample.nuisance, groups=sample.groups
        ).to_dict()


def coverage(case: str, seed: int, runs: int) -> Figures:
    found = []
    for run in range(runs):
        sample = simulations.KNOWN[case](np.random.default_rng([seed, run]))
        estimate = audit(sample)["model"]["bounded_worst_case"]
        low, high = estimate["low"], estimate["high"]
        found.append(
            {
                "covered": low <= sample.truth <= high,
                "width": high - low,
                "bias": estimate["value"] - sample.truth,
            }
        )
    return pd.DataFrame(found).mean().to_dict()


def _coverage(section: str, case: str, method: str, seed: int) -> Figures:
    return coverage(case, seed, RUNS_A_SEED[section])


def verdicts(nuisance: str, cell: str, seed: int, runs: int) -> Figures:
    accuracy = simulations.BROKEN_ACCURACIES[cell]
    samples = (
        simulations.broken(np.random.default_rng([seed, run]), nuisance=nuisance, accuracy=accuracy)
        for run in range(runs)
    )
    codes = np.array([audit(sample)["verdict"]["code"] for sample in samples])
    return {"holds": np.mean(codes == "holds"), "leans": np.mean(codes == "leans on the nuisance")}


def _broken(section: str, nuisance: str, cell: str, method: str, seed: int) -> Figures:
    return verdicts(nuisance, cell, seed, RUNS_A_SEED[section])
