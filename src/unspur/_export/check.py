"""Checks an exported file against the model, on synthetic rows that cover the edge cases."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime
import pandas as pd

from .._data.images import full_scale
from .._data.numbers import SparseScaler, Standardiser
from .._errors import UnspurError, UnspurWarning
from .._estimators.base import BaseNuRD, with_result
from .._nuisance.known import KnownNuisance
from .networks import ArrayInput
from .tables import MATRIX, Input, TableInputs

if TYPE_CHECKING:
    from ..neural._inputs import InputLayout

_MIN_ROWS, _MAX_ROWS, _MAX_VALUES = 32, 2000, 2_000_000  # These limit the size of a trial table.
_N_ARRAYS = 16  # The number of trial images or vectors.
_EDGE_VALUES = (np.nan, np.nan, np.nan, 0.0, 1.0, np.inf, -np.inf, 1e30, -1e30)
_UNSEEN = "a level that training never saw"
_MIN_PROBABILITY = 1e-200  # Probabilities are clipped here before their logarithm is taken.


@dataclass(frozen=True)
class TrialRows:
    """The same rows in two forms: `feed` for the graph, and `X` for the model."""

    feed: dict[str, np.ndarray]
    X: Any
    channel_axis: int = 1

    def __len__(self) -> int:
        return len(self.X)


def trial_table(
    table: TableInputs,
    thresholds: Mapping[int, set[float]],
    layout: "InputLayout | None",
    nuisance: KnownNuisance | None,
) -> TrialRows:
    rng, width = np.random.default_rng(0), table.columns.count
    n_rows = int(np.clip(_MAX_VALUES // width, _MIN_ROWS, _MAX_ROWS))
    matrix = np.zeros((n_rows, width))
    if table.encoder is None:
        assert layout is not None
        matrix[:] = _gaussian_rows(layout, n_rows, rng)
    else:
        matrix[:, table.number_positions] = _numbers(table.encoder.scaler, thresholds, n_rows, rng)
    for position, categories in nuisance.categories if nuisance else ():
        # Random numbers would never be a level of the nuisance, and so would try only the fallback.
        rows = np.flatnonzero(rng.random(n_rows) < 0.75)
        matrix[rows, position] = rng.choice(pd.to_numeric(categories.levels, errors="coerce"), len(rows))
    if not table.inputs:
        return TrialRows({MATRIX: matrix}, matrix)

    feed, read = {}, dict(enumerate(matrix.T))
    for column in table.inputs:
        values = matrix[:, column.position]
        if column.takes_text:
            values, read[column.position] = _texts(column, n_rows, rng)
        feed[column.name] = values[:, None].copy()
    frame = pd.DataFrame(read)
    return TrialRows(feed, frame.set_axis(table.columns.names, axis=1) if table.columns.names else frame)


def trial_arrays(array: ArrayInput) -> TrialRows:
    rng, layout = np.random.default_rng(0), array.layout
    if array.name == MATRIX:
        vectors = _gaussian_rows(layout, _N_ARRAYS, rng).astype(array.dtype)
        # The model may have been fitted on a Dataset, so it gets a list of items.
        return TrialRows({MATRIX: vectors}, [(vector,) for vector in vectors])
    # Noise alone looks the same to most networks, so each image has its own brightness and gradient.
    channels, height, width = layout.shape
    ramp = np.linspace(0, 1, height)[:, None] * np.linspace(1, 0, width)
    noise, level, slope = (
        rng.random((_N_ARRAYS, channels, *sides)) for sides in ((height, width), (1, 1), (1, 1))
    )
    pixels = (noise + level + slope * ramp) / 3 * layout.peak * full_scale(array.dtype)
    images = (
        np.moveaxis(pixels, 1, array.channel_axis or 1)
        .reshape(-1, *array.shape)
        .astype(array.dtype, order="C")
    )
    return TrialRows({array.name: images}, images, array.channel_axis or 1)


def _gaussian_rows(layout: "InputLayout", n_rows: int, rng: np.random.Generator) -> np.ndarray:
    return layout.centre + layout.spread * rng.normal(size=(n_rows, *layout.shape))


def _numbers(
    scaler: Standardiser | SparseScaler,
    thresholds: Mapping[int, set[float]],
    n_rows: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Typical values, values at and next to the trees' thresholds, and a few missing or extreme ones."""
    shape = (n_rows, len(scaler.scale))
    if isinstance(scaler, Standardiser):
        values = scaler.centre + scaler.scale * rng.normal(size=shape)
    else:
        values = (
            scaler.scale * rng.exponential(size=shape) * (rng.random(shape) < rng.random((n_rows, 1)) ** 4)
        )
    for column, splits in thresholds.items():
        rows = np.flatnonzero(rng.random(n_rows) < 0.5)
        exact = rng.choice(sorted(splits), len(rows)).clip(-1e30, 1e30)
        values[rows, column] = np.nextafter(exact, exact + rng.choice([-1e300, 0, 1e300], len(rows)))
    # Put about one in each row. With more, the clipped extremes would dominate every score.
    is_edge = rng.random(shape) < min(0.1, 1 / max(shape[1], 1))
    values[is_edge] = rng.choice(_EDGE_VALUES, is_edge.sum())
    return values


