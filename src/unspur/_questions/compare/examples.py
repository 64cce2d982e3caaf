"""Rows that the plain model gets wrong and the recommended one gets right, and what each model relies on in them.

That is found by occlusion: a part of an image is covered, or a word is taken out, and the score's move is noted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..._data.encoder import FeatureEncoder
from ..._data.label import Label
from ..._data.table import Predict, Table, column_at, take_rows
from ..._data.text import without_word, words_of
from ..._progress import track
from ..._render.summary import CorrectedCell, Correction
from ..._shift.cells import Cells
from ..._shift.metric import Prediction
from ..audit.evidence import Evidence, picture_of
from ..audit.inferred import written

_MOST_CELLS, _A_CELL = 12, 2
_GRID, _COVERED = 6, 2  # squares a side: of a map, and of what is covered at once
_PICTURE_SIDE, _LONGEST_TEXT = 112, 400
_MOST_WORDS_TRIED, _MOST_WORDS_NAMED, _LEAST_SHARE_NAMED = 300, 4, 0.25
_ROWS_TO_FIND_TEXTS = 2000

Lead = Callable[[Any], np.ndarray]  # from rows to each model's margin for the right answer over the wrong one


@dataclass(frozen=True)
class ModelPair:
    """The plain model and the recommended one, in that order."""

    models: tuple[Predict, Predict]
    as_features: Callable[[np.ndarray], Any]  # from images with channels first
    budget: int = 20_000  # texts that each may predict


def corrected_cells(
    cells: Cells, held_out: tuple[Prediction, Prediction], pair: ModelPair, evidence: Evidence
) -> list[CorrectedCell] | None:
    """None unless there are images or texts."""
    label, table, images = cells.label, evidence.features, evidence.images
    positions = [] if table is None else _text_positions(table)
    if images is None and not positions:
        return None
    answers, losses = zip(*(_answers(label, each) for each in held_out), strict=True)
    if label.task.has_classes:
        is_right = [own == label.values for own in answers]
        is_fixed, is_broken = is_right[1] & ~is_right[0], is_right[0] & ~is_right[1]
    else:
        is_fixed, is_broken = losses[1] < losses[0] / 2, losses[0] < losses[1] / 2
    size, n_bins = cells.counts.size, len(cells.bins.names)
    fixed, broken = (np.bincount(cells.codes[each], minlength=size) for each in (is_fixed, is_broken))
    places = [int(at) for at in np.argsort(broken - fixed, kind="stable") if fixed[at]][:_MOST_CELLS]
    chosen = {
        at: _typical(np.flatnonzero(is_fixed & (cells.codes == at)), losses[0] - losses[1]) for at in places
    }
    rows = [row for own in chosen.values() for row in own.tolist()]
    if not rows:
        return []
    # One colour for all, since an image's own mean would leave its colour in place.
    filling = None if images is None else np.nanmean(images(np.array(rows)), axis=(0, 2, 3), dtype=float)

    def correction(row: int) -> Correction:
        lead = partial(_leads, pair.models, label, label.values[row], answers[0][row])
        found = Correction(
            label=written(label.decode(label.values[row])),
            answers=[written(label.decode(own[row])) for own in answers],
        )
        if images is not None:
            image = images(np.array([row]))[0]
            found["image"] = picture_of(image, _PICTURE_SIDE)
            maps = occlusion_maps(image, np.asarray(filling), lambda each: lead(pair.as_features(each)))
            found["maps"] = maps.round(3).tolist()
        else:
            own = take_rows(table, np.array([row]))
            found["texts"] = [written(column_at(own, at).iloc[0], _LONGEST_TEXT) for at in positions]
            found["words"] = _words_behind(
                own, positions, lead, min(pair.budget // len(rows), _MOST_WORDS_TRIED)
            )
        return found

    shown = {row: correction(row) for row in track(rows, "Finding what the models rely on", len(rows))}
    return [
        CorrectedCell(
            label=cells.stratum_names[at // n_bins],
            nuisance=cells.bins.names[at % n_bins],
            rows=int(cells.counts.flat[at]),
            fixed=int(fixed[at]),
            broken=int(broken[at]),
            examples=[shown[row] for row in own.tolist()],
        )
        for at, own in chosen.items()
    ]


def _text_positions(table: Table) -> list[int]:
    dtypes = table.dtypes if isinstance(table, pd.DataFrame) else [table.dtype]
    if not any(each.kind in "OUT" for each in dtypes):
        return []
    sample = take_rows(table, np.arange(0, table.shape[0], table.shape[0] // _ROWS_TO_FIND_TEXTS + 1))
    return [at for at, kind in enumerate(FeatureEncoder.fit(sample).kinds) if kind == "text"]


def _answers(label: Label, model: Prediction) -> tuple[np.ndarray, np.ndarray]:
    """The model's predictions and their errors. Its classes are those that balanced accuracy takes."""
    if not label.task.has_classes:
        return model.values, np.abs(model.values - label.values)
    odds = model.values / (1 if model.prior is None else model.prior)
    return odds.argmax(axis=1), 1 - odds[np.arange(len(odds)), label.values] / odds.sum(axis=1)


def _typical(rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The rows nearest the median gain. The largest would flatter the model, and are often wrong labels."""
    return rows[np.argsort(np.abs(gains[rows] - np.median(gains[rows])), kind="stable")[:_A_CELL]]


def _leads(models: Sequence[Predict], label: Label, right: Any, wrong: Any, rows: Any) -> np.ndarray:
    return np.array([label.task.preference(model(rows), right, wrong) for model in models])


def occlusion_maps(image: np.ndarray, filling: np.ndarray, lead: Lead) -> np.ndarray:
    """For each model, a grid of how far its margin falls when each square is covered."""
    downs, alongs = (np.linspace(0, side, _GRID + 1).round().astype(int) for side in image.shape[1:])
    corners = list(product(range(_GRID - _COVERED + 1), repeat=2))
    covered, covers = np.repeat(image[None], 1 + len(corners), axis=0), np.zeros((len(corners), _GRID, _GRID))
    for at, (top, left) in enumerate(corners):
        down, along = slice(downs[top], downs[top + _COVERED]), slice(alongs[left], alongs[left + _COVERED])
        covered[1 + at, :, down, along] = filling[:, None, None]
        covers[at, top : top + _COVERED, left : left + _COVERED] = 1
    leads = lead(covered)
    return np.tensordot(leads[:, :1] - leads[:, 1:], covers, 1) / covers.sum(axis=0)


def _words_behind(row: Table, positions: list[int], lead: Lead, most: int) -> list[list[str]]:
    """The words that most move the plain model to its wrong answer, and the other to the right one."""
    texts = {at: column_at(row, at).astype(object).fillna("").map(str).iloc[0] for at in positions}
    words = list(dict.fromkeys(word for text in texts.values() for word in words_of(text)))[:most]
    changed: Any = take_rows(row, np.zeros(1 + len(words), int)).copy()
    for at, text in texts.items():
        cut = [text, *(without_word(text, word) for word in words)]
        if isinstance(changed, pd.DataFrame):
            changed.isetitem(at, pd.array(cut, dtype=str))
        else:
            changed[(slice(None), at)[: changed.ndim]] = cut
    leads = lead(changed)
    pulls = (leads[:, :1] - leads[:, 1:]) * np.array([[-1], [1]])
    return [
        [
            words[at]
            for at in np.argsort(-own)[:_MOST_WORDS_NAMED]
            if own[at] > _LEAST_SHARE_NAMED * max(own.max(), 0)
        ]
        for own in pulls
    ]
