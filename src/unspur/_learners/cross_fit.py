"""The one cross-fitting routine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from .._progress import track
from .._records import record
from .base import Candidates, Learner, Model, WeightedRows
from .folds import Fold
from .linear import LinearModel
from .sampling import subsample, thin, thin_to, thinning_level
from .threads import all_at_once, usable_threads

T = TypeVar("T")
# Given some held-out rows and a learner's scores of them, says whether the learner can be abandoned.
Loses = Callable[[np.ndarray, np.ndarray], bool]

_PROBE_ROWS = 300
_MOST_VALIDATION_ROWS = 25_000  # on which a fold's penalty or number of trees is chosen


class LostTrialError(Exception):
    """The first folds showed that the learner is not worth training on the remaining ones."""


@record("constant")
class ConstantModel:
    values: np.ndarray

    def scores(self, features: Any) -> np.ndarray:
        return np.tile(self.values, (np.shape(features)[0], 1))

    @classmethod
    def of(cls, rows: WeightedRows) -> "ConstantModel":
        return cls(rows.task.constant(rows.target, rows.weights))


@record("mean")
class MeanModel:
    models: tuple[Model, ...]

    def scores(self, features: Any) -> np.ndarray:
        return np.mean([model.scores(features) for model in self.models], axis=0)


@dataclass(frozen=True)
class CrossFit:
    model: Model  # the mean of the folds' models
    scores: np.ndarray  # out of fold; NaN for a row that no fold held out
    # The scores of a few rows by each fold's model that trained on them. They show how far the models disagree.
    probes: np.ndarray


def cross_fit(
    learner: Learner,
    rows: WeightedRows,
    folds: Sequence[Fold],
    *,
    seed: int,
    cells: np.ndarray | None = None,
    sampling: str = "none",
    most_rows: int | None = None,
    n_jobs: int | None = None,
    at_once: bool = False,
    doing: str | None = "Fitting",
    loses: Loses | None = None,
) -> CrossFit:
    """Fit on each fold's training rows, and score its held-out ones.

    A fold's penalty or number of trees is chosen by the other folds' held-out losses, so that no row is scored under
    a setting that it helped to choose.

    `cells` are rescaled to keep their total weight in every fold. Otherwise a row of a rare cell would always be
    scored by the one model for which that cell had too little weight.

    `sampling` gives each fold its own draw of the rows: "thin" drops rows of small weight, "trim" drops fewer of them,
    and "subsample" drops rows until the weights are equal. `most_rows` caps the size of that draw.

    Without `n_jobs`, the folds are fitted in turn, or with `at_once` in a thread each.

    `loses` is asked after each fold of the first half. If it says yes, `LostTrialError` is raised.
    """
    seeds = np.random.default_rng(seed).integers(2**31 - 1, size=len(folds)).tolist()
    jobs = [
        partial(_fit_fold, learner, rows, fold, fold_seed, cells, sampling, most_rows)
        for fold, fold_seed in zip(folds, seeds, strict=True)
    ]

    at_once = at_once and n_jobs is None

    def run(some: Sequence[Callable[[], T]], n_jobs: int | None = 1) -> Iterable[T]:
        if at_once:
            return all_at_once(some, rows.features.size)
        if n_jobs == 1:
            return (job() for job in some)
        return Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")(
            delayed(job)() for job in some
        )

    def runs() -> Iterator[Candidates]:
        seen: list[tuple[np.ndarray, np.ndarray]] = []
        n_trials = 0 if loses is None else len(folds) // 2
        # Cores that the trials leave idle start on the other folds.
        n_first = max(n_trials, usable_threads()) if at_once and n_trials else n_trials
        for fitted, (_, held_out) in zip(run(jobs[:n_first]), folds, strict=False):
            if loses and len(seen) < n_trials:
                seen.append((held_out, fitted.best().scores(rows.take(held_out).features)))
                if loses(*map(np.concatenate, zip(*seen, strict=True))):
                    raise LostTrialError
            yield fitted
        yield from run(jobs[n_first:], n_jobs)

    models = _choose_by_other_folds(list(runs() if doing is None else track(runs(), doing, len(folds))))
    probe = folds[0][1][:: len(folds[0][1]) // _PROBE_ROWS + 1]

    def held_out_and_probe(model: Model, fold: Fold) -> list[np.ndarray]:
        """One call scores both, since each call has a fixed cost."""
        return np.split(model.scores(rows.take(np.append(fold[1], probe)).features), [len(fold[1])])

    both = run([partial(held_out_and_probe, *pair) for pair in zip(models, folds, strict=True)])
    parts, probes = zip(*both, strict=True)
    total, times = np.zeros((len(rows.target), parts[0].shape[1])), np.zeros((len(rows.target), 1))
    for part, (_, held_out) in zip(parts, folds, strict=True):
        total[held_out] += part
        times[held_out] += 1
    scores = np.divide(total, np.where(times > 0, times, np.nan), out=total)
    return CrossFit(_mean_of(models), scores, np.stack(probes[1:] or probes))


def _fit_fold(
    learner: Learner,
    rows: WeightedRows,
    fold: Fold,
    seed: int,
    cells: np.ndarray | None,
    sampling: str,
    most_rows: int | None,
) -> Candidates:
    index, weights = fold[0], rows.weights[fold[0]]
    if cells is not None:
        in_all, in_fold = np.bincount(cells, rows.weights), np.bincount(cells[index], weights)
        weights = weights * in_all[cells[index]] / in_fold[cells[index]]
    if sampling == "subsample":
        index = index[subsample(weights, rows.target[index], np.random.default_rng(seed))]
        weights = np.ones(len(index))
    elif sampling in ("thin", "trim"):
        level = thinning_level(weights, rows.task.n_classes, is_single_model=sampling == "trim")
        kept, weights = thin(weights, rows.target[index], np.random.default_rng(seed), level)
        index = index[kept]
    rng = np.random.default_rng([seed, 1])
    train = _capped(rows, index, weights, most_rows or len(index), rng)
    if (train.target == train.target[0]).all():
        return Candidates.only(ConstantModel.of(train))
    return learner.fit(train, _capped(rows, fold[1], rows.weights[fold[1]], _MOST_VALIDATION_ROWS, rng), seed)


def _capped(
    rows: WeightedRows, index: np.ndarray, weights: np.ndarray, most: int, rng: np.random.Generator
) -> WeightedRows:
    if len(index) <= most:
        return rows.take(index, weights)
    # Draw as if the classes had equal weight, so that a rare one keeps its rows, and then restore the weights.
    target = rows.target[index]
    totals = rows.task.class_totals(target, weights)
    kept, weights = thin_to(most, weights / totals, target, rng)
    return rows.take(index[kept], weights * totals[kept])


def _choose_by_other_folds(runs: list[Candidates]) -> list[Model]:
    """From each fold's run, the candidate at which the sum of the other folds' losses is lowest."""
    longest = max(len(run.losses) for run in runs)
    curves = np.array([np.pad(run.losses, (0, longest - len(run.losses)), mode="edge") for run in runs])
    others = curves.sum(axis=0) - curves if len(runs) > 1 else curves
    return [
        run.model_at(min(int(np.argmin(curve)), len(run.losses) - 1))
        for run, curve in zip(runs, others, strict=True)
    ]


def _mean_of(models: list[Model]) -> Model:
    linear = [model for model in models if isinstance(model, LinearModel)]
    return LinearModel.mean_of(linear) if len(linear) == len(models) else MeanModel(tuple(models))
