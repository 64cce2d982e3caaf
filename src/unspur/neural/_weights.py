"""The weights of Algorithm 1 from a network for p(y | z), and the nuisance as a network's input."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from torch import nn

from .._features.images import is_images
from .._learners.base import row_losses
from .._nuisance.design import linear_design
from .._nuisance.weights import Randomization, randomize_by
from .._nurd.distil import Plan
from .._nurd.inputs import Inputs
from ._data import Examples, read_examples
from ._trainer import Trainer

_BATCH_SIZE = 64


def network_weights(network: nn.Module | str, trainer: Trainer, plan: Plan) -> Randomization:
    """A row is weighed by the network that held it out, or else by one that trained on it, as in the paper."""
    inputs, label = plan.inputs, plan.inputs.label
    trainer = replace(trainer, network=network, batch_size=_BATCH_SIZE, setting="weight_network")
    examples = nuisance_examples(inputs)
    fit = trainer.cross_fit(trainer.learner(examples, "Weighing rows"), examples, label, inputs.sample_weight)
    scores = fit.scores
    if len(trained_on := np.flatnonzero(np.isnan(scores[:, 0]))):
        scores[trained_on] = fit.model.scores(examples[trained_on])
    probability = np.exp(-row_losses(scores, label.values, label.n_classes))
    return randomize_by(probability, label, inputs.nuisance, plan.randomization, inputs.sample_weight)


def nuisance_examples(inputs: Inputs) -> Examples:
    """Images as they are. Any other nuisance as standardised numbers and indicators."""
    if is_images(inputs.given_nuisance):
        return read_examples(inputs.given_nuisance, "auto")
    design = linear_design(inputs.nuisance, bends=False)
    return read_examples((design.toarray() if sparse.issparse(design) else design).astype(np.float32), "auto")
