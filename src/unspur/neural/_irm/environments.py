"""Environments as weighted sets of rows: given row by row, or made from a known nuisance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import has_fit_parameter

from ..._data.label import Label
from ..._errors import UnspurError
from ..._nuisance.encoding import as_rows
from ..._nuisance.weights import nuisance_weights
from .._data import Examples, Layout
from .._generated import new_generator
from .._randomized import generate_randomized
from .._reader import Reader, table_of


@dataclass(frozen=True)
class Environments:
    """Each member is a row with a share of one environment. A row can be a member of several."""

    parts: tuple[Examples, ...]  # rows are numbered through the real ones, then any generated ones
    labels: np.ndarray  # of each row
    rows: np.ndarray  # of each member, as are the rest
    codes: np.ndarray
    shares: np.ndarray

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def inputs(self, layout: Layout, rows: np.ndarray, device: str) -> torch.Tensor:
        if len(self.parts) == 1:
            return layout.batch(self.parts[0], rows, device)
        inputs = torch.empty(len(rows), *layout.shape, device=device)
        part_of_row, within = np.divmod(rows, len(self.parts[0]))
        for number in np.unique(part_of_row):
            at = np.flatnonzero(part_of_row == number)
            inputs[at] = layout.batch(self.parts[number], within[at], device)
        return inputs


def read_environment(environment: Any, label: Label) -> np.ndarray:
    values, n_rows = np.asarray(environment), len(label)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise UnspurError(f"environment has shape {values.shape}. Give one for each of the {n_rows:,} rows.")
    codes, names = pd.factorize(values.ravel())
    if (codes < 0).any():
        raise UnspurError(f"The environment is missing in {(codes < 0).sum():,} rows. Fill it, or drop them.")
    if len(names) < 2:
        raise UnspurError(
            "All rows are in one environment, so none can be compared with it. Give two or more, or infer "
            "them with reference='vae'."
        )
    if len(names) > n_rows / 2:
        raise UnspurError(
            f"There are {len(names):,} environments in {n_rows:,} rows, too many to estimate a risk in each. "
            "Merge them, or pass a numeric value as nuisance=."
        )
    if len(np.unique(codes * n_rows + label.values)) == len(names):
        raise UnspurError(
            "Each environment holds one class, so they only repeat the label. Give ones that mix classes."
        )
    return codes


def savable(environment: np.ndarray | None) -> np.ndarray | None:
    """Dates, intervals and other objects that a model file cannot hold become text."""
    if environment is None or environment.dtype != object:
        return environment
    codes, names = pd.factorize(environment)
    plain = [
        name if type(name) in (bool, int, float) or isinstance(name, np.number) else str(name)
        for name in names
    ]
    return np.array(plain, dtype=object)[codes]


def partition(examples: Examples, label: Label, codes: np.ndarray) -> Environments:
    return Environments(
        (examples,), label.values, np.arange(len(codes)), codes, 1 / np.bincount(codes)[codes]
    )


def reweighted(examples: Examples, label: Label, nuisance: Any, groups: Any, seed: int) -> Environments:
    """The rows as they are, and the same rows weighted so that label and nuisance are independent."""
    assert label.classes is not None
    n_rows = len(label)
    weights = nuisance_weights(
        label.classes[label.values], nuisance, groups=groups, task="classification", random_state=seed
    )
    shares = np.concatenate([np.full(n_rows, 1 / n_rows), weights / weights.sum()])
    codes, rows = np.divmod(np.arange(2 * n_rows), n_rows)
    return Environments((examples,), label.values, rows, codes, shares)


def generated(
    model: Any,
    X: Any,
    reader: Reader,
    examples: Examples,
    label: Label,
    nuisance: Any,
    groups: Any,
    seed: int,
) -> Environments:
    """The real rows, and as many generated ones in which label and nuisance are independent."""
    assert label.classes is not None
    table, y, n_rows = table_of(X), label.classes[label.values], len(label)
    features = examples.everything() if table is None else table
    generator = new_generator(model.generator, features, seed, model.device)
    extras = {"groups": groups} if groups is not None and has_fit_parameter(generator, "groups") else {}
    generator.fit(features, y, as_rows(nuisance), **extras)
    sample = generate_randomized(generator, y, nuisance, random_state=seed)
    drawn = reader.read(sample.X, 1, type(model).__name__)
    if len(drawn) != n_rows:
        raise UnspurError(
            f"The generator gave {len(drawn):,} rows for {n_rows:,} labels. Its sample method must give one each."
        )
    labels = np.concatenate([label.values, np.searchsorted(label.classes, sample.y)])
    rows = np.arange(2 * n_rows)
    return Environments((examples, drawn), labels, rows, rows // n_rows, np.full(2 * n_rows, 1 / n_rows))
