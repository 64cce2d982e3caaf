"""Checking a written file against the model, on rows made up to reach the places where the two could part."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime
import pandas as pd

from .._data.images import full_scale
from .._data.numbers import Standardiser
from .._errors import UnspurError
from .._estimators.base import BaseNuRD, with_result
from .networks import ArrayInput
from .tables import MATRIX, Input, TableInputs

if TYPE_CHECKING:
    from ..neural._inputs import InputLayout

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2000, 32, 2_000_000
_ARRAYS = 16
_ODD_NUMBERS = (np.nan, np.nan, np.nan, 0.0, 1.0, np.inf, -np.inf, 1e30, -1e30)
_UNSEEN = "a level that training never saw"

_SMALLEST = 1e-200


@dataclass(frozen=True)
class Probes:
    feed: dict[str, np.ndarray]  # for the graph
    X: Any  # the same rows, for the model
    channel_axis: int = 1

    def __len__(self) -> int:
        return len(self.X)


def table_probes(
    table: TableInputs, thresholds: Mapping[int, set[float]], layout: "InputLayout | None" = None
) -> Probes:
    rng, width = np.random.default_rng(0), table.columns.count
    n_rows = int(np.clip(_MOST_CELLS // width, _FEWEST_ROWS, _MOST_ROWS))
    matrix = np.zeros((n_rows, width))
    if table.encoder is None:
        assert layout is not None
        matrix[:] = _typical(layout, n_rows, rng)
    else:
        matrix[:, table.number_positions] = _numbers(table.encoder.scaler, thresholds, n_rows, rng)
    if not table.inputs:
        return Probes({MATRIX: matrix}, matrix)

    feed, read = {}, dict(enumerate(matrix.T))
    for column in table.inputs:
        cells = matrix[:, column.position]
        if column.takes_text:
            cells, read[column.position] = _texts(column, n_rows, rng)
        feed[column.name] = cells[:, None].copy()
    frame = pd.DataFrame(read)
    return Probes(feed, frame.set_axis(table.columns.names, axis=1) if table.columns.names else frame)


def array_probes(array: ArrayInput) -> Probes:
    rng, layout = np.random.default_rng(0), array.layout
    if array.name == MATRIX:
        vectors = _typical(layout, _ARRAYS, rng).astype(array.dtype)
        return Probes({MATRIX: vectors}, [(vector,) for vector in vectors])  # as a Dataset's items
    # Noise alone looks the same to most networks, so each image has its own brightness and a ramp.
    channels, height, width = layout.shape
    ramp = np.linspace(0, 1, height)[:, None] * np.linspace(1, 0, width)
    noise, level, slope = (
        rng.random((_ARRAYS, channels, *sides)) for sides in ((height, width), (1, 1), (1, 1))
    )
    pixels = (noise + level + slope * ramp) / 3 * layout.peak * full_scale(array.dtype)
    images = (
        np.moveaxis(pixels, 1, array.channel_axis or 1)
        .reshape(-1, *array.shape)
        .astype(array.dtype, order="C")
    )
    return Probes({array.name: images}, images, array.channel_axis or 1)


def _typical(layout: "InputLayout", n_rows: int, rng: np.random.Generator) -> np.ndarray:
    return layout.centre + layout.spread * rng.normal(size=(n_rows, *layout.shape))


def _numbers(
    scaler: Any, thresholds: Mapping[int, set[float]], n_rows: int, rng: np.random.Generator
) -> np.ndarray:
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
    # Few in a row, or the fences would settle every score.
    odd = rng.random(shape) < min(0.1, 1 / max(shape[1], 1))
    values[odd] = rng.choice(_ODD_NUMBERS, odd.sum())
    return values


def _texts(column: Input, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Cells for the graph, and what the model gets of them once a file's reader has been through."""
    known = column.answers or column.codes()
    texts = [text for text in known if text == text.encode(errors="ignore").decode()]
    texts += ["", _UNSEEN, f" {texts[0]} ", " "] * (1 + len(texts) // 50)
    cells = rng.permutation(np.resize(rng.permutation(np.array(texts, dtype=object)), n_rows))
    if column.answers:
        return cells, np.array([column.answers.get(cell.strip(), np.nan) for cell in cells])
    return cells, np.array([None if cell.strip() in column.missing_marks else cell for cell in cells], object)


def check(path: Path, model: Any, probes: Probes, tolerance: float) -> None:
    if hasattr(model, "channel_axis"):
        # A GPU may round more coarsely than the tolerance.
        model = copy.copy(model).set_params(channel_axis=probes.channel_axis, device="cpu")
    # The probes hold odd numbers on purpose, which the check of a base score would refuse.
    result = model.result_ if isinstance(model, BaseNuRD) else None
    if result is not None and result.fit.base_score:
        model = with_result(model, replace(result, fit=replace(result.fit, base_score=())))
    has_classes = hasattr(model, "classes_")
    expected = model.predict_proba(probes.X) if has_classes else model.predict(probes.X)

    outputs = _run(path, probes.feed)
    if len(outputs[0]) != len(expected) + 1:
        raise _refusal(f"gives {len(outputs[0])} predictions for {len(expected) + 1} rows")
    expected = np.concatenate([expected, expected[:1]])
    if has_classes:
        agrees = _same_classes(outputs[0], outputs[1], expected, class_labels(model), tolerance)
    else:
        agrees = _same_values(outputs[0], expected, tolerance)
    if not agrees.all():
        raise _refusal(
            f"differs from the model on {np.count_nonzero(~agrees):,} of {len(agrees):,} trial rows"
        )


def class_labels(model: Any) -> np.ndarray:
    """Numbers and truth values keep their type. Any other label becomes its text."""
    classes = model.classes_
    if classes.dtype.kind in "biuf":
        return classes
    texts = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in classes]
    return np.array(texts, dtype=object)


def _run(path: Path, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The outputs for all rows, and then for the first alone, which shows that the batch's size is free."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised as well.
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        runs = session.run(None, feed), session.run(None, {name: rows[:1] for name, rows in feed.items()})
    except Exception as error:  # onnxruntime's errors have no narrower base
        raise _refusal(f"does not run in onnxruntime ({str(error).strip()})") from error
    return [np.concatenate(parts) for parts in zip(*runs, strict=True)]


def _same_classes(
    labels: np.ndarray, probabilities: np.ndarray, expected: np.ndarray, classes: np.ndarray, tolerance: float
) -> np.ndarray:
    """In logarithms, so that an error shows even where the model is sure. A near tie may go either way."""
    found, wanted = (np.log(np.maximum(values, _SMALLEST)) for values in (probabilities, expected))
    slack = tolerance * (1 - wanted.min(axis=1, keepdims=True))
    is_best = wanted >= wanted.max(axis=1, keepdims=True) - slack
    return (np.abs(found - wanted) <= slack).all(axis=1) & (is_best & (labels[:, None] == classes)).any(
        axis=1
    )


def _same_values(values: np.ndarray, expected: np.ndarray, tolerance: float) -> np.ndarray:
    distances = np.abs(expected - np.median(expected))
    slack = tolerance * (distances + distances.mean()) + 1e-12 * np.abs(expected)
    return np.abs(values - expected) <= slack


def _refusal(finding: str) -> UnspurError:
    return UnspurError(
        f"The exported graph {finding}, so no file was written. A network of your own must be free of randomness "
        "and treat each row alone. Otherwise upgrade onnxruntime, or predict with unspur."
    )
