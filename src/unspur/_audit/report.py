"""What `audit` and `compare` return."""

import copy
import shutil
from collections.abc import Mapping
from os import PathLike
from typing import Any

import pandas as pd

from .._io.atomic import atomic_path
from .summary import Summary


class Report:
    """How a model does when the association between the label and the nuisance shifts.

    Print it, show it in a notebook, or write it as a page. It comes from `unspur.audit`, `unspur.compare` or a
    fitted estimator's `audit_`.
    """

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
        "keep the plain model if this is the only shortcut"."""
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

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON values under a `version`. "Reading the report" lists the keys that stay."""
        return dict(copy.deepcopy(self._summary))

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

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """One self-contained page that works offline. With a path, it is also written there."""
        from .render import as_html

        page = as_html(self._summary)
        if path is not None:
            with atomic_path(path) as draft:
                draft.write_text(page, encoding="utf-8", errors="backslashreplace")
        return page

    def __repr__(self) -> str:
        from .render import as_text

        return as_text(self._summary, min(shutil.get_terminal_size((100, 0)).columns, 100))

    def _repr_html_(self) -> str:
        from .render import as_notebook

        return as_notebook(self._summary)
