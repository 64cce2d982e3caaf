"""The environments that IRM compares: given, made from a nuisance, or inferred from a reference model.

Inference follows eq. 2 of "Learning Disentangled Representations for Environment Inference in Out-of-distribution
Generalization". With gᵢ the gradient of row i's loss in a scale on the reference's logits, it finds the assignment
q to two environments that maximises the IRMv1 penalty, (Σᵢ qᵢ gᵢ)² + (Σᵢ (1 − qᵢ) gᵢ)². The paper writes only
the first term, which the same split maximises.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..._data.label import Label
from ..._data.table import take_rows
from ..._errors import UnspurError, warn
from ..._learners.base import WeightedRows
from ..._nuisance.encoding import as_rows
from ..._nuisance.weights import nuisance_weights
from ..._progress import track
from ..._shift.bins import cell_counts
from ..._types import ArrayLike, Features
from .._inputs import Examples, InputLayout, as_examples, read_features
from .classifier import LabelledExamples, aligned
from .generators.base import GeneratorLike, independence_weights
from .generators.randomization import generate_randomized
from .generators.sample_check import warn_unless_randomized

SPLITS = ("closed-form", "gradient")
_SPLIT_LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Environments:
    """Which rows are in which environment, and with what weight. A row can be in several.

    `rows`, `codes` and `weights` have one entry for each pair of a row and an environment that holds it.
    """

    parts: tuple[Examples, ...]  # The real rows are numbered first, and then any generated ones.
    labels: np.ndarray  # The class of each row.
    rows: np.ndarray
    codes: np.ndarray  # The environments.
    weights: np.ndarray  # They sum to 1 in each environment.

    @property
    def n_environments(self) -> int:
        return int(self.codes.max()) + 1

    def inputs(self, layout: InputLayout, rows: np.ndarray, device: str) -> torch.Tensor:
        if len(self.parts) == 1:
            return layout.batch(self.parts[0], rows, device)
        inputs = torch.empty(len(rows), *layout.shape, device=device)
        part_of_row, within = np.divmod(rows, len(self.parts[0]))
        for number in np.unique(part_of_row):
            at = np.flatnonzero(part_of_row == number)
            inputs[at] = layout.batch(self.parts[number], within[at], device)
        return inputs


def read_environment(environment: ArrayLike, label: Label) -> np.ndarray:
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
    if np.count_nonzero(cell_counts(label.values, codes)) == len(names):
        raise UnspurError(
            "Each environment holds one class, so they only repeat the label. Give ones that mix classes."
        )
    return codes


def partition(data: LabelledExamples, codes: np.ndarray) -> Environments:
    """Put each row in the one environment that its code names."""
    weights = 1 / np.bincount(codes)[codes]
    return Environments((data.examples,), data.label.values, np.arange(len(codes)), codes, weights)


def reweighted(
    data: LabelledExamples, nuisance: Features, groups: ArrayLike | None, seed: int
) -> Environments:
    """Two environments: the unweighted rows, and the rows weighted to make label and nuisance independent."""
    n_rows, y = len(data.label), data.label.y
    weights = nuisance_weights(y, nuisance, groups=groups, task="classification", random_state=seed)
    weights = np.concatenate([np.full(n_rows, 1 / n_rows), weights / weights.sum()])
    codes, rows = np.divmod(np.arange(2 * n_rows), n_rows)
    return Environments((data.examples,), data.label.values, rows, codes, weights)


def generated(
    data: LabelledExamples,
    layout: InputLayout,
    generator: GeneratorLike,
    nuisance: Features,
    groups: ArrayLike | None,
    seed: int,
) -> Environments:
    """Two environments: the real rows, and generated rows in which label and nuisance are independent."""

    def read(X: Features, count: int) -> Examples:
        drawn = as_examples(aligned(read_features(X, 1), data.columns, "IRMClassifier"), data.encoder)
        layout.check(drawn)
        if len(drawn) != count:
            raise UnspurError(
                f"The generator gave {len(drawn):,} rows for {count:,} labels. Its sample method must give one each."
            )
        return drawn

    def matched_samples(rows: np.ndarray) -> Examples:
        given = data.label.y[rows], take_rows(as_rows(nuisance), rows)
        return read(generator.sample(*given, random_state=seed + 1), len(rows))

    label, n_rows = data.label, len(data.label)
    sample = generate_randomized(generator, label.y, nuisance, random_state=seed)
    ones, task = np.ones(n_rows), label.task
    drawn = WeightedRows(read(sample.X, n_rows), np.searchsorted(label.class_names, sample.y), ones, task)
    weights = independence_weights(label, nuisance, groups, ones)
    if weights is None:
        warn(
            "Too few rows go against the association to check the generator's samples, which may keep the shortcut."
        )
    else:
        real = WeightedRows(data.examples, data.label.values, weights, task)
        warn_unless_randomized(drawn, real, ones, matched_samples, seed)
    labels, rows = np.concatenate([data.label.values, drawn.target]), np.arange(2 * n_rows)
    parts = data.examples, drawn.features
    return Environments(parts, labels, rows, rows // n_rows, np.full(2 * n_rows, 1 / n_rows))


def scale_gradients(logits: Tensor, codes: Tensor) -> Tensor:
    """Each row's d loss(w · logits) / dw at w = 1, written out to save a second backward pass."""
    if logits.shape[1] == 1:
        return (logits[:, 0].sigmoid() - codes) * logits[:, 0]
    return (logits.softmax(dim=1) * (logits - logits.gather(1, codes[:, None]))).sum(dim=1)


