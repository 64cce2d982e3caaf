"""The split VAE as a reference for `Inferred`, which keeps only the path from the input to the classifier."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ..._learners.base import Candidates, WeightedRows
from ..._learners.reference import Perceptron, by_clarity, centre_and_spread
from .._checks import choose_device
from .._loop import train
from .._randomness import seeded
from .network import SplitNetwork, takes_bernoulli

if TYPE_CHECKING:
    from .estimator import SplitVAE

_CHECKS = 6


@dataclass(frozen=True)
class VAEReference:
    settings: "SplitVAE"

    def fit(self, rows: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        settings, features = self.settings, rows.features
        settings._check_settings()
        assert rows.n_classes is not None
        device = choose_device(settings.device)
        is_bernoulli = takes_bernoulli(
            settings.likelihood, bool(features.min() >= 0 and features.max() <= 1 + 1e-5)
        )
        centre, spread = (
            (np.zeros(features.shape[1], np.float32), 1.0) if is_bernoulli else centre_and_spread(features)
        )
        with seeded(seed):
            network = settings._new_network(features.shape[1], rows.n_classes, is_bernoulli).to(device)
        codes = torch.as_tensor(rows.target, device=device)
        schedule = replace(settings._schedule(len(codes)), checks=_CHECKS)
        states: list[Perceptron] = []

        def loss(index: np.ndarray, progress: float) -> Tensor:
            batch = features[index].toarray() if sparse.issparse(features) else features[index]
            return network.loss(
                torch.as_tensor((batch - centre) / spread, dtype=torch.float32, device=device), codes[index]
            )

        def keep_state() -> float:
            states.append(
                as_perceptron(network, schedule.steps * (len(states) + 1) // _CHECKS).on_raw(centre, spread)
            )
            return float(loss(np.arange(min(len(codes), settings.batch_size)), 1))

        checkpoints = train(network, loss, keep_state, rows.weights, schedule, seed, "Training the VAE")
        return by_clarity(states[: len(checkpoints.losses)], held_out)


@torch.no_grad()
def as_perceptron(network: SplitNetwork, steps: int) -> Perceptron:
    layers = [(layer.weight, layer.bias) for layer in network.encoder if isinstance(layer, nn.Linear)]
    spurious, classifier = slice(network.n_spurious), network.classifier
    weight = classifier.weight @ network.mean.weight[spurious]
    bias = classifier(network.mean.bias[spurious])
    layers.append((weight[1:] - weight[:1], bias[1:] - bias[:1]) if len(bias) == 2 else (weight, bias))
    coefs, intercepts = zip(
        *((w.T.cpu().numpy().copy(), b.cpu().numpy().copy()) for w, b in layers), strict=True
    )
    return Perceptron(coefs, intercepts, steps)
