"""A nuisance inferred from the training rows: the class that an early-stopped reference model predicts."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from ..._errors import UnspurError
from ..._features import Columns, FeatureEncoder, as_table, hash_rows
from ..._features.images import as_images, full_scale, is_images
from ..._learners.base import Learner, Rows, class_shares, log_probabilities
from ..._learners.cross_fit import cross_fit
from ..._learners.folds import encode_groups, join_duplicates, make_folds
from ..._learners.labels import Label, read_label, read_sample_weight
from ..._learners.reference import PlainReference, clarity
from ..._records import record
from ..descriptors import shrunk
from .base import INFERRED, Source

_FOLDS = 3
_MOST_PIXELS, _PIXELS_A_BLOCK = 1024, 2**22
_FEWEST_ERRORS, _LEAST_STANDARD_ERRORS = 10, 3
_REMEDY = "Name the nuisance, or derive it with another source."


@record("reference")
class Reference:
    name: str
    model: Any  # the mean of the folds' perceptrons
    classes: np.ndarray
    clarity: float
    columns: Columns | None  # for a table
    encoder: FeatureEncoder | None
    shape: tuple[int, ...] | None  # of images


class Inferred(Source):
    """Takes what a model learns first for the shortcut. For classes, in tables, texts or images.

    A reference model is stopped where it is surest of the held-out rows that it gets wrong, and the class that it
    predicts is the nuisance. No data can show that this is a shortcut: if it is real signal, that is removed. So
    read the report, which shows both sides and the price.

    Parameters
    ----------
    reference : "auto", "plain" or unspur.neural.SplitVAE
        "plain" is a small perceptron, and needs no torch. With "auto", a neural estimator also tries a VAE on
        images, and the same rule picks one of the two.
    channel_axis : "auto", 1 or -1
    random_state : int or None
        By default an estimator passes on its own.

    Attributes
    ----------
    reference_ : "plain model" or "VAE"
    steps_ : int
        Where it was stopped.
    clarity_ : float
        From 0 to 1: on its held-out errors, the probability of the class that it chose less that of the true one.
    """

    tag = "infer"
    name = INFERRED

    _fitted: Reference

    def __init__(
        self, reference: Any = "auto", *, channel_axis: int | str = "auto", random_state: Any = None
    ) -> None:
        self.reference = reference
        self.channel_axis = channel_axis
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None) -> Self:
        self._infer(X, y, groups, sample_weight, None)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None
    ) -> pd.Series:
        """Each row's side, such as "like cat", from a reference that never saw the row or its group."""
        return self._infer(X, y, groups, sample_weight, None)

    def transform(self, X: Any) -> pd.Series:
        """The sides of new rows. No label is needed."""
        return self._sides(self.decision_function(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The reference's log-probabilities, one for each class."""
        fitted = self._reference()
        if (fitted.shape is not None) != _has_images(X):
            raise UnspurError(
                f"The shortcut was inferred from {'images' if fitted.shape else 'a table'}. Give the same."
            )
        if fitted.columns is None or fitted.encoder is None:
            return log_probabilities(fitted.model.scores(self._pixels(X, fitted.shape)[0]))
        table = fitted.columns.align(_as_table(X), "Inferred")
        return log_probabilities(fitted.model.scores(fitted.encoder.linear(table)))

    @property
    def classes_(self) -> np.ndarray:
        return self._reference().classes

    @property
    def reference_(self) -> str:
        return self._reference().name

    @property
    def steps_(self) -> int:
        return int(np.median([getattr(model, "steps", 0) for model in self._reference().model.models]))

    @property
    def clarity_(self) -> float:
        return self._reference().clarity

    def to_settings(self) -> dict[str, Any]:
        """A VAE's settings and a generator of random numbers only steer the fit, and are let go."""
        seed = self.random_state if isinstance(self.random_state, int) else None
        reference = self.reference if isinstance(self.reference, str) else "auto"
        return super().to_settings() | {"reference": reference, "random_state": seed}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = True
        return tags

    def _infer(self, X: Any, y: Any, groups: Any, sample_weight: Any, vae: Any) -> pd.Series:
        """`vae` is one that "auto" may try."""
        label = _read_classes(y)
        columns = encoder = shape = None
        if _has_images(X):
            features, shape = self._pixels(X, None)
        else:
            table = _as_table(X)
            columns, encoder = Columns.of(table), FeatureEncoder.fit(table)
            features = encoder.linear(table)
        if features.shape[0] != len(label):
            raise UnspurError(
                f"X has {features.shape[0]:,} rows and y has {len(label):,}. Give one label a row."
            )

        # Equal classes, or a reference would first learn to name the commonest.
        weights = read_sample_weight(sample_weight, len(label)).clip(1e-12)
        weights /= class_shares(label.values, weights, label.values.max() + 1)[label.values]
        rows = Rows(features, label.values, weights, label.n_classes)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        joined = join_duplicates(encode_groups(groups, len(label)), hash_rows(features), label.values)[0]
        folds = make_folds(label.values, joined, _FOLDS, np.random.default_rng(seed))
        fits = {
            name: cross_fit(learner, rows, folds, seed=seed, doing=f"Inferring the shortcut with a {name}")
            for name, learner in self._learners(vae, is_pixels=shape is not None).items()
        }
        clarities = {name: clarity(fit.scores, label.values, weights) for name, fit in fits.items()}
        name = max(clarities, key=clarities.__getitem__)
        logits = log_probabilities(fits[name].scores)
        _refuse_a_degenerate_split(logits.argmax(axis=1), label, weights)
        classes = np.asarray(label.classes)
        self._fitted = Reference(name, fits[name].model, classes, clarities[name], columns, encoder, shape)
        return self._sides(logits)

    def _learners(self, vae: Any, is_pixels: bool) -> dict[str, Learner]:
        if hasattr(self.reference, "_as_reference"):
            return {"VAE": self.reference._as_reference(is_pixels)}
        if not isinstance(self.reference, str) or self.reference not in ("auto", "plain"):
            raise UnspurError(
                f"reference is {self.reference!r}. Give 'auto', 'plain' or unspur.neural.SplitVAE()."
            )
        learners: dict[str, Learner] = {"plain model": PlainReference()}
        if self.reference == "auto" and vae is not None and is_pixels:
            learners["VAE"] = vae._as_reference(is_pixels)
        return learners

    def _pixels(self, X: Any, wanted: tuple[int, ...] | None) -> tuple[np.ndarray, tuple[int, ...]]:
        """Small copies of the images as rows, in units where white is 1, and the images' own shape."""
        parts = []
        for block in _blocks(X, self.channel_axis):
            shape = tuple(block.shape[1:])
            if wanted not in (None, shape):
                raise UnspurError(
                    f"The shortcut was inferred from images of shape {wanted}, with channels first, but these have "
                    f"{shape}. Resize and convert them as in training."
                )
            pixels = block.astype(np.float32) / np.float32(full_scale(block.dtype))
            if not np.isfinite(pixels).all():
                raise UnspurError(
                    "Some pixels are missing (NaN) or infinite. Fill them, or drop their images."
                )
            parts.append(shrunk(pixels, int(np.sqrt(_MOST_PIXELS))).reshape(len(block), -1))
        return np.concatenate(parts), shape

    def _sides(self, logits: np.ndarray) -> pd.Series:
        names = [f"like {name}" for name in self._fitted.classes]
        return pd.Series(pd.Categorical.from_codes(logits.argmax(axis=1), names), name=INFERRED)

    def _reference(self) -> Reference:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Inferred has no reference model yet. Call fit(X, y) first.")
        return self._fitted


def _read_classes(y: Any) -> Label:
    label = read_label(y, "auto" if np.asarray(y).dtype.kind == "f" else "classification")
    if (label.n_classes or 0) < 2:
        found = "has only one class" if label.n_classes else "holds values, not classes"
        raise UnspurError(
            f"A shortcut is inferred from the rows that a classifier gets wrong, but the label {found}. {_REMEDY}"
        )
    return label


def _has_images(X: Any) -> bool:
    return len(X.item_shape) == 3 if hasattr(X, "fetch") else is_images(X)


def _as_table(X: Any) -> Any:
    return as_table(X.everything() if hasattr(X, "fetch") else X)


def _blocks(X: Any, channel_axis: int | str) -> Iterator[np.ndarray]:
    """A neural estimator hands over examples that are read a block at a time."""
    if hasattr(X, "fetch"):
        return (X.fetch(rows) for rows in X.blocks())
    images = as_images(X, channel_axis)
    size = max(1, _PIXELS_A_BLOCK // images[0].size)
    return (images[start : start + size] for start in range(0, len(images), size))


def _refuse_a_degenerate_split(predicted: np.ndarray, label: Label, weights: np.ndarray) -> None:
    chance, is_right = 1 / (label.n_classes or 2), predicted == label.values
    shares = weights / weights.sum()
    accuracy, error = shares @ is_right, np.sqrt(chance * (1 - chance) * shares @ shares)
    if accuracy < chance + _LEAST_STANDARD_ERRORS * error:
        raise UnspurError(
            f"No shortcut could be inferred: the reference model learned nothing that holds on held-out rows "
            f"({accuracy:.0%} right, where chance is {chance:.0%}). Give more rows, or use a plain model. {_REMEDY}"
        )
    if (n_errors := np.count_nonzero(~is_right)) < _FEWEST_ERRORS:
        raise UnspurError(
            f"No shortcut could be inferred: the reference model gets only {n_errors} of {len(label):,} held-out rows "
            "wrong, so too few go against what it learned. Either that is the real signal, and a plain model will do, "
            "or the data need rows that break the pattern."
        )
