"""What the penalty adds to a training step of the built-in convolutional network."""

from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from unspur._data.task import Classification
from unspur._learners.base import WeightedRows
from unspur.neural._inputs import read_examples
from unspur.neural._learner import NetworkObjective, Trainer
from unspur.neural._loop import OptimiserSteps
from unspur.neural._penalty import CorrelationPenalty
from unspur.neural._randomness import seeded

ROWS, WARM_UP, STEPS = 512, 10, 100


def step_times(seed: int, size: int, batch: int) -> dict[str, float]:
    """Median seconds a step on a CPU, for colour images of `size` pixels a side and a nuisance of two levels.

    A step draws the batch, scales it, and runs the network, the loss, the gradient and the optimiser. The two
    kinds take turns, so that whatever else the machine does slows both alike.
    """
    rng = np.random.default_rng(seed)
    images = rng.integers(256, size=(ROWS, 3, size, size), dtype=np.uint8)
    examples = replace(read_examples(images, 1), origin=np.arange(ROWS))
    rows = WeightedRows(examples, rng.integers(2, size=ROWS), np.ones(ROWS), Classification(2))
    penalty = partial(CorrelationPenalty, rng.choice([-1.0, 1.0], size=(ROWS, 1)))
    epochs = (WARM_UP + STEPS) * batch / ROWS
    trainer = Trainer(None, epochs, batch, None, device="cpu", folds=[], seed=seed)

    steps = {}
    for name, strength in (("plain", 0.0), ("penalised", 0.5)):
        learner = trainer.learner(examples, new_penalty=penalty, strength=strength)
        objective = NetworkObjective(learner, rows, rows, seed)
        steps[name] = OptimiserSteps(
            objective.network, objective.batch_loss, rows.weights, learner.schedule, seed
        )

    seconds: dict[str, list[float]] = {name: [] for name in steps}
    with seeded(seed):
        for step in range(1, WARM_UP + STEPS + 1):
            for name in sorted(steps, reverse=step % 2 == 0):
                began = perf_counter()
                steps[name].take(step)
                seconds[name].append(perf_counter() - began)
    medians = {name: float(np.median(times[WARM_UP:])) for name, times in seconds.items()}
    return medians | {"ratio": medians["penalised"] / medians["plain"]}
