"""From partitions of the table to each worker's share of one model's training rows."""

from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.encoder import FeatureEncoder
from .._data.hashing import hash_rows
from .._data.table import Matrix, take_rows
from .._data.task import log_probabilities, task_with
from .._learners.base import Learner, Model, WeightedRows
from .._learners.cross_fit import ConstantModel
from .._learners.linear import LinearLearner
from .._learners.trees import TreeLearner
from .hold_out import Split, class_codes
from .table import uniform
from .workers import Job

_CHOOSING_EVERY = 10

Piece = tuple[WeightedRows, np.ndarray]  # with a hash for each row


@dataclass(frozen=True)
class Sides:
    """Some rows without their features. The label is class codes, or values if `n_classes` is None."""

    nuisance: pd.DataFrame
    label: np.ndarray
    n_classes: int | None

    def take(self, index: np.ndarray) -> "Sides":
        return Sides(self.nuisance.iloc[index], self.label[index], self.n_classes)

    def cells(self) -> np.ndarray:
        return hash_rows(self.nuisance.assign(**{"<label>": self.label}))

    def matrix(self, encoder: FeatureEncoder, is_linear: bool) -> Matrix:
        label = self.label[:, None].astype(float)
        if is_linear and self.n_classes is not None:
            label = (label == np.arange(self.n_classes)).astype(float)
        encoded = encoder.linear(self.nuisance) if is_linear else encoder.trees(self.nuisance)
        if isinstance(encoded, np.ndarray):
            return np.hstack([encoded, label])
        return sparse.hstack([encoded, label], format="csr")


@dataclass(frozen=True)
class Extension:
    """A row in a cell of the sample gets that cell's value. Any other gets a small model's guess."""

    cells: pd.Index
    known: np.ndarray
    encoder: FeatureEncoder
    model: Model
    n_classes: int | None
    bounds: tuple[np.ndarray, np.ndarray]

    @classmethod
    def fit(
        cls, sides: Sides, values: np.ndarray, n_classes: int | None, has_levels: bool, seed: int
    ) -> "Extension":
        """`values` are class codes, a number for each row, or several. Cells are kept only if it `has_levels`."""
        cells, known = pd.Index([], dtype=np.uint64), values[:0]
        if has_levels and sides.n_classes is not None:
            # Cross-fitting leaves a cell's values a little apart. The middle one is still a class.
            middle = pd.DataFrame(values).groupby(sides.cells()).quantile(0.5, interpolation="lower")
            cells, known = middle.index, middle.to_numpy(values.dtype).reshape(-1, *values.shape[1:])

        encoder, is_linear = FeatureEncoder.fit(sides.nuisance), values.ndim > 1
        rows = WeightedRows(
            sides.matrix(encoder, is_linear), values, np.ones(len(values)), task_with(n_classes)
        )
        learner: Learner = LinearLearner()
        if not is_linear:
            learner = TreeLearner(tuple(encoder.tree_categoricals), 40, learning_rate=0.3, patience=3)
        model: Model = ConstantModel.of(rows)
        if np.ptp(values) > 1e-9:
            model = learner.fit(rows, rows.take(np.arange(0, len(values), _CHOOSING_EVERY)), seed).best()
        return cls(cells, known, encoder, model, n_classes, (values.min(axis=0), values.max(axis=0)))

    def __call__(self, sides: Sides) -> np.ndarray:
        values = np.empty((len(sides.label), *self.known.shape[1:]), self.known.dtype)
        places = self.cells.get_indexer(sides.cells()) if len(self.cells) else np.full(len(values), -1)
        values[places >= 0] = self.known[places[places >= 0]]
        if (new := np.flatnonzero(places < 0)).size:
            scores = self.model.scores(sides.take(new).matrix(self.encoder, values.ndim > 1))
            guesses = scores if self.n_classes is None else log_probabilities(scores).argmax(axis=1)
            values[new] = guesses.reshape(values[new].shape).clip(*self.bounds)
        return values


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to turn a partition into weighted examples."""

    split: Split
    classes: list[object] | None  # the label's
    encoder: FeatureEncoder
    view: str
    log_ratio: Extension  # of a row's weight to the user's
    target: Extension | None  # None for the label itself
    n_classes: int | None  # the target's
    level: float  # τ: a row is kept with probability w / τ, and then weighs at least τ
    is_even: bool  # whether kept rows all weigh the same instead
    unit: float  # the mean weight of a kept row
    seed: int

    def deal(self, partition: pd.DataFrame, number: int, n_shares: int) -> list[Piece | None]:
        """LightGBM bins each feature on one worker's rows alone, so each must get a fair draw of the table."""
        rows, hashes = self.split.side(partition, number, held_out=False)
        if rows.empty:
            return [None] * n_shares
        layout = self.split.layout
        if self.classes is None:
            sides = Sides(rows[layout.nuisance], pd.to_numeric(layout.label(rows)).to_numpy(float), None)
        else:
            sides = Sides(rows[layout.nuisance], class_codes(rows, layout, self.classes), len(self.classes))
        weights = np.exp(self.log_ratio(sides)) * layout.weights(rows)
        kept = np.flatnonzero(uniform(hashes, self.seed, 2) * self.level < weights)
        if not kept.size:
            return [None] * n_shares
        sides, hashes = sides.take(kept), hashes[kept]
        examples = WeightedRows(
            getattr(self.encoder, self.view)(take_rows(rows[layout.features], kept)),
            sides.label if self.target is None else self.target(sides),
            np.ones(len(kept)) if self.is_even else np.maximum(weights[kept], self.level) / self.unit,
            task_with(self.n_classes),
        )
        share = (uniform(hashes, self.seed, 3) * n_shares).astype(int)
        return [(examples.take(np.flatnonzero(share == k)), hashes[share == k]) for k in range(n_shares)]


def stack(*pieces: Piece | None) -> WeightedRows:
    """In an order that does not depend on the partitions."""
    parts, hashes = zip(*filter(None, pieces), strict=True)
    blocks = [part.features for part in parts]
    rows = WeightedRows(
        sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks),
        np.concatenate([part.target for part in parts]),
        np.concatenate([part.weights for part in parts]),
        parts[0].task,
    )
    return rows.take(np.argsort(np.concatenate(hashes), kind="stable"))


def deal_out(job: Job, partitions: list[Any], recipe: Recipe, workers: list[str]) -> list[Any]:
    """A future of each worker's `Rows`, on that worker."""
    from dask import delayed

    shared, n_shares = delayed(recipe, traverse=False), len(workers)
    dealt = [delayed(Recipe.deal)(shared, part, number, n_shares) for number, part in enumerate(partitions)]
    pieces = job.compute([delayed(getitem)(hands, k) for hands in dealt for k in range(n_shares)])
    shares = [
        job.submit(stack, *pieces[k::n_shares], workers=[worker], pure=False)
        for k, worker in enumerate(workers)
    ]
    job.release(pieces)
    return shares
