"""After deployment: compare a new batch with a model's held-out rows, and adapt the model's head to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._data.encoder import FeatureEncoder
from .._data.label import Label
from .._data.table import Matrix, take_rows
from .._learners.linear import LinearModel
from .._nuisance.association import Association
from .._nuisance.encoding import Nuisance
from .._nurd.backend import Backend
from .._nurd.result import HeldOut, Result
from .._render.monitor_summary import Departed
from .._shift.metric import Metric
from .adaptation import (
    adapted_head,
    labelled_moments,
    likely_parts,
    offset_variance,
    with_offset,
)
from .batch import Finding, Tally, examine
from .estimates import CellScores, Scored
from .stored.head import Adaptation, Head
from .stored.mixture import Mixture, MixtureRows, cell_means, mixture_bins, mixture_strata, pooled_covariance
from .stored.ranges import FeatureRanges, feature_matrix, ranges_of

# A larger sample of a batch would gain little, since the training rows then limit the precision.
_ROWS_SCORED, _SHARE_SCORED, _ROWS_FOR_RANGES = 3000, 0.1, 1000
_ROWS_A_BLOCK = 20_000
_ROWS_A_CELL = 50
_ROWS_COMPARED = 100
_MOST_FOLD_NOISE = 0.75  # of the variance within a cell


@dataclass(frozen=True)
class Monitor:
    """Compares new rows with a result's mixture of cells and its ranges of features."""

    result: Result
    # Whether the result's held-out rows were scored by the whole model, and not by one fold's models.
    has_reference: bool = False

    @property
    def mixture(self) -> Mixture:
        assert self.result.mixture is not None
        return self.result.mixture

    @property
    def ranges(self) -> FeatureRanges:
        assert self.result.fit.ranges is not None
        return self.result.fit.ranges

    def tally(self, features: Any, backend: Backend) -> Tally:
        """The summary statistics of a batch, from a sample if it has many rows."""
        n_rows = features.shape[0]
        inputs = self.result.inputs(_sample(features, max(_ROWS_SCORED, int(_SHARE_SCORED * n_rows))))
        answers = self.ranges.answers(self._matrix(_sample(inputs, _ROWS_FOR_RANGES), backend))
        return Tally.of(self.mixture, self._parts(inputs, backend), answers, n_rows)

    def tallies(self, features: Any, batches: np.ndarray, backend: Backend) -> Iterator[tuple[int, Tally]]:
        """The code and the summary statistics of each batch among the rows, a block of rows at a time."""
        for start in range(0, len(batches), _ROWS_A_BLOCK):
            rows = np.arange(start, min(start + _ROWS_A_BLOCK, len(batches)))
            inputs = self.result.inputs(take_rows(features, rows))
            parts, answers = self._parts(inputs, backend), self.ranges.answers(self._matrix(inputs, backend))
            order = np.argsort(batches[rows], kind="stable")
            codes, firsts = np.unique(batches[rows][order], return_index=True)
            for code, own in zip(codes.tolist(), np.split(order, firsts[1:]), strict=True):
                yield code, Tally.of(self.mixture, parts[own], answers[own], len(own))

    def examine(self, tally: Tally, picked_by: Sequence[int] = ()) -> Finding:
        """`picked_by` lists the columns of the ranges that define the batch, whose departures are ignored."""
        finding = examine(self.mixture, self.ranges, tally)
        return replace(
            finding, departures=[each for each in finding.departures if each.column not in picked_by]
        )

    def columns_of(self, name: str) -> list[int]:
        """The columns of the ranges that encode this feature."""
        if (encoder := self._encoder) is None or not (names := self._names):
            return []
        sources = encoder.tree_sources[self.ranges.columns].tolist()
        return [at for at, source in enumerate(sources) if str(names[source]) == name]

    def cell_scores(
        self, metric: Metric, label: Label, own: np.ndarray | None, features: Any, backend: Backend
    ) -> CellScores:
        """`own` has another model's predictions of the held-out rows. `features` are some of the batch's."""
        fit, (drawn, drawn_cells) = self.result.fit, self.mixture.draws()
        known, scores = fit.held_out.scores, self.scores(drawn[:, : self.mixture.gaussians.width])
        truth = drawn_cells // self.mixture.shares.shape[1] if label.task.has_classes else drawn[:, -1]
        cells = np.append(self.mixture.cells_of(label), drawn_cells)
        both = replace(label, values=np.append(label.values, truth))
        if own is None:
            own = self.predictions(known, metric)
            both_scores = np.vstack([known, scores])
            if not self.has_reference:
                both_scores = _as_deployed(known, scores, cells, both, self._fold_scores(features, backend))
            values = self.predictions(both_scores, metric)
        elif label.task.has_classes:
            # Whatever its threshold, the model treats a draw as it does the row with the nearest scores.
            values = np.concatenate([own, own[KDTree(known).query(scores)[1]]])
        else:
            design = np.pad(np.vstack([known, scores]), ((0, 0), (0, 1)), constant_values=1)
            values = design @ np.linalg.lstsq(design[: len(own)], own, rcond=None)[0]
        weights = fit.held_out.sample_weight
        return CellScores(
            self.mixture, metric, Scored(both, values), cells, weights, metric.value(label, own, weights)
        )

    def predictions(self, scores: np.ndarray, metric: Metric) -> np.ndarray:
        """Probabilities or values, or the predicted classes for a metric that counts right answers."""
        fit, task = self.result.fit, self.result.label.task
        values = task.predictions(scores.clip(fit.predictor.floor), fit.class_prior)
        return values.argmax(axis=1) if metric.is_share else values

    def _fold_scores(self, features: Any, backend: Backend) -> np.ndarray:
        """Each fold's scores of a small sample of the rows."""
        predictor = backend.placed(self.result.fit.predictor)
        inputs = self.result.inputs(_sample(features, _ROWS_COMPARED))
        return np.stack([predictor.of_fold(at).scores(inputs) for at in range(predictor.n_folds)])

    def departed(self, finding: Finding) -> list[Departed]:
        encoder, names = self._encoder, self._names
        found: dict[str, Departed] = {}
        for each in finding.departures:
            name, what = self.ranges.in_words(each, encoder, names)
            found.setdefault(
                name,
                Departed(
                    name=name, what=what, training=each.expected, batch=each.found, is_outside=each.excess > 0
                ),
            )
        return list(found.values())

    def all_parts(self, features: Any, backend: Backend) -> np.ndarray:
        """The [s, t] from which the model predicts."""
        parts = backend.placed(self.result.fit.predictor).parts(self.result.inputs(features))
        return parts[:, : self.mixture.gaussians.width]

    def scores(self, parts: np.ndarray, head: Head | None = None) -> np.ndarray:
        """Apply a head, by default the model's own. A network's head has unused inputs, which get zeros."""
        head = head or self.result.fit.predictor.head
        width = len((head if isinstance(head, LinearModel) else head.linear).coef)
        return head.scores(np.pad(parts, ((0, 0), (0, width - parts.shape[1]))))

    @property
    def trained(self) -> Adaptation:
        """The model as it was before any adaptation."""
        fit = self.result.fit
        return fit.adaptation or Adaptation(fit.predictor.head, fit.held_out.scores, fit.learner)

    def shifted_head(self, tally: Tally) -> tuple[Head, Finding]:
        """The head for the association in this batch, or the trained head if its rows are unfamiliar."""
        labels, parts = tally.labels_and_outputs()
        moments = labelled_moments(self.mixture, parts, _strata_like(labels, self.result.label))
        finding, head = examine(self.mixture, self.ranges, tally, moments), self.trained.head
        return head if finding.verdict == "unfamiliar rows" else adapted_head(finding.shares, head), finding

    def with_intercept(self, head: Head, label: Label, parts: np.ndarray) -> Head:
        known, prior = self.result.label, self.result.fit.class_prior
        variance = offset_variance(self.trained.scores, known, self.mixture.bins.codes, prior)
        return with_offset(head, self.scores(parts, head), label, prior, variance)

    def with_head(self, head: Head, n_rows: int) -> Result:
        fit, before = self.result.fit, self.trained
        scores, learner, adaptation = before.scores, before.learner, None
        if head is not before.head:
            scores = self.scores(likely_parts(self.mixture, before.head, scores, fit.held_out.label), head)
            learner, adaptation = f"{learner}, adapted to a batch of {n_rows:,} rows", before
        predictor, held_out = fit.predictor.adapted(head), replace(fit.held_out, scores=scores)
        fit = replace(fit, predictor=predictor, held_out=held_out, learner=learner, adaptation=adaptation)
        return replace(self.result, fit=fit, path={})

    @property
    def _encoder(self) -> FeatureEncoder | None:
        return self.ranges.encoder or self.result.fit.predictor.encoder

    @property
    def _names(self) -> Any:
        """The names of the columns that the encoder reads."""
        fit, encoder = self.result.fit, self._encoder
        if encoder is not None and self.result.frozen_encoder is not None:
            return fit.predictor.encoded_names or [f"encoded {at}" for at in range(len(encoder.kinds))]
        return () if encoder is None or fit.columns is None else fit.columns.labels

    def _matrix(self, inputs: Any, backend: Backend) -> Matrix:
        return feature_matrix(inputs, self._encoder, backend.reader.images)

    def _parts(self, inputs: Any, backend: Backend) -> np.ndarray:
        """Score each row by one fold's models, as the held-out rows were. The folds' mean would vary less."""
        predictor = backend.placed(self.result.fit.predictor)
        if self.has_reference or predictor.n_folds == 1:
            return predictor.parts(inputs)[:, : self.mixture.gaussians.width]
        # A row's hash picks its fold, so that identical rows get identical scores.
        folds = backend.reader.hashes(inputs) % np.uint64(predictor.n_folds)
        turns = {int(at): np.flatnonzero(folds == at) for at in np.unique(folds)}
        parts = np.vstack([predictor.of_fold(at).parts(take_rows(inputs, own)) for at, own in turns.items()])
        return parts[np.argsort(np.argsort(folds, kind="stable")), : self.mixture.gaussians.width]


