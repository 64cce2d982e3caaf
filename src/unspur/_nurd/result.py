"""The last stage of a fit: all that a model keeps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._audit.cells import Crosstab
from .._audit.provenance import Provenance
from .._audit.scores import Prediction
from .._data.encoder import Part
from .._data.label import Label
from .._data.schema import Schema
from .._data.table import as_table
from .._errors import UnspurError
from .._mixture.adaptation import Adaptation
from .._mixture.cells import Mixture, fit_mixture
from .._mixture.ranges import FeatureRanges
from .._nuisance.bins import Bins
from .._nuisance.sources.inferred import Reference
from .._records import record
from ..metrics._binnings import BinningSearch, count_tried
from ..metrics._catalogue import choose_metric
from .backend import Backend
from .head import HeadRows, nested_scores
from .strength import smooth_scores


@record("held-out")
class HeldOut:
    """What a model keeps of its training rows for `audit_`. No feature is among it."""

    label: Label
    scores: np.ndarray  # logits under equal classes, or values
    bins: Bins
    nuisance_name: str
    groups: np.ndarray
    sample_weight: np.ndarray
    alone: dict[str, Bins]  # the most harmful of the nuisance's other binnings
    of_rows: int | None = None  # the rows of the fit, where these are only a part
    n_tried: int = 0  # binnings of which those were picked
    time_ranks: np.ndarray | None = None  # the rows' order in time, if the nuisance is a date
    is_shuffled: bool = False  # whether the rows have lost their order, as in a model file

    def scored(self, scores: np.ndarray, search: BinningSearch) -> "HeldOut":
        """With these scores, and the binnings of these rows' nuisance that hurt them most."""
        right, metric = smooth_scores(scores, self.label), choose_metric("auto", self.label)
        alone, n_tried = search.harmful(right, metric, self.sample_weight)
        times = search.nuisance.times
        ranks = None if times is None else np.unique(times, return_inverse=True)[1].astype(np.int32)
        return replace(self, scores=scores, alone=alone, n_tried=n_tried, time_ranks=ranks)

    def crosstab(self) -> Crosstab:
        return Crosstab.of(
            self.label,
            self.nuisance_name,
            self.bins,
            self.groups,
            self.sample_weight,
            self.alone,
            n_tried=1 + max(self.n_tried, count_tried(self.alone)),
            times=self.time_ranks,
        )

    def prediction(self, name: str, scores: np.ndarray, prior: np.ndarray | None) -> Prediction:
        """Scores for these rows as the audit takes them."""
        task = self.label.task
        values = task.predictions(scores.clip(task.floor(self.label.values)), prior)
        return Prediction(name, values, prior, is_ours=task.has_classes)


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
    mixture: Mixture | None = None  # A file from the first release has neither it nor the ranges.
    ranges: FeatureRanges | None = None
    adaptation: Adaptation | None = None
    base_score: tuple[str, ...] = ()


@dataclass(frozen=True)
class MixtureRows:
    """The arguments of `fit_mixture`. Only a model that is saved or monitored needs it, so it waits till then."""

    scores: np.ndarray
    final: np.ndarray
    label: Label
    bins: Bins
    weights: np.ndarray
    worth: np.ndarray
    folds: np.ndarray | None = None
    has_groups: bool = False


@dataclass(frozen=True)
class Result:
    fit: Fit
    frozen_encoder: Any = None  # a fitted transformer that comes before the predictor
    # No file holds the rest.
    generator: Any = None  # a fitted model of p(x | y, z)
    weights: np.ndarray | None = None  # under which the label and the nuisance are independent
    # While these are kept, the held-out scores are those of a head that saw them. See `nested`.
    head_rows: HeadRows | None = None
    mixture_rows: MixtureRows | None = None

    def inputs(self, features: Any) -> Any:
        """As the predictor takes them."""
        return features if self.frozen_encoder is None else as_table(self.frozen_encoder.transform(features))

    def scores(self, features: Any, backend: Backend) -> np.ndarray:
        """Logits under equal classes, or values."""
        return backend.placed(self.fit.predictor).scores(self.inputs(features))

    def complete(self) -> "Result":
        """A copy with all that a fit leaves for later."""
        result = self.nested()[0]
        if self.mixture_rows is None:
            return result
        fit = replace(result.fit, mixture=fit_mixture(**vars(self.mixture_rows)))
        return replace(result, fit=fit, mixture_rows=None)

    def nested(self, with_path: bool = False) -> tuple["Result", dict[float, np.ndarray]]:
        """A copy whose held-out scores are fit for an audit, and if asked those at each strength.

        That costs five more heads, which a model that only predicts never needs.
        """
        if self.head_rows is None:
            return self, {}
        others = self.head_rows.strengths if with_path and len(self.head_rows.strengths) > 1 else ()
        path = nested_scores(self.head_rows, tuple(sorted({self.fit.strength, *others})))
        fit = replace(self.fit, held_out=replace(self.fit.held_out, scores=path[self.fit.strength]))
        return replace(self, fit=fit, head_rows=None), path

    @property
    def label(self) -> Label:
        """The label of the held-out training rows, which knows the model's positive class."""
        return self.fit.held_out.label

    @property
    def schema(self) -> Schema:
        if self.fit.columns is None:
            raise UnspurError(
                "The model was trained in Python on images or a Dataset, so it has no columns to read from a table. "
                "Use it from Python."
            )
        return self.fit.columns

    @property
    def parts(self) -> dict[str, Part]:
        """The encoding of each column of categories, dates or text."""
        encoder = self.fit.predictor.encoder
        return {} if encoder is None else encoder.parts_by_name(self.embedded_names or self.schema.labels)

    @property
    def embedded_names(self) -> tuple[str, ...] | None:
        """The names of the frozen encoder's output columns, if there is such an encoder."""
        return None if self.frozen_encoder is None else self.fit.predictor.encoded_names

    @property
    def feature_kinds(self) -> dict[str, str]:
        return {} if self.fit.columns is None else self.fit.columns.feature_kinds
