"""The fitted networks with their head, and their form in a model file."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from .._data.encoder import FeatureEncoder
from .._data.table import Table
from .._errors import UnspurError
from .._learners.linear import LinearModel
from .._records import record
from ._data import Examples, Layout, read_examples
from ._learner import NetworkModel, run
from ._networks import Body


def as_examples(features: Table | Examples, encoder: FeatureEncoder | None) -> Examples:
    if isinstance(features, Examples):
        return features
    assert encoder is not None
    return read_examples(encoder.linear(features), "auto")


def state_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().contiguous().numpy() for name, value in network.state_dict().items()}


def with_state(build: Callable[[], nn.Module], state: dict[str, np.ndarray]) -> nn.Module:
    """A network that is built anew and given saved weights."""
    try:
        network = build()
        network.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    except RuntimeError as error:
        raise UnspurError(f"The network given is not built like the one that was saved. {error}") from error
    return network.eval()


@record("networks")
class SavedNetworks:
    encoder: FeatureEncoder | None
    layout: Layout
    body: Body
    states: tuple[dict[str, np.ndarray], ...]
    readouts: tuple[LinearModel, ...]
    head: LinearModel
    floor: float


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    encoder: FeatureEncoder | None  # for tables
    body: Body
    members: tuple[NetworkModel, ...]  # one for each fold
    head: LinearModel
    floor: float

    def on(self, device: str) -> "NetworkPredictor":
        return replace(self, members=tuple(replace(member, device=device) for member in self.members))

    def scores(self, features: Table | Examples) -> np.ndarray:
        examples = self._checked(features)
        mean = np.mean([member.scores(examples) for member in self.members], axis=0)
        return self.head.scores(mean).clip(self.floor)

    def embed(self, features: Table | Examples) -> np.ndarray:
        examples = self._checked(features)
        return np.hstack(
            [run(member.body, member.layout, examples, member.device) for member in self.members]
        )

    def _checked(self, features: Table | Examples) -> Examples:
        examples = as_examples(features, self.encoder)
        self.members[0].layout.check(examples)
        return examples

    def saved(self) -> SavedNetworks:
        states = tuple(state_of(member.body) for member in self.members)
        readouts = tuple(member.readout for member in self.members)
        return SavedNetworks(
            self.encoder, self.members[0].layout, self.body, states, readouts, self.head, self.floor
        )

    @classmethod
    def restored(cls, saved: SavedNetworks, new_body: Callable[[], nn.Module]) -> "NetworkPredictor":
        members = tuple(
            NetworkModel(with_state(new_body, state), readout, saved.layout, "cpu")
            for state, readout in zip(saved.states, saved.readouts, strict=True)
        )
        return cls(saved.encoder, saved.body, members, saved.head, saved.floor)
