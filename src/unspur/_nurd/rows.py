"""The first stage of a fit: what it was given, checked and sorted into features, label, nuisance and groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._data.hashing import hash_rows
from .._data.ids import without_ids
from .._data.images import as_images, find_channel_axis, image_array, is_images, is_torch_dataset
from .._data.kinds import column_kind
from .._data.label import Label, read_label, read_sample_weight, warn_of_survival
from .._data.numbers import warn_of_training_sentinels
from .._data.schema import column_names, columns_or_values, without_columns
from .._data.table import Table, as_columns, as_table, has_columns, is_dask, take_rows, warn_of_other_order
from .._errors import UnspurError, listing, warn
from .._learners.base import effective_size
from .._learners.folds import encode_groups, join_duplicates
from .._nuisance.encoding import Nuisance, as_frame, as_rows, read_nuisance
from .._nuisance.known import KnownNuisance, lies_in_groups
from .._nuisance.repeats import Repeats, find_repeats, with_person_hidden
from .._nuisance.sources.base import Source, categorical_for, source_name
from .._nuisance.sources.inferred import Inference, Inferred, ReferenceModel, infer
from .._seeds import Seed, draw_seed
from .._shift.catalogue import choose_metric, metric_for_task
from .._types import CategoricalChoice, ClassLabel, ClassPrior, ColumnNames, Splits

NO_IDS: tuple[tuple[str, int], ...] = ()
NEEDS_COLUMNS = (
    "The model can use the nuisance at prediction only if it is in X. Add its column to X, and give that column's "
    "name as the nuisance."
)


@dataclass(frozen=True)
class Arguments:
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any
    nuisance: Any = None
    groups: Any = None
    sample_weight: Any = None


@dataclass(frozen=True)
class Settings:
    """The constructor's parameters that mean the same for every backend."""

    owner: str  # the estimator's class, for messages
    task: str
    method: str  # "NuRD", "plain" or "reweighted"
    nuisance: Source | ColumnNames | None
    groups: ColumnNames | None
    keep_nuisance: bool
    categorical_nuisance: CategoricalChoice
    strength: float | Literal["auto"]
    class_prior: ClassPrior | None
    cv: Splits | None
    random_state: Seed
    leaves_out_ids: bool = False
    metric: str = "auto"
    max_price: float | None = None
    pos_label: ClassLabel | None = None
    horizon: float | None = None
    event_code: ClassLabel | None = None  # With a horizon, the user's `pos_label` names the event.
    columns_read: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # where the learner reads only some

    def check(self) -> None:
        metric = metric_for_task(self.metric, self.task)
        is_auto = isinstance(self.strength, str) and self.strength == "auto"
        if not is_auto and not (isinstance(self.strength, Real) and 0 <= float(self.strength) < np.inf):
            raise UnspurError(
                f"strength is {self.strength!r}. Give 'auto', or a number of 0 or more, such as 3."
            )
        if self.max_price is not None and not (
            isinstance(self.max_price, Real) and float(self.max_price) >= 0
        ):
            raise UnspurError(
                f"max_price (--max-price) is {self.max_price!r}. Give a number of 0 or more: 0.01 is one point."
            )
        if self.max_price is not None and self.max_price >= 1 and np.isfinite(metric.floor):
            raise UnspurError(
                f"max_price (--max-price) is {self.max_price:g}, which is the whole range of {metric.words} or more. "
                f"For {self.max_price:g} points in a hundred, give {self.max_price / 100:g}."
            )

    @property
    def fixed_strength(self) -> float | None:
        """None if it is to be chosen."""
        if self.method != "NuRD":
            return 0.0
        return None if self.strength == "auto" else float(self.strength)

    @property
    def set_aside(self) -> list[Any]:
        """The columns of X that are not features."""
        is_feature = self.keep_nuisance or isinstance(self.nuisance, Source)
        nuisance = [] if is_feature else column_names(self.nuisance, "nuisance")
        return nuisance + column_names(self.groups, "groups")


