"""What `audit`, `compare`, `scan`, `explain` and `monitor` return: one summary, which is shown in several ways."""

import copy
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Generic, TypeVar

import pandas as pd
from sklearn.base import BaseEstimator

from .._errors import UnspurError
from .._io.atomic import atomic_path
from .._shift.estimate import Estimate
from . import labels, monitor, page, reliance, scan, text, validation
from .labels_summary import LabelsSummary
from .layout import in_a_frame
from .monitor_summary import MonitorSummary
from .run import Run
from .scan_summary import ScanSummary
from .summary import ExplanationSummary, Summary

SummaryT = TypeVar("SummaryT", bound=Mapping[str, Any])


class Renderable(ABC, Generic[SummaryT]):
    """A summary that can be printed, shown in a notebook, or written as a page."""

    def __init__(self, summary: SummaryT) -> None:
        self._summary = summary

    @abstractmethod
    def _as_text(self, width: int) -> str: ...

    @abstractmethod
    def _as_html(self) -> str: ...

    def to_dict(self) -> dict[str, Any]:
        """The whole result as JSON values, with a `version`. The manual lists the keys that are stable."""
        return dict(copy.deepcopy(self._summary))

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """One self-contained page that works offline. With a path, it is also written there."""
        html = self._as_html()
        if path is not None:
            with atomic_path(path) as draft:
                draft.write_text(html, encoding="utf-8", errors="backslashreplace")
        return html

    def __repr__(self) -> str:
        return self._as_text(min(shutil.get_terminal_size((100, 0)).columns, 100))

    def _repr_html_(self) -> str:
        return in_a_frame(self.to_html())


class Report(Renderable[Summary]):
    """How a model does when the association between the label and the nuisance shifts.

    Print it, show it in a notebook, or write it as a page. It comes from `unspur.audit`, `unspur.compare` or a
    fitted estimator's `audit_`.
    """

    def __init__(
        self, summary: Summary, models: Mapping[str, BaseEstimator] | None = None, run: Run | None = None
    ) -> None:
        self._summary, self._models, self._run = summary, dict(models or {}), run or Run()

    def _as_text(self, width: int) -> str:
        return text.as_text(self._summary, width)

    def _as_html(self) -> str:
        return page.as_html(self._summary, self._run)

    @property
    def models(self) -> dict[str, BaseEstimator]:
        """From a comparison, the fitted "plain", "reweighted" and "NuRD" models. Each predicts, saves, audits and
        exports like any other. Empty for an audit."""
        return dict(self._models)

    @property
    def labels(self) -> "dict[str, Report]":
        """From an audit of several labels, each one's own report, the largest drop first. Otherwise empty.

        With several labels, `verdict` is the gravest of theirs, `worst_case` is the lowest, and `to_frame()` has a row
        for each: `rows`, `positives`, `today`, `bounded_worst_case`, `drop`, `low`, `high` and `verdict`.
        """
        return {}

    @property
    def recommended(self) -> str | None:
        """From a comparison, the key in `models` of the one to use. None for an audit."""
        comparison = self._summary["comparison"]
        return None if comparison is None else comparison["recommended"]

    @property
    def verdict(self) -> str:
        """From an audit "holds", "leans on the nuisance" or "no better than guessing"; from a comparison "switch"
        or "keep the plain model"; from either "too few rows to tell". For an inferred nuisance there are instead
        "holds if this is the only shortcut", "leans if this is a shortcut", "switch if this is a shortcut" and
        "keep the plain model if this is the only shortcut"; and "keep the plain model" itself, where removing it
        leaves little above chance."""
        return self._summary["verdict"]["code"]

    @property
    def metric(self) -> str:
        """The name of the metric of all the scores, such as "balanced_accuracy". Higher is always better."""
        return self._summary["metric"]["name"]

    @property
    def worst_case(self) -> float:
        """The unbounded worst-case score, over the cells that have rows.

        If a cell is empty or tiny, use `interval`, or the bounded worst case in `to_frame()`.
        """
        return self._summary["model"]["worst_case"]["value"]

    @property
    def interval(self) -> tuple[float, float]:
        """The 90% interval for the worst case."""
        return _ends(self._summary["model"]["worst_case"])

    @property
    def threshold(self) -> float | None:
        """The highest probability threshold that keeps the stated `sensitivity` in the bounded worst case.

        It allows for sampling error. It is None without probabilities of two classes, or if there are too few rows.
        """
        return None if (found := self._summary["threshold"]) is None else found["value"]

    def to_frame(self) -> pd.DataFrame:
        """A row for each model: its score today, with no association, reversed, and in both worst cases."""
        comparison = self._summary["comparison"]
        models = comparison["models"] if comparison else [self._summary["model"]]
        rows = {
            model["name"]: {
                **{when: model[when]["value"] for when in ("today", "independent", "reversed", "worst_case")},
                "worst_case_low": model["worst_case"]["low"],
                "worst_case_high": model["worst_case"]["high"],
                "bounded_worst_case": model["bounded_worst_case"]["value"],
                "bounded_worst_case_low": model["bounded_worst_case"]["low"],
                "bounded_worst_case_high": model["bounded_worst_case"]["high"],
            }
            for model in models
        }
        return pd.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("model")

    def validation_table(self) -> pd.DataFrame:
        """A row for each site, and a last one called "(pooled)". It needs probabilities of two classes.

        The columns are `rows`, `events`, `auc`, `observed_over_expected`, `calibration_slope` and `brier`, and at
        `threshold` the `sensitivity`, `specificity`, `ppv` and `npv`. Each measure has its 90% interval beside it, as
        in `auc_low` and `auc_high`, and is NaN where it is not defined.
        """
        if (found := self._summary["validation"]) is None:
            raise UnspurError(
                "A validation table needs probabilities of two classes, and this report has none. Give the model's "
                "probabilities. For more classes, audit one class against the rest."
            )
        return validation.as_frame(found)


