"""A nuisance inferred from the training rows: the class that an early-stopped reference model predicts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from ..._data.encoder import FeatureEncoder
from ..._data.hashing import hash_rows
from ..._data.images import as_images, check_pixel_scale, full_scale, is_images, is_torch_dataset
from ..._data.label import Label, read_label_by_dtype, read_sample_weight
from ..._data.schema import Schema
from ..._data.table import as_table
from ..._data.task import class_shares, log_probabilities
from ..._errors import UnspurError
from ..._learners.base import Learner, WeightedRows
from ..._learners.cross_fit import cross_fit
from ..._learners.folds import encode_groups, join_duplicates, make_folds
from ..._learners.reference import PlainReference, clarity
from ..._records import record
from ..._seeds import Seed, draw_seed
from ..._shift.independence import independence_test
from ..._types import ArrayLike, Features
from ..descriptors import downsampled, image_statistics
from ..encoding import INFERRED, inferred_group_names
from .base import Source
from .concepts import Concepts

_MOST_SIDE, _PIXELS_A_BLOCK = 32, 2**20

_FOLDS = 3
_FEWEST_ERRORS = 10
_ROWS_FOR_A_FULL_SHARE, _NO_WEIGHT = 100, 1e-12
_REMEDY = "Name the nuisance, or derive it with another source."


@record("reference-view")
class View:
    """How X becomes the matrix that a reference model reads."""

    columns: Schema | None  # of a table
    shape: tuple[int, ...] | None  # of images, with channels first
    encoder: FeatureEncoder | None  # of the table, or of the images' statistics; pixels have none
    peak: float = 0.0  # the largest pixel in training

    def read(self, X: Any, channel_axis: int | str) -> Any:
        if (self.shape is not None) != _has_images(X):
            raise UnspurError(
                f"The shortcut was inferred from {'images' if self.shape else 'a table'}. Give the same."
            )
        if self.columns is not None and self.encoder is not None:
            return self.encoder.linear(self.columns.align(_table(X), "Inferred"))
        parts, peak = [], 0.0
        for block in _blocks(X, channel_axis):
            if block.shape[1:] != self.shape:
                raise UnspurError(
                    f"The shortcut was inferred from images of shape {self.shape}, with channels first, but these "
                    f"have {block.shape[1:]}. Resize and convert them as in training."
                )
            peak = max(peak, float(np.abs(block).max()))
            parts.append(_pixels(block) if self.encoder is None else self.encoder.linear(_statistics(block)))
        check_pixel_scale(peak, self.peak)
        return np.concatenate(parts)


def _fit_views(X: Any, channel_axis: int | str, with_statistics: bool) -> list[tuple[View, Any]]:
    """Each view with its features. A table has one. Images have their pixels, and then any statistics."""
    if not _has_images(X):
        table = _table(X)
        encoder = FeatureEncoder.fit(table)
        return [(View(Schema.of(table), None, encoder), encoder.linear(table))]
    pixels, statistics = [], []
    for block in _blocks(X, channel_axis):
        pixels.append(_pixels(block))
        if with_statistics:
            statistics.append(_statistics(block))
    shape, peak = tuple(block.shape[1:]), max(float(np.abs(part).max()) for part in pixels)
    views = [(View(None, shape, None, peak), np.concatenate(pixels))]
    if with_statistics:
        encoder = FeatureEncoder.fit(table := np.concatenate(statistics))
        views.append((View(None, shape, encoder, peak), encoder.linear(table)))
    return views


def _pixels(block: np.ndarray) -> np.ndarray:
    return downsampled(block, _MOST_SIDE).reshape(len(block), -1)


def _statistics(block: np.ndarray) -> np.ndarray:
    return image_statistics(block, np.ones(block.shape[2:], dtype=bool))


def _has_images(X: Any) -> bool:
    if is_torch_dataset(X):
        raise UnspurError(
            "Inferred reads a Dataset only within a neural estimator's fit. Here, give it an array."
        )
    return len(X.item_shape) == 3 if hasattr(X, "fetch") else is_images(X)


def _table(X: Any) -> Any:
    return as_table(X.fetch_all() if hasattr(X, "fetch") else X)


def _blocks(X: Any, channel_axis: int | str) -> Iterator[np.ndarray]:
    """Floats in units where white is 1. A neural estimator hands over examples, which are fetched."""
    if hasattr(X, "fetch"):
        blocks = (X.fetch(rows) for rows in X.blocks())
    else:
        images = as_images(X, channel_axis)
        size = max(1, _PIXELS_A_BLOCK // images[0].size)
        blocks = (images[start : start + size] for start in range(0, len(images), size))
    for block in blocks:
        pixels = block.astype(np.float32, order="C") / np.float32(full_scale(block.dtype))
        if not np.isfinite(pixels).all():
            raise UnspurError("Some pixels are missing (NaN) or infinite. Fill them, or drop their images.")
        yield pixels


@record("reference")
class Reference:
    name: str
    model: Any  # the mean of the folds' perceptrons
    classes: np.ndarray
    clarity: float
    view: View


@dataclass(frozen=True)
class Inference:
    """A reference, and what it made of the training rows out of fold. A model keeps only the reference."""

    reference: Reference
    logits: np.ndarray  # log-probabilities, with a column for each of the reference's classes
    codes: np.ndarray  # of the label
    weights: np.ndarray  # under which the classes are equal
    failure: str | None  # why no shortcut could be inferred

    def take(self, rows: np.ndarray) -> "Inference":
        return replace(self, logits=self.logits[rows], codes=self.codes[rows], weights=self.weights[rows])

    def nuisance(self, X: Any) -> pd.Series:
        """Each row's inferred group. After a failure it is a constant, with which a plain model can still be fitted."""
        if self.failure:
            return pd.Series(pd.Categorical(["none found"] * len(self.codes)), name="shortcut")
        return _inferred_groups(self.logits, self.reference.classes, X)

    def refuse_a_failure(self) -> None:
        if self.failure:
            raise UnspurError(
                f"{self.failure} Use a plain model. Or name the nuisance, or derive it with another source."
            )


