"""A user's script: `test_ranks.py` runs it under torchrun, and calls its cases in one process too."""

import json
import os
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from sklearn.model_selection import KFold
from torch import nn

from unspur import UnspurError, compare
from unspur._progress import reporting_to
from unspur.neural import (
    Critic,
    GaussianGenerator,
    IRMClassifier,
    NeuralNuRDClassifier,
    NeuralNuRDRegressor,
    _checkpoint,
    _learner,
    _ranks,
    nuisance_penalty,
)
from unspur.neural._papers.networks import HalfDropout

RANK = int(os.environ.get("RANK", 0))
rng = np.random.default_rng(0)
Y = rng.integers(2, size=120)
SITE = np.where(rng.random(120) < 0.7, Y, 1 - Y)
TABLE = (rng.normal(size=(120, 3)) + np.column_stack([Y, 2 * SITE, SITE])).astype(np.float32)
IMAGES = rng.normal(size=(120, 14, 14)) + np.linspace(Y, SITE, 14).T[:, None]
# Shares of 12 and 13 rows.
QUICK = {"epochs": 2, "batch_size": 25, "cv": 2, "strength": 0.5, "learning_rate": 0.005, "random_state": 0}


def scores(X, network=None, **settings):
    """The final scores, then some of each fold's representation."""
    model = NeuralNuRDClassifier(network, **QUICK | settings).fit(X, Y, nuisance=SITE)
    return [*model.decision_function(X).tolist(), *model.embed(X[:4]).ravel().tolist()]


def images():
    return scores(IMAGES)


def table():
    return scores(TABLE)


def own_network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 4, 5, bias=False), nn.BatchNorm2d(4, momentum=None), nn.Tanh(), nn.Dropout2d(0.2)]
    return scores(IMAGES, nn.Sequential(*layers, HalfDropout(), nn.Dropout(0.1)))


def values():
    model = NeuralNuRDRegressor(**QUICK).fit(TABLE[:, 1:], TABLE[:, 0] + SITE, nuisance=SITE)
    return model.predict(TABLE[:, 1:]).tolist()


def critic():
    return scores(TABLE, critic=Critic(steps=2))


def generated():
    return scores(TABLE, randomization="generate", generator=GaussianGenerator(epochs=2))


def baselines():
    """Each rank builds its network from other weights, and must train the baselines from rank 0's."""
    torch.manual_seed(RANK)
    report = compare(TABLE, Y, nuisance=SITE, estimator=NeuralNuRDClassifier(nn.Linear(3, 4), **QUICK))
    return [score for model in report.models.values() for score in model.decision_function(TABLE).tolist()]


def irm(X=TABLE, random_state=0):
    model = IRMClassifier(steps=6, warm_up=2, strength=1, random_state=random_state).fit(
        X, Y, environment=SITE
    )
    return model.decision_function(X).tolist()


def own_loop():
    """The penalty, then its gradient."""
    torch.manual_seed(0)
    network, rows, group = nn.Linear(3, 2), slice(None), None
    if dist.is_initialized():
        network, group = nn.parallel.DistributedDataParallel(network), dist.group.WORLD
        rows = slice(RANK, None, 2)
    X, site, y, weights = (torch.tensor(part[rows]) for part in (TABLE, SITE, Y, 1.0 + SITE))
    penalty = nuisance_penalty(
        network(X.float()), y, nuisance=site, sample_weight=weights, process_group=group
    )
    penalty.backward()
    return [penalty.item(), *next(network.parameters()).grad.flatten().tolist()]


SAME_AS_ONE_PROCESS = (images, table, own_network, values, critic, generated, baselines, irm, own_loop)


def with_own_statistics():
    """Controls: each rank's penalty, or its batch normalisation, sees only its own rows."""
    join = _learner.NetworkObjective._terms

    def apart(self, outputs, targets, at, shares):
        if isinstance(at, slice):
            return join(self, outputs, targets, at, shares)
        rows = self.shard.rows
        return [term / 2 for term in join(self, outputs[rows], targets, at[rows], 2 * shares[rows])]

    with mock.patch.object(_learner.NetworkObjective, "_terms", apart):
        penalty = table()
    with mock.patch.object(_ranks, "_batch_norm", nn.functional.batch_norm):
        return {"table": penalty, "images": images()}


def by_chance(folder):
    torch.manual_seed(RANK)
    np.random.seed(RANK)  # noqa: NPY002
    model = NeuralNuRDClassifier(
        nn.Linear(3, 4), **QUICK | {"random_state": None, "cv": KFold(2, shuffle=True)}
    )
    model.fit(TABLE, Y, nuisance=SITE).save(folder / "all.unspur")
    model.save(folder / f"{RANK}.unspur")
    return model.decision_function(TABLE).tolist()


def interrupt(work, at_step):
    """Run a fit that saves at every step, and stop it in its second fold."""

    def stop(doing, done, total):
        if "fold 2" in doing and done == at_step:
            raise KeyboardInterrupt

    saving = mock.patch.multiple(_checkpoint, _SECONDS_BETWEEN_SAVES=0, _TRAIN_TO_WRITE_RATIO=0)
    with saving, suppress(KeyboardInterrupt), reporting_to(stop):
        work()


def resume(work):
    """The scores, and the number of steps that each fold had left."""
    steps = []
    with reporting_to(lambda doing, done, total: done or "fold" not in doing or steps.append(total)):
        return {"after": work(), "steps": steps}


def resumed(folder):
    fit = partial(scores, TABLE, nn.Sequential(nn.Linear(3, 4), nn.Dropout()), epochs=5)
    with_checkpoints = partial(fit, checkpoint=folder / f"checkpoints-{RANK}")
    interrupt(with_checkpoints, at_step=20)
    return resume(with_checkpoints) | {"unbroken": fit()}


def handed_over(folder):
    """The test starts this fit in its own process, before the ranks run."""
    return scores(IMAGES, checkpoint=folder / "handed over")


def error_of(work):
    try:
        work()
    except UnspurError as error:
        return str(error)
    return ""


def errors():
    rows = torch.arange(10 + RANK)
    return {
        "data": error_of(lambda: scores(TABLE + RANK)),
        "settings": error_of(lambda: scores(TABLE, epochs=1 + RANK)),
        "irm data": error_of(lambda: irm(TABLE[:: 1 - 2 * RANK])),
        "irm seed": error_of(lambda: irm(random_state=None)),
        "sizes": error_of(
            lambda: nuisance_penalty(rows, rows, nuisance=rows, process_group=dist.group.WORLD)
        ),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    results = {case.__name__: case() for case in (*SAME_AS_ONE_PROCESS, with_own_statistics, errors)}
    results |= {case.__name__: case(folder) for case in (by_chance, resumed)}
    results["handed_over"] = resume(partial(handed_over, folder))
    (folder / f"{RANK}.json").write_text(json.dumps(results))
