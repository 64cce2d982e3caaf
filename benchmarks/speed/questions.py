"""How the monitor and the scan grow with the number of classes."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import unspur
from unspur._estimators.base import with_result

from ..common.runner import Figures
from .timing import side_by_side

MONITORED_CLASSES, MONITORED_ROWS = 30, 200
FEW_CLASSES, MANY_CLASSES = 5, 50
TABLES = ("scattered", "ordered")
_SITES, _COLUMNS, _ASSOCIATION = 6, 20, 0.6


def classes_by_site(table: str, rows: int, classes: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The classes' means are scattered in many columns, or ordered along one, with a site for each class.

    The second makes the linear learner's problem badly conditioned, which is the slowest case that we know.
    """
    rng, sites = np.random.default_rng(seed), _SITES if table == "scattered" else classes
    y = rng.integers(classes, size=rows)
    z = np.where(rng.random(rows) < _ASSOCIATION, y % sites, rng.integers(sites, size=rows))
    if table == "scattered":
        of_classes, of_sites = (0.7 * rng.normal(size=(count, _COLUMNS)) for count in (classes, sites))
        X = of_classes[y] + of_sites[z] + rng.normal(size=(rows, _COLUMNS))
    else:
        X = np.column_stack([y / 2, z, np.zeros(rows)]) + rng.normal(size=(rows, 3))
    return pd.DataFrame(X).add_prefix("x").assign(site=np.char.add("s", z.astype(str))), y


def first_monitor(section: str, method: str, rows: int, repeats: int, seed: int) -> Figures:
    """The first `monitor` after a fit, which also summarises the cells, against that fit. `method` is the table."""
    X, y = classes_by_site(method, rows + MONITORED_ROWS, MONITORED_CLASSES, seed)
    model, batch = unspur.NuRDClassifier(nuisance="site", random_state=seed), X[rows:]
    with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
        fitted = model.fit(X[:rows], y[:rows]).result_

    def monitor() -> None:
        # A copy of the rows has not cached their summary.
        unspur.monitor(with_result(model, replace(fitted, mixture_rows=replace(fitted.mixture_rows))), batch)

    return side_by_side(monitor, lambda: model.fit(X[:rows], y[:rows]), repeats)


def scan_by_classes(section: str, method: str, rows: int, repeats: int, seed: int) -> Figures:
    """A default `scan` of many classes, against one of few. `method` is the table."""
    many, few = (classes_by_site(method, rows, classes, seed) for classes in (MANY_CLASSES, FEW_CLASSES))

    def scan(X: pd.DataFrame, y: np.ndarray) -> None:
        unspur.scan(X, y, task="classification", random_state=seed)

    with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
        scan(*few)  # This keeps the library's late imports out of the times.
    return side_by_side(lambda: scan(*many), lambda: scan(*few), repeats)
