"""Nuisance randomisation by reweighting: w = p(y) / p(y | z)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._data.label import Label, read_label, read_sample_weight
from .._data.ranks import normal_scores
from .._data.several_labels import (
    SeveralLabels,
    check_varies,
    has_several_labels,
    read_several_labels,
    warn_once,
    with_ignored_rows,
)
from .._data.table import warn_of_other_order, without_torch
from .._data.task import Classification, class_shares
from .._errors import UnspurError, warn
from .._learners.base import WeightedRows, effective_size
from .._learners.cross_fit import cross_fit
from .._learners.folds import encode_groups, make_folds
from .._learners.linear import LinearLearner
from .._learners.sampling import MANY_ROWS
from .._process_state import keeps_warning_filters
from .._seeds import Seed, draw_seed
from .._shift.dependence import Dependence, groups_in_cells, within_groups
from .._shift.independence import independence_test
from .._types import ArrayLike, CategoricalChoice, TableLike, TaskName
from .association import N_FOLDS, Association, find_association
from .bins import column_bins
from .columns import NuisanceColumn
from .encoding import Nuisance, one_hot, read_nuisance
from .overlap import check_overlap

# No estimated weight may exceed this many times 1 / √ESS of their sum. Images and texts get the lower cap if a penalty
# follows: they hold real signal too, so their heaviest rows are merely the hardest ones.
_WEIGHT_CAP, _WEIGHT_CAP_FOR_DESCRIPTORS = 0.3, 0.08
_FEWEST_ROWS_TO_PAIR = 20
_MOST_PAIRED_LEVELS = (
    12  # With more, the density ratio of a numeric label uses the levels' means, not indicators.
)

# A notice is given if weighting keeps under this share of the effective sample size, and leaves under so many rows.
_LOW_SHARE_KEPT, _FEW_EFFECTIVE_ROWS_A_CLASS = 0.7, 25

_ENOUGH_OF_A_CLASS = 20  # rows or groups

_OFTEN_MISSING = 0.25  # of the rows
_WEIGHT_OF_MISSING = 0.1  # the share of the total weight that those rows then keep


@keeps_warning_filters
def nuisance_weights(
    y: ArrayLike,
    nuisance: TableLike,
    *,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    class_prior: Literal["balanced"] | Mapping[Any, float] | ArrayLike | None = None,
    categorical_nuisance: CategoricalChoice = "auto",
    task: TaskName = "auto",
    random_state: Seed = 0,
) -> np.ndarray:
    """One weight a row, w = p(y) / p(y | z), under which the label and the nuisance are independent.

    Levels of a categorical nuisance are counted. For any other, p(y | z) comes from a cross-fitted, calibrated
    model, and weights too heavy for the effective sample size are clipped, with a warning.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_labels)
        Classes or values; or several labels a row, each 0 or 1, which get a column of weights each. The weight is 0
        where a class number is -100, as torch marks a missing label, and where one of several labels is NaN or -100.
    nuisance : array-like or data frame with n_rows rows
    groups : array-like of shape (n_rows,), optional
        Rows of one group stay in one fold, and weigh less as far as their labels repeat each other.
    sample_weight : array-like of shape (n_rows,), optional
        Such as survey weights. The result includes them, so use it in their place. With several labels, it may have
        the shape of `y`.
    class_prior : "balanced", dict or sequence, optional
        The classes' weighted shares. By default they keep the shares that they have in `y`.
    categorical_nuisance : "auto", bool, list or dict
        As in `NuRDClassifier`.
    task : "auto", "classification" or "regression"
        "auto" takes fractions, or more than 20 distinct numbers, for values. A tensor of integers holds classes.
    random_state : int, RandomState or None

    Returns
    -------
    ndarray of shape (n_rows,) or (n_rows, n_labels)
        Each column has mean 1, unless its label is missing in every row.

    Examples
    --------
    >>> nuisance_weights([0, 0, 0, 1, 1, 1, 1, 0] * 50, ["a", "a", "a", "a", "b", "b", "b", "b"] * 50)[:4].round(2)
    array([0.67, 0.67, 0.67, 2.  ])
    """
    warn_of_other_order(y=y, nuisance=nuisance, groups=groups, sample_weight=sample_weight)

    def weigh(label: Label, given: np.ndarray) -> tuple[np.ndarray, list[str]]:
        encoded = read_nuisance(nuisance, label, categorical_nuisance)
        codes = encode_groups(groups, len(label))
        if len(kept := np.flatnonzero(given)) < len(given):
            label, encoded = label.take(kept).compact(), encoded.take(kept)
        prior = label.prior(class_prior, given[kept])
        result = randomize(label, encoded, codes[kept], given[kept], draw_seed(random_state))
        weights = np.zeros(len(given))
        weights[kept] = result.weights if prior is None else with_shares(result.weights, label.values, prior)
        return weights * (len(given) / len(kept)), result.notices

    if has_several_labels(y):
        return _weights_of_each(read_several_labels(y, sample_weight, task), weigh)
    if task == "auto" and hasattr(type(y), "detach") and without_torch(y).dtype.kind != "f":
        task = "classification"  # as torch's losses and `nuisance_penalty` read a tensor of integers
    y, is_known = with_ignored_rows(y, task)
    label = read_label(y, task)
    given = read_sample_weight(sample_weight, len(label)) * is_known
    weights, notices = weigh(label, read_sample_weight(given, len(label)))
    for notice in notices:
        warn(notice)
    return weights


def _weights_of_each(
    labels: SeveralLabels, weigh: Callable[[Label, np.ndarray], tuple[np.ndarray, list[str]]]
) -> np.ndarray:
    """A label that cannot be reweighted keeps its given weights. If none can be, the first one's error is raised."""
    columns, notices, errors = [], {}, {}
    for name, (y, given) in zip(labels.names, labels, strict=True):
        try:
            check_varies(y, given)
            weights, notices[name] = weigh(read_label(y), given)
        except UnspurError as error:
            weights, errors[name] = given / (given.mean() or 1), error
        columns.append(weights)
    if len(errors) == len(columns):
        raise errors[labels.names[0]]
    failures = {name: [f"Not reweighted. {error}"] for name, error in errors.items()}
    warn_once(failures | notices)
    return np.column_stack(columns)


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

    `penalised` says that a penalty will remove what clipping leaves of the association. `has_whole_groups` is false
    for a sample of a larger table. The association is estimated here, unless it is `given` by another model.
    """
    _refuse_a_label_that_never_varies(label)
    dependence = _label_dependence(label, groups) if has_whole_groups else Dependence()
    effective_weights = dependence.row_shares(len(label))
    base = sample_weight * effective_weights
    association = given or find_association(
        label, nuisance, groups, base, seed, float(effective_weights.mean())
    )
    notices = nuisance.notices() + gap_notices(nuisance) + check_overlap(label, nuisance, association)

    strata = label.strata()[0]
    cap = _WEIGHT_CAP_FOR_DESCRIPTORS if penalised and nuisance.is_described else _WEIGHT_CAP
    if association.probability is None:
        ratio = _density_ratio(label, association, groups, base, seed)
    else:
        ratio = class_shares(strata, base, strata.max() + 1)[strata] / association.probability.clip(1e-9)
        if association.bins.kind == "levels" and given is None:
            cap = np.inf  # Weights from counts are exact.
    ratio, n_clipped = clip_heavy_weights(ratio, cap)
    # An estimate of p(y | z) can shift the label's own distribution, so that is restored.
    shares = class_shares(strata, sample_weight, strata.max() + 1)
    weights = with_shares(ratio * sample_weight * effective_weights, strata, shares)
    found = Randomization(weights, association, notices, dependence)
    notices += _notices(found, label, nuisance, n_clipped, dependence.effective_size(base))
    return found


def _label_dependence(label: Label, groups: np.ndarray) -> Dependence:
    """The correlation within groups that lowers a learner's effective sample size.

    By Moulton's formula it is the label's intraclass correlation times the features'. The label's is used for both, so
    that a patient's scans count as about one row, and a hospital's patients nearly in full.
    """
    dependence = within_groups(label.task.as_number(label.values), groups)
    return Dependence(groups, dependence.correlation**2) if dependence.correlation else Dependence()


def with_shares(weights: np.ndarray, strata: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Rescale each stratum to its share of the total, at a mean weight of 1."""
    scaled = weights * (shares[strata] / class_shares(strata, weights, len(shares))[strata])
    return scaled / scaled.mean()