def method_named(name: Any) -> str:
    """The method as reports spell it. The command line's "nurd" is "NuRD"."""
    for method in ("NuRD", "reweighted", "plain"):
        if isinstance(name, str) and name.lower() == method.lower():
            return method
    raise UnspurError(f"method is {name!r}. Use 'NuRD', 'reweighted' or 'plain'.")


@dataclass(frozen=True)
class Population:
    """The table of which some rows are a sample."""

    n_rows: int
    counts: np.ndarray  # with mean 1: how many of its rows each one in the sample stands for
    lowest_hashes: np.ndarray
    has_negatives: bool  # among a label's values

    def effective_size(self, weights: np.ndarray) -> float:
        """That of the whole table, from the weights of the sample, which include the `counts`."""
        return effective_size(weights / self.counts, self.counts * self.n_rows / len(weights))


@dataclass(frozen=True)
class Rows:
    """The training rows, checked and encoded."""

    features: Any  # a table, or images
    label: Label
    nuisance: Nuisance
    groups: np.ndarray  # with duplicate rows joined
    given_groups: np.ndarray | None
    sample_weight: np.ndarray
    n_duplicates: int
    hashes: np.ndarray
    given_nuisance: Any  # as the user or the source gave it
    inference: Inference | None  # of an inferred nuisance
    population: Population | None = None  # where the training rows lie elsewhere
    ids: tuple[tuple[str, int], ...] = NO_IDS  # as in `Schema`
    with_ids: pd.DataFrame | None = None  # the features before any was left out, for the user's splitter
    person: Repeats | None = None  # a column of the nuisance that should have been the groups
    known: KnownNuisance | None = None  # the nuisance among the features, if it is kept

    @property
    def n_in_all(self) -> int:
        return len(self.label) if self.population is None else self.population.n_rows


@dataclass(frozen=True)
class FeatureReader:
    """How a model takes X, in a fit and after it: as a table, or as an array of images."""

    takes_images: bool = False
    channel_axis: int | str = "auto"

    def read(self, X: Any) -> Any:
        if is_dask(X):
            raise UnspurError(
                "X is a Dask collection, and this would bring all of it to one machine. Predict where it lies, as "
                "in X.map_partitions(model.predict_proba), or pass X.compute() if it fits in memory."
            )
        if is_torch_dataset(X):
            raise UnspurError(
                "A torch Dataset is for the estimators of unspur.neural. Give this one an array."
            )
        if not is_images(X):
            return as_table(X)
        if not self.takes_images:
            raise UnspurError(
                "X has more than 2 dimensions, as images do. Flatten each row, give an encoder such as "
                "unspur.neural.PretrainedEncoder, or use unspur.neural.NeuralNuRDClassifier."
            )
        return image_array(X)

    def read_new(self, X: Any, fit: Any) -> Any:
        """Read rows for a fitted model. `fit` is its `Fit`."""
        return self.read(X)

    def hashes(self, features: Any) -> np.ndarray:
        return hash_rows(features if has_columns(features) else features.reshape(len(features), -1))

    def images(self, features: Any, rows: np.ndarray) -> np.ndarray:
        """These rows, with channels first."""
        return as_images(features[rows], self.channel_axis)

    def like(self, features: Any, images: np.ndarray) -> Any:
        """Images with channels first, in the form of these features."""
        if features.ndim == 3:
            return images[:, 0]
        return np.moveaxis(images, 1, find_channel_axis(features.shape, self.channel_axis))

    def derive(self, source: Source, features: Any, y: Any = None) -> Any:
        """The nuisance that a source makes of the features."""
        return source.transform(features) if y is None else clone(source).fit_transform(features, y)

    def second_reference(self) -> ReferenceModel | None:
        """A further reference model that `Inferred` may try on images."""
        return None


