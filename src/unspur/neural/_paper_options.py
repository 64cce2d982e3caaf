"""Turns the parameters that ask for a paper's method into that paper's objects.

No other module of the default fit imports from `_papers/`.
"""

from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

from torch import nn

from .._estimators.base import settings_of
from ._backend import NetworkBackend
from ._papers.critic import Critic
from ._papers.generators.base import GeneratorLike
from ._papers.networks import NURD_NETWORKS
from ._papers.nurd import PRESETS, PaperBackend
from ._papers.settings import with_preset
from ._papers.vae import SplitVAE
from ._pretrained import PretrainedEncoder

__all__ = ["NURD_NETWORKS", "Critic", "GeneratorLike", "choose_backend", "from_nurd_preset"]

T = TypeVar("T")


def choose_backend(model: Any) -> NetworkBackend:
    """`NetworkBackend`, unless a parameter asks for more. `PaperBackend` also rejects invalid values."""
    # The regressor has no weight_network.
    settings: dict[str, Any] = {
        field.name: getattr(model, field.name, None) for field in fields(PaperBackend)
    }
    settings["new_reference"] = partial(SplitVAE, width=128, device=model.device)
    settings["names_columns"] = bool(settings_of(model).set_aside)
    options = {name: settings.pop(name) for name in ("weight_network", "generator", "critic")}
    is_default = (
        all(value is None for value in options.values())
        and isinstance(model.network, nn.Module | PretrainedEncoder | None)
        and isinstance(model.randomization, str)
        and model.randomization in ("reweight", "none")
    )
    return NetworkBackend(**settings) if is_default else PaperBackend(**settings, **options)


def from_nurd_preset(cls: type[T], name: str, overrides: dict[str, Any]) -> T:
    return with_preset(cls, PRESETS, name, overrides)
