"""NuRD as its paper trains it: with a critic, a generator or a network for the weights, and its presets.

Algorithms and appendices are those of "Predictive Modeling in the Presence of Nuisance-Induced Spurious
Correlations".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from ..._data.images import is_images
from ..._data.task import as_scores
from ..._errors import UnspurError
from ..._learners.base import Learner
from ..._learners.linear import LinearModel
from ..._nuisance.directions import nuisance_directions
from ..._nuisance.encoding import linear_design
from ..._nuisance.weights import Randomization, randomize, with_shares
from ..._nurd.backend import CrossFittedForNuRD, Plan, Weighting
from ..._nurd.rows import Rows, Settings
from .._backend import NetworkBackend, cross_fit_with_penalty
from .._inputs import Examples, NetworkInput, read_examples
from .._learner import Trainer, warn_if_collapsed
from .._loop import Schedule
from .._networks import Body
from .._pretrained import PretrainedEncoder
from .._settings import check_choice
from .critic import Critic, CriticPenalty, check_critic
from .generators import GaussianGenerator, PixelCNNGenerator, VQVAEGenerator
from .generators.base import Generator, GeneratorLike
from .generators.randomization import GeneratorFitter
from .networks import NURD_NETWORKS, read_network
from .settings import Presets, check_generator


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


@dataclass(frozen=True)
class PaperBackend(NetworkBackend):
    """The network backend with the paper's options. Each can be used without the others."""

    weight_network: nn.Module | str | None
    generator: GeneratorLike | None
    critic: Critic | None

    def check(self, settings: Settings) -> None:
        if not isinstance(self.network, PretrainedEncoder):
            read_network(self.network)
        elif self.critic is not None or self._generates:
            raise UnspurError(
                "A pretrained network is fine-tuned with weights and the closed-form penalty. Leave out the critic "
                "and the generator."
            )
        read_network(self.weight_network, "weight_network")
        check_choice("randomization", self.randomization, ("reweight", "generate", "both", "none"))
        check_critic(self.critic)
        # A preset includes the paper's generator even when it reweights, so an unused one is no error there.
        networks = self.network, self.weight_network, getattr(self.critic, "network", None)
        is_preset = any(isinstance(network, str) and network in NURD_NETWORKS for network in networks)
        check_generator(self.generator, self.randomization, may_be_unused=is_preset)
        super().check(settings)

    def encode(self, rows: Rows) -> NetworkInput:
        if self._generates and (signature := getattr(rows.features, "signature", None)):
            raise UnspurError(
                f"The generators model tables and images, but the network gets {signature.description} unchanged. "
                "Use randomization='reweight'. If these are images, give channel_axis."
            )
        return super().encode(rows)

    def reweigh(self, plan: Plan) -> Randomization:
        if self.weight_network is None or self.randomization in ("generate", "none"):
            return super().reweigh(plan)
        return _network_weights(read_network(self.weight_network), self._trainer(plan), plan)

    @property
    def _generates(self) -> bool:
        return self.randomization in ("generate", "both")

    def _single_split(self, weights: np.ndarray) -> int | None:
        # The paper holds out one fifth. Each further fold would train another generator or critic.
        return super()._single_split(weights) or (5 if self.critic is not None or self._generates else None)

    def _cross_fit(self, plan: Plan) -> CrossFittedForNuRD:
        generators = GeneratorFitter(self.generator, plan.rows, self.randomization == "both", self.device)

        def wrap(learner: Learner) -> Learner:
            return generators.on_generated_rows(learner, plan.encoded.encoder) if self._generates else learner

        if self.critic is None:
            fitted = cross_fit_with_penalty(self._trainer(plan), plan, self._weighting(plan), wrap)
        else:
            fitted = _cross_fit_with_critic(self._trainer(plan), plan, self.critic, wrap)
        return replace(fitted, generator=generators.fitted[0] if self._generates else None)

    def _weighting(self, plan: Plan) -> Weighting:
        weighting, rows = Weighting.of(plan), plan.rows
        if not self._generates or rows.label.task.has_classes:
            return weighting
        # A numeric label is usually trained without weights. But the label and the nuisance are independent
        # in generated rows, so the real rows and the nuisance's directions must be weighted to match.
        weights, association = weighting.loss_weights, plan.randomization.association
        directions = nuisance_directions(rows.label, rows.nuisance, association, weights)
        return Weighting(weights, weights, directions)

    def _trainer(self, plan: Plan) -> Trainer:
        trainer = super()._trainer(plan)
        if isinstance(self.network, str):
            trainer = replace(trainer, network=read_network(self.network))
        return trainer if self.critic is None else _AdamTrainer(**vars(trainer))


