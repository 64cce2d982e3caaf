"""The settings of the papers' experiments."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._errors import UnspurError, listing
from ._critic import Critic
from ._generators import GaussianGenerator, PixelCNNGenerator, VQVAEGenerator

T = TypeVar("T")
Presets = dict[str, Callable[[], dict[str, Any]]]


def _nurd(name: str, generator: Any, strength: float, epochs: int, reinitialize: bool) -> dict[str, Any]:
    return {
        "network": name,
        "weight_network": name,
        "critic": Critic(network=name, reinitialize=reinitialize),
        "generator": generator,
        "strength": strength,
        "epochs": epochs,
        "batch_size": 256,
        "learning_rate": 1e-3,
    }


NURD: Presets = {
    "nurd-gaussians": lambda: _nurd("nurd-gaussians", GaussianGenerator(), 10.0, 100, reinitialize=False),
    "nurd-mnist": lambda: _nurd("nurd-mnist", PixelCNNGenerator(), 1.0, 10, reinitialize=True),
    "nurd-xray": lambda: _nurd(
        "nurd-xray", VQVAEGenerator(priors_see_nuisance=False), 1.0, 10, reinitialize=True
    ),
}


def with_preset(build: Callable[..., T], presets: Presets, name: str, settings: dict[str, Any]) -> T:
    if not isinstance(name, str) or name not in presets:
        raise UnspurError(f"There is no preset {name!r}. Give one of {listing(presets)}.")
    model: Any = build(**presets[name]())
    return model.set_params(**settings)
