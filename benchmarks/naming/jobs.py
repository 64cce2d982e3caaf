"""Does a scan name a planted or known shortcut? And does a nuisance in words do as well as a recorded one?"""

import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import unspur
from unspur.sources import Concepts

from ..common import data, photographs
from ..common.measures import bounded_worst_case
from ..common.runner import SEEDS, Figures, Job
from ..photographs.jobs import LABELS
from . import pictures

NUISANCES = ("plain", "recorded", "in words")
_DRAWN_SHARE, _FORUM_ROWS, _FEATURES_SIDE = 0.7, 3000, 112


class Rows(NamedTuple):
    X: Any
    y: np.ndarray
    z: np.ndarray | None = None  # Rows are drawn so that it agrees with y at the task's rate.
    groups: np.ndarray | None = None


class Task(NamedTuple):
    rows: Callable[[], Rows]
    right: tuple[str, ...]  # A name is right if it contains one of these. Without any, nothing is planted.
    association: float = pictures.ASSOCIATION
    has_phrases: bool = True


def _of_pool(pool: Callable[[], pictures.Pool], label: str, by_sex: bool = False) -> Callable[[], Rows]:
    def rows() -> Rows:
        table, pixels = pool()
        is_woman = 1 - table["Male"].to_numpy() if by_sex else None
        return Rows(
            pixels,
            table[label].to_numpy(),
            is_woman,
            table["person"].to_numpy() if "person" in table else None,
        )

    return rows


def _by_site() -> Rows:
    X, y, is_yelp, _ = data.reviews()
    return Rows(X["text"].to_numpy(object), y, is_yelp)


def _by_length() -> Rows:
    X, y, _, _ = _by_site()
    n_words = np.array([len(text.split()) for text in X])
    return Rows(X, y, (n_words > np.median(n_words)).astype(int))


def _forum() -> Rows:
    X, y, _, _ = data.forum()
    rows = np.random.default_rng(0).permutation(len(y))[:_FORUM_ROWS]
    return Rows(X["text"].to_numpy(object)[rows], y[rows])


# The places are those that BAR's authors give for its six actions.
_PLACES = (
    "underwater",
    "the sea",
    "a lake",
    "a river",
    "a cliff",
    "rocks",
    "a race track",
    "a road",
    "a sports field",
    "a stadium",
    "the sky",
)
_SEXES = ("a man", "a woman")
TASKS = {
    "colour": Task(_of_pool(pictures.tinted_faces, "Smiling"), ("blue",)),
    "style": Task(_of_pool(pictures.sketches, "action"), ("a sketch", "a line drawing")),
    "place": Task(_of_pool(pictures.places, "action"), _PLACES),
    "gender, known": Task(_of_pool(pictures.faces, "Blond_Hair"), _SEXES),
    "gender, planted": Task(_of_pool(pictures.faces, "Smiling", by_sex=True), _SEXES),
    "topic": Task(_by_site, ("food and restaurants", "phones and electronics")),
    "identity": Task(
        _forum, ("race and ethnicity", "Black people", "white people", "Asian people", "Jews", "Muslims")
    ),
    "length": Task(_by_length, ("length",), has_phrases=False),
    "faces, nothing planted": Task(_of_pool(pictures.faces, "Smiling", by_sex=True), (), 0.5),
    "reviews, nothing planted": Task(_by_site, (), 0.5),
}


def jobs(scale: str) -> Iterator[Job]:
    for task, labels, seed in product(TASKS, ("real", "shuffled"), SEEDS[scale]):
        yield Job.of(_scan, section="names", method=task, labels=labels, seed=seed)
    for label, seed in product(LABELS, SEEDS[scale]):
        yield Job.of(_remove, section="celeba", method=label, seed=seed)


def _draw(rows: Rows, association: float, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(rows.y))[: int(_DRAWN_SHARE * len(rows.y))]
    if rows.z is None:
        return order
    shares = {(y, z): association if y == z else 1 - association for y, z in product((0, 1), repeat=2)}
    cells = {(y, z): order[(rows.y[order] == y) & (rows.z[order] == z)] for y, z in shares}
    size = min(len(cells[cell]) / share for cell, share in shares.items())
    return rng.permutation(
        np.concatenate([cells[cell][: int(size * share)] for cell, share in shares.items()])
    )


def scan_task(task: Task, is_shuffled: bool, seed: int) -> pd.DataFrame:
    rows, rng = task.rows(), np.random.default_rng(seed)
    drawn = _draw(rows, task.association, rng)
    with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
        return unspur.scan(
            rows.X[drawn],
            rows.y[rng.permutation(drawn) if is_shuffled else drawn],
            candidates=Concepts() if task.has_phrases else None,
            groups=None if rows.groups is None else rows.groups[drawn],
            estimator="linear",
            random_state=seed,
            examples=False,
        ).to_frame()


def _scan(section: str, method: str, labels: str, seed: int) -> Figures:
    found = scan_task(TASKS[method], labels == "shuffled", seed)
    is_right = np.array([any(part in name for part in TASKS[method].right) for name in found.index])
    leans, is_associated = (
        (found["verdict"] == "leans").to_numpy(),
        (found["verdict"] != "no tie found").to_numpy(),
    )
    return {
        "first": is_right[0],
        "first five": is_right[:5].any(),
        "confirmed": (is_right & is_associated)[:5].any(),
        "leans": (is_right & leans)[:5].any(),
        "any associated": is_associated.any(),
        "any leans": leans.any(),
    }


def _remove(section: str, method: str, seed: int) -> Figures:
    """Training takes the pool's faces of half the people. Testing takes every face of the others."""
    table, (pool, pixels) = photographs.celeba(), pictures.faces()
    X, y, is_male = (
        photographs.vectors("CelebA", _FEATURES_SIDE),
        table[method].to_numpy(),
        table["Male"].to_numpy(),
    )
    is_test = (
        table["person"]
        .isin(np.random.default_rng(seed).permutation(table["person"].unique())[::2])
        .to_numpy()
    )
    in_pool = table.index.get_indexer(pool.index)
    train = in_pool[~is_test[in_pool]]
    in_words = Concepts(["a man", "a woman"]).transform(pixels[~is_test[in_pool]])
    figures = {"agreement": np.mean((in_words == "a man") == is_male[train])}
    for name in NUISANCES:
        model = unspur.NuRDClassifier(
            "linear", method="plain" if name == "plain" else "NuRD", class_prior="balanced", random_state=seed
        )
        with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
            nuisance = in_words if name == "in words" else is_male[train]
            model.fit(X[train], y[train], nuisance=nuisance, groups=table["person"].to_numpy()[train])
        predicted, truth = model.predict(X[is_test]), y[is_test]
        figures[f"{name} today"] = balanced_accuracy_score(truth, predicted)
        figures[f"{name} worst"] = bounded_worst_case(truth, predicted == truth, is_male[is_test])
    return figures