def _texts(column: Input, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Strings for the graph, and the values that the table reader would make of them for the model."""
    known = column.boolean_words or column.codes()
    texts = [text for text in known if text == text.encode(errors="ignore").decode()]
    texts += ["", _UNSEEN, f" {texts[0]} ", " "] * (1 + len(texts) // 50)
    values = rng.permutation(np.resize(rng.permutation(np.array(texts, dtype=object)), n_rows))
    if column.boolean_words:
        return values, np.array([column.boolean_words.get(cell.strip(), np.nan) for cell in values])
    as_read = [None if cell.strip() in column.missing_marks else cell for cell in values]
    return values, np.array(as_read, object)


def check(path: Path, model: Any, trial_rows: TrialRows, tolerance: float) -> None:
    if hasattr(model, "channel_axis"):
        # A GPU may round more coarsely than the tolerance.
        model = copy.copy(model).set_params(channel_axis=trial_rows.channel_axis, device="cpu")
    # The trial rows hold extreme values on purpose, so turn off the validation of base scores.
    result = model.result_ if isinstance(model, BaseNuRD) else None
    if result is not None and result.fit.base_score:
        model = with_result(model, replace(result, fit=replace(result.fit, base_score=())))
    has_classes = hasattr(model, "classes_")
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):  # of new sites, for example
        expected = model.predict_proba(trial_rows.X) if has_classes else model.predict(trial_rows.X)

    outputs = _run(path, trial_rows.feed)
    if len(outputs[0]) != len(expected) + 1:
        raise _mismatch_error(f"gives {len(outputs[0])} predictions for {len(expected) + 1} rows")
    expected = np.concatenate([expected, expected[:1]])
    if has_classes:
        agrees = _same_classes(outputs[0], outputs[1], expected, class_labels(model), tolerance)
    else:
        agrees = _same_values(outputs[0], expected, tolerance)
    if not agrees.all():
        raise _mismatch_error(
            f"differs from the model on {np.count_nonzero(~agrees):,} of {len(agrees):,} trial rows"
        )


def class_labels(model: Any) -> np.ndarray:
    """The classes as the graph returns them. Numbers and booleans keep their type, and others become strings."""
    classes = model.classes_
    if classes.dtype.kind in "biuf":
        return classes
    texts = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in classes]
    return np.array(texts, dtype=object)


def _run(path: Path, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Run all rows, and then the first row alone, which checks that the batch size is dynamic."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Errors are raised anyway, so they need no log.
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        runs = session.run(None, feed), session.run(None, {name: rows[:1] for name, rows in feed.items()})
    except Exception as error:  # onnxruntime's errors share no narrower base class.
        raise _mismatch_error(f"does not run in onnxruntime ({str(error).strip()})") from error
    return [np.concatenate(parts) for parts in zip(*runs, strict=True)]


def _same_classes(
    labels: np.ndarray, probabilities: np.ndarray, expected: np.ndarray, classes: np.ndarray, tolerance: float
) -> np.ndarray:
    """Compare log-probabilities, so that errors show in confident rows too. A near tie may go either way."""
    found, wanted = (np.log(np.maximum(values, _MIN_PROBABILITY)) for values in (probabilities, expected))
    allowed = tolerance * (1 - wanted.min(axis=1, keepdims=True))
    is_best = wanted >= wanted.max(axis=1, keepdims=True) - allowed
    has_best_label = (is_best & (labels[:, None] == classes)).any(axis=1)
    return (np.abs(found - wanted) <= allowed).all(axis=1) & has_best_label


def _same_values(values: np.ndarray, expected: np.ndarray, tolerance: float) -> np.ndarray:
    distances = np.abs(expected - np.median(expected))
    allowed = tolerance * (distances + distances.mean()) + 1e-12 * np.abs(expected)
    return np.abs(values - expected) <= allowed


def _mismatch_error(finding: str) -> UnspurError:
    return UnspurError(
        f"The exported graph {finding}, so no file was written. A network of your own must be deterministic, "
        "and treat each row alone, regardless of its batch. Otherwise upgrade onnxruntime, or predict with unspur."
    )
