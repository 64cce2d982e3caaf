"""Any table of feature vectors, as a problem for the route that the paper takes on CelebA."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from unspur import UnspurError, read_table

from ..common.problems import Problem

TEST_SHARE = 0.3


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