class LabelsReport(Report):
    """The report on several labels. What it inherits is read from the label with the lowest worst case."""

    def __init__(self, ranking: LabelsSummary, run: Run) -> None:
        self._ranking = ranking
        self._reports = {each["name"]: each["report"] for each in ranking["labels"] if each["report"]}
        lowest = min(self._reports.values(), key=lambda each: each["model"]["worst_case"]["value"])
        super().__init__(lowest, run=run)

    def _as_text(self, width: int) -> str:
        return labels.as_text(self._ranking, width)

    def _as_html(self) -> str:
        return labels.as_html(self._ranking, self._run)

    def to_dict(self) -> dict[str, Any]:
        return dict(copy.deepcopy(self._ranking))

    @property
    def labels(self) -> dict[str, Report]:
        return {name: Report(summary, run=self._run) for name, summary in self._reports.items()}

    @property
    def verdict(self) -> str:
        return self._ranking["verdict"]["code"]

    @property
    def interval(self) -> tuple[float, float]:
        """The labels' intervals hold at once, so their lowest ends bound the lowest worst case."""
        ends = [_ends(each["worst_case"]) for each in self._ranking["labels"] if each["worst_case"]]
        return min(low for low, _ in ends), min(high for _, high in ends)

    @property
    def threshold(self) -> None:
        """Each label has its own."""

    def to_frame(self) -> pd.DataFrame:
        scores = dict.fromkeys(["today", "bounded_worst_case", "drop", "low", "high"], float)
        frame = pd.DataFrame(
            self._ranking["labels"], columns=["name", "rows", "positives", *scores, "verdict"]
        )
        return frame.astype(scores).set_index("name").rename_axis("label")

    def validation_table(self) -> pd.DataFrame:
        return pd.concat(
            {name: each.validation_table() for name, each in self.labels.items()}, names=["label"]
        )


