"""Which features or words a model uses, beside a plain model of the same rows.

A feature's importance is how far the model's score moves when it is shuffled, as a share of how far the score moves
when all are. It needs no label, so rows that the model was trained on will do. A word is removed from the texts that
have it, and the change is scaled to what a shuffle would give.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier

from .. import __version__
from .._data.encoder import FeatureEncoder
from .._data.follow_up import follow_up_for
from .._data.images import is_images
from .._data.label import Label, read_label, read_sample_weight
from .._data.schema import column_names, columns_for, columns_or_values
from .._data.table import (
    Predict,
    Table,
    as_table,
    column_at,
    count_columns,
    dense_column,
    has_columns,
    take_rows,
    warn_of_other_order,
)
from .._data.task import as_scores, task_name_of
from .._data.text import without_word, word_indicators
from .._errors import UnspurError
from .._estimators.base import BaseNuRD, features_for, fit_quietly, scores_of, settings_of
from .._estimators.nurd import NURD_FOR_TASK
from .._estimators.settings import SavableEncoder
from .._learners.importance import permutation_importance
from .._learners.sampling import resample
from .._nuisance.binnings import nuisance_bins
from .._nuisance.censoring import at_horizon
from .._nuisance.encoding import read_nuisance
from .._nuisance.sources import Inferred, Source
from .._nurd.rows import Arguments
from .._process_state import keeps_warning_filters
from .._render.report import Explanation
from .._render.summary import VERSION, FeatureUse, Reliance
from .._seeds import Seed, draw_seed
from .._types import ArrayLike, ColumnNames, TableLike
from .audit.leakage import dependence_of_features

_LEAST_PROBABILITY = 1e-4  # so that its logarithm is finite

# A feature is named as given up or taken up if its importance changes by this much, absolutely and relatively.
_LEAST_CHANGE, _LEAST_RELATIVE_CHANGE, _MOST_NAMED = 0.01, 0.25, 5

# The rest only limit the cost.
_MOST_ROWS, _MOST_VALUES = 3000, 4_000_000  # in the sample
_MOST_FEATURES, _MOST_WORDS = 200, 120
_FEWEST_SHUFFLED, _MOST_SHUFFLED = 30, 600  # rows for each feature
_TEXTS_A_WORD, _FEWEST_TEXTS = 12, 3
_ROWS_THROUGH_AN_ENCODER = 1500


@keeps_warning_filters
def explain(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    nuisance: ColumnNames | TableLike | Source | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = 0,
) -> Explanation:
    """Which features or words does a model use, and what did it give up that a plain model uses?

    Parameters
    ----------
    model : a fitted model
        One of ours, or any scikit-learn classifier or regressor.
    X, y
        Labelled rows of a table or texts; the training rows will do. A plain model is fitted to them: with the
        learner of an unspur model, and otherwise with the built-in ones.
    nuisance : column name, array-like or data frame, optional
        To show how much of it each feature carries. By default an unspur model's own, if X has it.
    sample_weight : array-like of shape (n_rows,), optional
        They count in the plain model's fit, and rows are measured in proportion to them.
    random_state : int, RandomState or None

    Returns
    -------
    Explanation
        `to_frame()` is indexed by feature or word, the most used first. `importance` is how far shuffling it moves
        the model's score, as a share of shuffling everything, and `plain` is the same for the plain model.

    Examples
    --------
    >>> from unspur import NuRDClassifier
    >>> from unspur.datasets import make_gaussian_classes
    >>> X, y, z = make_gaussian_classes(random_state=0)
    >>> model = NuRDClassifier("linear", random_state=0).fit(X, y, nuisance=z)
    >>> explain(model, X, y, nuisance=z).to_frame().columns.tolist()
    ['importance', 'plain', 'change', 'dependence']
    """
    warn_of_other_order(X=X, y=y, nuisance=nuisance, sample_weight=sample_weight)
    if not (hasattr(model, "predict") and hasattr(model, "fit")):
        raise UnspurError(
            f"explain needs a fitted model, but got a {type(model).__name__}. Give the model first."
        )
    is_ours, seed = isinstance(model, BaseNuRD), draw_seed(random_state)
    features = _features(model, X)
    follow_up = follow_up_for(model, y)
    label = follow_up.as_seen if follow_up else read_label(y, task_name_of(model))
    label.check_rows(features)
    # An array may come with or without the columns that the model names by position.
    set_aside = settings_of(model).set_aside if is_ours else []
    has_all_columns = bool(set_aside) and count_columns(as_table(X)) == count_columns(features) + len(
        set(set_aside)
    )
    values = _nuisance_values(model, X, features, nuisance, has_all_columns)
    weights, groups = read_sample_weight(sample_weight, len(label)), _own_groups(model, X, has_all_columns)
    if follow_up:
        label, weights = at_horizon(
            follow_up, values, features, groups=groups, sample_weight=weights, random_state=seed
        )
    encoded = None if values is None else read_nuisance(values, label)
    plain = _fit_plain(model, Arguments(features, label, np.zeros(len(label)), groups, weights), seed)
    reliance = measure_reliance(
        model.method_ if is_ours else type(model).__name__,
        (_predictor(model), _predictor(plain)),
        features,
        label,
        None if encoded is None else nuisance_bins(label, encoded).codes,
        np.random.default_rng(seed),
        weights,
        set_aside=set_aside if has_all_columns else (),
        **budget_of(model),
    )
    name = None if encoded is None else encoded.name
    return Explanation(
        {"version": VERSION, "unspur": __version__, "label": label.name, "nuisance": name, **reliance}
    )


def _features(model: Any, X: Any) -> Table:
    if isinstance(model, BaseNuRD):
        features = features_for(model, X)
    else:
        features = None if is_images(X) else columns_for(model, as_table(X))
    if features is None or not has_columns(features):
        raise UnspurError(
            "explain is for tables and texts. For images, the report of compare has occlusion maps. With your own "
            "network, an array counts as a table only if it is given as a data frame."
        )
    return features


def _are_in(X: Any, names: Sequence[Any], has_all_columns: bool) -> bool:
    """Whether X has these columns. Positions count only if X has all the columns that it had in training."""
    return all(
        name in getattr(X, "columns", ()) or (has_all_columns and not isinstance(name, str)) for name in names
    )


def budget_of(model: Any) -> dict[str, int]:
    """A smaller `budget` for a pretrained network, whose rows cost far more. Fine-tuning gives one for each fold."""
    if isinstance(getattr(model, "network", None), SavableEncoder):
        return {"budget": _ROWS_THROUGH_AN_ENCODER // 2}
    return {} if getattr(model, "encoder", None) is None else {"budget": _ROWS_THROUGH_AN_ENCODER}


def _nuisance_values(model: Any, X: Any, features: Any, given: Any, has_all_columns: bool) -> Any:
    """Of the `given` nuisance, or else of the model's own if X has it."""
    if given is None and isinstance(model, BaseNuRD):
        if isinstance(model.nuisance, Source):
            given = model.nuisance_source_
        elif _are_in(X, column_names(model.nuisance, "nuisance"), has_all_columns):
            given = model.nuisance
    if isinstance(given, Inferred) and not hasattr(given, "reference_name_"):
        raise UnspurError(
            "This Inferred is not fitted. Give a model's nuisance_source_, or leave the nuisance out."
        )
    if isinstance(given, Source):
        return given.transform(features)
    are_names = isinstance(given, str | int) or (
        isinstance(given, list | tuple) and len(given) != features.shape[0]
    )
    return columns_or_values(as_table(X), given, None, "nuisance") if are_names else given


