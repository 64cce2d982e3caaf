"""NuRD as its paper trains it: with a critic, with a network for the weights, and in its three experiments."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from torch import nn

from ..._data.images import is_images
from ..._data.task import as_scores
from ..._learners.base import Learner
from ..._learners.linear import LinearModel
from ..._nuisance.encoding import linear_design
from ..._nuisance.weights import Randomization, randomize, with_shares
from ..._nurd.backend import CrossFittedForNuRD, Plan, Weighting
from ..._nurd.rows import Rows
from .._inputs import Examples, read_examples
from .._learner import Trainer, warn_if_collapsed
from .._settings import Presets
from .critic import Critic, CriticPenalty
from .generators import GaussianGenerator, PixelCNNGenerator, VQVAEGenerator
from .generators.base import Generator
from .generators.randomization import GeneratorFitter

_CRITIC_STRENGTH = 1.0
_WEIGHT_BATCH_SIZE = 64


def _preset(
    name: str, generator: Generator, strength: float, epochs: int, reinitialize: bool
) -> dict[str, Any]:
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


PRESETS: Presets = {
    "nurd-gaussians": lambda: _preset("nurd-gaussians", GaussianGenerator(), 10.0, 100, reinitialize=False),
    "nurd-mnist": lambda: _preset("nurd-mnist", PixelCNNGenerator(), 1.0, 10, reinitialize=True),
    "nurd-xray": lambda: _preset(
        "nurd-xray", VQVAEGenerator(priors_see_nuisance=False), 1.0, 10, reinitialize=True
    ),
}


def cross_fit_with_critic(
    trainer: Trainer, plan: Plan, generators: GeneratorFitter | None, critic: Critic
) -> CrossFittedForNuRD:
    """The distillation step of Algorithms 1 and 2."""
    label, weights, examples = plan.rows.label, plan.randomization.weights, plan.encoded.examples
    strength = _CRITIC_STRENGTH if plan.strength is None else plan.strength
    if plan.prior is not None:
        # Handle a known label shift by training under the label's new distribution (Appendix A.1).
        weights = with_shares(weights, label.values, plan.prior)
    base = trainer.learner(examples, strength=strength)
    penalty = partial(
        CriticPenalty, critic, nuisance_examples(plan.rows), base.layout, base.schedule, strength=strength
    )
    learner: Learner = replace(base, new_penalty=penalty)
    if generators:
        learner = generators.on_generated_rows(learner, plan.encoded.encoder)
    fit = trainer.cross_fit(learner, examples, label, weights)

    warn_if_collapsed(fit.scores, plan, weights, is_final=True)
    # Scores are stored as logits under a uniform class prior. Prediction adds the prior back.
    unchanged = np.eye(label.task.n_outputs)
    shift = np.zeros(1) if plan.prior is None else -as_scores(np.log(plan.prior)[None])[0]
    return CrossFittedForNuRD(
        predictor=trainer.predictor(fit, plan.encoded.encoder),
        scores=fit.scores,
        learner=trainer.description,
        weighting=Weighting.of(plan),
        ties=(unchanged,),
        probes=fit.probes,
        trained_head=(LinearModel(unchanged, shift), strength),
    )


def network_weights(network: nn.Module | str, trainer: Trainer, plan: Plan) -> Randomization:
    """Estimate the weights with a network for p(y | z).

    A row's probability comes from the fold that held it out. If no fold did, it comes from a network that
    trained on the row, as in the paper.
    """
    rows, label = plan.rows, plan.rows.label
    trainer = replace(trainer, network=network, batch_size=_WEIGHT_BATCH_SIZE, setting="weight_network")
    examples = nuisance_examples(rows)
    fit = trainer.cross_fit(trainer.learner(examples, "Weighing rows"), examples, label, rows.sample_weight)
    scores = fit.scores
    if len(trained_on := np.flatnonzero(np.isnan(scores[:, 0]))):
        scores[trained_on] = fit.model.scores(examples[trained_on])
    probability = np.exp(-label.task.losses(scores, label.values))
    given = replace(plan.randomization.association, probability=probability)
    return randomize(label, rows.nuisance, rows.groups, rows.sample_weight, plan.seed, given=given)


def nuisance_examples(rows: Rows) -> Examples:
    """The nuisance as a network's input: images unchanged, or else standardised numbers and indicators."""
    if is_images(rows.given_nuisance):
        return read_examples(rows.given_nuisance, "auto")
    design = linear_design(rows.nuisance, bends=False)
    return read_examples((design.toarray() if sparse.issparse(design) else design).astype(np.float32), "auto")
