"""The scores t for a nuisance that is known at prediction. They are functions of the nuisance alone.

The first is each site's offset: how far the label's score s lies there from its mean given the label. Subtracting it
corrects for the site exactly, where a score of the features could only guess the site. The second is the association,
log p(y | z) or E[y | z], which is the direction of the shortcut.
"""

from dataclasses import replace

import numpy as np

from .._data.table import Table, take_rows
from .._data.task import Regression
from .._learners.folds import DEFAULT_FOLDS, make_folds
from .._nuisance.known import KnownNuisance
from .._records import record
from .backend import CrossFittedForNuRD, Plan, Weighting
from .cross_fitter import LEAST_SKILL, CrossFitter, Score
from .head import calibrating_head
from .nuisance_scores import HeadInput
from .predictor import Blend, Views

# On natural tables, offsets from s itself give 0.2 points less in the bounded worst case than with this factor on the
# logits, and 0.2 more today. A factor of 3 gains hardly more.
_SHARPENING = 2
_LEAST_CURVATURE = 1e-3  # It is near 0 if the classes separate.


@record("score-of-nuisance")
class ScoreOfNuisance:
    """A model that reads only the nuisance's columns of a table."""

    nuisance: KnownNuisance
    blend: Blend
    width: int  # of its scores

    def scores(self, features: Table) -> np.ndarray:
        return self.blend.scores(Views(self.nuisance.columns(features), self.nuisance.encoder))


def working_scores(plan: Plan, label_scores: np.ndarray, weighting: Weighting) -> np.ndarray:
    """What the offsets and the penalty measure in place of s: its sharpened probabilities, over their mean slope.

    An offset is then a Newton step toward equal error rates at all sites, and not toward equal mean scores. Rows far
    from the threshold, which no offset could change, have no effect on it.
    """
    covered, task = plan.covered, plan.rows.label.task
    if not task.has_classes:
        return label_scores
    scores, weights = label_scores[covered], weighting.loss_weights[covered]
    head = calibrating_head(scores, plan.rows.label.take(covered), weights)
    probabilities = task.predictions(_SHARPENING * head.scores(label_scores), None)[:, -task.n_outputs :]
    curvature = np.average((probabilities * (1 - probabilities))[covered].mean(axis=1), weights=weights)
    return probabilities / (_SHARPENING * head.coef[0, 0] * max(curvature, _LEAST_CURVATURE))


def offset_inputs(
    plan: Plan, known: KnownNuisance, table: Table, working: np.ndarray, weighting: Weighting
) -> list[HeadInput]:
    """Each is cross-fitted within the rows that have a held-out s, so that no row helps to set its own offset.

    The ridge shrinks a small site's offset toward 0. `known` says where the nuisance lies in `table`.
    """
    covered, groups = plan.covered, plan.rows.groups[plan.covered]
    if not np.ptp(groups):
        return []
    label, weights = plan.rows.label.take(covered), weighting.loss_weights[covered]
    width = label.task.n_outputs
    views = Views(take_rows(known.columns(table), covered), known.encoder)
    folds = make_folds(plan.cells[covered], groups, DEFAULT_FOLDS, np.random.default_rng(plan.seed))
    # Indicators can give levels any offsets. A number may need trees, which learn only one output.
    needs_trees = width == 1 and set(known.encoder.kinds) != {"category"}
    fitter = CrossFitter(None if needs_trees else "linear", views, folds, None, plan.seed, 1, "none")

    def head_input(score: Score) -> HeadInput:
        held_out = np.full((len(plan.cells), width), np.nan)
        held_out[covered] = score.held_out
        blend = Blend(("raw",), (ScoreOfNuisance(known, score.blend, width),), (1.0,))
        score = replace(score, blend=blend, held_out=held_out, probes=np.zeros((1, 1, width)))
        return score, None if width == 1 else np.eye(width)

    targets = (
        label.residuals(working[covered], weights),
        plan.randomization.association.statistic[covered],
    )
    offset, association = (
        fitter.nuisance(each[:, 0] if width == 1 else each, weights, Regression()) for each in targets
    )
    # The offset's skill is not tested, since the folds' models make errors at a site that correlate negatively.
    return list(map(head_input, [offset, association] if association.skill > LEAST_SKILL else [offset]))


def with_final_offsets(fitted: CrossFittedForNuRD, plan: Plan) -> CrossFittedForNuRD:
    """For the monitor, t as later rows will have it: one value for each site, and not one for each site and fold."""
    views, label_scores = Views(plan.rows.features), fitted.scores[:, : plan.rows.label.task.n_outputs]
    final = (blend.scores(views) for blend in fitted.predictor.blends[1:])
    return replace(fitted, scores=np.hstack([label_scores, *final]))
