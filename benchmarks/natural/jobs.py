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
from .peers import PEERS, PEERS_WITH_THE_SITE

RUNS_A_SEED = {"coverage": 20, "broken": 10}
OURS = ("strength 0", "NuRD", "default learner")
KNOWN = "NuRD, site known"
BUILT_IN = {"default learner": None, "linear": "linear", "trees": "trees"}
COMPARED = ("plain", "reweighted", "NuRD")


def jobs(scale: str) -> Iterator[Job]:
    for seed in SEEDS[scale]:
        for task, method in product(tasks.TASKS, (*PEERS, *OURS)):
            if (task, method) != ("hours", "subsampled"):
                yield Job.of(_task, section="tasks", task=task, method=method, seed=seed)
        for task, method in product(tasks.CLASS_TASKS, (*PEERS_WITH_THE_SITE, KNOWN)):
            yield Job.of(_known, section="known", task=task, method=method, seed=seed)
        for task, method in product(tasks.MANY_SITES, ("NuRD", KNOWN)):
            yield Job.of(_unseen, section="unseen", task=task, method=method, seed=seed)
        for task, method in product(tasks.CLASS_TASKS, ("linear", "trees")):
            yield Job.of(_task, section="learners", task=task, method=method, seed=seed)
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
    X, X_test = (train.table, test.table) if method in BUILT_IN else (train.X, test.X)
    if task == "hours":
        model: Any = unspur.NuRDRegressor(BUILT_IN.get(method, learner), **settings)
    else:
        model = unspur.NuRDClassifier(BUILT_IN.get(method, learner), class_prior="balanced", **settings)
    with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
        if method != "NuRD":
            return tasks.score(test, model.fit(X, train.y, nuisance=train.z).predict(X_test))
        report = unspur.compare(X, train.y, nuisance=train.z, estimator=model)
    scores = {name: tasks.score(test, each.predict(X_test)) for name, each in report.models.items()}
    bounded = {name: each["bounded"] for name, each in scores.items()}
    return scores["NuRD"] | {
        "strength": report.models["NuRD"].strength_,
        "shown": report.to_dict()["model"]["bounded_worst_case"]["value"],
        "foretold": report.to_dict()["comparison"]["known_nuisance"]["gain_bounded_worst_case"]["value"],
        "decided": report.verdict != "too few rows to tell",
        "regret": max(bounded.values()) - bounded[report.recommended],
        **{f"takes {name}": report.recommended == name for name in COMPARED},
    }


def _known(section: str, task: str, method: str, seed: int) -> Figures:
    (train, test), learner = tasks.halves(task, seed), tasks.learner_for(task, seed)
    if method == KNOWN:
        return tasks.score(test, _predicted(train, test, learner, seed, keeps_site=True))
    return tasks.score(test, PEERS_WITH_THE_SITE[method](train, test, learner))


def _unseen(section: str, task: str, method: str, seed: int) -> Figures:
    """Trained without a third of the sites, and scored at those alone."""
    (train, test), learner = tasks.halves(task, seed), tasks.learner_for(task, seed)
    sites = np.random.default_rng(seed).permutation(np.unique(train.z))
    unseen = sites[: len(sites) // 3]
    train, test = train.take(~np.isin(train.z, unseen)), test.take(np.isin(test.z, unseen))
    return tasks.score(test, _predicted(train, test, learner, seed, keeps_site=method == KNOWN))


def _predicted(train: tasks.Half, test: tasks.Half, learner: Any, seed: int, keeps_site: bool) -> np.ndarray:
    model = unspur.NuRDClassifier(
        learner, nuisance=0, keep_nuisance=keeps_site, class_prior="balanced", random_state=seed
    )
    sites = np.union1d(train.z, test.z)
    with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
        return model.fit(train.with_site(sites), train.y).predict(test.with_site(sites))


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
