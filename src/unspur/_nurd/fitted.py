"""What a fit learned, and the public attributes that show it."""

from typing import Any

import numpy as np

from .._audit.provenance import Provenance
from .._features import Columns
from .._nuisance.sources.inferred import Reference
from .._records import record
from .held_out import HeldOut


@record("fit")
class Fit:
    columns: Columns | None  # None for images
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


class ColumnAttributes:
    """scikit-learn's two attributes for the training table."""

    def _training_columns(self) -> Columns | None:
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        """The number of columns, after a fit on a table."""
        if (columns := self._training_columns()) is None:
            raise AttributeError("Images have no columns.")
        return columns.count

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, after a fit on a data frame."""
        columns = self._training_columns()
        if columns is None or columns.names is None or columns.numbered:
            raise AttributeError("The features had no names.")
        return np.array(columns.names, dtype=object)


class FittedAttributes(ColumnAttributes):
    _fit: Fit

    def _training_columns(self) -> Columns | None:
        return self._fit.columns

    @property
    def strength_(self) -> float:
        return self._fit.strength

    @property
    def effective_sample_size_(self) -> float:
        return self._fit.effective_sample_size

    @property
    def n_duplicates_(self) -> int:
        return self._fit.n_duplicates

    @property
    def nuisance_kinds_(self) -> dict[str, str]:
        return dict(self._fit.nuisance_kinds)

    @property
    def feature_kinds_(self) -> dict[str, str]:
        encoder, columns = self._fit.predictor.encoder, self._fit.columns
        if encoder is None or columns is None:
            return {}
        return dict(zip(columns.names or map(str, range(columns.count)), encoder.kinds, strict=True))

    @property
    def learner_(self) -> str:
        return self._fit.learner
