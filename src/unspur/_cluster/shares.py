"""Turn the table's partitions into each worker's share of the rows that one model trains on."""

from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.encoder import FeatureEncoder
from .._data.hashing import hash_rows
from .._data.label import Label
from .._data.table import Matrix, take_rows
from .._data.task import Task
from .._learners.base import Learner, Model, WeightedRows
from .._learners.cross_fit import ConstantModel
from .._learners.linear import LinearLearner
from .._learners.trees import TreeLearner
from .hold_out import Split, class_codes
from .table import uniform
from .workers import Job

_VALIDATION_STRIDE = 10

Piece = tuple[WeightedRows, np.ndarray]  # with a hash for each row


@dataclass(frozen=True)
class LabelAndNuisance:
    """Some rows without their features."""

    nuisance: pd.DataFrame
    label: np.ndarray
    task: Task

    def take(self, index: np.ndarray) -> "LabelAndNuisance":
        return LabelAndNuisance(self.nuisance.iloc[index], self.label[index], self.task)

    def cells(self) -> np.ndarray:
        return hash_rows(self.nuisance.assign(**{"<label>": self.label}))

    def matrix(self, encoder: FeatureEncoder, is_linear: bool) -> Matrix:
        label = self.task.design(self.label) if is_linear else self.label[:, None].astype(float)
        encoded = encoder.linear(self.nuisance) if is_linear else encoder.trees(self.nuisance)
        if isinstance(encoded, np.ndarray):
            return np.hstack([encoded, label])
        return sparse.hstack([encoded, label], format="csr")


@dataclass(frozen=True)
class Extrapolator:
    """Extends a function of the label and the nuisance, such as the weights, from the sample to all rows.

    A row whose cell occurs in the sample gets that cell's value. Any other row gets a small model's prediction.
    """

    cells: pd.Index
    known: np.ndarray
    encoder: FeatureEncoder
    model: Model
    task: Task
    bounds: tuple[np.ndarray, np.ndarray]

    @classmethod
    def fit(
        cls, inputs: LabelAndNuisance, values: np.ndarray, task: Task, has_levels: bool, seed: int
    ) -> "Extrapolator":
        """`values` are class codes, a number for each row, or several. Cells are kept only if it `has_levels`."""
        cells, known = pd.Index([], dtype=np.uint64), values[:0]
        if has_levels and inputs.task.has_classes:
            # Cross-fitted values differ slightly within a cell. The lower median of class codes is still a class code.
            middle = pd.DataFrame(values).groupby(inputs.cells()).quantile(0.5, interpolation="lower")
            cells, known = middle.index, middle.to_numpy(values.dtype).reshape(-1, *values.shape[1:])

        encoder, is_linear = FeatureEncoder.fit(inputs.nuisance), values.ndim > 1
        rows = WeightedRows(inputs.matrix(encoder, is_linear), values, np.ones(len(values)), task)
        learner: Learner = LinearLearner()
        if not is_linear:
            learner = TreeLearner(tuple(encoder.tree_categoricals), 40, learning_rate=0.3, patience=3)
        model: Model = ConstantModel.of(rows)
        if np.ptp(values) > 1e-9:
            model = learner.fit(rows, rows.take(np.arange(0, len(values), _VALIDATION_STRIDE)), seed).best()
        return cls(cells, known, encoder, model, task, (values.min(axis=0), values.max(axis=0)))

    def __call__(self, inputs: LabelAndNuisance) -> np.ndarray:
        values = np.empty((len(inputs.label), *self.known.shape[1:]), self.known.dtype)
        places = self.cells.get_indexer(inputs.cells()) if len(self.cells) else np.full(len(values), -1)
        values[places >= 0] = self.known[places[places >= 0]]
        if (new := np.flatnonzero(places < 0)).size:
            scores = self.model.scores(inputs.take(new).matrix(self.encoder, values.ndim > 1))
            values[new] = self.task.decisions(scores).reshape(values[new].shape).clip(*self.bounds)
        return values


@dataclass(frozen=True)
class RowSampler:
    """All that a worker needs to turn a partition into weighted examples."""

    split: Split
    label: Label  # without rows, for its classes
    encoder: FeatureEncoder
    view: str
    log_ratio: Extrapolator  # of a row's weight to its sample weight
    target: Extrapolator | None  # None for the label itself
    task: Task  # the target's
    level: float  # τ: a row is kept with probability w / τ, and then has a weight of at least τ
    is_even: bool  # whether the kept rows get equal weights instead
    unit: float  # the mean weight of a kept row
    seed: int

    def pieces(self, partition: pd.DataFrame, number: int, n_shares: int) -> list[Piece | None]:
        """The partition's training rows, split at random into a piece for each worker.

        LightGBM bins each feature on one worker's rows alone, so each worker needs a random sample of the table.
        """
        rows, hashes = self.split.rows_of(partition, number, held_out=False)
        if rows.empty:
            return [None] * n_shares
        layout = self.split.layout
        if layout.has_classes:
            label = class_codes(rows, layout, self.label.class_names.tolist())
        else:
            label = pd.to_numeric(layout.label(rows)).to_numpy(float)
        inputs = LabelAndNuisance(rows[layout.nuisance], label, self.label.task)
        weights = np.exp(self.log_ratio(inputs)) * layout.weights(rows)
        kept = np.flatnonzero(uniform(hashes, self.seed, 2) * self.level < weights)
        if not kept.size:
            return [None] * n_shares
        inputs, hashes = inputs.take(kept), hashes[kept]
        examples = WeightedRows(
            getattr(self.encoder, self.view)(take_rows(rows[layout.features], kept)),
            inputs.label if self.target is None else self.target(inputs),
            np.ones(len(kept)) if self.is_even else np.maximum(weights[kept], self.level) / self.unit,
            self.task,
        )
        share = (uniform(hashes, self.seed, 3) * n_shares).astype(int)
        return [(examples.take(np.flatnonzero(share == k)), hashes[share == k]) for k in range(n_shares)]


def stack(*pieces: Piece | None) -> WeightedRows:
    """Join the pieces, in an order that does not depend on the partitions."""
    parts, hashes = zip(*filter(None, pieces), strict=True)
    blocks = [part.features for part in parts]
    rows = WeightedRows(
        sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks),
        np.concatenate([part.target for part in parts]),
        np.concatenate([part.weights for part in parts]),
        parts[0].task,
    )
    return rows.take(np.argsort(np.concatenate(hashes), kind="stable"))


def distribute(job: Job, partitions: list[Any], sampler: RowSampler, workers: list[str]) -> list[Any]:
    """A future of each worker's `WeightedRows`, which is kept on that worker."""
    from dask import delayed

    shared, n_shares = delayed(sampler, traverse=False), len(workers)
    by_partition = [
        delayed(RowSampler.pieces)(shared, part, number, n_shares) for number, part in enumerate(partitions)
    ]
    pieces = job.compute([delayed(getitem)(each, k) for each in by_partition for k in range(n_shares)])
    shares = [
        job.submit(stack, *pieces[k::n_shares], workers=[worker], pure=False)
        for k, worker in enumerate(workers)
    ]
    job.release(pieces)
    return shares
