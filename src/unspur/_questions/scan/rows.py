"""The arguments of a scan, read and checked once."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._data.follow_up import FollowUp, follow_up_for
from ..._data.images import is_images, is_torch_dataset
from ..._data.kinds import column_kind
from ..._data.label import Label, read_label, read_sample_weight, warn_of_survival
from ..._data.schema import columns_or_values, without_columns
from ..._data.table import Table, as_table, take_rows, warn_of_other_order
from ..._errors import UnspurError
from ..._estimators.base import BaseNuRD
from ..._learners.folds import encode_groups
from ..._nuisance.censoring import at_horizon, check_horizon
from ..._nuisance.encoding import as_frame
from ..._nuisance.sources.base import Source, read_texts
from ..._nuisance.sources.concepts import Concepts
from ..._seeds import Seed
from ..._types import ClassLabel
from ...metrics._predictions import read_scored, refuse_backwards
from ..audit.rows import predictions_of, with_positive_of
from ..compare.api import are_names, task_of

_FEWEST_ROWS, _MOST_COLUMNS = 30, 2000


@dataclass(frozen=True, kw_only=True)
class ScanArguments:
    """As the user gave them to `scan`."""

    X: Any
    y: Any
    candidates: Any
    prediction: Any
    groups: Any
    sample_weight: Any
    estimator: Any
    metric: str
    pos_label: ClassLabel | None
    horizon: float | None
    task: str
    classes: Any
    random_state: Seed
    examples: bool

    @property
    def prediction_columns(self) -> list[str]:
        return [self.prediction] if isinstance(self.prediction, str) else []

    @property
    def group_columns(self) -> list[str]:
        return [self.groups] if isinstance(self.groups, str) else []


@dataclass(frozen=True)
class ScanRows:
    label: Label
    table: Table | None  # X, unless it is absent, or holds images or a network's inputs
    candidates: pd.DataFrame
    groups: np.ndarray  # Without groups, each row is its own.
    weights: np.ndarray
    predictions: np.ndarray | None  # if the user gave them, or a model
    prior: np.ndarray | None  # the classes' shares that such a model assumes
    named: list[Hashable]  # the columns of X that the user named as candidates
    in_table: dict[str, Hashable]  # the candidates that are columns of X, with their keys there
    unused: pd.DataFrame | None  # columns that the command line left out, of which one may identify people
    follow_up: FollowUp | None  # of all the rows, if the label is an event by a horizon

    def take(self, index: np.ndarray) -> "ScanRows":
        return replace(
            self,
            label=self.label.take(index),
            table=None if self.table is None else take_rows(self.table, index),
            candidates=self.candidates.iloc[index],
            groups=self.groups[index],
            weights=self.weights[index],
            predictions=None if self.predictions is None else self.predictions[index],
            unused=None if self.unused is None else self.unused.iloc[index],
        )


def read_scan_rows(given: ScanArguments, unused: pd.DataFrame | None) -> ScanRows:
    warn_of_other_order(
        X=given.X,
        y=given.y,
        candidates=given.candidates,
        prediction=given.prediction,
        groups=given.groups,
        sample_weight=given.sample_weight,
    )
    _check_estimator(given)
    _check_candidates(given)
    table: Any = None if given.X is None or are_images(given.X) or _are_inputs(given.X) else as_table(given.X)
    groups = columns_or_values(table, given.groups, None, "groups") if given.group_columns else given.groups
    task = task_of(given.estimator, given.task)
    if follow_up := follow_up_for(given.prediction, given.y, given.horizon, given.pos_label, task):
        check_horizon(follow_up, read_sample_weight(given.sample_weight, len(follow_up)))
        given = replace(given, y=follow_up.as_seen.y, pos_label=1)
    if given.prediction is None:
        label = read_label(given.y, task, given.pos_label)
        predictions = prior = None
    else:
        label, predictions, prior = _read_predictions(given, table, groups)
    warn_of_survival(table, label)
    if table is not None:
        label.check_rows(table)

    named = _named_columns(given.candidates, len(label))
    candidates = _candidate_frame(given, table, named)
    weights = read_sample_weight(given.sample_weight, len(label))
    _check_sizes(candidates, label, weights)
    if follow_up:
        features = table if predictions is None else None
        follow_up.check_not_among(features)
        follow_up.check_not_among(candidates)
        label, weights = at_horizon(
            follow_up,
            candidates,
            features,
            predictions=predictions,
            groups=groups,
            sample_weight=weights,
            random_state=given.random_state,
        )
    are_of_table = given.candidates is None or isinstance(given.candidates, Concepts) or bool(named)
    in_table = {
        str(key): key for key in candidates.columns.tolist() if are_of_table or _is_in(table, candidates, key)
    }
    groups = encode_groups(groups, len(label))
    rows = ScanRows(
        label, table, candidates, groups, weights, predictions, prior, named, in_table, unused, follow_up
    )
    if weights.all():
        return rows
    rows = rows.take(np.flatnonzero(weights))
    # Given predictions have a column for each class, so their classes must stay.
    return replace(rows, label=rows.label.compact()) if predictions is None else rows


def are_images(X: Any) -> bool:
    return is_images(X) or is_torch_dataset(X)


def _are_inputs(X: Any) -> bool:
    """Whether X is a dict of a network's inputs, such as a tokenizer gives, and not of columns."""
    return isinstance(X, Mapping) and any(getattr(each, "ndim", 0) > 1 for each in X.values())


