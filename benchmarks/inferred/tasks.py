"""Every task as a problem, and unseen rows on which to compare the inferred groups with the true nuisance."""

from typing import Any

import numpy as np

from ..common import colored_mnist, data, flip_tasks, image_tasks, problems
from ..common.measures import equal_cell_weights
from . import no_shortcut

PROBE_IMAGES = 5000
# The learner of each flip task.
LEARNERS = {
    "adult": "trees",
    "bank": "trees",
    "wine": "trees",
    "reviews-minilm": "linear",
    "reviews-tfidf": "linear",
}


def has_images(task: str) -> bool:
    return task not in LEARNERS and task not in no_shortcut.SOURCES


def problem(task: str, seed: int, most_rows: int | None = None) -> problems.Problem:
    if task == "xray":
        return image_tasks.xray(seed)
    if task in LEARNERS:
        return flip_tasks.problem(task, seed)
    if task in no_shortcut.SOURCES:
        return no_shortcut.problem(task, seed)
    digits, rows = colored_mnist.named(task, seed), slice(most_rows)
    return problems.Problem(digits.X[rows], digits.y[rows], digits.z[rows], digits.score)


def probe(task: str, seed: int) -> tuple[Any, np.ndarray, np.ndarray] | None:
    """Unseen rows, their nuisance, and weights under which it says nothing of the label. None if there is none."""
    if task == "xray":
        rows, (_, y, z, _) = image_tasks.xray_rows(seed).test, data.chest_xrays()
        return data.small_xrays().X[rows], z[rows], equal_cell_weights(y[rows], z[rows])
    if task in LEARNERS:
        draw = flip_tasks.draw(task, seed)
        return draw.X_test, draw.z_test, equal_cell_weights(draw.y_test, draw.z_test)
    if not task.startswith(("first", "second")):
        return None
    digits = colored_mnist.named(task, seed)
    color = np.random.default_rng(seed).integers(len(digits.tints), size=PROBE_IMAGES)
    X = colored_mnist.paint(digits.test_shapes[:PROBE_IMAGES], digits.tints[color])
    return X, color, np.ones(len(color))