class _AdamTrainer(Trainer):
    """Trains with Adam at a constant learning rate, as the paper does."""

    def _schedule(self, n_rows: int, shape: tuple[int, ...]) -> Schedule:
        n_training_rows, batch_size = len(self.folds[0][0]), int(self.batch_size or 256)
        return Schedule.adam(n_training_rows, self.epochs or 10, batch_size, self.learning_rate or 1e-3)


def _cross_fit_with_critic(
    trainer: Trainer, plan: Plan, critic: Critic, wrap: Callable[[Learner], Learner]
) -> CrossFittedForNuRD:
    """The distillation step of Algorithms 1 and 2: maximise E[log p(y | r)] − λ I([y, r]; z) over r = r(x)."""
    label, weights, examples = plan.rows.label, plan.randomization.weights, plan.encoded.examples
    strength = 1.0 if plan.strength is None else plan.strength
    if plan.prior is not None:
        # Handle a known label shift by training under the label's new distribution (Appendix A.1).
        weights = with_shares(weights, label.values, plan.prior)
    base = trainer.learner(examples, strength=strength)
    penalty = partial(
        CriticPenalty, critic, _nuisance_examples(plan.rows), base.layout, base.schedule, strength=strength
    )
    fit = trainer.cross_fit(wrap(replace(base, new_penalty=penalty)), examples, label, weights)

    warn_if_collapsed(fit.scores, plan, weights, is_final=True)
    # Scores are stored as logits under a uniform class prior. Prediction adds the prior back.
    identity = np.eye(label.task.n_outputs)
    shift = np.zeros(1) if plan.prior is None else -as_scores(np.log(plan.prior)[None])[0]
    return CrossFittedForNuRD(
        predictor=trainer.predictor(fit, plan.encoded.encoder),
        scores=fit.scores,
        learner=trainer.description,
        weighting=Weighting.of(plan),
        bases=(identity,),
        probes=fit.probes,
        trained_head=(LinearModel(identity, shift), strength),
    )


def _network_weights(network: Body, trainer: Trainer, plan: Plan) -> Randomization:
    """Estimate the weights p(y) / p(y | z), with a network for p(y | z).

    A row's probability comes from the fold that held it out. If no fold did, it comes from a network that
    trained on the row, as in the paper.
    """
    rows, label = plan.rows, plan.rows.label
    trainer = replace(trainer, network=network, batch_size=64, setting="weight_network")
    examples = _nuisance_examples(rows)
    fit = trainer.cross_fit(trainer.learner(examples, "Weighing rows"), examples, label, rows.sample_weight)
    scores = fit.scores
    if len(trained_on := np.flatnonzero(np.isnan(scores[:, 0]))):
        scores[trained_on] = fit.model.scores(examples[trained_on])
    probability = np.exp(-label.task.losses(scores, label.values))
    given = replace(plan.randomization.association, probability=probability)
    return randomize(label, rows.nuisance, rows.groups, rows.sample_weight, plan.seed, given=given)


def _nuisance_examples(rows: Rows) -> Examples:
    """The nuisance as a network's input: images unchanged, or else standardised numbers and indicators."""
    if is_images(rows.given_nuisance):
        return read_examples(rows.given_nuisance, "auto")
    design = linear_design(rows.nuisance, with_splines=False)
    dense = design if isinstance(design, np.ndarray) else design.toarray()
    return read_examples(dense.astype(np.float32), "auto")