def _check_candidates(given: ScanArguments) -> None:
    if isinstance(given.candidates, Concepts):
        if given.X is None or _are_inputs(given.X):
            raise UnspurError("Concepts compares phrases with images or texts. Pass them as X.")
    elif isinstance(given.candidates, Source | type):
        raise UnspurError(
            "The only source that a scan takes is Concepts(...), with its brackets. Leave candidates out to scan the "
            "length, overlap and words of texts, or use compare(X, y, nuisance=source) to measure any source."
        )


def _check_estimator(given: ScanArguments) -> None:
    if given.prediction is not None and given.estimator is not None:
        raise UnspurError(
            "Both prediction and estimator are given, but predictions need no learner. Keep one."
        )
    if isinstance(given.estimator, BaseNuRD):
        raise UnspurError(
            f"A scan fits a plain model, so estimator cannot be a {type(given.estimator).__name__}. Give its "
            "learner, or a fitted model as prediction=."
        )


def _read_predictions(
    given: ScanArguments, table: Any, groups: Any
) -> tuple[Label, np.ndarray, np.ndarray | None]:
    """The label, the predictions, and the prior of the model that made them if it has one."""
    outputs, task, classes, prior = given.prediction, given.task, given.classes, None
    if given.prediction_columns:
        outputs = columns_or_values(table, given.prediction, None, "prediction")
    elif callable(getattr(given.prediction, "predict", None)):
        outputs, task, classes = predictions_of(given.prediction, given.X, given.metric)
        prior = getattr(given.prediction, "class_prior_", None)
    label, predictions = read_scored(given.y, outputs, task, classes, given.pos_label, given.metric)
    refuse_backwards(outputs, label, predictions, groups=encode_groups(groups, len(label)))
    if given.pos_label is None:
        label = with_positive_of(given.prediction, label)
    return label, predictions, prior


def _named_columns(candidates: Any, n_rows: int) -> list[Hashable]:
    """Empty unless the candidates are names of columns."""
    if isinstance(candidates, pd.Index | set) and len(candidates) != n_rows:
        candidates = list(candidates)
    if isinstance(candidates, Concepts) or not are_names(candidates, n_rows):
        return []
    return [candidates] if isinstance(candidates, str | int) else list(candidates)


def _candidate_frame(given: ScanArguments, table: Any, named: list[Hashable]) -> pd.DataFrame:
    if isinstance(given.candidates, Concepts):  # These are the columns that the phrases are compared with.
        if table is None:
            return pd.DataFrame({"image": np.zeros(len(given.X))})
        return pd.DataFrame(read_texts(given.candidates, table, given.candidates.columns))
    if given.candidates is not None and not named:
        return as_frame(given.candidates)
    if table is not None:
        if table.ndim == 2 and named:
            return columns_or_values(table, named, None, "candidate")
        if table.ndim == 2 and not sparse.issparse(table):
            return pd.DataFrame(without_columns(table, given.prediction_columns + given.group_columns))
        if table.ndim == 1 and not named and column_kind(pd.Series(table)) == "text":
            return pd.DataFrame({"text": table})
    raise UnspurError(
        "X has no columns that could be a nuisance. Give candidates, as a data frame of their values, or for images "
        "candidates=unspur.sources.Concepts(), which proposes phrases."
    )


def _check_sizes(candidates: pd.DataFrame, label: Label, weights: np.ndarray) -> None:
    n_rows, n_columns = candidates.shape
    if n_rows != len(label):
        raise UnspurError(
            f"The candidates have {n_rows:,} rows, but y has {len(label):,}. Give the same rows."
        )
    if n_columns > _MOST_COLUMNS:
        raise UnspurError(
            f"There are {n_columns:,} columns, and a scan takes at most {_MOST_COLUMNS:,}. Name those that say "
            "where, when or how a row was recorded, with candidates= (--candidates)."
        )
    if np.count_nonzero(weights) < _FEWEST_ROWS or len(np.unique(label.values[weights > 0])) < 2:
        raise UnspurError(
            f"A scan needs {_FEWEST_ROWS} rows or more, and a label that varies. Give more rows."
        )


def _is_in(table: Any, candidates: pd.DataFrame, key: Hashable) -> bool:
    """Whether X has a column with this candidate's name and values."""
    return key in getattr(table, "columns", ()) and table[key].set_axis(candidates.index).equals(
        candidates[key]
    )
