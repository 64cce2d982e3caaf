"""A fitted model and a later batch of rows: what `monitor` and `adapt` read of the two, and the adapted model."""

from collections.abc import Iterable, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data.label import Label, read_label
from .._errors import UnspurError, listing
from .._mixture.batch import check_size
from .._nurd.watch import Watch
from .estimator import BaseNuRD, Estimator, features_for, with_result


def watch_of(model: BaseNuRD) -> Watch:
    check_is_fitted(model)
    if "_watch" not in model.__dict__:
        if (result := model._result.complete()).fit.mixture is None:
            raise UnspurError(
                "This model was saved by a release that kept nothing of its cells. To monitor it, give labelled rows "
                "that it never saw as reference=(X, y, nuisance), or --reference. To adapt it, fit it again."
            )
        model.__dict__["_watch"] = Watch.of(result)
    return model.__dict__["_watch"]


def batch_for(model: BaseNuRD, X: Any) -> Any:
    """As `features_for`, but None if there are no rows."""
    return None if is_empty(X) else features_for(model, X)


def is_empty(X: Any) -> bool:
    shape = getattr(X, "shape", None) or ((len(X),) if isinstance(X, Sized) else ())
    return bool(shape[:1] == (0,))


def label_like(model: BaseNuRD, y: Any, n_rows: int) -> tuple[np.ndarray, Label]:
    """The rows that have a label, and that label in the model's classes."""
    trained, values = model._result.fit.held_out.label, np.asarray(y, dtype=object)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise UnspurError(
            f"y has shape {values.shape}, but X has {n_rows:,} rows. Give one label a row, with None or NaN where it "
            "is not known."
        )
    rows = np.flatnonzero(pd.notna(values.ravel()))
    values = values.ravel()[rows]
    if trained.classes is None:
        return rows, replace(
            trained, values=read_label(values, "regression").values if len(rows) else np.zeros(0)
        )
    codes = pd.Index(trained.classes, dtype=object).get_indexer(pd.Index(values, dtype=object))
    if (codes < 0).any():
        raise UnspurError(
            f"y holds {listing(map(repr, dict.fromkeys(values[codes < 0])))}, but the model's classes are "
            f"{listing(map(repr, trained.classes.tolist()))}. Spell them alike, with None or NaN where a label is not "
            "known. A new class needs a new fit."
        )
    return rows, replace(trained, values=codes)


def adapted_to(model: Estimator, parts: Iterable[tuple[Any, Any]]) -> tuple[Estimator, str]:
    """Each part has some of a batch's rows, and perhaps their labels. Also says what was done."""
    watch, backend = watch_of(model), model._backend()
    tallies, labelled = [], []
    for X, y in parts:
        if (features := batch_for(model, X)) is not None:
            tallies.append(watch.tally(features, backend))
            if y is not None:
                labelled += watch.labelled(features, *label_like(model, y, features.shape[0]), backend)
    check_size(sum(each.rows for each in tallies))
    # Labels would undo a prior that was chosen to move the threshold.
    moves_intercept = not (
        isinstance(prior := getattr(model, "class_prior", None), str) and prior == "balanced"
    )
    result, account = watch.adapted(sum(tallies[1:], tallies[0]), labelled, moves_intercept)
    return with_result(model, result), account
