"""What was taken for the shortcut when nobody named one, so that a person can judge it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.table import Table, count_columns, take_rows
from .._io.thumbnail import thumbnail_uri
from .._nuisance.bins import Bins
from .._nuisance.encoding import INFERRED
from .contrasts import column_name, dense_column, find_contrasts, written_cells
from .features import Images, PickImages, describe_features
from .grid import Grid
from .summary import Estimate, Example, Shortcut, Side

ASSUMPTION = (
    "What a model learns first was taken for the shortcut. The data cannot show whether it is one. If it is "
    "real signal, a model trained against it has had that signal removed."
)

_MOST_ROWS, _MOST_IMAGES, _IMAGES_A_BLOCK = 5000, 1000, 64
_FEWEST_ROWS_A_SIDE, _MOST_SIDES_SHOWN = 50, 20
_DIMMEST_MEAN = 0.26  # A thumbnail would stretch a dimmer picture on its own.
_TYPICAL, _CONTRARY, _MOST_COLUMNS, _LONGEST_TEXT = 4, 3, 4, 160


@dataclass(frozen=True)
class Evidence:
    """Whatever is at hand of the fitted source and of the audited rows' features."""

    source: Any = None
    logits: Callable[[np.ndarray], np.ndarray] | None = None  # the reference's, from row numbers
    features: Table | None = None
    images: Images | None = None


def gather_evidence(source: Any, features: Any, pick_images: PickImages) -> Evidence:
    """`source` is the fitted `Inferred`, or None."""

    def logits(rows: np.ndarray) -> np.ndarray:
        return np.asarray(source.decision_function(take_rows(features, rows)))

    return Evidence(source, None if source is None else logits, **describe_features(features, pick_images))


def inferred_sides(grid: Grid) -> Bins | None:
    """None unless the nuisance was inferred, or a column that has bins of its own."""
    return grid.bins if grid.nuisance_name == INFERRED else grid.alone.get(INFERRED)


def describe_shortcut(
    grid: Grid, bins: Bins, evidence: Evidence, price: Estimate | None, rng: np.random.Generator
) -> Shortcut:
    used, codes = np.unique(bins.codes, return_inverse=True)
    names = [bins.names[code] for code in used]
    strata, labels = grid.strata
    is_contrary = np.array(names)[codes] != np.array([f"like {label}" for label in labels])[strata]
    counts = np.bincount(codes)
    sides = [
        Side(
            name=name,
            rows=int(counts[side]),
            share=float(counts[side] / len(codes)),
            contrary_share=float(is_contrary[codes == side].mean()),
            typical=[],
            contrary=[],
            mean_image=None,
        )
        for side, name in enumerate(names)
    ]
    source = evidence.source
    shortcut = Shortcut(
        reference=getattr(source, "reference_name_", None),
        clarity=None if source is None else float(source.clarity_),
        assumption=ASSUMPTION,
        price=price,
        sides=sides,
        contrasts=None,
        columns=[],
        examples_by=None,
    )
    features, images = evidence.features, evidence.images
    if features is None and images is None:
        return shortcut

    rows = _sample(codes, is_contrary, _MOST_ROWS if images is None else _MOST_IMAGES, rng)
    positions: list[int] = []
    if features is not None:
        shortcut["contrasts"], positions = find_contrasts(take_rows(features, rows), codes[rows], len(sides))
        positions = (positions or list(range(count_columns(features))))[:_MOST_COLUMNS]
        shortcut["columns"] = [column_name(features, position) for position in positions]

    def examples(chosen: np.ndarray) -> list[Example]:
        shown = [Example(label=labels[stratum]) for stratum in strata[chosen]]
        if shown and images is not None:
            for example, image in zip(shown, images(chosen), strict=True):
                example["image"] = _picture(image)
        elif shown and features is not None:
            table = take_rows(features, chosen)
            columns = [written_cells(dense_column(table, at), _LONGEST_TEXT) for at in positions]
            for example, *values in zip(shown, *columns, strict=True):
                example["values"] = values
        return shown

    shortcut["examples_by"] = "chance" if evidence.logits is None else "sureness"
    ranked = rng.permutation(rows) if evidence.logits is None else _surest_first(rows, codes, names, evidence)
    largest = np.argsort(-counts, kind="stable")[:_MOST_SIDES_SHOWN]
    for side in largest:
        own = ranked[codes[ranked] == side]
        sides[side]["typical"] = examples(own[~is_contrary[own]][:_TYPICAL])
        sides[side]["contrary"] = examples(own[is_contrary[own]][:_CONTRARY])
    if images is not None:
        means = [_mean_image(images, rows[codes[rows] == side]) for side in largest]
        for side, mean in zip(largest, _on_one_scale(np.array(means)), strict=True):
            sides[side]["mean_image"] = _picture(mean)
    return shortcut


def _sample(codes: np.ndarray, is_contrary: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Even, but for a few more rows of small sides, and of those that go against their label."""
    order = rng.permutation(len(codes))
    chosen = [order[:most]]
    for side in range(codes.max() + 1):
        own = order[codes[order] == side]
        chosen += [own[:_FEWEST_ROWS_A_SIDE], own[is_contrary[own]][:_CONTRARY]]
    return np.unique(np.concatenate(chosen))


def _surest_first(rows: np.ndarray, codes: np.ndarray, names: list[str], evidence: Evidence) -> np.ndarray:
    """By how far the logit of a row's own side is ahead of the next."""
    assert evidence.logits is not None
    logits = np.asarray(evidence.logits(rows), dtype=float)
    places = {f"like {name}": place for place, name in enumerate(evidence.source.classes_)}
    own = np.array([places.get(name, -1) for name in names])[codes[rows]]
    is_own = np.arange(logits.shape[1]) == np.where(own < 0, logits.argmax(axis=1), own)[:, None]
    margins = logits[is_own] - np.where(is_own, -np.inf, logits).max(axis=1)
    return rows[np.argsort(-margins, kind="stable")]


def _mean_image(images: Images, rows: np.ndarray) -> np.ndarray:
    blocks = np.array_split(rows, -(-len(rows) // _IMAGES_A_BLOCK))
    return np.sum([np.nansum(images(block), axis=0, dtype=float) for block in blocks], axis=0) / len(rows)


def _on_one_scale(means: np.ndarray) -> np.ndarray:
    """Means are faint. They are stretched together, since brightness may be what tells the sides apart."""
    means = np.nan_to_num(means, posinf=0, neginf=0)
    shares = (means - means.min()) / (np.ptp(means) or 1)
    dimmest = shares.reshape(len(shares), -1).max(axis=1).min()
    black = 0 if dimmest >= _DIMMEST_MEAN else (_DIMMEST_MEAN - dimmest) / (1 - dimmest)
    return np.rint(255 * (black + (1 - black) * shares)).astype(np.uint8)


def _picture(image: np.ndarray) -> str:
    return thumbnail_uri(np.moveaxis(image, 0, -1))
