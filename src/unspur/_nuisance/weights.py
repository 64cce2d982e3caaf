"""Nuisance randomisation by reweighting: w = p(y) / p(y | z)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.label import Label, read_label
from .._data.table import warn_of_other_order
from .._data.task import Classification, class_shares
from .._errors import UnspurError, warn
from .._learners.base import WeightedRows, effective_size
from .._learners.cross_fit import cross_fit
from .._learners.folds import encode_groups, make_folds
from .._learners.linear import LinearLearner
from .._learners.sampling import MANY_ROWS
from .._process_state import keeps_warning_filters
from .._seeds import draw_seed
from .._shift.dependence import Dependence, groups_in_cells, within_groups
from .._shift.independence import independence_test
from .association import N_FOLDS, Association, check_overlap, find_association
from .bins import column_bins
from .columns import NuisanceColumn
from .encoding import Nuisance, normal_scores, one_hot, read_nuisance

_FEW_EFFECTIVE_ROWS_A_CLASS = 25
_MOST_KEPT_IF_TIED = 0.7  # of the effective size; with more, the association is not what makes the rows few
_ENOUGH_OF_A_CLASS = 20  # rows or groups
STRAY = 0.5  # the standing under which a class is too small to learn
_MOST_PAIRED_LEVELS = 12
_MOST_STANDARD_ERRORS_A_ROW = 0.3
# Where the nuisance holds real signal, the heaviest rows are merely the hardest, and should not steer the fit.
_MOST_STANDARD_ERRORS_IF_DESCRIBED = 0.08

_MANY_GAPS = 0.25
_FEWEST_KNOWN_ROWS = 30
_SHARE_OF_GAPS = 0.1


@keeps_warning_filters
def nuisance_weights(
    y: Any,
    nuisance: Any,
    *,
    groups: Any = None,
    class_prior: Any = None,
    categorical_nuisance: Any = "auto",
    task: str = "auto",
    random_state: Any = 0,
) -> np.ndarray:
    """One weight a row, w = p(y) / p(y | z), under which the label and the nuisance are independent.

    Levels of a categorical nuisance are counted. For any other, p(y | z) comes from a cross-fitted, calibrated
    model, and weights too heavy for the effective sample size are clipped, with a warning.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Classes or values.
    nuisance : array-like or data frame with n_rows rows
    groups : array-like of shape (n_rows,), optional
        Rows of one group stay in one fold, and weigh less as far as their labels repeat each other.
    class_prior : "balanced", dict or sequence, optional
        The classes' weighted shares. By default they keep the shares that they have in `y`.
    categorical_nuisance : "auto", bool, list or dict
        As in `NuRDClassifier`.
    task : "auto", "classification" or "regression"
        "auto" takes fractions, or more than 20 distinct numbers, for values.
    random_state : int, RandomState or None

    Returns
    -------
    ndarray of shape (n_rows,), with mean 1

    Examples
    --------
    >>> nuisance_weights([0, 0, 0, 1, 1, 1, 1, 0] * 50, ["a", "a", "a", "a", "b", "b", "b", "b"] * 50)[:4].round(2)
    array([0.67, 0.67, 0.67, 2.  ])
    """
    warn_of_other_order(y=y, nuisance=nuisance, groups=groups)
    label = read_label(y, task)
    ones = np.ones(len(label))
    prior = label.prior(class_prior, ones)
    result = randomize(
        label,
        read_nuisance(nuisance, label, categorical_nuisance),
        encode_groups(groups, len(label)),
        ones,
        draw_seed(random_state),
    )
    for notice in result.notices:
        warn(notice)
    return result.weights if prior is None else with_shares(result.weights, label.values, prior)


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
    given: Association | None = None,
) -> Randomization:
    """Weights under which the label and the nuisance are independent.

    `penalised` says that a penalty will remove what clipping leaves of the association. That is found here, unless
    it is `given` with another model's p(y | z).
    """
    _refuse_a_label_that_never_varies(label)
    dependence = label_dependence(label, groups) if has_whole_groups else Dependence()
    worth = dependence.row_shares(len(label))
    before = sample_weight * worth
    association = given or find_association(label, nuisance, groups, before, seed, float(worth.mean()))
    notices = nuisance.notices() + gap_notices(nuisance) + check_overlap(label, nuisance, association)
    most = (
        _MOST_STANDARD_ERRORS_IF_DESCRIBED
        if penalised and nuisance.is_described
        else _MOST_STANDARD_ERRORS_A_ROW
    )
    strata = label.strata()[0]
    if association.probability is None:
        ratio = _ratio_from_pairs(label, nuisance, association, groups, before, seed)
    else:
        are_counted = association.bins.kind == "levels" and given is None
        ratio = class_shares(strata, before, strata.max() + 1)[strata] / association.probability.clip(1e-9)
        most = np.inf if are_counted else most
    ratio, n_clipped = clip_heavy_weights(ratio, most)
    # An estimate of p(y | z) can shift the label's own distribution, so that is put back.
    shares = class_shares(strata, sample_weight, strata.max() + 1)
    found = Randomization(
        with_shares(ratio * sample_weight * worth, strata, shares), association, notices, dependence
    )
    found.notices.extend(_notices(found, label, nuisance, n_clipped, dependence.effective_size(before)))
    return found


def label_dependence(label: Label, groups: np.ndarray) -> Dependence:
    """How far the rows of a group repeat each other for a learner.

    By Moulton's formula that is the labels' correlation within groups times the features'. The first stands for
    both: a patient's scans count as one, and a hospital's patients nearly in full.
    """
    values = label.values if label.classes is None else label.values == np.bincount(label.values).argmax()
    dependence = within_groups(values.astype(float), groups)
    return Dependence(groups, dependence.correlation**2) if dependence.correlation else Dependence()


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
    units = groups_in_cells(label.values, groups, label.n_classes)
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
    folds = make_folds(label.strata()[0], groups, N_FOLDS, rng)
    partner = np.arange(n_rows)
    for _, held_out in folds:
        partner[held_out] = rng.permutation(held_out)
    of_label, of_nuisance = np.vstack([of_label, of_label]), np.vstack([of_nuisance, of_nuisance[partner]])
    products = (of_label[:, :, None] * of_nuisance[:, None, :]).reshape(2 * n_rows, -1)
    pairs = WeightedRows(
        np.hstack([of_label, of_nuisance, products]),
        np.repeat([0, 1], n_rows),
        np.concatenate([weights, weights * weights[partner] / weights.mean()]),
        Classification(2),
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
    found: Randomization, label: Label, nuisance: Nuisance, n_clipped: int, size_before: float
) -> list[str]:
    notices, size = [], found.effective_size
    if all(len(column.levels or ()) == 1 for column in nuisance.columns):
        notices.append(
            f"The nuisance ({nuisance.name}) is constant, so it cannot be a shortcut: expect a plain fit."
        )
    elif not found.association.is_found:
        notices.append(
            f"The nuisance ({nuisance.name}) shows no clear association with the label in these rows, so it is "
            "hardly a shortcut: expect about the result of a plain fit."
        )
    if n_clipped:
        notices.append(
            f"The weights of {n_clipped:,} of the rows were clipped at {found.weights.max():.0f} times the mean, so "
            f"that no row decides alone. The effective sample size is {size:,.0f} of {len(label):,} rows."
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


def gap_notices(nuisance: Nuisance) -> list[str]:
    return [
        f"The nuisance {column.date or column.name} is missing in {column.gaps.mean():.0%} of the rows. A shortcut "
        f"can be seen, and removed, only in the other {np.count_nonzero(~column.gaps):,}, so the figures rest on "
        "those. Record it for more rows if you can."
        for column in _often_missing(nuisance)
    ]


def gap_shares(label: Label, nuisance: Nuisance) -> np.ndarray | None:
    """A factor for each row's weight, so that rows with the nuisance decide. None if that would gain nothing.

    The others keep a tenth of the weight, since a gap may be a shortcut itself.
    """
    tied = [column.gaps for column in _often_missing(nuisance) if _goes_with(label, column)]
    if not tied:
        return None
    is_gap = np.all(tied, axis=0)
    if is_gap.mean() < _MANY_GAPS:
        return None
    return np.where(is_gap, _SHARE_OF_GAPS / (1 - _SHARE_OF_GAPS) * (1 / is_gap.mean() - 1), 1.0)


def _often_missing(nuisance: Nuisance) -> list[NuisanceColumn]:
    """A date's cycles have the date's gaps."""
    columns = [c for c in nuisance.columns if not (c.date and c.levels)]
    return [column for column in columns if _MANY_GAPS < column.gaps.mean() < 1]


def _goes_with(label: Label, column: NuisanceColumn) -> bool:
    """In the rows that have it. A date is taken to, since one of its cycles may."""
    known = np.flatnonzero(~column.gaps)
    if len(known) < _FEWEST_KNOWN_ROWS:
        return False
    strata, names = label.take(known).compact().strata()
    bins = column_bins(column.take(known), len(names))
    return column.date is not None or independence_test(strata, bins.codes).is_significant()
