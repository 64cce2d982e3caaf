"""The paper's three tasks, with its nuisances and its split, and any table of images read for the third."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from unspur import UnspurError, read_table
from unspur._io.images import read_images
from unspur.datasets import flip_split, make_gaussian_classes
from unspur.sources import Border

from ..common import image_tasks
from ..common.data import Images
from ..common.image_tasks import BORDER_WIDTH
from ..common.measures import flip_scores
from ..common.problems import SIMULATED_TEST_ROWS

GAUSSIAN_ROWS = 10_000, 2_000  # training, validation
MNIST_ROWS = 3_941, 986
XRAY_FOLDS = 10  # the paper validates on 3,804 of 38,004 rows
MARKED_TEST_SHARE = 0.2
ROLES = ("path", "label", "hospital", "patient")  # of the columns in a table of images
SIDE = 32


class Task(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    z: np.ndarray  # the nuisance as the paper gives it to the models
    level: np.ndarray  # 0 or 1, for checks alone: the sign of z, the colour or the hospital
    train: np.ndarray
    validation: np.ndarray
    score: Callable[[Any], dict[str, float]]
    groups: np.ndarray | None = None


def gaussians(seed: int, max_train: int | None = None) -> Task:
    rng = np.random.default_rng(seed)
    train, validation = _split(GAUSSIAN_ROWS, max_train)
    X, y, z = make_gaussian_classes(len(train) + len(validation), a=0.5, random_state=rng)
    tests = {
        name: make_gaussian_classes(SIMULATED_TEST_ROWS, a=a, random_state=rng)
        for name, a in (("train_like", 0.5), ("flipped", -0.9))
    }

    def score(model: Any) -> dict[str, float]:
        return {name: np.mean(model.predict(test.X) == test.y) for name, test in tests.items()}

    return Task(X, y, z, (z > 0).astype(int), train, validation, score)


def mnist(seed: int, max_train: int | None = None) -> Task:
    problem = image_tasks.colored_mnist(seed)
    X, y, color = (values[:max_train] for values in problem[:3])
    return Task(X, y, most_intense_pixel(X), color, *_split(MNIST_ROWS, max_train), problem.score)


def most_intense_pixel(images: np.ndarray) -> np.ndarray:
    """Each (height, width, channels) image, filled with its most intense pixel."""
    pixels = images.reshape(len(images), -1, images.shape[-1])
    chosen = pixels[np.arange(len(images)), pixels.max(axis=2).argmax(axis=1)]
    return np.broadcast_to(chosen[:, None, None], images.shape).copy()


def _split(sizes: tuple[int, int], max_train: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Rows that are already in random order, cut in the paper's proportions."""
    rows = np.arange(sum(sizes))[:max_train]
    cut = len(rows) * sizes[0] // sum(sizes)
    return rows[:cut], rows[cut:]


def xray(images: Images, seed: int, max_train: int | None = None) -> Task:
    X, y, hospital, patient = images
    split = flip_split(y, hospital, groups=patient, max_train=max_train, random_state=seed)

    def score(model: Any) -> dict[str, float]:
        return flip_scores(y[split.test], model.predict(X[split.test]), hospital[split.test])

    return _xray_task(images, split.train, seed, score)


