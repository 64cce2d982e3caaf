"""After deployment: a model's view of a new batch, and the model adapted to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._audit.monitor import CellScores, Departed
from .._audit.scores import Prediction
from .._data.encoder import FeatureEncoder
from .._data.label import Label
from .._data.table import Matrix, has_columns, take_rows
from .._errors import listing
from .._learners.linear import LinearModel
from .._mixture.adaptation import (
    Adaptation,
    adapted_head,
    labelled_moments,
    likely_parts,
    offset_variance,
    with_offset,
)
from .._mixture.batch import Finding, Tally, examine
from .._mixture.cells import Mixture, even_sample, mixture_bins, mixture_strata
from .._mixture.head import Head
from .._mixture.ranges import MOST_ROWS, FeatureRanges, fit_ranges, image_measures
from .._mixture.shares import LITTLE_INFORMATION
from .._nuisance.association import Association
from .._nuisance.encoding import Nuisance
from ..metrics._metric import Metric
from .backend import Backend
from .result import HeldOut, MixtureRows, Result
from .rows import FeatureReader

# Beyond these, the training rows limit what can be known of a batch, and not its own.
_ROWS_SCORED, _SHARE_SCORED, _ROWS_ASKED = 3000, 0.1, 1000
_MOST_LABELLED = 3000
_ROWS_A_BLOCK, _IMAGES_A_BLOCK = 20_000, 64
_ROWS_A_CELL = 50
_LEADING_SHARE, _BY_CHANCE = 2 / 3, 1e-6


@dataclass(frozen=True)
class Watch:
    """A result that has its mixture and its ranges, and the model whose score is to be estimated."""

    result: Result
    head: Head  # from the result's [s, t] to that model's scores
    held_out: Prediction  # that model's, of the result's held-out rows
    has_reference: bool = False  # whether those rows were scored by the whole model, and not by one fold's
    _scores: dict[str, CellScores] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Result, has_reference: bool = False) -> "Watch":
        fit = result.fit
        return cls(
            result,
            fit.predictor.head,
            fit.held_out.prediction(fit.method, fit.held_out.scores, fit.class_prior),
            has_reference,
        )

    @property
    def mixture(self) -> Mixture:
        assert self.result.fit.mixture is not None
        return self.result.fit.mixture

    @property
    def ranges(self) -> FeatureRanges:
        assert self.result.fit.ranges is not None
        return self.result.fit.ranges

    def tally(self, features: Any, backend: Backend) -> Tally:
        """Of a sample, if the rows are many."""
        n_rows, most = features.shape[0], max(_ROWS_SCORED, int(_SHARE_SCORED * features.shape[0]))
        rng = np.random.default_rng(0)
        if n_rows > most:
            features = take_rows(features, np.sort(rng.choice(n_rows, most, replace=False)))
        asked = inputs = self.result.inputs(features)
        if (count := inputs.shape[0]) > _ROWS_ASKED:
            asked = take_rows(inputs, np.sort(rng.choice(count, _ROWS_ASKED, replace=False)))
        answers = self.ranges.answers(self._matrix(asked, backend))
        return Tally.of(self.mixture, self._parts(inputs, backend), answers, n_rows)

    def tallies(self, features: Any, batches: np.ndarray, backend: Backend) -> Iterator[tuple[int, Tally]]:
        """Of each batch among the rows, a block of rows at a time."""
        for start in range(0, len(batches), _ROWS_A_BLOCK):
            rows = np.arange(start, min(start + _ROWS_A_BLOCK, len(batches)))
            inputs = self.result.inputs(take_rows(features, rows))
            parts, answers = self._parts(inputs, backend), self.ranges.answers(self._matrix(inputs, backend))
            order = np.argsort(batches[rows], kind="stable")
            codes, firsts = np.unique(batches[rows][order], return_index=True)
            for code, own in zip(codes.tolist(), np.split(order, firsts[1:]), strict=True):
                yield code, Tally.of(self.mixture, parts[own], answers[own], len(own))

    def examine(self, tally: Tally, picked_by: Sequence[int] = ()) -> Finding:
        """Rows that were `picked_by` some columns of the ranges are not judged by those."""
        finding = examine(self.mixture, self.ranges, tally)
        return replace(
            finding, departures=[each for each in finding.departures if each.column not in picked_by]
        )

    def columns_of(self, name: str) -> list[int]:
        """Those of the ranges that stand for this feature."""
        if (encoder := self._encoder) is None or not (names := self._names):
            return []
        sources = encoder.tree_sources[self.ranges.columns].tolist()
        return [at for at, source in enumerate(sources) if str(names[source]) == name]

    def cell_scores(self, metric: Metric) -> CellScores:
        if metric.name not in self._scores:
            held_out, (drawn, cells) = self.result.fit.held_out, self.mixture.gaussians.draws()
            scores = self._final(drawn[:, : self.mixture.gaussians.width], self.head)
            self._scores[metric.name] = CellScores.of(
                self.mixture,
                metric,
                held_out.label,
                self.held_out,
                held_out.sample_weight,
                (drawn, cells, scores),
            )
        return self._scores[metric.name]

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

    def labelled(
        self, features: Any, rows: np.ndarray, label: Label, backend: Backend
    ) -> list[tuple[np.ndarray, Label]]:
        """The [s, t] of those `rows` that have this label, if any do."""
        if not len(rows):
            return []
        some = np.arange(0, len(rows), len(rows) // _MOST_LABELLED + 1)
        return [(self._parts(self.result.inputs(take_rows(features, rows[some])), backend), label.take(some))]

    def adapted(
        self, tally: Tally, labelled: list[tuple[np.ndarray, Label]], moves_intercept: bool
    ) -> tuple[Result, str]:
        """And what was done, in words."""
        fit, mixture, held_out = self.result.fit, self.mixture, self.result.fit.held_out
        before = fit.adaptation or Adaptation(fit.predictor.head, held_out.scores, fit.learner)
        parts = np.vstack([np.zeros((0, mixture.gaussians.width)), *(own for own, _ in labelled)])
        label = replace(
            held_out.label, values=np.concatenate([own.values for _, own in labelled] or [np.zeros(0)])
        )
        is_picked = len(label) < tally.rows and _is_one_class_on_purpose(label, mixture)
        labelled = [] if is_picked else labelled
        moments = labelled_moments(mixture, parts, _strata_like(label, held_out.label)) if labelled else []
        finding = examine(mixture, self.ranges, tally, moments)
        head: Head = before.head
        if finding.verdict != "unfamiliar rows":
            head = adapted_head(finding.shares, before.head)
        if moves_intercept := moves_intercept and bool(labelled):
            variance = offset_variance(before.scores, held_out.label, mixture.bins.codes, fit.class_prior)
            head = with_offset(head, self._final(parts, head), label, fit.class_prior, variance)
        if head is before.head:
            held_out, learner, adaptation = replace(held_out, scores=before.scores), before.learner, None
        else:
            scores = self._final(likely_parts(mixture, before.head, before.scores, held_out.label), head)
            held_out, adaptation = replace(held_out, scores=scores), before
            learner = f"{before.learner}, adapted to a batch of {tally.rows:,} rows"
        predictor = fit.predictor.adapted(head)
        fit = replace(fit, predictor=predictor, held_out=held_out, learner=learner, adaptation=adaptation)
        intercept = f" Its intercept was set by {len(label):,} labelled rows." * moves_intercept
        unused = (
            f" The {len(label):,} labels were not used: they are all of one class, so those rows were not "
            "taken at random. Label some at random, whatever their class."
        )
        return replace(self.result, fit=fit), self._account(
            finding, moves_intercept
        ) + intercept + unused * is_picked

    def _account(self, finding: Finding, has_new_intercept: bool) -> str:
        held_out, rows = self.result.fit.held_out, f"{finding.rows:,} rows"
        tie = f"how {held_out.label.name} goes with {held_out.nuisance_name}"
        if finding.verdict == "unfamiliar rows":
            departed = self.departed(finding)
            names = [each["name"] for each in departed if each["is_outside"]]
            return (
                f"These {rows} are unfamiliar{f', as in {listing(names, 3)}' * bool(names)}: no change in {tie} "
                f"explains them. So the new model is not adapted to one, and stays as it was "
                f"trained{', but for its intercept' * has_new_intercept}. monitor says more."
            )
        if finding.shares.information < LITTLE_INFORMATION:
            return (
                f"These {rows} say little of {tie}, so the new model stays near the one that was trained. It uses the "
                "shortcut on purpose only as far as they do."
            )
        return (
            f"The new model uses the shortcut on purpose: it follows {tie} in these {rows}. It is worse on the rows "
            "that go against that, and fails if that changes again. Keep monitoring, and keep the first model."
        )

    @property
    def _encoder(self) -> FeatureEncoder | None:
        return self.ranges.encoder or self.result.fit.predictor.encoder

    @property
    def _names(self) -> Any:
        """Of the columns that the encoder reads."""
        fit, encoder = self.result.fit, self._encoder
        if encoder is not None and self.result.frozen_encoder is not None:
            return fit.predictor.encoded_names or [f"encoded {at}" for at in range(len(encoder.kinds))]
        return () if encoder is None or fit.columns is None else fit.columns.labels

    def _matrix(self, inputs: Any, backend: Backend) -> Matrix:
        return _feature_matrix(inputs, self._encoder, backend.reader)

    def _parts(self, inputs: Any, backend: Backend) -> np.ndarray:
        predictor = backend.placed(self.result.fit.predictor)
        parts = predictor.parts(inputs) if self.has_reference else predictor.parts_like_held_out(inputs)
        return parts[:, : self.mixture.gaussians.width]

    @staticmethod
    def _final(parts: np.ndarray, head: Head) -> np.ndarray:
        """A network's head also takes scores that showed no skill, and ignores them."""
        width = len((head if isinstance(head, LinearModel) else head.linear).coef)
        return head.scores(np.pad(parts, ((0, 0), (0, width - parts.shape[1]))))