def read_rows(given: Arguments, settings: Settings, reader: FeatureReader) -> Rows:
    warn_of_other_order(**vars(given))
    table, label = reader.read(given.X), read_label(given.y, settings.task, settings.pos_label)
    if table.shape[0] != len(label):
        raise UnspurError(
            f"Found inconsistent numbers of samples: X has {table.shape[0]:,} rows and y has {len(label):,}. "
            "Give one label for each row."
        )
    choose_metric(settings.metric, label)  # Refuse a metric that needs pos_label before any training.
    source = settings.nuisance if isinstance(settings.nuisance, Source) else None
    nuisance, groups = nuisance_and_groups(table, given, settings)
    features, inference = without_columns(table, settings.set_aside), None
    warn_of_survival(features, label)
    with_ids, ids = features, NO_IDS
    if settings.columns_read and isinstance(features, pd.DataFrame):
        features = settings.columns_read(features)
    if settings.leaves_out_ids:
        features, ids = without_ids(features, nuisance)
    with_ids = None if with_ids is features else with_ids
    if isinstance(source, Inferred):
        source = _seeded(source, label, settings.random_state)
        inference = infer(source, features, label.y, groups, given.sample_weight, reader.second_reference())
        reference, nuisance = inference.reference, inference.nuisance(features)
        if ids and (schema := reference.view.columns):
            reference = replace(reference, view=replace(reference.view, columns=replace(schema, ids=ids)))
            inference = replace(inference, reference=reference)
    elif source is not None:
        nuisance = reader.derive(source, features, label.y)

    weights = read_sample_weight(given.sample_weight, len(label))
    categorical = categorical_for(source, settings.categorical_nuisance)
    encoded = read_nuisance(nuisance, label, categorical, source and source_name(source))
    _warn_of_unread_text(features, encoded, settings)
    codes = encode_groups(groups, len(label))
    if not weights.all():
        if settings.cv is not None and not np.isscalar(settings.cv) and not hasattr(settings.cv, "split"):
            # The user's folds name rows by position, so the rows must stay.
            weights = weights.clip(1e-12 * weights.max())
        else:
            kept = np.flatnonzero(weights)
            features, weights, codes = take_rows(features, kept), weights[kept], codes[kept]
            with_ids = None if with_ids is None else take_rows(with_ids, kept)
            label, encoded = label.take(kept).compact(), encoded.take(kept)
            nuisance, inference = take_rows(as_rows(nuisance), kept), inference and inference.take(kept)
    warn_of_training_sentinels(features, label, nuisance)
    hashes = reader.hashes(features)
    given_groups = None if groups is None else codes
    known = _kept_nuisance(features, nuisance, encoded, given_groups, settings)
    # A row that was copied to another site is still a copy, and a kept site is no trait of a person.
    others = features if known is None else known.blanked(features)
    joined, n_duplicates = join_duplicates(
        codes, hashes if known is None else reader.hashes(others), label.values
    )
    encoded, person = with_person_hidden(encoded, label, others, given_groups)
    return Rows(
        features,
        label,
        encoded,
        joined,
        given_groups,
        weights,
        n_duplicates,
        hashes,
        nuisance,
        inference,
        ids=ids,
        with_ids=with_ids,
        person=person,
        known=None if person else known,  # It would store each person's number.
    )


def _kept_nuisance(
    features: Any, given: Any, nuisance: Nuisance, groups: np.ndarray | None, settings: Settings
) -> KnownNuisance | None:
    if not settings.keep_nuisance or isinstance(settings.nuisance, Source):
        return None
    if settings.nuisance is None:
        warn(f"keep_nuisance has no effect. {NEEDS_COLUMNS}")
        return None
    if lies_in_groups(nuisance, groups):
        warn(
            f"keep_nuisance cannot correct for {nuisance.name}, since the groups hold out each of its values whole. "
            "To correct for known sites, leave the groups out. To see the score at new sites, use across=."
        )
        return None
    if isinstance(features, pd.DataFrame):
        positions = features.columns.get_indexer(given.columns).tolist()
    else:
        remaining = np.setdiff1d(np.arange(features.shape[1] + len(settings.set_aside)), settings.set_aside)
        positions = pd.Index(remaining).get_indexer(given.columns).tolist()
    # A column that is also the groups is no feature, and a fine-tuned network reads only texts.
    return None if -1 in positions else KnownNuisance.fit(features, positions, nuisance)


