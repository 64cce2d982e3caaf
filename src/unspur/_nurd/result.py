"""The last stage of a fit: all that a model keeps."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.label import Label
from .._data.schema import Schema
from .._data.table import Predict, as_table, take_rows
from .._errors import UnspurError
from .._monitor.stored.head import Adaptation
from .._monitor.stored.mixture import Mixture, MixtureRows
from .._monitor.stored.ranges import FeatureRanges
from .._nuisance.binnings import Binnings, BinningSearch, count_tried
from .._nuisance.known import KnownNuisance
from .._nuisance.sources.inferred import Reference
from .._records import record
from .._shift.bins import Bins
from .._shift.catalogue import choose_metric
from .._shift.cells import Cells
from .._shift.metric import Prediction
from .backend import Backend
from .provenance import Provenance
from .strength import smooth_scores


@record("held-out")
class HeldOut:
    """What a model keeps of its training rows for `audit_`. It holds no features."""

    label: Label
    scores: np.ndarray  # logits under equal class shares, or values, from models that never saw the row
    bins: Bins
    nuisance_name: str
    groups: np.ndarray
    sample_weight: np.ndarray
    alone: dict[str, Bins]  # the most harmful of the nuisance's other binnings
    of_rows: int | None = None  # the rows of the fit, where these are only a part
    n_tried: int = 0  # the number of binnings from which those were picked
    time_ranks: np.ndarray | None = None  # the rows' order in time, if the nuisance is a date
    is_shuffled: bool = False  # whether the rows have lost their order, as in a model file
    inferred_name: str | None = None  # the nuisance's column that was inferred, if any
    fallback_scores: np.ndarray | None = None  # of the `Fallback` on all rows, for its prediction sets

    def scored(self, scores: np.ndarray, search: BinningSearch) -> "HeldOut":
        """With these scores, and the binnings of these rows' nuisance that hurt them most."""
        right, metric = smooth_scores(scores, self.label), choose_metric("auto", self.label)
        alone, n_tried = search.harmful(right, metric, self.sample_weight)
        times = search.nuisance.times
        ranks = None if times is None else np.unique(times, return_inverse=True)[1].astype(np.int32)
        return replace(self, scores=scores, alone=alone, n_tried=n_tried, time_ranks=ranks)

    def binnings(self) -> Binnings:
        whole = Cells.of(
            self.label, self.bins, self.sample_weight, self.groups, self.nuisance_name, self.time_ranks
        )
        return Binnings(whole, self.alone, 1 + max(self.n_tried, count_tried(self.alone)), self.inferred_name)

    def prediction(self, name: str, scores: np.ndarray, prior: np.ndarray | None) -> Prediction:
        """Turn scores of these rows into the probabilities or values that the audit takes."""
        task = self.label.task
        values = task.predictions(scores.clip(task.floor(self.label.values)), prior)
        return Prediction(name, values, prior, is_ours=task.has_classes)


@record("fallback")
class Fallback:
    """For a model that keeps the nuisance: the ordinary model, which scores the rows where that is new or missing."""

    nuisance: KnownNuisance
    predictor: Any
    method: str
    # The constant that it saw in place of the nuisance. Our own models ignore those columns, so no file holds it.
    typical: pd.DataFrame | None = None

    def by_rows(self, features: Any, if_known: Predict, otherwise: Predict) -> np.ndarray:
        """Score the rows with a known nuisance by one function, and the others, with the constant, by another."""
        if (is_known := self.nuisance.is_known(features)).all():
            return if_known(features)
        others = take_rows(features, ~is_known)
        found = otherwise(others if self.typical is None else self.nuisance.replaced(others, self.typical))
        scores = np.empty((len(is_known), found.shape[1]))
        scores[~is_known] = found
        if is_known.any():
            scores[is_known] = if_known(take_rows(features, is_known))
        return scores


@record("fit")
class Fit:
    """The part of a result that a model file holds."""

    columns: Schema | None  # None for images
    predictor: Any  # with `scores(features)`, and the `encoder` of a table's columns
    classes: np.ndarray | None
    class_prior: np.ndarray | None
    strength: float
    effective_sample_size: float
    n_duplicates: int
    nuisance_kinds: dict[str, str]
    learner: str
    held_out: HeldOut
    provenance: Provenance
    reference: Reference | None = None  # of an inferred nuisance
    method: str = "NuRD"  # or "plain" or "reweighted"
    mixture: Mixture | None = None  # `save` fills it in. To use it, read `Result.mixture`.
    ranges: FeatureRanges | None = None  # The oldest files have neither these nor the mixture.
    adaptation: Adaptation | None = None
    base_score: tuple[str, ...] = ()
    fallback: Fallback | None = None
    has_sets: bool = False  # whether it holds all that prediction sets need, as files up to 0.2 may not

    def with_predictors(self, change: Callable[[Any], Any]) -> "Fit":
        """With this change to the predictor, and to the fallback's."""
        fallback = self.fallback and replace(self.fallback, predictor=change(self.fallback.predictor))
        return replace(self, predictor=change(self.predictor), fallback=fallback)


@dataclass(frozen=True)
class Result:
    """All that a fit gives, or that was read from a model file."""

    fit: Fit
    frozen_encoder: Any = None  # a fitted transformer that comes before the predictor
    # A model file holds none of the fields below.
    generator: Any = None  # a fitted model of p(x | y, z)
    weights: np.ndarray | None = None  # under which the label and the nuisance are independent
    mixture_rows: MixtureRows | None = None
    # NuRD's held-out scores at the chosen strength, and at the others if the fit needed them.
    path: dict[float, np.ndarray] = field(default_factory=dict)
    notices: tuple[str, ...] = ()  # what the user should be told about the choice of strength

    def with_held_out(self, scores: np.ndarray) -> "Result":
        return replace(self, fit=replace(self.fit, held_out=replace(self.fit.held_out, scores=scores)))

    def inputs(self, features: Any) -> Any:
        """The features after the frozen encoder, if there is one."""
        return features if self.frozen_encoder is None else as_table(self.frozen_encoder.transform(features))

    def scores(self, features: Any, backend: Backend) -> np.ndarray:
        """Logits under equal classes, or values."""

        def scores_by(predictor: Any) -> Predict:
            return lambda rows: backend.placed(predictor).scores(self.inputs(rows))

        own, fallback = scores_by(self.fit.predictor), self.fit.fallback
        return (
            own(features)
            if fallback is None
            else fallback.by_rows(features, own, scores_by(fallback.predictor))
        )

    @property
    def mixture(self) -> Mixture | None:
        """The monitor's model of the cells. Only the oldest model files have none."""
        return self.fit.mixture if self.mixture_rows is None else self.mixture_rows.mixture

    @property
    def label(self) -> Label:
        """The label of the held-out training rows, which knows the model's positive class."""
        return self.fit.held_out.label

    @property
    def schema(self) -> Schema:
        if self.fit.columns is None:
            raise UnspurError(
                "The model was trained in Python on images, tensors or a Dataset, so it has no columns to read "
                "from a table. Use it from Python."
            )
        return self.fit.columns

    @property
    def feature_kinds(self) -> dict[str, str]:
        return {} if self.fit.columns is None else self.fit.columns.feature_kinds
