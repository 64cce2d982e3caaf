"""The backend for a Dask data frame: the trees train on the cluster, and all else on a sample that is held out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.task import Regression, Task
from .._errors import UnspurError
from .._learners.base import Model, WeightedRows
from .._learners.cross_fit import ConstantModel, CrossFit, Loses
from .._learners.folds import Fold
from .._learners.linear import LinearLearner
from .._learners.sampling import subsampling_level, thinning_level
from .._nuisance.sources import Source
from .._nurd.backend import Plan
from .._nurd.cross_fitter import CrossFitter, Step, tree_learner
from .._nurd.local import LocalBackend
from .._nurd.rows import Arguments, Population, Rows, Settings, read_rows
from .._progress import track
from .._seeds import draw_seed
from .._types import Splits
from .boosting import boost, quiet_lightgbm
from .hold_out import HoldOut, hold_out
from .shares import Extrapolator, LabelAndNuisance, RowSampler, distribute
from .table import joined, partitions_of
from .workers import Job, check_workers, current_client

_MOST_VALIDATION_ROWS = 50_000  # Every worker scores these after each round.
_FEWEST_ROWS_A_WORKER = 300
_NO_THINNING = 1e-9  # a level, relative to the mean weight, at which every row is kept


@dataclass(frozen=True)
class ClusterBackend(LocalBackend):
    """Holds a fit's client and partitions. The result refers to neither, so the model pickles like any other."""

    client: Any
    partitions: list[Any]
    held: HoldOut

    def folds(
        self, rows: Rows, cv: Splits | None, cells: np.ndarray, weights: np.ndarray, seed: int
    ) -> list[Fold]:
        return [self.held.fold]

    def cross_fitter(self, plan: Plan, sampling: str | None = None) -> CrossFitter:
        views, is_long = plan.encoded.views, plan.is_long
        return ClusterCrossFitter(
            self.estimator,
            views,
            plan.folds,
            None,
            plan.seed,
            None,
            sampling,
            is_long=is_long,
            backend=self,
            sample=plan.rows,
        )


def read_on_cluster(given: Arguments, settings: Settings, local: LocalBackend) -> tuple[Rows, ClusterBackend]:
    """The sample that is held out, and the backend that trains on the rest through the current client."""
    _refuse_what_needs_one_machine(settings, local)
    frame, layout = joined(given, settings)
    client = current_client()
    check_workers(client)
    partitions = partitions_of(frame)
    held = hold_out(client, partitions, layout, draw_seed(settings.random_state))

    sample, (label_name,) = held.sample, layout.given["y"].values()
    of_sample = Arguments(
        X=sample[layout.own],
        y=layout.label(sample).rename(label_name),
        nuisance=layout.values(sample, "nuisance"),
        groups=layout.values(sample, "groups"),
        sample_weight=layout.weights(sample) * held.inflation,
    )
    census = held.census
    population = Population(held.n_rows, held.inflation, census.sketch.index.to_numpy(), census.has_negatives)
    rows = replace(read_rows(of_sample, settings, local.reader), population=population)
    return rows, ClusterBackend(local.estimator, None, None, client, partitions, held)


def _refuse_what_needs_one_machine(settings: Settings, local: LocalBackend) -> None:
    has_trees = local.estimator is None or (isinstance(local.estimator, str) and local.estimator == "trees")
    has_encoder, has_source = local.encoder is not None, isinstance(settings.nuisance, Source)
    reasons = {
        f"estimator is {local.estimator!r}, but only the default and 'trees' train on a cluster": not has_trees,
        "An encoder is given, but it runs on one machine, so its output must be columns of X": has_encoder,
        "The nuisance is a source, but on a cluster it must be a column": has_source,
        "base_score is given, but a repair runs on one machine": bool(local.base_score),
        "cv is given, but on a cluster one sample is held out": settings.cv is not None,
    }
    for reason, applies in reasons.items():
        if applies:
            raise UnspurError(
                f"{reason}. Leave it out, or call compute() on the data to train on this machine."
            )


