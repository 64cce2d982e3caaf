"""What the features add to a report, beyond the predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._data.table import Table, take_rows
from ..._io.thumbnail import thumbnail_uri
from ..._render.summary import CellSummary
from ..._shift.cells import Cells

Images = Callable[[np.ndarray], np.ndarray]  # from row numbers, with channels first
PickImages = Callable[[Any, np.ndarray], np.ndarray]  # the same, from the features and row numbers

_EXAMPLES_A_CELL, _MOST_CELLS = 3, 120


@dataclass(frozen=True)
class Evidence:
    """The audited rows' features or images, if they were given, and the source that inferred their nuisance."""

    source: Any = None  # the fitted `Inferred`
    logits: Callable[[np.ndarray], np.ndarray] | None = (
        None  # of that source's reference model, from row numbers
    )
    features: Table | None = None
    images: Images | None = None
    shows_rows: bool = True  # False for private data

    @classmethod
    def of(cls, source: Any, features: Any, pick_images: PickImages, shows_rows: bool = True) -> "Evidence":
        def logits(rows: np.ndarray) -> np.ndarray:
            return np.asarray(source.decision_function(take_rows(features, rows)))

        are_images = features is not None and len(features.shape) > 2
        return cls(
            source,
            None if source is None else logits,
            features if hasattr(features, "ndim") and not are_images else None,
            partial(pick_images, features) if are_images else None,
            shows_rows,
        )


def add_examples(table: list[CellSummary], cells: Cells, images: Images, rng: np.random.Generator) -> None:
    if len(table) > _MOST_CELLS:
        return
    for place, cell in enumerate(table):
        rows = np.sort(rng.permutation(np.flatnonzero(cells.codes == place))[:_EXAMPLES_A_CELL])
        pictures = map(picture_of, images(rows) if len(rows) else ())
        cell["examples"] = [picture for picture in pictures if picture]


def picture_of(image: np.ndarray, side: int = 64) -> str:
    """A data URI, from an image with channels first."""
    return thumbnail_uri(np.moveaxis(image, 0, -1), side)
