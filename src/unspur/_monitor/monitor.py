"""Score new rows as the model's held-out rows were scored, so that the two can be compared."""

from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._data.encoder import FeatureEncoder
from .._data.table import Predict, take_rows
from .._errors import UnspurError
from .._estimators.base import BaseNuRD, backend_of
from .._learners.linear import LinearModel
from .._nurd.result import Fit
from .._render.monitor_summary import FeatureDeparture
from .._shift.metric import Metric
from .batch import Batch, Finding, Sums
from .stored.head import Head
from .stored.mixture import Mixture
from .stored.ranges import FeatureRanges, feature_matrix

# A larger sample of a batch would gain little, since the training rows then limit the precision.
_ROWS_SCORED, _SHARE_SCORED, _ROWS_FOR_RANGES, _ROWS_FOR_FOLDS = 3000, 0.1, 1000, 100
_ROWS_A_BLOCK = 20_000


@dataclass(frozen=True)
class Monitor:
    """Its methods take features as `features_for` gives them."""

    model: BaseNuRD
    has_reference: bool = False  # whether the whole model scored the known rows, and not one fold's models

    @property
    def fit(self) -> Fit:
        return self.model.result_.fit

    @property
    def mixture(self) -> Mixture:
        """It may lack the `blend`, which takes long to fit for many classes."""
        rows = self.model.result_.mixture_rows
        mixture = self.fit.mixture if rows is None else rows.unblended
        assert mixture is not None
        return mixture

    @property
    def ranges(self) -> FeatureRanges:
        assert self.fit.ranges is not None
        return self.fit.ranges

    @cached_property
    def held_out_cells(self) -> np.ndarray:
        return self.mixture.cells_of(self.fit.held_out.label, self.fit.held_out.sample_weight)

    def batch(self, features: Any, bins: np.ndarray | None, weights: np.ndarray) -> Batch:
        """The statistics of these rows, from a sample if they are many. `bins` are from a `SiteReader`."""
        n_rows = features.shape[0]
        n_scored = max(_ROWS_SCORED, int(_SHARE_SCORED * n_rows))
        inputs = self._inputs(_sample(features, n_scored))
        parts, indicators = (
            self._parts_as_held_out(inputs),
            self._indicators(_sample(inputs, _ROWS_FOR_RANGES)),
        )
        rows = _sample(np.arange(n_rows), n_scored)
        sums = Sums.of(indicators, _sample(weights[rows], _ROWS_FOR_RANGES), weights)
        return Batch.of(self.mixture, parts, rows, sums, bins, weights)

    def batches(
        self, features: Any, bins: np.ndarray | None, weights: np.ndarray, codes: np.ndarray
    ) -> Iterator[tuple[int, Batch]]:
        """Each code with the statistics of its rows. A code comes once for each block of rows that has it."""
        for start in range(0, len(codes), _ROWS_A_BLOCK):
            block = np.arange(start, min(start + _ROWS_A_BLOCK, len(codes)))
            inputs = self._inputs(take_rows(features, block))
            parts, indicators = self._parts_as_held_out(inputs), self._indicators(inputs)
            for code, rows in rows_by_code(codes[block]).items():
                own_bins, own = None if bins is None else bins[start + rows], weights[start + rows]
                sums = Sums.of(indicators[rows], own, own)
                yield code, Batch.of(self.mixture, parts[rows], np.arange(len(rows)), sums, own_bins, own)

    def parts(self, features: Any) -> np.ndarray:
        """The scores [s, t] from which the whole model predicts."""
        return self._scored(self._predictor.parts, self._inputs(features))[:, : self.mixture.gaussians.width]

    def fold_scores(self, features: Any) -> np.ndarray:
        """Each fold's final scores of a small sample of the rows."""
        inputs, predictor = self._inputs(_sample(features, _ROWS_FOR_FOLDS)), self._predictor
        return np.stack(
            [self._scored(predictor.of_fold(fold).scores, inputs) for fold in range(predictor.n_folds)]
        )

    def scores(self, parts: np.ndarray, head: Head | None = None) -> np.ndarray:
        """Apply a head, by default the model's own. A network's head has unused inputs, which get zeros."""
        head = head or self.fit.predictor.head
        width = len((head if isinstance(head, LinearModel) else head.linear).coef)
        return head.scores(np.pad(parts, ((0, 0), (0, width - parts.shape[1]))))

    def predictions(self, scores: np.ndarray, metric: Metric) -> np.ndarray:
        """Probabilities or values, or the predicted classes for a metric such as accuracy."""
        task = self.fit.held_out.label.task
        values = task.predictions(scores.clip(self.fit.predictor.floor), self.fit.class_prior)
        return values.argmax(axis=1) if metric.is_share else values

    def columns_of(self, name: str) -> list[int]:
        """The columns of the ranges that encode this feature."""
        if self._encoder is None or not (names := self._names):
            return []
        sources = self._encoder.tree_sources[self.ranges.columns].tolist()
        return [column for column, source in enumerate(sources) if str(names[source]) == name]

    def departures(self, finding: Finding) -> list[FeatureDeparture]:
        """Each feature's largest departure in words, worst first."""
        by_name: dict[str, FeatureDeparture] = {}
        for each in finding.departures:
            name, what = self.ranges.describe(each, self._encoder, self._names)
            if name not in by_name:
                by_name[name] = FeatureDeparture(
                    name=name, what=what, training=each.training, batch=each.batch, is_outside=each.is_outside
                )
        return list(by_name.values())

    @cached_property
    def _predictor(self) -> Any:
        return backend_of(self.model).placed(self.fit.predictor)

    @property
    def _encoder(self) -> FeatureEncoder | None:
        return self.ranges.encoder or self.fit.predictor.encoder

    @cached_property
    def _names(self) -> Sequence[Any]:
        """The names of the columns that the encoder reads."""
        if self._encoder is None:
            return ()
        if self.model.result_.frozen_encoder is not None:
            n_columns = len(self._encoder.kinds)
            return self.fit.predictor.encoded_names or [f"encoded {at}" for at in range(n_columns)]
        return () if self.fit.columns is None else self.fit.columns.labels

    def _inputs(self, features: Any) -> Any:
        return self.model.result_.inputs(features)

    def _scored(self, score: Predict, inputs: Any) -> np.ndarray:
        """If a user's estimator refuses a new site, it gets a typical one instead. The ranges still see the new one."""
        try:
            return score(inputs)
        except UnspurError:
            if self.fit.fallback is None or self.model.result_.frozen_encoder is not None:
                raise
            return self.fit.fallback.by_rows(inputs, score, score)

    def _indicators(self, inputs: Any) -> np.ndarray:
        images = backend_of(self.model).reader.images
        return self.ranges.indicators(feature_matrix(inputs, self._encoder, images))

    def _parts_as_held_out(self, inputs: Any) -> np.ndarray:
        """Score each row by one fold's models, since the mean of the folds varies less than the held-out scores."""
        predictor, width = self._predictor, self.mixture.gaussians.width
        if self.has_reference or predictor.n_folds == 1:
            return self._scored(predictor.parts, inputs)[:, :width]
        # A row's hash picks its fold, so that identical rows get identical scores.
        folds = backend_of(self.model).reader.hashes(inputs) % np.uint64(predictor.n_folds)
        parts = np.empty((len(folds), width))
        for fold, rows in rows_by_code(folds).items():
            parts[rows] = self._scored(predictor.of_fold(fold).parts, take_rows(inputs, rows))[:, :width]
        return parts


def rows_by_code(codes: np.ndarray) -> dict[int, np.ndarray]:
    return {int(code): rows for code, rows in pd.Series(codes).groupby(codes).indices.items()}


def is_empty(X: Any) -> bool:
    shape = getattr(X, "shape", None) or ((len(X),) if isinstance(X, Sized) else ())
    return bool(shape[:1] == (0,))


def _sample(features: Any, max_rows: int) -> Any:
    if (n_rows := features.shape[0]) <= max_rows:
        return features
    return take_rows(features, np.sort(np.random.default_rng(0).choice(n_rows, max_rows, replace=False)))
