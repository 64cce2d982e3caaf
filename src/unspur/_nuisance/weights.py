"""Nuisance randomisation by reweighting: w = p(y) / p(y | z)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._errors import UnspurError
from .._learners.base import Rows, class_shares, effective_size
from .._learners.cross_fit import cross_fit
from .._learners.folds import make_folds
from .._learners.labels import Label, quantile_bins
from .._learners.linear import LinearLearner
from .._learners.sampling import MANY_ROWS
from .association import Association, find_association
from .dependence import Dependence, within_groups
from .design import normal_scores, one_hot
from .encoding import Nuisance
from .gaps import gap_notices
from .overlap import check_overlap

_FEW_EFFECTIVE_ROWS_A_CLASS = 25
_MOST_KEPT_IF_TIED = 0.7  # of the effective size; with more, the association is not what makes the rows few
_ENOUGH_OF_A_CLASS = 20  # rows or groups
_MOST_PAIRED_LEVELS = 12
_MOST_STANDARD_ERRORS_A_ROW = 0.3
# Where the nuisance holds real signal, the heaviest rows are merely the hardest, and should not steer the fit.
_MOST_STANDARD_ERRORS_IF_DESCRIBED = 0.08


@dataclass(frozen=True)
class Randomization:
    weights: np.ndarray  # with mean 1; the label keeps its distribution, the user's weights included
    association: Association
    notices: list[str]
    dependence: Dependence  # of the rows of a group, which the weights allow for

    @property
    def effective_size(self) -> float:
        return self.dependence.effective_size(self.weights)


def randomize(
    label: Label,
    nuisance: Nuisance,
    groups: np.ndarray,
    sample_weight: np.ndarray,
    seed: int,
    penalised: bool = False,
    has_whole_groups: bool = True,
) -> Randomization:
    """Weights under which the label and the nuisance are independent.

    `penalised` says that a penalty will remove what clipping leaves of the association.
    """
    _refuse_a_label_that_never_varies(label)
    dependence = label_dependence(label, groups) if has_whole_groups else Dependence()
    worth = dependence.row_shares(len(label))
    weights = sample_weight * worth if dependence.correlation else sample_weight
    association = find_association(label, nuisance, groups, weights, seed, float(worth.mean()))
    if association.probability is not None:
        ratio = _ratio(label, association.probability, weights)
    else:
        ratio = _ratio_from_pairs(label, nuisance, association, groups, weights, seed)
    most = _MOST_STANDARD_ERRORS_A_ROW
    if association.probability is not None and association.bins.kind == "levels":
        most = np.inf
    elif penalised and nuisance.is_described:
        most = _MOST_STANDARD_ERRORS_IF_DESCRIBED
    return _randomization(label, nuisance, association, ratio, sample_weight, most, dependence)


def label_dependence(label: Label, groups: np.ndarray) -> Dependence:
    """How far the rows of a group repeat each other for a learner.

    By Moulton's formula that is the labels' correlation within groups times the features'. The first stands for
    both: a patient's scans count as one, and a hospital's patients nearly in full.
    """
    values = label.values if label.classes is None else label.values == np.bincount(label.values).argmax()
    dependence = within_groups(values.astype(float), groups)
    return Dependence(groups, dependence.correlation**2) if dependence.correlation else Dependence()


def randomize_by(
    probability: np.ndarray,
    label: Label,
    nuisance: Nuisance,
    other: Randomization,
    sample_weight: np.ndarray,
) -> Randomization:
    """The weights from another model's p(y | z) of each row's own class."""
    ratio = _ratio(label, probability, sample_weight)
    most = _MOST_STANDARD_ERRORS_A_ROW
    return _randomization(label, nuisance, other.association, ratio, sample_weight, most, other.dependence)


def _ratio(label: Label, probability: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
    return class_shares(label.values, sample_weight, label.values.max() + 1)[label.values] / probability.clip(
        1e-9
    )


def _randomization(
    label: Label,
    nuisance: Nuisance,
    association: Association,
    ratio: np.ndarray,
    sample_weight: np.ndarray,
    most_standard_errors: float,
    dependence: Dependence,
) -> Randomization:
    notices = nuisance.notices() + gap_notices(nuisance) + check_overlap(label, nuisance, association)
    ratio, n_clipped = clip_heavy_weights(ratio, most_standard_errors)
    strata = label.values
    if label.classes is None:
        strata = quantile_bins(label.values, int(np.clip(len(label) // 200, 1, 10)))[0]
    # An estimate of p(y | z) can shift the label's own distribution, so that is put back.
    weights = with_shares(
        ratio * sample_weight * dependence.row_shares(len(label)),
        strata,
        class_shares(strata, sample_weight, strata.max() + 1),
    )
    before = dependence.effective_size(sample_weight * dependence.row_shares(len(label)))
    notices += _notices(label, nuisance, association, weights, n_clipped, dependence, before)
    return Randomization(weights, association, notices, dependence)


def with_shares(weights: np.ndarray, strata: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Rescale each stratum to its share of the total, at a mean weight of 1."""
    scaled = weights * (shares / class_shares(strata, weights, len(shares)))[strata]
    return scaled / scaled.mean()