def with_equal_classes(weights: np.ndarray, label: Label, groups: np.ndarray) -> np.ndarray:
    """Give the classes equal total weights, except tiny ones. A numeric label keeps its weights."""
    if not label.task.has_classes:
        return weights
    shares = relative_class_weights(label, groups)
    return with_shares(weights, label.values, shares / shares.sum())


def relative_class_weights(label: Label, groups: np.ndarray) -> np.ndarray:
    """Each class's relative weight: 1, or less if it has only a few rows or groups while other classes are common.

    With an equal weight, the noise in those few rows would dominate the fit.
    """
    if label.n_classes == 2:
        return np.ones(2)
    units = groups_in_cells(label.values, groups, label.n_classes)
    return np.square(units / min(_ENOUGH_OF_A_CLASS, np.sort(units)[-2] / 4)).clip(max=1)


def tiny_classes(label: Label, groups: np.ndarray) -> np.ndarray:
    """Whether each class has too few rows or groups to learn."""
    return relative_class_weights(label, groups) < 0.5


def clip_heavy_weights(weights: np.ndarray, most: float = _WEIGHT_CAP) -> tuple[np.ndarray, int]:
    """Cap estimated weights so that no row holds more than `most` / √ESS of their sum. Also counts the clipped rows.

    One row then moves a mean by less than its standard error. The cap grows with the sample, since a fixed one would
    leave part of a strong association in place however many rows there are.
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


def _density_ratio(
    label: Label, association: Association, groups: np.ndarray, weights: np.ndarray, seed: int
) -> np.ndarray:
    """p(y) p(z) / p(y, z) for a continuous label: the odds that a (y, z) pair is shuffled, not real."""
    n_rows, rng = len(label), np.random.default_rng(seed)
    bins = association.bins
    if not association.is_found or n_rows < _FEWEST_ROWS_TO_PAIR:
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
    if size < _FEW_EFFECTIVE_ROWS_A_CLASS * (label.n_classes or 2) and size < _LOW_SHARE_KEPT * size_before:
        notices.append(
            f"Too few rows go against the association: {len(label):,} rows count as {size:,.0f} once it is "
            "removed. The model and any estimate of its score will be rough. More rows in the rare cells help "
            "most."
        )
    return notices


def gap_notices(nuisance: Nuisance) -> list[str]:
    return [
        f"The nuisance {column.date or column.name} is missing in {column.gaps.mean():.0%} of the rows. A shortcut "
        f"can be seen, and removed, only in the other {np.count_nonzero(~column.gaps):,}, so the estimates rest "
        "on those. Record it for more rows if you can."
        for column in _often_missing(nuisance)
    ]


def missingness_weights(label: Label, nuisance: Nuisance) -> np.ndarray | None:
    """A factor for each row's weight that favours the rows whose nuisance is known. None if few rows lack it.

    The others keep some weight, since the missingness may be a shortcut itself.
    """
    associated = [column.gaps for column in _often_missing(nuisance) if _is_associated(label, column)]
    if not associated:
        return None
    is_gap = np.all(associated, axis=0)
    if is_gap.mean() < _OFTEN_MISSING:
        return None
    return np.where(is_gap, _WEIGHT_OF_MISSING / (1 - _WEIGHT_OF_MISSING) * (1 / is_gap.mean() - 1), 1.0)


def _often_missing(nuisance: Nuisance) -> list[NuisanceColumn]:
    """A date's cycles are left out, since they are missing wherever the date is."""
    columns = [c for c in nuisance.columns if not (c.date and c.levels)]
    return [column for column in columns if _OFTEN_MISSING < column.gaps.mean() < 1]


def _is_associated(label: Label, column: NuisanceColumn) -> bool:
    """With the label, in the rows that have the column. A date is assumed to be, since one of its cycles may be."""
    if column.date:
        return True
    known = np.flatnonzero(~column.gaps)
    strata, names = label.take(known).compact().strata()
    bins = column_bins(column.take(known), len(names))
    return independence_test(strata, bins.codes).is_significant()
