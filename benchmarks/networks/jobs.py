"""NuRD and its peers on Gaussians, digits and X-rays, the X-rays through an encoder, and signals and volumes."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from ..common import data, image_tasks, peers, problems
from ..common.costs import timed, warm_up_torch
from ..common.learners import make_learner
from ..common.runner import SEEDS, Figures, Job
from .devices import TASKS, own_network

MOST_SEEDS = {"gaussians": 10, "mnist": 3, "xray": 5, "encoder": 5, "signals": 5, "volumes": 5}
METHODS = {
    "gaussians": ("plain", "nurd"),
    "mnist": ("plain", "nurd"),
    "xray": ("plain", "reweighted", "groupdro", "dfr", "nurd", "nurd-border", "unconfounded"),
    "encoder": ("plain", "reweighted", "nurd", "unconfounded"),
    "signals": ("plain", "reweighted", "nurd", "unconfounded"),
    "volumes": ("plain", "reweighted", "nurd", "unconfounded"),
}
_PROBLEMS = {"gaussians": problems.gaussians, "mnist": image_tasks.colored_mnist, "xray": image_tasks.xray}


def jobs(scale: str) -> Iterator[Job]:
    for section, names in METHODS.items():
        compute = own_network if section in TASKS else _through_encoder if section == "encoder" else _network
        for seed, method in product(SEEDS[scale][: MOST_SEEDS[section]], names):
            yield Job(compute, {"section": section, "method": method, "seed": seed})


def _network(section: str, method: str, seed: int) -> Figures:
    from ..common import network_peers

    warm_up_torch()
    problem = image_tasks.unconfounded_xray(seed) if method == "unconfounded" else _PROBLEMS[section](seed)
    if method == "plain":
        model, seconds = _plain(section, seed)
    elif method == "dfr":
        trained, training_seconds = _plain(section, seed)
        model, seconds = timed(network_peers.dfr, problem, seed, trained)
        seconds += training_seconds
    else:
        fit = {
            "reweighted": network_peers.reweighted,
            "groupdro": network_peers.group_dro,
            "unconfounded": network_peers.plain,
            "nurd": _nurd,
            "nurd-border": _nurd_from_border,
        }[method]
        model, seconds = timed(fit, problem, seed)
    return problem.score(model) | {"seconds": seconds}


@lru_cache(maxsize=1)
def _plain(section: str, seed: int) -> tuple[Any, float]:
    from ..common.network_peers import plain

    return timed(plain, _PROBLEMS[section](seed), seed)


def _nurd(problem: problems.Problem, seed: int) -> Any:
    from unspur.neural import NeuralNuRDClassifier

    model = NeuralNuRDClassifier(device="cpu", random_state=seed)
    return model.fit(problem.X, problem.y, nuisance=problem.z, groups=problem.groups)


def _nurd_from_border(problem: problems.Problem, seed: int) -> Any:
    from unspur.neural import NeuralNuRDClassifier
    from unspur.sources import Border

    model = NeuralNuRDClassifier(nuisance=Border(image_tasks.BORDER_WIDTH), device="cpu", random_state=seed)
    return model.fit(problem.X, problem.y, groups=problem.groups)


def _through_encoder(section: str, method: str, seed: int) -> Figures:
    problem = image_tasks.xray(seed, data.xray_vectors())
    learner = None if method == "nurd" else make_learner("linear", seed)
    peers.import_ahead(method)
    model, seconds = timed(peers.METHODS[method], problem, learner, seed)
    return problem.score(model) | {"seconds": seconds}