def _sample(features: Any, most: int) -> Any:
    if (n_rows := features.shape[0]) <= most:
        return features
    return take_rows(features, np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False)))


def _as_deployed(
    known: np.ndarray, drawn: np.ndarray, cells: np.ndarray, label: Label, folds: np.ndarray
) -> np.ndarray:
    """The held-out scores and then the draws', without the variance that the `folds` lose by being averaged."""
    noise = folds.var(axis=0).mean()
    if label.task.has_classes:
        # A forest's folds differ most in far logits, which change no decision.
        # The median of the rows' variances overstated its score by up to 4 points, and the lower quartile does not.
        noise = np.quantile(folds.var(axis=0), 0.25)
        # The held-out rows had heads of their own. The draws have the model's, so they set the means and the spread.
        own, others = np.split(cells, [len(known)])
        means, known = cell_means(drawn, others), known - cell_means(known, own)[own]
        spread = np.trace(pooled_covariance(known, own, np.ones(len(own))))
        known = means[own] + known * np.sqrt((drawn - means[others]).var(axis=0).sum() / max(spread, 1e-300))
    scores = np.vstack([known, drawn])
    errors = scores if label.task.has_classes else scores - label.values[:, None]
    errors = errors - cell_means(errors, cells)[cells]
    share = min(noise / (np.square(errors).mean() + 1e-300), _MOST_FOLD_NOISE)
    return scores - (1 - np.sqrt(1 - share)) * errors


def with_reference_rows(
    result: Result,
    features: Any,
    label: Label,
    nuisance: Nuisance,
    association: Association,
    backend: Backend,
) -> Result:
    """The result with these labelled rows in place of the held-out ones."""
    predictor, inputs = backend.placed(result.fit.predictor), result.inputs(features)
    parts, ones, rows = predictor.parts(inputs), np.ones(len(label)), np.arange(len(label))
    final = predictor.head.scores(parts).clip(predictor.floor)
    known = MixtureRows(parts, final, label, mixture_bins(label, nuisance, association), ones, ones)
    held_out = HeldOut(label, final, association.bins, nuisance.name, rows, ones, {})
    fit = replace(
        result.fit,
        held_out=held_out,
        ranges=ranges_of(inputs, rows, known, predictor.encoder, backend.reader.images),
    )
    return replace(result, fit=fit, mixture_rows=known, path={})


def _strata_like(labels: np.ndarray, known: Label) -> np.ndarray:
    if known.task.has_classes:
        return labels
    strata, names = mixture_strata(known)
    tops = np.full(len(names), -np.inf)
    np.maximum.at(tops, strata, known.values)
    return np.searchsorted(tops[:-1], labels)
