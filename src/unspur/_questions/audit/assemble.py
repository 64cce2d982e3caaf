"""From held-out predictions to the summary, with the notes that its reader should keep in mind."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from ... import __version__
from ..._data.task import class_shares
from ..._errors import listing
from ..._nuisance.binnings import Binnings
from ..._nuisance.overlap import empty_cells
from ..._render.summary import (
    VERSION,
    Across,
    AsPredicted,
    Carrier,
    Comparison,
    DataSummary,
    Leakage,
    Summary,
    Threshold,
    Verdict,
    metric_summary,
)
from ..._shift.cells import FEWEST_ROWS_A_CELL, Cells
from ..._shift.estimate import CONFIDENCE
from ..._shift.metric import Metric, Prediction, are_probabilities, implied_prior
from .calibration import calibration, threshold
from .evidence import Evidence, add_examples
from .inferred import describe_shortcut
from .leakage import find_carriers, measure_leakage
from .phrases import Phrases, conditional
from .scores import AuditedModel, proposition_2
from .validation import RowsAtSites, validation
from .verdict import audit_verdict, drop_verdict

# The most probable classes get scores of their own if they differ in this share of rows, or by this much in score.
_MOST_UNMENTIONED_CHANGES, _MOST_UNMENTIONED_LOSS = 0.05, 0.02


@dataclass(eq=False)
class Audit:
    """The audit of one or more models on the same held-out rows."""

    binnings: Binnings
    predictions: Sequence[Prediction]  # The first is the one that is expected to lean most.
    metric: Metric
    evidence: Evidence = field(default_factory=Evidence)
    describes_features: bool = True  # If not, the features serve only to show what an inferred nuisance is.
    notes: Sequence[str] = ()
    of_rows: int | None = None  # the rows of the fit, if these are only a part
    seed: int = 0
    sensitivity: float | None = None

    def __post_init__(self) -> None:
        self.models = {each.name: AuditedModel(self.binnings, each, self.metric) for each in self.predictions}
        self._first = next(iter(self.models.values()))
        self.cells = (
            self._first.cells
        )  # The report shows every model on the binning that hurts the first most.
        self.scores = {name: model.under_shifts(self.cells) for name, model in self.models.items()}
        self._rng = np.random.default_rng(self.seed)
        self.leakage = cache(self._leakage)

    def summarise(self) -> Summary:
        """The summary of an audit of one model."""
        name = self._first.name
        verdict = audit_verdict(self._first, self.scores[name], self.leakage(name)["is_found"], self.phrases)
        return self.summary(verdict, name, name)

    def summary(
        self,
        verdict: Verdict,
        audited: str,
        shown: str,
        notes: Sequence[str] = (),
        comparison: Comparison | None = None,
        across: Across | None = None,
        held_out: RowsAtSites | None = None,
    ) -> Summary:
        """The keys `model` and `leakage` are of the `audited` model, and the other parts of the `shown` one.

        The validation table is of the `held_out` sites, if there are any.
        """
        cells, whole, evidence, prediction = (
            self.cells,
            self.binnings.whole,
            self.evidence,
            self.models[shown].prediction,
        )
        if evidence.images is not None and self.describes_features and evidence.shows_rows:
            add_examples(
                self.scores[shown]["cells"], cells, evidence.images, np.random.default_rng(self.seed)
            )
        inferred = None
        if (groups := self.binnings.inferred_groups) is not None:
            inferred = describe_shortcut(
                whole, groups, evidence, comparison and comparison["gain_today"], self._rng
            )
        if self.binnings.inferred_name is not None and not verdict["is_conditional"]:
            verdict = conditional(verdict)
        if cells is not whole:
            hurts = f"Of {whole.nuisance_name}, a shift in {cells.nuisance_name} hurts most"
            notes = [f"{hurts}, so the curve and the cells are for that.", *notes]
        notes = [
            *cells.label.notes,
            *self.notes,
            *notes,
            *_cell_notes(self._first),
            *_prediction_notes(cells, prediction, self.metric),
        ]
        leaks = self.leakage(shown)["is_found"] or drop_verdict(self.scores[shown], self.phrases) == "found"
        cut = self.threshold(shown)
        return {
            "version": VERSION,
            "unspur": __version__,
            "confidence": CONFIDENCE,
            "verdict": verdict,
            "metric": metric_summary(self.metric),
            "data": self.phrases.data,
            "model": self.scores[audited],
            "as_predicted": self.as_predicted[shown],
            "constant_worst_case": self.phrases.constant,
            "calibration": calibration(cells, prediction),
            "threshold": cut,
            "validation": validation(
                held_out or RowsAtSites.of(cells, prediction), cut["value"] if cut else None
            ),
            "leakage": self.leakage(audited),
            "bound": proposition_2(cells, prediction, leaks),
            "comparison": comparison,
            "across": across,
            "reliance": None,
            "corrected": None,
            "inferred": inferred,
            "repeats": None,
            "notes": list(dict.fromkeys(notes)),
            "not_covered": _not_covered(cells, cells.nuisance_name == self.binnings.inferred_name, across),
        }

    @cached_property
    def phrases(self) -> Phrases:
        label, weights, metric = self.cells.label, self.cells.weights, self.metric
        data = _data(self._first, self.of_rows)
        return Phrases(metric, data, metric.baseline(label, weights), metric.unit(label, weights))

    @cached_property
    def as_predicted(self) -> dict[str, AsPredicted | None]:
        return {name: _as_predicted(model) for name, model in self.models.items()}

    def threshold(self, name: str) -> Threshold | None:
        return threshold(self.cells, self.models[name].prediction, self.sensitivity)

    def _leakage(self, name: str) -> Leakage:
        values, rng = self.models[name].prediction.values, np.random.default_rng(self.seed)
        return measure_leakage(self.cells, self.binnings.n_tried, values, self._carriers, rng)

    @cached_property
    def _carriers(self) -> list[Carrier] | None:
        features = self.evidence.features if self.describes_features else None
        return None if features is None else find_carriers(self.cells, features, self._rng)


def _data(model: AuditedModel, of_rows: int | None) -> DataSummary:
    cells, dependence = model.cells, model.bounded.dependence
    return {
        "rows": len(cells.label),
        "of_rows": of_rows,
        "groups": cells.n_groups,
        "task": cells.label.task.name,
        "label": cells.label.name,
        "labels": cells.stratum_names,
        "nuisance": cells.nuisance_name,
        "nuisance_bins": list(cells.bins.names),
        "binning": cells.bins.kind,
        "effective_sample_size": dependence.effective_size(cells.independent_weights),
        "design_effect": dependence.design_effect(cells.independent_weights),
        "empty_cells": int(np.count_nonzero(cells.counts == 0)),
        "smallest_cell": int(cells.counts[cells.counts > 0].min()),
    }


def _cell_notes(model: AuditedModel) -> list[str]:
    cells, notes = model.cells, []
    is_bounded = model.bounded_worst_case["is_figure"] and not cells.bound_is_inactive
    worst_case = "The unbounded worst case" if is_bounded else "The worst case"
    if empty := empty_cells(cells.label.compact(), cells.nuisance_name, cells.bins):
        notes.append(
            f"No row has {listing(empty, 3)}. Nothing is known of such rows, so the intervals widen by the share "
            f"that they could take. {worst_case} is only a range."
        )
    is_small = (cells.units > 0) & (cells.units < FEWEST_ROWS_A_CELL)
    if is_small.any() and not (is_bounded and empty):
        units = "rows" if cells.groups is None or cells.n_groups is None else "groups"
        notes.append(
            f"{worst_case} is given as a range, since {is_small.sum():,} of the {is_small.size:,} cells have under "
            f"{FEWEST_ROWS_A_CELL} {units}."
        )
    if len(cells.bins.names) == 1:
        notes.append(
            f"{cells.nuisance_name} sorts all these rows into one bin, so no shift of it can be scored."
        )
    if model.bounded.dependence.is_serial:
        notes.append(
            "Rows that are close in time have correlated errors, and the intervals allow for that."
            if cells.times is not None
            else "Neighbouring rows have correlated errors, as rows in time order or from one place do, and the "
            "intervals allow for that. If their order means nothing, shuffle them."
        )
    return notes


def _as_predicted(audited: AuditedModel) -> AsPredicted | None:
    """The scores of the most probable classes, where balanced accuracy takes noticeably different ones."""
    model, whole = audited.prediction, audited.binnings.whole
    if model.values.ndim == 1 or not audited.metric.divides_by_prior:
        return None
    metric, codes = audited.metric, model.values.argmax(axis=1)
    today = metric.value(whole.label, codes, whole.weights)
    changes = np.mean(metric.row_scores(whole.label, codes, whole.weights) != audited.scoring.today)
    if changes <= _MOST_UNMENTIONED_CHANGES and abs(audited.today.today - today) <= _MOST_UNMENTIONED_LOSS:
        return None
    taken = AuditedModel(audited.binnings, Prediction(model.name, codes), metric)
    found, rows = np.bincount(whole.strata, taken.scoring.today), np.bincount(whole.strata)
    weakest = int(np.argmin(found / rows))
    return {
        "model": model.name,
        "is_ours": model.is_ours,
        "today": today,
        "bounded_worst_case": taken.bounded_worst_case["value"],
        "label": whole.stratum_names[weakest],
        "found": int(found[weakest]),
        "rows": int(rows[weakest]),
    }


def _prediction_notes(cells: Cells, model: Prediction, metric: Metric) -> list[str]:
    notes, label = [], cells.label
    if not label.task.has_classes or (model.values.ndim == 2 and not are_probabilities(model.values)):
        return []
    if model.values.ndim == 2 and model.prior is None and metric.divides_by_prior:
        prior = implied_prior(label, model.values, cells.weights)
        if not np.allclose(prior, class_shares(label.values, cells.weights, len(prior))):
            shares = listing(
                f"{name} {share:.0%}" for name, share in zip(label.class_names, prior, strict=True)
            )
            notes.append(
                f"The probabilities assume other shares of the classes than these rows have: about {shares}. "
                "Balanced accuracy allows for that."
            )
    codes = model.values if model.values.ndim == 1 else model.values.argmax(axis=1)
    if (codes < 0).any():
        notes.append(
            f"{np.count_nonzero(codes < 0):,} predictions are no class of the label, and count as wrong."
        )
    elif np.ptp(codes) == 0:
        notes.append(
            f"The model predicts only one class, {label.class_names[codes[0]]}, as the most probable."
        )
    return notes


def _not_covered(cells: Cells, is_inferred: bool, across: Across | None) -> list[str]:
    name = cells.nuisance_name
    if is_inferred:
        return [
            "Whether what was inferred is a shortcut. Only knowledge of the subject, or shifted rows, can tell.",
            "A shortcut that is harder to learn than the real signal, or a second one behind the first.",
            "A new site, or a change in what the features look like for the same label and inferred group.",
        ]
    limits = [
        f"A new site, or any other value of {name} that these rows lack. across= (--across) measures that."
        if across is None
        else f"A {across['unit']} that is unlike all those that were held out.",
        f"A nuisance that was not named. The model may lean on something other than {name}.",
        f"A change in what the features look like for the same {cells.label.name} and {name}.",
    ]
    if cells.bins.kind in ("ranges", "statistic"):
        limits.append(
            f"Shifts within a bin. {name} was cut into {len(cells.bins.names)} ranges; finer shifts can be worse."
        )
    return limits
