"""What the network benchmark runs. torch is imported only by a job, so the tables can be made without it."""

import time
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import product
from typing import Any

import numpy as np

from . import data, embeddings, flip_tasks, image_tasks, methods, problems
from .runner import Figures, Job

BORDER_WIDTH = 4
# Quick runs guide development, so they stay off the published seeds.
QUICK_SEEDS = range(100, 101)
SEEDS = {"gaussians": range(10), "mnist": range(3), "xray": range(5), "encoder": range(5)}
METHODS = {
    "gaussians": ("plain", "nurd"),
    "mnist": ("plain", "nurd"),
    "xray": ("plain", "reweighted", "groupdro", "dfr", "nurd", "nurd-border", "unconfounded"),
    "encoder": ("plain", "reweighted", "nurd", "unconfounded"),
}
_PROBLEMS = {"gaussians": problems.gaussians, "mnist": image_tasks.colored_mnist, "xray": image_tasks.xray}


def jobs(scale: str) -> Iterator[Job]:
    for section, names in METHODS.items():
        compute = _through_encoder if section == "encoder" else _network
        for seed, method in product(SEEDS[section] if scale == "paper" else QUICK_SEEDS, names):
            yield Job(compute, {"section": section, "method": method, "seed": seed})


def _timed(fit: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The model, and the processor seconds of its fit, which other work on the machine changes little."""
    start = time.process_time()
    model = fit(*arguments)
    return model, time.process_time() - start


def _network(section: str, method: str, seed: int) -> Figures:
    from . import networks_peers as peers

    _warm_up()
    problem = image_tasks.unconfounded_xray(seed) if method == "unconfounded" else _PROBLEMS[section](seed)
    if method == "plain":
        model, seconds = _plain(section, seed)
    elif method == "dfr":
        trained, training_seconds = _plain(section, seed)
        model, seconds = _timed(peers.dfr, problem, seed, trained)
        seconds += training_seconds
    else:
        fit = {
            "reweighted": peers.reweighted,
            "groupdro": peers.group_dro,
            "unconfounded": peers.plain,
            "nurd": _nurd,
            "nurd-border": _nurd_from_border,
        }[method]
        model, seconds = _timed(fit, problem, seed)
    return problem.score(model) | {"seconds": seconds}


@lru_cache(maxsize=1)
def _plain(section: str, seed: int) -> tuple[Any, float]:
    from .networks_peers import plain

    return _timed(plain, _PROBLEMS[section](seed), seed)


def _nurd(problem: problems.Problem, seed: int) -> Any:
    from unspur.neural import NeuralNuRDClassifier

    model = NeuralNuRDClassifier(device="cpu", random_state=seed)
    return model.fit(problem.X, problem.y, nuisance=problem.z, groups=problem.groups)


def _nurd_from_border(problem: problems.Problem, seed: int) -> Any:
    from unspur.neural import NeuralNuRDClassifier
    from unspur.sources import Border

    model = NeuralNuRDClassifier(nuisance=Border(BORDER_WIDTH), device="cpu", random_state=seed)
    return model.fit(problem.X, problem.y, groups=problem.groups)


@cache
def _warm_up() -> None:
    """Keep imports out of the first job's time: an optimiser loads much of torch on first use."""
    import torch

    from unspur.neural import NeuralNuRDClassifier  # noqa: F401

    torch.set_num_threads(1)
    layer = torch.nn.Conv2d(1, 1, 1)
    layer(torch.zeros(1, 1, 2, 2)).sum().backward()
    torch.optim.AdamW(layer.parameters()).step()


def _through_encoder(section: str, method: str, seed: int) -> Figures:
    problem = image_tasks.xray(seed, _xray_vectors())
    learner = None if method == "nurd" else flip_tasks.make_learner("linear", seed)
    methods.import_ahead(method)
    model, seconds = _timed(methods.METHODS[method], problem, learner, seed)
    return problem.score(model) | {"seconds": seconds}


@cache
def _xray_vectors() -> np.ndarray:
    return embeddings.dinov2_vectors(data.chest_xrays().X)