def _ends(estimate: Estimate) -> tuple[float, float]:
    low, high = estimate["low"], estimate["high"]
    return (-float("inf") if low is None else low), (float("inf") if high is None else high)


def with_command(report: Report, command: str, files: tuple[tuple[str, str], ...]) -> Report:
    """The same report, whose page also records a command and the files that it read."""
    recorded = copy.copy(report)
    recorded._run = replace(report._run, command=command, files=files)
    return recorded


class Scan(Renderable[ScanSummary]):
    """Candidates for the nuisance, the worst first. It comes from `unspur.scan`."""

    def _as_text(self, width: int) -> str:
        return scan.as_text(self._summary, width)

    def _as_html(self) -> str:
        return scan.as_html(self._summary)

    def to_frame(self) -> pd.DataFrame:
        """A row for each candidate: `drop`, `low`, `high`, `verdict`, `like`, `kind`, `varies_by` and `variation`."""
        frame = pd.DataFrame(self._summary["candidates"]).set_index("name").rename_axis("candidate")
        columns = ["drop", "low", "high", "verdict", "like", "kind", "varies_by", "variation"]
        return frame[columns].astype(dict.fromkeys(["drop", "low", "high", "variation"], float))


class Explanation(Renderable[ExplanationSummary]):
    """The features or words that a model uses, beside the plain model's. It comes from `unspur.explain`."""

    def _as_text(self, width: int) -> str:
        return reliance.as_text(self._summary, width)

    def _as_html(self) -> str:
        return reliance.as_html(self._summary)

    def to_frame(self) -> pd.DataFrame:
        """A row for each feature or word, the most important first.

        The columns are its `importance`, its importance to the `plain` model, their difference as `change`, and as
        `dependence` the share of the nuisance that it explains, given the label.
        """
        columns = ["name", "importance", "plain", "dependence"]
        frame = pd.DataFrame(self._summary["features"], columns=columns).set_index("name").astype(float)
        frame.insert(2, "change", frame["importance"] - frame["plain"])
        return frame.rename_axis("feature")


class Monitoring(Renderable[MonitorSummary]):
    """What new rows show of a shift. It comes from `unspur.monitor`."""

    def __init__(self, summary: MonitorSummary, bounds: tuple[float, float]) -> None:
        self._summary, self._bounds = summary, bounds

    def _as_text(self, width: int) -> str:
        return monitor.as_text(self._summary, width)

    def _as_html(self) -> str:
        return monitor.as_html(self._summary)

    @property
    def verdict(self) -> str:
        """Of all the rows: "no shift found", "the association has shifted", "unfamiliar rows", or "the labels show a
        drop"."""
        return str(self._summary["verdict"])

    @property
    def estimate(self) -> float | None:
        """The model's score on these rows. None if they are unfamiliar and have no labels."""
        return None if (found := self._summary["estimate"]) is None else float(found["value"])

    @property
    def interval(self) -> tuple[float, float]:
        """The 90% interval for `estimate`. Without an estimate, it is the metric's whole range."""
        estimate = self._summary["estimate"]
        if estimate is None or estimate["low"] is None or estimate["high"] is None:
            return self._bounds
        return estimate["low"], estimate["high"]

    def to_frame(self) -> pd.DataFrame:
        """A row for each batch of `by`, or one for all: `rows`, `verdict`, `estimate`, `low`, `high`, and as `moved`
        the share of rows whose nuisance has changed."""
        batches: list[Any] = self._summary["batches"] or [{**self._summary, "name": "all"}]
        estimates = pd.DataFrame(
            [each["estimate"] or {} for each in batches], columns=["value", "low", "high"]
        )
        frame = pd.DataFrame(batches, columns=["name", "rows", "verdict"]).join(estimates.astype(float))
        frame["moved"] = pd.array([each["moved"] for each in batches], dtype=float)
        return frame.rename(columns={"value": "estimate", "name": "batch"}).set_index("batch")
