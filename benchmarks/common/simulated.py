"""Simulated tables of any size, in which only the tie between the label and the nuisance can be changed."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_ROWS_AT_ONCE = 20_000  # so that making a table takes no more memory than holding it


class Table(NamedTuple):
    X: Any
    y: np.ndarray
    z: np.ndarray


def two_classes(family: str, rows: int, association: float, seed: int, columns: int = 50) -> Table:
    """Twelve columns hold the signal, and the nuisance shifts six of them and four others. The rest are noise.

    In the "bent" family the label follows products, steps and waves; in the "straight" one, a sum.
    """
    rng = np.random.default_rng(seed)
    X, y, z = np.empty((rows, columns)), np.empty(rows, int), np.empty(rows, int)
    for start in range(0, rows, _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        u = rng.standard_normal(out=X[part])
        y[part] = _SIGNALS[family](u.T) + rng.logistic(size=len(u)) > 0
        z[part] = y[part] ^ (rng.random(len(u)) > association)
        u[:, 6:16] += 0.7 * (z[part, None] - 0.5)
    return Table(X, y, z)


def _bent(u: np.ndarray) -> np.ndarray:
    products = 0.8 * u[0] * u[1] + 0.6 * u[2] * np.sign(u[3])
    return (
        products + np.sin(2 * u[4]) + 0.5 * np.sign(u[5]) + np.tanh(u[6] + u[7]) + 0.4 * u[8:12].sum(axis=0)
    )


def _straight(u: np.ndarray) -> np.ndarray:
    return 0.5 * u[:12].sum(axis=0)


_SIGNALS = {"bent": _bent, "straight": _straight}


def words(rows: int, association: float, seed: int, columns: int = 100_000) -> Table:
    """Counts of 60 words a row. Six hint at the label, six at the nuisance, and the rest are common or rare noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    z = y ^ (rng.random(rows) > association)

    def hints(side: np.ndarray, honesty: float, first: int) -> np.ndarray:
        told = side[:, None] ^ (rng.random((rows, 6)) > honesty)
        return first + 2 * rng.integers(100, size=(rows, 6)) + told

    noise = 400 + ((columns - 400) * rng.random((rows, 48)) ** 3).astype(int)
    used = np.hstack([hints(y, 0.7, 0), hints(z, 0.9, 200), noise])
    X = sparse.csr_matrix(
        (np.ones(used.size), (np.repeat(np.arange(rows), 60), used.ravel())), (rows, columns)
    )
    return Table(X, y, z)


def many_classes(rows: int, association: float, seed: int, classes: int = 100) -> Table:
    """Each class has a centre in 20 columns. Two sites shift 10 more, and each site favours half of the classes."""
    centres = 0.8 * np.random.default_rng(0).standard_normal((classes, 20))
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    z = (y % 2) ^ (rng.random(rows) > association)
    X = rng.standard_normal((rows, 30))
    X[:, :20] += centres[y]
    X[:, 20:] += z[:, None]
    return Table(X, y, z)


def with_sites(table: Table, seed: int, levels: int = 1000) -> np.ndarray:
    """Names for the nuisance that split each of its two values into many."""
    codes = 2 * np.random.default_rng(seed).integers(levels // 2, size=len(table.z)) + table.z
    return np.array([f"site {code}" for code in range(levels)], dtype=object)[codes]


def embeddings(rows: int, seed: int) -> Table:
    """Vectors like an encoder's: 384 correlated columns, in which 5 classes and 5 sites each add a shift.

    80% of the rows come from their class's own site.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(5, size=rows)
    z = np.where(rng.random(rows) < 0.8, y, (y + rng.integers(1, 5, size=rows)) % 5)
    of_class, of_site = rng.standard_normal((2, 5, 384))
    latent = rng.standard_normal((rows, 384)) + 0.15 * of_class[y] + 0.25 * of_site[z]
    rotation = np.linalg.qr(rng.standard_normal((384, 384))).Q
    X = (latent / np.sqrt(np.arange(1, 385))) @ rotation
    return Table(X, y, np.char.add("site ", z.astype(str)))