def _own_groups(model: Any, X: Any, has_all_columns: bool) -> Any:
    """The model's own, if X has them. Without them, the plain model would be tuned to memorise each group."""
    names = column_names(model.groups, "groups") if isinstance(model, BaseNuRD) else []
    if not names or not _are_in(X, names, has_all_columns):
        return None
    return columns_or_values(as_table(X), names, None, "groups")


def _fit_plain(model: Any, given: Arguments, seed: int) -> BaseNuRD:
    if isinstance(model, BaseNuRD):
        plain = clone(model).set_params(
            nuisance=None, groups=None, cv=None, categorical_nuisance="auto", metric="auto"
        )
        if hasattr(model, "checkpoint"):  # It is a neural estimator.
            plain.set_params(checkpoint=None, randomization="reweight")
    else:
        plain = NURD_FOR_TASK[task_name_of(model)]()
    return fit_quietly(plain.set_params(random_state=seed, method="plain"), given, ["plain"])["plain"]


def _predictor(model: Any) -> Predict:
    if isinstance(model, BaseNuRD):
        return partial(scores_of, model)

    def scores(rows: Any) -> np.ndarray:
        if hasattr(model, "predict_proba"):
            return as_scores(np.log(np.clip(model.predict_proba(rows), _LEAST_PROBABILITY, 1)))
        values = np.asarray(getattr(model, "decision_function", model.predict)(rows))
        if is_classifier(model) and not hasattr(model, "decision_function"):
            values = values[:, None] == model.classes_
        return values.reshape(len(values), -1).astype(float)

    return scores


