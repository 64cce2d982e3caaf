"""What `audit`, `compare`, `scan`, `explain` and `monitor` return: one summary, which is shown in several ways."""

import copy
import shutil
from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from types import ModuleType
from typing import Any, ClassVar

import pandas as pd

from .._io.atomic import atomic_path
from .summary import Summary


class Shown:
    """Print it, show it in a notebook, or write it as a page."""

    _kind: ClassVar[str]  # the module of `render` that has its `as_text` and `as_html`

    def __init__(self, summary: Any) -> None:
        self._summary = summary

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON values under a `version`. The manual lists the keys that stay."""
        return dict(copy.deepcopy(self._summary))

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """One self-contained page that works offline. With a path, it is also written there."""
        page: str = self._renderer().as_html(self._summary)
        if path is not None:
            with atomic_path(path) as draft:
                draft.write_text(page, encoding="utf-8", errors="backslashreplace")
        return page

    def _renderer(self) -> ModuleType:
        return import_module(self._kind or ".", __package__)

    def __repr__(self) -> str:
        return str(
            self._renderer().as_text(self._summary, min(shutil.get_terminal_size((100, 0)).columns, 100))
        )

    def _repr_html_(self) -> str:
        from .layout import in_a_frame

        return in_a_frame(self.to_html())


class Report(Shown):
    """How a model does when the association between the label and the nuisance shifts.

    Print it, show it in a notebook, or write it as a page. It comes from `unspur.audit`, `unspur.compare` or a
    fitted estimator's `audit_`.
    """

    _kind = ""
    _summary: Summary

    def __init__(self, summary: Summary, models: Mapping[str, Any] | None = None) -> None:
        self._summary, self._models = summary, dict(models or {})

    @property
    def models(self) -> dict[str, Any]:
        """From a comparison, the fitted "plain", "reweighted" and "NuRD" models. Each predicts, saves, audits and
        exports like any other. Empty for an audit."""
        return dict(self._models)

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
        """The name of the score that the figures are in, such as "balanced_accuracy". Higher is always better."""
        return self._summary["metric"]["name"]

    @property
    def worst_case(self) -> float:
        """Unbounded, over the cells that have rows. With an empty or a tiny cell, go by `interval`, or by the
        bounded worst case in `to_frame()`."""
        return self._summary["model"]["worst_case"]["value"]

    @property
    def interval(self) -> tuple[float, float]:
        """The 90% interval for the worst case."""
        low, high = (self._summary["model"]["worst_case"][end] for end in ("low", "high"))
        return (-float("inf") if low is None else low), (float("inf") if high is None else high)

    @property
    def threshold(self) -> float | None:
        """The highest probability of the positive class at which calling a row positive surely keeps the stated
        `sensitivity` in the bounded worst case. None without such probabilities, or if the rows are too few."""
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


class Scan(Shown):
    """Candidates for the nuisance, the worst first. It comes from `unspur.scan`."""

    _kind = ".scan"

    def to_frame(self) -> pd.DataFrame:
        """A row for each candidate: `drop`, `low`, `high`, `verdict`, `like` and `kind`."""
        frame = pd.DataFrame(self._summary["candidates"]).set_index("name").rename_axis("candidate")
        return frame[["drop", "low", "high"]].astype(float).assign(**frame[["verdict", "like", "kind"]])


class Explanation(Shown):
    """The features or words that a model uses, beside the plain model's. It comes from `unspur.explain`."""

    _kind = ".reliance"

    def to_frame(self) -> pd.DataFrame:
        """A row for each, the most used first: `importance`, the same for the `plain` model, their difference as
        `change`, and as `dependence` the share of the nuisance that it explains, given the label."""
        columns = ["name", "importance", "plain", "dependence"]
        frame = pd.DataFrame(self._summary["features"], columns=columns).set_index("name").astype(float)
        frame.insert(2, "change", frame["importance"] - frame["plain"])
        return frame.rename_axis("feature")


class Monitoring(Shown):
    """What new rows show of a shift. It comes from `unspur.monitor`."""

    _kind = ".monitor"

    def __init__(self, summary: Any, bounds: tuple[float, float]) -> None:
        self._summary, self._bounds = summary, bounds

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
        """The 90% interval of that. Without an estimate, the metric's whole range."""
        return self._bounds if (found := self._summary["estimate"]) is None else (found["low"], found["high"])

    def to_frame(self) -> pd.DataFrame:
        """A row for each batch of `by`, or one for all: `rows`, `verdict`, `estimate`, `low`, `high`, and as `moved`
        the share of rows whose nuisance has changed."""
        batches = self._summary["batches"] or [self._summary | {"name": "all"}]
        estimates = pd.DataFrame(
            [each["estimate"] or {} for each in batches], columns=["value", "low", "high"]
        )
        frame = pd.DataFrame(batches, columns=["name", "rows", "verdict"]).join(estimates.astype(float))
        frame["moved"] = pd.array([each["moved"] for each in batches], dtype=float)
        return frame.rename(columns={"value": "estimate", "name": "batch"}).set_index("batch")
