"""The simple methods that NuRD is compared with. Any of them can be kept as the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._learners.labels import Label
from .._learners.linear import LinearModel
from .._learners.sampling import subsampling_level
from .._nuisance.weights import with_equal_classes
from .distil import Predictor
from .fitted import Fit
from .head import calibrating_head
from .held_out import Training
from .inputs import Inputs
from .scoring import Scorer


@dataclass(frozen=True)
class LabelFit:
    """The learner cross-fitted to the label alone."""

    predictor: Any  # still without its head
    scores: np.ndarray  # out of fold
    learner: str


# From the inputs, the weights, how to sample the rows, and words for the progress bar.
FitLabel = Callable[[Inputs, np.ndarray, str, str], LabelFit]


def fit_label(
    scorer: Scorer, label: Label, weights: np.ndarray, doing: str, encoded_names: tuple[str, ...] = ()
) -> LabelFit:
    score = scorer.label(label.values, weights, label.n_classes, doing)
    encoder = None if score.blend.views == ("raw",) else scorer.views.encoder
    head = LinearModel.unchanged(score.held_out.shape[1])
    predictor = Predictor(encoder, (score.blend,), head, encoded_names=encoded_names)
    return LabelFit(predictor, score.held_out, scorer.describe())


def fit_rival(
    method: str,
    learn: FitLabel,
    inputs: Inputs,
    training: Training,
    nurd: Fit,
    counts: np.ndarray | None = None,
) -> Fit:
    """The "plain", "reweighted" or "subsampled" model, with the learner and the folds that NuRD had.

    If the rows are a sample of the training rows, `counts` says how many each stands for.
    """
    weights = inputs.sample_weight if method == "plain" else training.weights
    balanced = with_equal_classes(weights, inputs.label, inputs.groups)
    size = len(weights) if method == "plain" else nurd.effective_sample_size
    if method == "subsampled":
        # No row is drawn twice, so a very rare class falls short of its share.
        each = 1 if counts is None else counts
        weights = np.minimum(balanced, each * subsampling_level(balanced / each, counts))
    sampling = "subsample" if method == "subsampled" else "none"
    fitted = learn(inputs, weights, sampling, f"Comparing with the {method} fit")
    # Calibration gives logits under equal classes, whatever prior the learner's own scores carry.
    scores, held_out = fitted.scores[training.covered], nurd.held_out
    head = calibrating_head(scores, held_out.label, balanced[training.covered])
    return replace(
        nurd,
        method=method,
        predictor=replace(fitted.predictor, head=head, floor=nurd.predictor.floor),
        strength=0.0,
        effective_sample_size=float((held_out.of_rows or size) if method == "plain" else size),
        learner=fitted.learner,
        held_out=held_out.scored(head.scores(scores), inputs.nuisance.take(training.covered)),
    )