def repeats_in_features(
    rows: Rows, set_aside: list[Any], unused: pd.DataFrame | None = None
) -> Repeats | None:
    """A column that should have been the groups, if none were given. Left-out IDs and `unused` columns count too."""
    if rows.given_groups is not None or rows.population is not None:
        return None
    columns = as_columns(rows.features if rows.with_ids is None else rows.with_ids).reset_index(drop=True)
    if isinstance(rows.features, np.ndarray):  # Its columns go by their positions in X.
        columns.columns = pd.RangeIndex(columns.shape[1] + len(set_aside)).difference(set_aside)[
            : columns.shape[1]
        ]
    if rows.known:
        columns = columns.drop(columns=as_frame(rows.given_nuisance).columns, errors="ignore")
    columns = columns if unused is None else pd.concat([columns, unused.reset_index(drop=True)], axis=1)
    return find_repeats(columns, rows.label, rows.groups)


def _warn_of_unread_text(features: Any, nuisance: Nuisance, settings: Settings) -> None:
    named = set(map(str, settings.set_aside))
    texts = list(dict.fromkeys(repr(each.describes) for each in nuisance.columns if each.describes in named))
    if (
        texts
        and isinstance(features, pd.DataFrame)
        and any(column_kind(each) == "text" for _, each in features.items())
    ):
        warn(
            f"The text {listing(texts)} is the nuisance, so the model does not read it. If the label depends on both "
            "texts, as with a premise and its hypothesis, add --keep-nuisance (keep_nuisance=True)."
        )


def nuisance_and_groups(table: Any, given: Arguments, settings: Settings) -> tuple[Any, Any]:
    """The nuisance and the groups, from named columns or as values. A source's nuisance is still None."""
    has_source = isinstance(settings.nuisance, Source)
    if has_source and given.nuisance is not None:
        raise UnspurError(
            "The nuisance is given twice: as a source in the constructor, and as values. Give one of them."
        )
    if not has_columns(table) and (named := settings.set_aside):
        raise UnspurError(
            f"The constructor names the column {named[0]!r}, but X has no columns. Pass values instead, as in "
            "fit(X, y, nuisance=site, groups=patient)."
        )
    nuisance = None if has_source else columns_or_values(table, settings.nuisance, given.nuisance, "nuisance")
    if nuisance is None and not has_source:
        raise UnspurError(
            "No nuisance was given, so there is no shortcut to remove. Name its column, as in "
            f"{settings.owner}(nuisance='site'), or pass values, as in fit(X, y, nuisance=site). "
            "Inside a search or a pipeline, values need sklearn.set_config(enable_metadata_routing=True). "
            "If nobody recorded it, see unspur.sources."
        )
    return nuisance, columns_or_values(table, settings.groups, given.groups, "groups")


def _seeded(source: Inferred, label: Label, random_state: Seed) -> Inferred:
    if not label.task.has_classes:
        raise UnspurError(
            "A shortcut can be inferred only for classes, and this label holds values. Name the nuisance, or derive "
            "it with another source."
        )
    source = clone(source)
    return source.set_params(random_state=draw_seed(random_state)) if source.random_state is None else source


def without_named_positions(table: Table, named: list[Any], n_features: int) -> Table:
    """An array may come with or without the columns that were named by position. Frames go by name, later."""
    if isinstance(table, pd.DataFrame) or table.ndim == 1 or any(isinstance(name, str) for name in named):
        return table
    return without_columns(table, named) if table.shape[1] == n_features + len(set(named)) else table
