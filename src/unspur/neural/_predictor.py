"""The fitted networks with their head, and their form in a model file."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from .._data.encoder import FeatureEncoder
from .._data.table import Table
from .._errors import UnspurError
from .._learners.linear import LinearModel
from .._monitor.stored.head import Head
from .._records import record
from ._calls import representation
from ._device import as_array
from ._inputs import Examples, InputLayout, as_examples, read_examples
from ._networks import Architecture, Network
from ._pretrained.body import Backbone, PretrainedBody
from ._randomness import seeded


def run_in_blocks(
    module: nn.Module,
    layout: InputLayout,
    examples: Examples,
    device: str,
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """The module's outputs, a block of rows at a time. `transform` is applied to each block."""
    module.to(device)
    with torch.no_grad():
        batches = (layout.arguments(examples, rows, device) for rows in examples.blocks())
        outputs = (
            module(each) if isinstance(module, Network) else representation(module, each) for each in batches
        )
        return np.concatenate([transform(output.float().cpu().numpy()) for output in outputs])


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """A trained body, and a linear map from its representation to the scores of the label and the nuisance."""

    body: nn.Module
    readout: LinearModel
    layout: InputLayout
    device: str

    def scores(self, examples: Examples) -> np.ndarray:
        return run_in_blocks(self.body, self.layout, examples, self.device, self.readout.scores)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a copy on the CPU, so that it can be loaded on a machine without the GPU."""
        is_on_gpu = any(each.device.type != "cpu" for each in self.body.state_dict().values())
        return vars(self) | {
            "body": copy.deepcopy(self.body).cpu() if is_on_gpu else self.body,
            "device": "cpu",
        }


@record("networks")
class SavedNetworks:
    encoder: FeatureEncoder | None
    layout: InputLayout
    body: Architecture
    states: tuple[dict[str, np.ndarray], ...]
    readouts: tuple[LinearModel, ...]
    head: Head
    floor: float
    backbone: Backbone | None = None  # Only a fine-tuned network has one.


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """Averages the scores of the folds' networks, applies the head, and clips the result below at `floor`."""

    encoder: FeatureEncoder | None  # Only a model of a table has one.
    body: Architecture
    members: tuple[NetworkModel, ...]  # There is one for each fold.
    head: Head
    floor: float

    @classmethod
    def of_one(
        cls,
        network: nn.Module,
        n_outputs: int,
        body: Architecture,
        encoder: FeatureEncoder | None,
        layout: InputLayout,
    ) -> "NetworkPredictor":
        """Wrap a network whose outputs are already the scores. The readout and the head are the identity."""
        identity = LinearModel.unchanged(n_outputs)
        return cls(encoder, body, (NetworkModel(network, identity, layout, "cpu"),), identity, -np.inf)

    @property
    def layout(self) -> InputLayout:
        return self.members[0].layout

    @property
    def backbone(self) -> Backbone | None:
        body = self.members[0].body
        return body.backbone if isinstance(body, PretrainedBody) else None

    def on(self, device: str) -> "NetworkPredictor":
        return replace(self, members=tuple(replace(member, device=device) for member in self.members))

    def scores(self, features: Table | Examples) -> np.ndarray:
        return self.head.scores(self.parts(features)).clip(self.floor)

    def parts(self, features: Table | Examples) -> np.ndarray:
        examples = self.examples(features)
        return np.mean([member.scores(examples) for member in self.members], axis=0)

    @property
    def n_folds(self) -> int:
        return len(self.members)

    def of_fold(self, at: int) -> "NetworkPredictor":
        return replace(self, members=(self.members[at],))

    def adapted(self, head: Head) -> "NetworkPredictor":
        return replace(self, head=head)

    def embed(self, features: Table | Examples) -> np.ndarray:
        examples = self.examples(features)
        return np.hstack(
            [run_in_blocks(member.body, member.layout, examples, member.device) for member in self.members]
        )

    def examples(self, features: Table | Examples) -> Examples:
        """Encode the features as in training, and check their shape and scale."""
        backbone = self.backbone
        if backbone is not None and backbone.tokens is not None:
            return read_examples(backbone.tokens.ids(features), "auto")
        examples = as_examples(features, self.encoder)
        self.layout.check(examples)
        trained, given = self.layout.signature, examples.signature
        if trained and given and given.shapes != trained.shapes:
            try:
                self.members[0].scores(examples[np.arange(1)])
            except (RuntimeError, ValueError, IndexError) as error:
                raise UnspurError(
                    f"The model was trained on {trained.description}, and cannot take {given.description}. Pad or "
                    "resize X as in training."
                ) from error
        return examples

    def saved(self) -> SavedNetworks:
        states = tuple(_state_of(member.body) for member in self.members)
        readouts = tuple(member.readout for member in self.members)
        return SavedNetworks(
            self.encoder, self.layout, self.body, states, readouts, self.head, self.floor, self.backbone
        )

    @classmethod
    def restored(cls, saved: SavedNetworks, new_body: Callable[[], nn.Module]) -> "NetworkPredictor":
        with seeded(0):  # Initialising the weights must not advance the caller's random state.
            members = tuple(
                NetworkModel(_with_state(new_body, state), readout, saved.layout, "cpu")
                for state, readout in zip(saved.states, saved.readouts, strict=True)
            )
        return cls(saved.encoder, saved.body, members, saved.head, saved.floor)


def _state_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: as_array(value.contiguous()) for name, value in network.state_dict().items()}


def _with_state(build: Callable[[], nn.Module], state: dict[str, np.ndarray]) -> nn.Module:
    """Build a network, and load the saved weights into it."""
    try:
        network = build()
        network.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    except RuntimeError as error:
        raise UnspurError(
            f"The network given is not built like the one that was saved, so its weights do not load. {error}"
        ) from error
    return network.eval()
