"""The two ways to distil a network: the closed-form penalty with a fitted head, and the paper's critic."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from .._errors import UnspurError, warn
from .._features import FeatureEncoder
from .._learners.base import Rows, as_scores
from .._learners.cross_fit import CrossFit, MeanModel
from .._learners.folds import covered_rows
from .._learners.linear import LinearModel
from .._nuisance.directions import nuisance_directions
from .._nuisance.weights import with_shares
from .._nurd.distil import Distilled, Plan, Weighting, finish_head, floor_for, head_rows, weighting
from .._nurd.inputs import Inputs
from .._nurd.rivals import LabelFit
from .._nurd.scoring import LEAST_SKILL, skill
from ._critic import Critic, CriticPenalty
from ._data import Examples
from ._generated import Generating
from ._networks import Body
from ._penalty import CorrelationPenalty
from ._predictor import NetworkPredictor, as_examples
from ._ranks import Ranks
from ._trainer import Trainer
from ._weights import nuisance_examples

_STRENGTH_IN_TRAINING = 0.5
_CRITIC_STRENGTH = 1.0


def distil_with_head(trainer: Trainer, plan: Plan, generating: Generating | None) -> Distilled:
    label, strength, weighed = plan.inputs.label, plan.strength, weighting(plan)
    if generating and label.classes is None:
        # Values usually train unweighted. Generated rows are under p⊥, and what joins them must be too.
        weights, association = weighed.loss_weights, plan.randomization.association
        weighed = Weighting(
            weights, weights, nuisance_directions(label, plan.inputs.nuisance, association, weights)
        )
    encoder = fit_encoder(plan.inputs.features)
    examples = as_examples(plan.inputs.features, encoder)
    directions = weighed.directions.residuals[:, : 0 if strength == 0 else None]
    if directions.shape[1]:
        weights, in_training = weighed.weights, _STRENGTH_IN_TRAINING if strength is None else strength
        learner = trainer.learner(
            examples, "Training", partial(CorrelationPenalty, directions), in_training, directions
        )
    else:
        weights, learner = weighed.loss_weights, trainer.learner(examples)
    fit = trainer.cross_fit(
        generating.before(learner, encoder) if generating else learner,
        examples,
        label,
        weights,
        cells=plan.cells,
    )

    covered = covered_rows(plan.folds)
    width = fit.scores.shape[1] - directions.shape[1]
    _warn_if_collapsed(fit.scores[:, :width], plan, weighed.loss_weights)
    of_nuisance = Rows(None, directions[covered], weights[covered], None)
    is_used = directions.shape[1] and skill(fit.scores[covered, width:], of_nuisance) > LEAST_SKILL
    used = fit.scores.shape[1] if is_used else width
    rows = head_rows(plan, weighed, fit.scores[:, :used], (np.eye(used, width),), covered)
    head, chosen = finish_head(rows, strength, fit.probes[:, :, :used])
    padded = replace(head, coef=np.pad(head.coef, ((0, fit.scores.shape[1] - used), (0, 0))))
    predictor = NetworkPredictor(
        encoder, Body.of(trainer.network), _members(fit), padded, floor_for(plan.inputs.label)
    )
    return Distilled(predictor, head, chosen, rows, covered, _describe(trainer))


def distil_with_critic(
    trainer: Trainer, plan: Plan, generating: Generating | None, critic: Critic
) -> Distilled:
    """The distillation step of Algorithms 1 and 2."""
    label, weights = plan.inputs.label, plan.randomization.weights
    strength = _CRITIC_STRENGTH if plan.strength is None else plan.strength
    if plan.prior is not None:
        # A known label shift is met by training under the label's new distribution (Appendix A.1).
        weights = with_shares(weights, label.values, plan.prior)
    encoder = fit_encoder(plan.inputs.features)
    examples = as_examples(plan.inputs.features, encoder)
    learner = trainer.learner(examples, strength=strength)
    penalty = partial(CriticPenalty, critic, nuisance_examples(plan.inputs), learner.layout, learner.schedule)
    learner = replace(learner, new_penalty=penalty)
    fit = trainer.cross_fit(
        generating.before(learner, encoder) if generating else learner, examples, label, weights
    )

    covered, unchanged = covered_rows(plan.folds), np.eye(fit.scores.shape[1])
    _warn_if_collapsed(fit.scores, plan, weights)
    # Scores are kept as logits under equal classes. Prediction adds the prior back.
    shift = np.zeros(1) if plan.prior is None else -as_scores(np.log(plan.prior)[None])[0]
    head = LinearModel(unchanged, shift)
    rows = head_rows(plan, weighting(plan), fit.scores, (unchanged,), covered)
    predictor = NetworkPredictor(encoder, Body.of(trainer.network), _members(fit), head, floor_for(label))
    return Distilled(predictor, head, strength, rows, covered, _describe(trainer), is_head_fitted=False)


def fit_label(
    trainer: Trainer,
    inputs: Inputs,
    encoder: FeatureEncoder | None,
    weights: np.ndarray,
    sampling: str,
    doing: str,
) -> LabelFit:
    examples = as_examples(inputs.features, encoder)
    fit = trainer.cross_fit(
        trainer.learner(examples, doing), examples, inputs.label, weights, sampling=sampling
    )
    head = LinearModel.unchanged(fit.scores.shape[1])
    predictor = NetworkPredictor(encoder, Body.of(trainer.network), _members(fit), head, -np.inf)
    return LabelFit(predictor, fit.scores, _describe(trainer))


def as_on_first_rank(predictor: NetworkPredictor) -> NetworkPredictor:
    """The networks are equal already. Each rank fitted the linear maps itself, and machines may round unalike."""
    members = predictor.members
    head, readouts = Ranks.join().from_first(lambda: (predictor.head, [member.readout for member in members]))
    members = tuple(replace(member, readout=each) for member, each in zip(members, readouts, strict=True))
    return replace(predictor, members=members, head=head)


def fit_encoder(features: Any) -> FeatureEncoder | None:
    if isinstance(features, Examples):
        return None
    encoder = FeatureEncoder.fit(features)
    if set(encoder.kinds) <= {"id", "constant"}:
        raise UnspurError(
            "Every column of X is an ID or a constant. If they are paths, give the images themselves."
        )
    return encoder


def _members(fit: CrossFit) -> Any:
    return fit.model.models if isinstance(fit.model, MeanModel) else (fit.model,)


def _describe(trainer: Trainer) -> str:
    network = trainer.network
    name = type(network).__name__ if isinstance(network, nn.Module) else network or "network"
    return name if len(trainer.folds) == 1 else f"{name}, one for each of {len(trainer.folds)} folds"


def _warn_if_collapsed(scores: np.ndarray, plan: Plan, weights: np.ndarray) -> None:
    label, covered = plan.inputs.label, covered_rows(plan.folds)
    if (
        skill(scores[covered], Rows(None, label.values[covered], weights[covered], label.n_classes))
        < LEAST_SKILL
    ):
        warn(
            "The network collapsed to a constant, or learned nothing that holds on held-out rows. Try a lower "
            "strength or learning rate, more epochs, or a pretrained encoder."
        )