def marked(images: Images, seed: int, max_train: int | None = None) -> Task:
    """The larger hospital alone, with a mark in the border as the nuisance. The centres then owe it nothing."""
    X, y, hospital, patient = images
    rng, own = np.random.default_rng(seed), hospital == np.bincount(hospital).argmax()
    patients = rng.permutation(np.unique(patient[own]))
    is_test = own & np.isin(patient, patients[: int(MARKED_TEST_SHARE * len(patients))])
    classes = [rng.permutation(np.flatnonzero(own & ~is_test & (y == k))) for k in (0, 1)]
    each = min(*map(len, classes), (max_train or len(y)) // 2)
    has_mark = y ^ (rng.random(len(y)) >= image_tasks.ASSOCIATION)

    def score(model: Any) -> dict[str, float]:
        """Every test image, with the mark and without."""
        count = int(is_test.sum())
        marks = np.repeat([0, 1], count)
        predicted = model.predict(with_marks(np.concatenate([X[is_test]] * 2), marks))
        return flip_scores(np.tile(y[is_test], 2), predicted, marks)

    rows = rng.permutation(np.concatenate([members[:each] for members in classes]))
    return _xray_task(Images(with_marks(X, has_mark), y, has_mark, patient), rows, seed, score)


def with_marks(images: np.ndarray, has_mark: np.ndarray) -> np.ndarray:
    """A white bar along the top of some images, as from a scanner's label."""
    images = images.copy()
    images[has_mark == 1, : BORDER_WIDTH - 1, BORDER_WIDTH:-BORDER_WIDTH] = 255
    return images


def one_hospital(images: Images, number: int, seed: int, max_train: int | None = None) -> Task:
    """The oracle's task: a hospital's rows with equal classes, tested on its share of `xray`'s test patients."""
    X, y, hospital, patient = images
    held_out = np.isin(np.arange(len(y)), flip_split(y, hospital, groups=patient, random_state=seed).test)
    rng = np.random.default_rng(seed)
    classes = [rng.permutation(np.flatnonzero((hospital == number) & ~held_out & (y == k))) for k in (0, 1)]
    each = min(*map(len, classes), (max_train or len(y)) // 2)
    test = held_out & (hospital == number)

    def score(model: Any) -> dict[str, float]:
        right = model.predict(X[test]) == y[test]
        return {"accuracy": np.mean([right[y[test] == k].mean() for k in (0, 1)])}

    return _xray_task(images, rng.permutation(np.concatenate([rows[:each] for rows in classes])), seed, score)


def _xray_task(images: Images, rows: np.ndarray, seed: int, score: Callable[..., Any]) -> Task:
    X, y, hospital, patient = (values[rows] for values in images)
    folds = StratifiedGroupKFold(XRAY_FOLDS, shuffle=True, random_state=seed)
    train, validation = next(folds.split(X, 2 * y + hospital, patient))
    return Task(X, y, Border(BORDER_WIDTH).transform(X), hospital, train, validation, score, patient)


def channels_first(values: np.ndarray) -> np.ndarray:
    """A task's X, laid out as a fitted model's generator gives its samples."""
    if values.ndim == 4:
        return values.transpose(0, 3, 1, 2)
    return values[:, None] if values.ndim == 3 else values


def describe(table: Path, columns: Sequence[str]) -> dict[str, Any]:
    """The table as a job's setting. The digest changes with its rows, so that old figures are not reused."""
    table = table.resolve()
    content = f"{table}\n{_read(table, columns).to_csv(index=False)}"
    digest = hashlib.sha256(content.encode()).hexdigest()[:12]
    return {"table": str(table), "columns": list(columns), "digest": digest}


def load(description: dict[str, Any]) -> Images:
    """Labels and hospitals become 0 and 1 in sorted order. Paths may be relative to the table's folder."""
    return _load(Path(description["table"]), tuple(description["columns"]), description["digest"])


@cache
def _load(table: Path, columns: tuple[str, ...], digest: str) -> Images:
    frame = _read(table, columns)
    pixels, _ = read_images([table.parent / str(path) for path in frame["path"]], size=(SIDE, SIDE))
    grey = pixels.mean(axis=-1, dtype=np.float32)
    if pixels.dtype != np.uint8:
        # One scale for all images: a hospital's brightness is part of the nuisance.
        grey = 255 * (grey - grey.min()) / (np.ptp(grey) or 1)
    codes = (pd.factorize(frame[role], sort=True)[0] for role in ROLES[1:])
    return Images(grey.round().astype(np.uint8), *codes)


def _read(table: Path, columns: Sequence[str]) -> pd.DataFrame:
    frame = read_table(table)
    for role, name in zip(ROLES, columns, strict=True):
        if name not in frame:
            found = ", ".join(map(str, frame.columns))
            raise UnspurError(f"{table} has no column {name!r}, only {found}. Name one with --{role}-column.")
        if gaps := frame[name].isna().sum():
            raise UnspurError(
                f"Every row needs a {role}, but {name!r} is empty in {gaps}. Fill or drop them."
            )
        if role in ("label", "hospital") and (count := frame[name].nunique()) != 2:
            raise UnspurError(
                f"Table 3 pairs two labels with two hospitals, but {name!r} has {count} distinct values. "
                "Keep the rows of two."
            )
    return frame[list(columns)].set_axis(ROLES, axis=1)
