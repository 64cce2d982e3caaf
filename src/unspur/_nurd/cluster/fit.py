"""The steps of a fit on a cluster."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._audit.provenance import Provenance
from ..._audit.report import Report
from ..._errors import UnspurError
from ..._nuisance.sources import Source
from ..._seeds import draw_seed
from ..distil import Distilled, Plan, distil
from ..inputs import Inputs, read_inputs
from ..rivals import LabelFit, fit_label
from .hold_out import HoldOut, hold_out
from .scorer import ClusterScorer
from .table import joined, partitions_of
from .workers import check_workers, current_client


@dataclass(frozen=True)
class ClusterFit:
    """The model's ties to the cluster. The model itself keeps none, so that it pickles like any other."""

    model: Any
    client: Any
    partitions: list[Any]
    held: HoldOut
    inputs: Inputs

    def scorer(self, seed: int, sampling: str | None = None) -> ClusterScorer:
        return ClusterScorer(
            self.model.estimator, self.client, self.partitions, self.held, self.inputs, seed, sampling
        )

    def distil(self, plan: Plan) -> Distilled:
        distilled = distil(self.scorer(plan.seed), plan)
        if not self.held.census.has_negatives:
            return distilled
        return replace(distilled, predictor=replace(distilled.predictor, floor=-np.inf))

    def fit_label(self, inputs: Inputs, weights: np.ndarray, sampling: str, doing: str) -> LabelFit:
        return fit_label(self.scorer(self.model._training.seed, sampling), inputs.label, weights, doing)

    def compare(self, full: bool) -> Report:
        """The rivals train on the cluster too, and are scored on the same sample."""
        from ..comparison import compare_on

        return compare_on(
            self.model, self.inputs, full=full, learn=self.fit_label, counts=self.held.inflation
        )


def fit_on_cluster(
    model: Any,
    X: Any,
    y: Any,
    nuisance: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    client: Any = None,
) -> ClusterFit:
    """`client` is one whose workers have been checked. By default the current one is checked and used."""
    model._checked_strength()
    model._check_settings()
    _refuse_what_needs_one_machine(model)
    arguments = {"y": y, "nuisance": nuisance, "groups": groups, "sample_weight": sample_weight}
    frame, layout = joined(model, X, arguments)
    if client is None:
        client = current_client()
        check_workers(client)

    partitions = partitions_of(frame)
    held = hold_out(client, partitions, layout, draw_seed(model.random_state))
    inputs = read_inputs(model, *_arguments(held), layout.weights(held.sample) * held.inflation)
    fit = ClusterFit(model, client, partitions, held, inputs)
    model._encoder = None
    model._fit_on(inputs, [held.fold], fit.distil, fit.fit_label)

    # These speak of the whole table.
    weights = model._training.weights
    size = weights.sum() ** 2 / (weights**2 / held.inflation).sum() * held.n_rows / len(held.sample)
    sketch = Provenance.of(held.census.sketch.index.to_numpy(), inputs.nuisance).sketch
    provenance = replace(model._fit.provenance, sketch=sketch)
    held_out = replace(model._fit.held_out, of_rows=held.n_rows)
    model._fit = replace(
        model._fit, effective_sample_size=float(size), provenance=provenance, held_out=held_out
    )
    return fit


def _arguments(held: HoldOut) -> tuple[pd.DataFrame, pd.Series, Any, Any]:
    """X, y, the nuisance and the groups of the sample, as `fit` would get them."""
    layout, sample = held.split.layout, held.sample
    (name,) = layout.given["y"].values()
    label = layout.label(sample).rename(name)
    return sample[layout.own], label, layout.values(sample, "nuisance"), layout.values(sample, "groups")


def _refuse_what_needs_one_machine(model: Any) -> None:
    has_trees = model.estimator is None or (isinstance(model.estimator, str) and model.estimator == "trees")
    reasons = {
        f"estimator is {model.estimator!r}, but only the default and 'trees' train on a cluster": not has_trees,
        "An encoder is given, but it runs on one machine, so its output must be columns of X": model.encoder
        is not None,
        "The nuisance is a source, but on a cluster it must be a column": isinstance(model.nuisance, Source),
        "cv is given, but on a cluster one sample is held out": model.cv is not None,
    }
    for reason, applies in reasons.items():
        if applies:
            raise UnspurError(
                f"{reason}. Leave it out, or call compute() on the data to train on this machine."
            )