def ranges_of(
    inputs: Any, rows: np.ndarray, known: MixtureRows, encoder: FeatureEncoder | None, reader: FeatureReader
) -> FeatureRanges:
    """`known` is of these `rows` of the inputs. `encoder` is the predictor's."""
    (strata, names), n_bins = mixture_strata(known.label), len(known.bins.names)
    cells = strata * n_bins + known.bins.codes
    shares = np.bincount(cells, known.weights, len(names) * n_bins).reshape(-1, n_bins) / known.weights.sum()
    some = even_sample(cells, max(MOST_ROWS // shares.size, _ROWS_A_CELL))
    sample = take_rows(inputs, rows[some])
    own = FeatureEncoder.fit(sample) if encoder is None and has_columns(sample) else None
    matrix = _feature_matrix(sample, encoder or own, reader)
    return replace(fit_ranges(matrix, encoder or own, cells[some], shares), encoder=own)


def _feature_matrix(inputs: Any, encoder: FeatureEncoder | None, reader: FeatureReader) -> Matrix:
    if encoder is not None:
        return encoder.trees(inputs)
    blocks = np.array_split(np.arange(inputs.shape[0]), -(-inputs.shape[0] // _IMAGES_A_BLOCK))
    return np.vstack([image_measures(reader.images(inputs, rows)) for rows in blocks])


def with_reference_rows(
    result: Result,
    features: Any,
    label: Label,
    nuisance: Nuisance,
    association: Association,
    backend: Backend,
) -> Result:
    """With these labelled rows in place of the held-out ones."""
    predictor, inputs = backend.placed(result.fit.predictor), result.inputs(features)
    parts, ones, rows = predictor.parts(inputs), np.ones(len(label)), np.arange(len(label))
    final = predictor.head.scores(parts).clip(predictor.floor)
    known = MixtureRows(parts, final, label, mixture_bins(label, nuisance, association), ones, ones)
    held_out = HeldOut(label, final, association.bins, nuisance.name, rows, ones, {})
    fit = replace(
        result.fit,
        held_out=held_out,
        ranges=ranges_of(inputs, rows, known, predictor.encoder, backend.reader),
    )
    return replace(result, fit=fit, head_rows=None, mixture_rows=known).complete()


def _is_one_class_on_purpose(label: Label, mixture: Mixture) -> bool:
    """As where only confirmed cases get a label. A class that led by far in training may well fill a sample."""
    if not label.task.has_classes or len(np.unique(label.values)) != 1:
        return False
    share = mixture.shares[label.values[0]].sum()
    return bool(share < _LEADING_SHARE and share ** len(label) < _BY_CHANCE)


def _strata_like(label: Label, known: Label) -> np.ndarray:
    if label.task.has_classes:
        return label.values
    strata, names = mixture_strata(known)
    tops = np.full(len(names), -np.inf)
    np.maximum.at(tops, strata, known.values)
    return np.searchsorted(tops[:-1], label.values)