def infer_environment(logits: np.ndarray, codes: np.ndarray, split: str, steps: int, seed: int) -> np.ndarray:
    """Return 1 for the rows that the reference model tends to get wrong, and 0 for the others."""
    scores = torch.tensor(logits.reshape(len(codes), -1), dtype=torch.float64)
    gradients = scale_gradients(scores, torch.tensor(codes).long()).numpy()
    in_second = closed_form_split(gradients)
    if in_second.all() or not in_second.any():
        raise UnspurError(
            f"The reference model is {'wrong' if in_second.all() else 'right or undecided'} on every row, so one "
            "environment would be empty. It has learned all the labels, or no row goes against the shortcut. "
            "Change reference_epochs, or give environment= or nuisance=."
        )
    predicted = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(dim=1)
    if len(predicted.unique()) == 1:
        raise UnspurError(
            "The reference model predicts one class for every row, so the environments would only repeat the label. "
            "Raise reference_epochs, balance the classes, or give environment= or nuisance=."
        )
    if split == "gradient":
        rng = np.random.default_rng(seed)
        in_second = rng.random(len(codes)) < soft_split(gradients, steps, rng.normal(size=len(codes)))
        if in_second.all() or not in_second.any():
            raise UnspurError(
                "Every row was drawn into one environment, so the other is empty. Give more rows, or "
                "split='closed-form'."
            )
        # Swap the two if needed, so that the second has the rows with the larger gradients.
        in_second ^= gradients[in_second].mean() < gradients[~in_second].mean()
    return in_second.astype(int)


def closed_form_split(gradients: np.ndarray) -> np.ndarray:
    """Maximise eq. 2 exactly. It is convex in one environment's total gradient, so the best split is by sign."""
    return gradients > 0


def soft_split(gradients: np.ndarray, steps: int, start: np.ndarray) -> np.ndarray:
    """Maximise eq. 2 over the log-odds of q with Adam. The gradient is written out, to avoid autograd."""
    scaled = torch.tensor(gradients / len(gradients), dtype=torch.float32)
    log_odds, total = torch.tensor(start, dtype=torch.float32), scaled.sum()
    log_odds.grad = gradient = torch.empty_like(log_odds)
    optimiser = torch.optim.Adam([log_odds], lr=_SPLIT_LEARNING_RATE, fused=True)
    for _ in track(range(steps), "Inferring environments", steps):
        q = log_odds.sigmoid()
        torch.addcmul(q, q, q, value=-1, out=gradient).mul_(scaled).mul_(total - 2 * (q @ scaled))
        optimiser.step()
    return log_odds.sigmoid().numpy()
