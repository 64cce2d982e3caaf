"""CelebA's features, and any other table of feature vectors, as problems for the route that the paper takes there."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from unspur import UnspurError, read_table

from ..common import photographs
from ..common.problems import Problem

TEST_SHARE = 0.3
# The set-up of "ZIN: When and How to Learn Invariance Without Environment Partition?". An agreement is that of `Male`
# with the noisy label.
LABEL_NOISE, AGREEMENTS, TEST_AGREEMENTS = 0.2, (0.999, 0.8), (0.01, 0.2, 0.8, 0.999)
FACE_SIDE = 112


class Faces(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    environment: np.ndarray
    score: Callable[[Any], dict[str, float]]


def celeba(seed: int) -> Faces:
    table = photographs.celeba()
    smiles, male, person = (table[name].to_numpy() for name in ("Smiling", "Male", "person"))
    return faces(photographs.vectors("CelebA", FACE_SIDE), smiles, male, person, seed)


def faces(X: np.ndarray, smiles: np.ndarray, male: np.ndarray, person: np.ndarray, seed: int) -> Faces:
    """Two environments with equal classes, as large as the rows allow. Nobody is in both training and test."""
    rng = np.random.default_rng(seed)
    people = rng.permutation(np.unique(person))
    is_test = np.isin(person, people[: int(TEST_SHARE * len(people))])
    y = smiles ^ (rng.random(len(smiles)) < LABEL_NOISE)
    pools = {
        (k, z): rng.permutation(np.flatnonzero(~is_test & (y == k) & (male == z)))
        for k, z in np.ndindex(2, 2)
    }
    shares = {(k, z): np.abs((k != z) - np.array(AGREEMENTS)) for k, z in pools}
    size = min(len(pools[cell]) / shares[cell].sum() for cell in pools)
    parts = [np.split(pools[cell], (size * shares[cell]).astype(int).cumsum())[:2] for cell in pools]
    halves = [np.concatenate(each) for each in zip(*parts, strict=True)]
    rows, environment = np.concatenate(halves), np.repeat([0, 1], [*map(len, halves)])

    def score(model: Any) -> dict[str, float]:
        """Every test face counts, with the label noise averaged exactly."""
        predicted, right = model.predict(X[is_test]), np.empty((2, 2))
        for k, z in pools:
            chance = np.where(smiles[is_test] == k, 1 - LABEL_NOISE, LABEL_NOISE) * (male[is_test] == z)
            right[k, z] = np.average(predicted == k, weights=chance)
        usual, unusual = np.diag(right).mean(), np.diag(right[::-1]).mean()
        return {f"{share:g}": share * usual + (1 - share) * unusual for share in TEST_AGREEMENTS} | {
            "rows": len(rows)
        }

    return Faces(X[rows], y[rows], environment, score)


def describe(table: Path, label: str, nuisance: str | None) -> dict[str, Any]:
    """The table as a job's setting. The digest changes with its rows, so that old figures are not reused."""
    table = table.resolve()
    digest = hashlib.sha256(b"".join(part.tobytes() for part in _read(table, label, nuisance)))
    return {"table": str(table), "label": label, "nuisance": nuisance, "digest": digest.hexdigest()[:12]}


def problem(description: dict[str, Any], seed: int) -> Problem:
    """A share of each cell is the test set. Without a nuisance, the cells are the classes."""
    X, y, z = _read(Path(description["table"]), description["label"], description["nuisance"])
    cell = _cells(y, z)
    train, test = train_test_split(np.arange(len(y)), test_size=TEST_SHARE, stratify=cell, random_state=seed)

    def score(model: Any) -> dict[str, float]:
        right = pd.Series(model.predict(X[test]) == y[test])
        return {"accuracy": right.mean(), "worst_cell": right.groupby(cell[test]).mean().min()}

    return Problem(X[train], y[train], z[train], score)


def _cells(y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return y * (z.max() + 1) + z


def _read(table: Path, label: str, nuisance: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frame, codes = read_table(table), {}
    for role, name in (("label", label), ("nuisance", nuisance)):
        if name is None:
            continue
        if name not in frame:
            raise UnspurError(f"{table} has no column {name!r}. Name one with --{role}-column.")
        if gaps := frame[name].isna().sum():
            raise UnspurError(
                f"Every row needs a {role}, but {name!r} is empty in {gaps}. Fill or drop them."
            )
        codes[role] = pd.factorize(frame.pop(name), sort=True)[0]
    y = codes["label"]
    z = np.zeros_like(y) if nuisance is None else codes["nuisance"]
    unusable = [
        name for name in frame if not pd.api.types.is_numeric_dtype(frame[name]) or frame[name].isna().any()
    ]
    if unusable:
        raise UnspurError(
            f"Every other column is a feature, but {unusable[0]!r} holds text or gaps. Drop or fill it."
        )
    if np.unique(_cells(y, z), return_counts=True)[1].min() < 4:
        raise UnspurError(
            "A class, or a label and nuisance pair, has fewer than 4 rows: too few to both train and test on. "
            "Give columns with few distinct values."
        )
    return frame.to_numpy(np.float32), y, z