@dataclass(eq=False, kw_only=True)
class ClusterCrossFitter(CrossFitter):
    """Blends the learners as on one machine, but trains each on the cluster.

    Targets and weights are given for the held-out sample. The workers extend them to the training rows.
    """

    backend: ClusterBackend
    sample: Rows

    @property
    def _held(self) -> HoldOut:
        return self.backend.held

    @cached_property
    def _known(self) -> LabelAndNuisance:
        label = self.sample.label
        return LabelAndNuisance(self._held.sample[self._held.split.layout.nuisance], label.values, label.task)

    def _cross_fit(self, view: str, rows: WeightedRows, step: Step, loses: Loses | None = None) -> CrossFit:
        rows = replace(rows, features=self.views[view])
        model: Model = ConstantModel.of(rows)
        if np.ptp(rows.target) > 0:
            train = self._linear if view == "linear" else self._trees
            with quiet_lightgbm():
                for _ in track([view], step.doing, 1):
                    model = train(rows, step.doing[0].lower() + step.doing[1:], step.is_label)
        scores = model.scores(rows.features)
        return CrossFit(model, scores, scores[None, :1])

    def _linear(self, rows: WeightedRows, doing: str, is_label: bool) -> Model:
        """One worker fits the linear model, on at most as many rows as the held-out sample may have."""
        sampler, _ = self._sampler(rows, "linear", is_label)
        workers = self._workers(0)
        job = Job(self.backend.client, doing, workers)

        def work() -> Model:
            (share,) = distribute(job, self.backend.partitions, sampler, workers)
            held_out = self.backend.client.scatter(_validation_rows(rows), hash=False)
            return job.submit(_fit_linear, share, held_out, self.seed, workers=workers).result()

        return job.run(work)

    def _trees(self, rows: WeightedRows, doing: str, is_label: bool) -> Model:
        learner = tree_learner(self.views, rows.task, not is_label, self.is_long)
        sampler, n_kept = self._sampler(rows, "trees", is_label)
        # The trees are sized for the rows that they will see, not for the sample.
        assert self.sample.population is not None
        training_share = self._held.n_training / self._held.n_rows
        size = min(n_kept, training_share * self.sample.population.effective_size(rows.weights))
        settings, workers = learner.settings(rows, self.seed, size), self._workers(n_kept)
        job = Job(self.backend.client, doing, workers)

        def work() -> Model:
            shares = dict(
                zip(workers, distribute(job, self.backend.partitions, sampler, workers), strict=True)
            )
            return boost(job, shares, learner, settings, _validation_rows(rows))

        return job.run(work)

    def _sampler(self, rows: WeightedRows, view: str, is_label: bool) -> tuple[RowSampler, float]:
        """How the workers prepare their training rows, and about how many of those rows are kept."""
        # In the sample, a row's weight also counts the rows of the table that it stands for.
        inflation = self._held.inflation
        weights = rows.weights / inflation
        level = self._level(weights, rows.task, view)
        kept = np.average(np.minimum(weights / level, 1), weights=inflation)
        given = self._held.split.layout.weights(self._held.sample)
        sampler = RowSampler(
            split=self._held.split,
            label=self.sample.label.take(np.arange(0)),
            encoder=self.views.encoder,
            view=view,
            log_ratio=self._extrapolated(np.log(weights / given), Regression()),
            target=None if is_label else self._extrapolated(rows.target, rows.task),
            task=rows.task,
            level=level,
            is_even=self.sampling == "subsample",
            unit=float(np.average(weights, weights=inflation) / kept),
            seed=self.seed,
        )
        return sampler, kept * self._held.n_training

    def _level(self, weights: np.ndarray, task: Task, view: str) -> float:
        """The level at which the workers thin their rows, as `cross_fit` would on one machine."""
        inflation, sampling = self._held.inflation, self.sampling or ("thin" if view == "trees" else "none")
        mean = np.average(weights, weights=inflation)
        level = mean * _NO_THINNING
        if sampling == "subsample":
            level = subsampling_level(weights, inflation)
        elif sampling == "thin":
            level = thinning_level(weights, task.n_classes, self.is_long, inflation)
        excess = self._held.n_training / self._held.split.most_rows
        return float(max(level, mean * excess) if view == "linear" and excess > 1 else level)

    def _extrapolated(self, values: np.ndarray, task: Task) -> Extrapolator:
        return Extrapolator.fit(self._known, values, task, not self.sample.nuisance.numbers, self.seed)

    def _workers(self, n_rows: float) -> list[str]:
        """As many workers as these rows can keep busy, and at least one."""
        workers = sorted(self.backend.client.nthreads())
        if not workers:
            raise UnspurError("All the cluster's workers have left, so nothing can train. Fit again.")
        return workers[: max(1, int(n_rows // _FEWEST_ROWS_A_WORKER))]


def _validation_rows(rows: WeightedRows) -> WeightedRows:
    """The first rows of the held-out sample, which is in random order."""
    return rows.take(np.arange(min(len(rows.target), _MOST_VALIDATION_ROWS)))


def _fit_linear(train: WeightedRows, held_out: WeightedRows, seed: int) -> Model:
    if np.ptp(train.target) == 0:  # The plain fit's draw can miss a very rare class.
        return ConstantModel.of(train)
    return LinearLearner().fit(train, held_out, seed).best()