class ReferenceModel:
    """An estimator that can be the `reference` of `Inferred`."""

    def _as_reference(self) -> Learner:
        raise NotImplementedError


class Inferred(Source):
    """Takes what a model learns first for the shortcut. For classes, in tables, texts or images.

    A reference model is stopped where it is surest of the held-out rows that it gets wrong, and the class that it
    predicts is the nuisance. No data can prove that this is a shortcut: if it is real signal, that is removed. A fit
    warns, and `compare` recommends the plain model, unless the reference is sure of its errors and other features
    predict those rows. Read the report too, which shows the inferred groups and the price.

    Parameters
    ----------
    reference : "auto", "plain" or unspur.neural.SplitVAE
        "plain" is a small perceptron, and needs no torch. On images a second one sees only their colour and
        contrast, and with "auto" a neural estimator also tries a VAE. The same rule picks among them.
    concepts : Concepts, optional
        With `Concepts()`, the report names the inferred groups of images or texts. That embeds up to 800 rows, and
        changes nothing in the fit.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    random_state : int, NumPy generator or None
        By default an estimator passes on its own.

    Attributes
    ----------
    classes_ : array
        The label's classes, sorted.
    reference_name_ : str
        The reference that was picked: "plain model", "plain model of colour and contrast" or "VAE".
    steps_ : int
        Where it was stopped: the median over the folds.
    clarity_ : float
        From 0 to 1: on its held-out errors, the probability of the class that it chose less that of the true one.
    """

    _tag = "infer"
    _name = INFERRED
    _argument = "plain", "plain (no VAE) or auto"
    _reads = ("tables", "images")

    _fitted: Reference

    def __init__(
        self,
        reference: Literal["auto", "plain"] | ReferenceModel = "auto",
        *,
        concepts: Concepts | None = None,
        channel_axis: int | str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.reference = reference
        self.concepts = concepts
        self.channel_axis = channel_axis
        self.random_state = random_state

    @classmethod
    def _from_argument(cls, text: str) -> Self | None:
        return {"plain": cls("plain"), "auto": cls("auto")}.get(text.lower())

    def fit(
        self,
        X: Features,
        y: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train the reference.

        Parameters
        ----------
        X : table, texts or images
            The features.
        y : array-like of shape (n_rows,)
            The classes.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight within its class.
        """
        self.fit_transform(X, y, groups=groups, sample_weight=sample_weight)
        return self

    def fit_transform(
        self,
        X: Features,
        y: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> pd.Series:
        """Each row's inferred group, such as "like cat", from a reference that never saw the row or its group."""
        inference = infer(self, X, y, groups, sample_weight)
        inference.refuse_a_failure()
        self._fitted = inference.reference
        return inference.nuisance(X)

    def transform(self, X: Features) -> pd.Series:
        """The inferred groups of new rows. No label is needed."""
        return _inferred_groups(self.decision_function(X), self.classes_, X)

    def decision_function(self, X: Features) -> np.ndarray:
        """The reference's log-probabilities, with a column for each of `classes_`, even if there are two."""
        fitted = self._reference()
        return log_probabilities(fitted.model.scores(fitted.view.read(X, self.channel_axis)))

    @property
    def classes_(self) -> np.ndarray:
        return self._reference().classes

    @property
    def reference_name_(self) -> str:
        return self._reference().name

    @property
    def steps_(self) -> int:
        return int(np.median([getattr(model, "steps", 0) for model in self._reference().model.models]))

    @property
    def clarity_(self) -> float:
        return self._reference().clarity

    def _to_settings(self) -> dict[str, Any]:
        """A VAE's settings and a generator of random numbers matter only to the fit, and are not saved."""
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else None
        reference = self.reference if isinstance(self.reference, str) else "auto"
        settings = super()._to_settings() | {"reference": reference, "random_state": seed}
        del settings["concepts"]  # They serve only the report.
        return settings

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = True
        return tags

    def _reference(self) -> Reference:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Inferred has no reference model yet. Call fit(X, y) first.")
        return self._fitted


def with_reference(source: Inferred, reference: Reference) -> Inferred:
    """A copy that is fitted."""
    fitted = clone(source)
    fitted._fitted = reference
    return fitted


def infer(
    source: Inferred, X: Any, y: Any, groups: Any, sample_weight: Any, vae: ReferenceModel | None = None
) -> Inference:
    """Cross-fit each reference, and take the clearest. `vae` is one that "auto" may try."""
    is_named = isinstance(source.reference, str) and source.reference in ("auto", "plain")
    if not is_named and not isinstance(source.reference, ReferenceModel):
        raise UnspurError(
            f"reference is {source.reference!r}. Give 'auto', 'plain' or unspur.neural.SplitVAE()."
        )
    if not isinstance(source.concepts, Concepts | None):
        raise UnspurError(
            f"concepts is {source.concepts!r}. Give Concepts(), with your own phrases if you have any."
        )
    label = _read_classes(y)
    views = _fit_views(X, source.channel_axis, with_statistics=is_named)
    features = views[0][1]
    if features.shape[0] != len(label):
        raise UnspurError(f"X has {features.shape[0]:,} rows and y has {len(label):,}. Give one label a row.")

    weights = _class_weights(label, read_sample_weight(sample_weight, len(label)))
    seed = draw_seed(source.random_state)
    joined = join_duplicates(encode_groups(groups, len(label)), hash_rows(features), label.values)[0]
    folds = make_folds(label.values, joined, _FOLDS, np.random.default_rng(seed))
    tried = []
    for name, learner, (view, features) in _candidates(source.reference, views, vae):
        rows = WeightedRows(features, label.values, weights, label.task)
        fit = cross_fit(learner, rows, folds, seed=seed, doing=f"Inferring the shortcut: {name}")
        score = clarity(fit.scores, label.values, weights)
        tried.append((Reference(name, fit.model, np.asarray(label.class_names), score, view), fit.scores))
    reference, scores = max(tried, key=lambda pair: pair[0].clarity)
    logits = log_probabilities(scores)
    failure = _degenerate_split(logits.argmax(axis=1), label, weights, len(tried))
    return Inference(reference, logits, label.values, weights, failure)


def _candidates(
    asked: str | ReferenceModel, views: list[tuple[View, Any]], vae: ReferenceModel | None
) -> list[tuple[str, Learner, tuple[View, Any]]]:
    if not isinstance(asked, str):
        return [("VAE", asked._as_reference(), views[0])]
    candidates: list[tuple[str, Learner, tuple[View, Any]]] = [("plain model", PlainReference(), views[0])]
    if len(views) > 1:
        # A tint or an exposure is learned far more cleanly where shapes cannot be seen.
        candidates.append(("plain model of colour and contrast", PlainReference(), views[1]))
        if asked == "auto" and vae is not None:
            candidates.append(("VAE", vae._as_reference(), views[0]))
    return candidates


def _inferred_groups(logits: np.ndarray, classes: np.ndarray, X: Any) -> pd.Series:
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    groups = pd.Categorical.from_codes(logits.argmax(axis=1), inferred_group_names(classes))
    return pd.Series(groups, index, name=INFERRED)


def _read_classes(y: Any) -> Label:
    label = read_label_by_dtype(y)
    if label.n_classes < 2:
        found = "has only one class" if label.task.has_classes else "holds values, not classes"
        raise UnspurError(
            f"A shortcut is inferred from the rows that a classifier gets wrong, but the label {found}. {_REMEDY}"
        )
    return label


def _class_weights(label: Label, weights: np.ndarray) -> np.ndarray:
    """Equal classes, or a reference would first learn to predict the commonest. A tiny class gets less weight."""
    counts, totals = (np.bincount(label.values, each) for each in (weights > 0, weights))
    masses = np.minimum(counts / _ROWS_FOR_A_FULL_SHARE, 1)
    return (weights * (weights.sum() * masses / totals.clip(1e-300))[label.values]).clip(_NO_WEIGHT)


def _degenerate_split(predicted: np.ndarray, label: Label, weights: np.ndarray, n_tried: int) -> str | None:
    """Why these predictions cannot serve as a nuisance, or None if they can."""
    is_counted = weights > _NO_WEIGHT
    shares, is_right = weights / weights.sum(), predicted == label.values
    chance = class_shares(label.values, weights, label.values.max() + 1).max()
    accuracy = shares @ is_right
    if accuracy <= chance or not independence_test(label.values, predicted, weights=weights).is_significant(
        n_tried
    ):
        return (
            f"No shortcut could be inferred: the reference model learned nothing that is sure to hold. It gets "
            f"{accuracy:.0%} of {is_counted.sum():,} held-out rows right, which could be luck where a constant gets "
            f"{chance:.0%}. More rows might help."
        )
    if (n_errors := np.count_nonzero(~is_right & is_counted)) < _FEWEST_ERRORS:
        return (
            f"No shortcut could be inferred: the reference model gets only {n_errors} of {len(label):,} held-out rows "
            "wrong, so too few go against what it learned. Either that is the real signal, or the data need rows that "
            "break the pattern."
        )
    return None
