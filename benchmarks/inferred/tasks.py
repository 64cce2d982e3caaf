"""Every row of the benchmark as a problem, and unseen rows on which to compare sides with the true nuisance."""

from typing import Any

import numpy as np

from ..common import colored_mnist, data, flip_tasks, image_tasks, problems
from ..common.measures import equal_cell_weights

PROBE_IMAGES = 5000
# The learner of each flip task.
LEARNERS = {
    "adult": "trees",
    "bank": "trees",
    "wine": "trees",
    "reviews-minilm": "linear",
    "reviews-tfidf": "linear",
}


def learner_of(task: str) -> str | None:
    """None for images."""
    return LEARNERS.get(task.removesuffix(" unconfounded"))


def problem(task: str, seed: int, most_rows: int | None = None) -> problems.Problem:
    if task == "xray":
        return image_tasks.xray(seed)
    if task in LEARNERS:
        return flip_tasks.problem(task, seed)
    if learner_of(task):
        return _unconfounded(task.split()[0], seed)
    digits, rows = colored_mnist.named(task, seed), slice(most_rows)
    return problems.Problem(digits.X[rows], digits.y[rows], digits.z[rows], digits.score)


def _unconfounded(table: str, seed: int) -> problems.Problem:
    rows = flip_tasks.irrelevant(table, seed, "binary")

    def score(model: Any) -> dict[str, float]:
        return dict.fromkeys(("train_like", "flipped", "held"), rows.score(model)["accuracy"])

    return rows._replace(score=score)


def probe(task: str, seed: int) -> tuple[Any, np.ndarray, np.ndarray] | None:
    """Unseen rows, their nuisance, and weights under which it says nothing of the label. None if there is none."""
    if task == "xray":
        rows, (_, y, z, _) = image_tasks.xray_rows(seed).test, data.chest_xrays()
        return data.small_xrays().X[rows], z[rows], equal_cell_weights(y[rows], z[rows])
    if task in LEARNERS:
        draw = flip_tasks.draw(task, seed)
        return draw.X_test, draw.z_test, equal_cell_weights(draw.y_test, draw.z_test)
    if learner_of(task) or task.startswith("grey"):
        return None
    digits = colored_mnist.named(task, seed)
    z = color = np.random.default_rng(seed).integers(len(digits.tints), size=PROBE_IMAGES)
    if task.startswith("easy"):
        z = (data.mnist("train")[1][colored_mnist.TRAINING_ROWS :][:PROBE_IMAGES] < 5).astype(int)
    return colored_mnist.paint(digits.test_shapes[:PROBE_IMAGES], digits.tints[color]), z, np.ones(len(z))