def with_equal_classes(weights: np.ndarray, label: Label, groups: np.ndarray) -> np.ndarray:
    """A label of values has no classes, and keeps its weights."""
    if label.n_classes is None:
        return weights
    shares = class_standing(label, groups)
    return with_shares(weights, label.values, shares / shares.sum())


def class_standing(label: Label, groups: np.ndarray) -> np.ndarray:
    """1 for each class, but less for one with a handful of rows or groups beside common ones.

    At an equal share, such a class would steer the whole fit by chance.
    """
    assert label.n_classes is not None
    if label.n_classes == 2:
        return np.ones(2)
    pairs = pd.unique(groups.astype(np.int64) * label.n_classes + label.values)
    units = np.bincount(pairs % label.n_classes, minlength=label.n_classes)
    return np.square(units / min(_ENOUGH_OF_A_CLASS, np.sort(units)[-2] / 4)).clip(max=1)


def clip_heavy_weights(
    weights: np.ndarray, most: float = _MOST_STANDARD_ERRORS_A_ROW
) -> tuple[np.ndarray, int]:
    """Cap estimated weights so that no row holds more than a part of 1 / √ESS of their sum.

    One row then moves a mean by less than its standard error. A fixed cap could not undo a strong association.
    """
    clipped = weights
    for _ in range(20):
        cap = max(
            most * clipped.sum() / np.sqrt(effective_size(clipped)),
            3 * np.median(weights),
        )
        if clipped.max() <= cap * 1.01:
            break
        clipped = np.minimum(weights, cap)
    return clipped, int(np.count_nonzero(clipped < weights))


def _ratio_from_pairs(
    label: Label,
    nuisance: Nuisance,
    association: Association,
    groups: np.ndarray,
    weights: np.ndarray,
    seed: int,
) -> np.ndarray:
    """p(y) p(z) / p(y, z) for a continuous label: the odds that a (y, z) pair is shuffled, not real."""
    n_rows, rng = len(label), np.random.default_rng(seed)
    bins = association.bins
    if not association.is_found or n_rows < 20:
        return np.ones(n_rows)
    if bins.kind == "levels" and len(bins.names) <= _MOST_PAIRED_LEVELS:
        of_nuisance = one_hot(bins.codes)
    else:
        of_nuisance = _line_and_square(association.statistic[:, 0])
    of_label = _line_and_square(label.values)

    # Partners come from the same fold, so that a held-out pair shares nothing with the training pairs.
    folds = make_folds(label.strata()[0], groups, 3, rng)
    partner = np.arange(n_rows)
    for _, held_out in folds:
        partner[held_out] = rng.permutation(held_out)
    of_label, of_nuisance = np.vstack([of_label, of_label]), np.vstack([of_nuisance, of_nuisance[partner]])
    products = (of_label[:, :, None] * of_nuisance[:, None, :]).reshape(2 * n_rows, -1)
    pairs = Rows(
        np.hstack([of_label, of_nuisance, products]),
        np.repeat([0, 1], n_rows),
        np.concatenate([weights, weights * weights[partner] / weights.mean()]),
        2,
    )
    doubled = [(np.append(train, train + n_rows), np.append(held, held + n_rows)) for train, held in folds]
    fit = cross_fit(
        LinearLearner((1.0, 100.0)), pairs, doubled, seed=seed, most_rows=MANY_ROWS, doing="Weighing rows"
    )
    return np.exp(fit.scores[:n_rows, 0].clip(-30, 30))


def _line_and_square(values: np.ndarray) -> np.ndarray:
    """With their products, these give the exact log ratio of any Gaussian copula."""
    ranks = normal_scores(values)
    return np.column_stack([ranks, (ranks**2 - 1) / np.sqrt(2)])


def _refuse_a_label_that_never_varies(label: Label) -> None:
    if len(label) < 2:
        raise UnspurError("There is only 1 sample, so no row can be held out. Give more rows.")
    if label.n_classes == 1:
        raise UnspurError(
            f"The label has only one class, {label.strata()[1][0]}, so there is nothing to learn. "
            "Check the label column, or add rows of another class."
        )


def _notices(
    label: Label,
    nuisance: Nuisance,
    association: Association,
    weights: np.ndarray,
    n_clipped: int,
    dependence: Dependence,
    size_before: float,
) -> list[str]:
    notices, size = [], dependence.effective_size(weights)
    if all(len(column.levels or ()) == 1 for column in nuisance.columns):
        notices.append(
            f"The nuisance ({nuisance.name}) is constant, so it cannot be a shortcut: expect a plain fit."
        )
    elif not association.is_found:
        notices.append(
            f"The nuisance ({nuisance.name}) shows no clear association with the label in these rows, so it is "
            "hardly a shortcut: expect about the result of a plain fit."
        )
    if n_clipped:
        notices.append(
            f"The weights of {n_clipped:,} of the rows were clipped at {weights.max():.0f} times the mean, so that no "
            f"row decides alone. The effective sample size is {size:,.0f} of {len(label):,} rows."
        )
    if (
        size < _FEW_EFFECTIVE_ROWS_A_CLASS * (label.n_classes or 2)
        and size < _MOST_KEPT_IF_TIED * size_before
    ):
        notices.append(
            f"Too few rows go against the association: {len(label):,} rows count as {size:,.0f} once it is "
            "removed. The model and any figure for it will be rough. More rows in the rare cells help most."
        )
    return notices