@dataclass(frozen=True)
class _Sample:
    """Some rows, and each model's scores of them."""

    rows: Table
    models: Sequence[Predict]
    scores: list[np.ndarray]

    def moves(self, changed: Table, of_rows: np.ndarray) -> np.ndarray:
        """How far each changed row's score is from its original's, with shape (n_models, n_rows)."""
        pairs = zip(self.models, self.scores, strict=True)
        return np.array([np.abs(model(changed) - own[of_rows]).mean(axis=1) for model, own in pairs])

    def most_covarying(self, columns: Any, most: int) -> np.ndarray:
        """The columns of a matrix that covary most with either model's scores. This screens many features cheaply."""
        centred = [own - own.mean(axis=0) for own in self.scores]
        covariances = [np.abs(columns.T @ own).sum(axis=1) / (np.abs(own).sum() or 1) for own in centred]
        return np.argsort(-np.max(covariances, axis=0), kind="stable")[:most]


class _Measured(NamedTuple):
    """A feature or a word."""

    name: str
    column: str
    is_word: bool
    moves: np.ndarray  # the mean move of each model's score
    values: pd.Series  # in the sample


def measure_reliance(
    name: str,
    models: tuple[Predict, Predict],
    features: Table,
    label: Label,
    bins: np.ndarray | None,  # of the nuisance
    rng: np.random.Generator,
    weights: np.ndarray,
    budget: int = 20_000,
    set_aside: Sequence[Any] = (),  # the columns of the user's X that `features` lacks
) -> Reliance:
    """`models` are the one to explain and the plain one. Each predicts about `budget` rows."""
    n_rows, width = features.shape[0], count_columns(features)
    most = _MOST_ROWS if sparse.issparse(features) else min(_MOST_ROWS, _MOST_VALUES // width)
    drawn = resample(weights, label.values, rng) if np.ptp(weights) else np.arange(n_rows)
    chosen = rng.permutation(drawn)[: max(min(most, budget // 2), _FEWEST_SHUFFLED)]
    rows = take_rows(features, chosen)
    sample = _Sample(rows, models, [model(rows) for model in models])
    encoder = FeatureEncoder.fit(rows)
    in_X = (at for at in range(width + len(set(set_aside))) if at not in set_aside)
    names = list(map(str, rows.columns if isinstance(rows, pd.DataFrame) else in_X))

    texts = [at for at, kind in enumerate(encoder.kinds) if kind == "text"]
    positions = np.setdiff1d(np.arange(width), texts)
    if len(positions) > _MOST_FEATURES:
        sources = encoder.linear_sources
        ranked = pd.unique(sources[sample.most_covarying(encoder.linear(rows), len(sources))])
        positions = ranked[np.isin(ranked, positions)][:_MOST_FEATURES]
    measured = [
        _Measured(names[at], names[at], False, moves, dense_column(rows, at))
        for at, moves in zip(positions, _shuffled(sample, positions, budget, rng), strict=True)
    ]
    for at in texts:
        words, has_word, word_moves = _without_words(sample, at, budget // len(texts))
        for word, is_in_text, moves in zip(words, has_word.T, word_moves, strict=True):
            shown = word if len(texts) == 1 and word not in names else f"{word} ({names[at]})"
            measured.append(_Measured(shown, names[at], True, moves, pd.Series(is_in_text)))

    dependences: Sequence[float | None] = [None] * len(measured)
    if bins is not None and measured:
        table = pd.concat(
            [each.values.reset_index(drop=True) for each in measured], axis=1, ignore_index=True
        )
        dependences = dependence_of_features(label.take(chosen).compact(), bins[chosen], table)
    # The rows are in random order, so pairing each with its neighbour shuffles all the features at once.
    ours, plain = (np.abs(own - np.roll(own, 1, axis=0)).mean() or 1 for own in sample.scores)
    uses = [
        FeatureUse(
            name=each.name,
            column=each.column,
            is_word=each.is_word,
            importance=float(each.moves[0] / ours),
            plain=float(each.moves[1] / plain),
            dependence=dependence,
        )
        for each, dependence in zip(measured, dependences, strict=True)
    ]
    return {
        "model": name,
        "rows": len(chosen),
        "features": sorted(uses, key=lambda use: (-use["importance"], -use["plain"])),
        "given_up": _changed(uses, -1),
        "taken_up": _changed(uses, 1),
        "unmeasured": width - len(texts) - len(positions),
    }


def _changed(uses: list[FeatureUse], sign: int) -> list[str]:
    """The features that the model uses clearly more (sign 1) or less (sign −1) than the plain one."""
    changes = {
        use["name"]: change
        for use in uses
        if (change := sign * (use["importance"] - use["plain"]))
        > max(_LEAST_CHANGE, _LEAST_RELATIVE_CHANGE * max(use["importance"], use["plain"]))
    }
    return sorted(changes, key=lambda name: -changes[name])[:_MOST_NAMED]


def _shuffled(
    sample: _Sample, positions: np.ndarray, budget: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each column, each model's mean move."""
    if not len(positions):
        return
    n_rows = sample.rows.shape[0]
    count = int(np.clip(budget // len(positions), _FEWEST_SHUFFLED, _MOST_SHUFFLED))
    own = np.arange(count) % n_rows
    rows, donors = take_rows(sample.rows, own), take_rows(sample.rows, rng.integers(n_rows, size=count))
    before = [scores[own] for scores in sample.scores]
    yield from permutation_importance(sample.models, before, rows, donors, [*positions[:, None]])


def _without_words(sample: _Sample, position: int, budget: int) -> tuple[list[str], np.ndarray, np.ndarray]:
    """A column's most promising words, which texts have each, and each model's mean move when it is removed."""
    texts = column_at(sample.rows, position).astype(object).fillna("").map(str).to_numpy()
    counts, vocabulary = word_indicators(texts)
    common = np.flatnonzero(counts.getnnz(axis=0) >= min(_FEWEST_TEXTS, counts.getnnz(axis=0).max()))
    picked = common[
        sample.most_covarying(counts[:, common], max(min(_MOST_WORDS, budget // _TEXTS_A_WORD), 1))
    ]
    words, has_word = vocabulary[picked].tolist(), counts[:, picked].toarray() > 0
    holders = [np.flatnonzero(column)[:_TEXTS_A_WORD] for column in has_word.T]
    rows, word_of = np.concatenate(holders), np.repeat(np.arange(len(words)), list(map(len, holders)))
    cut = [without_word(texts[row], words[word]) for row, word in zip(rows, word_of, strict=True)]
    changed: Any = take_rows(sample.rows, rows).copy()
    if isinstance(changed, pd.DataFrame):
        changed.isetitem(position, pd.array(cut, dtype=str))
    else:
        changed[(slice(None), position)[: changed.ndim]] = cut
    # A shuffle would add or remove a word in 2p(1 − p) of the texts, if a share p has it.
    share = has_word.mean(axis=0)
    moves = np.array(
        [np.bincount(word_of, own) / np.bincount(word_of) for own in sample.moves(changed, rows)]
    )
    return words, has_word, (moves * 2 * share * (1 - share)).T
