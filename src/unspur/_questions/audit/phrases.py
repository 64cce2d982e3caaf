"""The sentences that the verdicts of an audit, a comparison and held-out sites have in common."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..._render.summary import COARSE, Code, DataSummary, ModelScores, Verdict, deciding
from ..._shift.cells import FEWEST_ROWS_A_CELL
from ..._shift.estimate import Estimate, WorstCase
from ..._shift.metric import Metric
from ..._shift.verdict import AUDIT_MARGIN, negligible
from .weak_cells import WeakCell

_IF_INFERRED: dict[Code, tuple[Code, str]] = {
    "leans on the nuisance": (
        "leans if this is a shortcut",
        "The model leans on this, which may be a shortcut",
    ),
    "holds": ("holds if this is the only shortcut", "The model holds if this is the only shortcut"),
    "switch": ("switch if this is a shortcut", "{} if this is a shortcut"),
    "keep the plain model": (
        "keep the plain model if this is the only shortcut",
        "Keep the plain model if this is the only shortcut",
    ),
}


def unconditional(code: Code, headline: str, reason: str) -> Verdict:
    return {"code": code, "is_conditional": False, "headline": headline, "reason": reason}


def conditional(verdict: Verdict) -> Verdict:
    """An audit on an inferred nuisance is circular: real signal that is learned first gives the same scores."""
    code, headline = _IF_INFERRED.get(verdict["code"], (verdict["code"], "{}"))
    return {
        "code": code,
        "is_conditional": True,
        "headline": headline.format(verdict["headline"]),
        "reason": f"{verdict['reason']} This verdict is conditional: the nuisance was inferred, and real signal "
        "could give the same scores. Judge what was taken for the shortcut.",
    }


@dataclass(frozen=True)
class Phrases:
    """Puts the estimates of one report into words."""

    metric: Metric
    data: DataSummary
    constant: float  # the score of the best prediction without features
    unit: float  # the metric's, of which a point is a hundredth

    @property
    def units(self) -> str:
        return "groups" if self.data["groups"] else "rows"

    def score(self, value: float | None) -> str:
        if self.metric.is_share:
            return f"{value:.0%}"
        is_near_one = self.unit == 1 or self.metric.task == "classification"
        return f"{value:.{self.metric.decimals}f}" if is_near_one else f"{value:.3g}"

    def change(self, value: float, points: str = "") -> str:
        size = f"{100 * abs(value):.0f}" if self.metric.is_share else self.score(abs(value))
        if float(size) == 0:
            return "no different"
        noun = points.removesuffix("s" * (size == "1")) if self.metric.is_share else ""
        return f"{size}{noun} {'higher' if value > 0 else 'lower'}"

    def cell(self, cell: WeakCell) -> str:
        return (
            f"where {self.data['label']}={cell.label} and {cell.nuisance}={cell.level}: "
            f"{'' if self.metric.is_mean else 'an AUC of '}{self.score(cell.score)} "
            f"in {cell.rows:,} rows, against {self.score(cell.elsewhere)} elsewhere"
        )

    def worst_case(self, model: ModelScores) -> str:
        kind, worst = deciding(model)
        if kind == COARSE:
            return f"{self.score(worst['value'])} under a coarse shift; finer ones can be worse"
        if worst["is_figure"]:
            return f"{self.score(worst['value'])} in the {kind}"
        if worst["low"] is None:
            return f"at most {self.score(worst['high'])} in the {kind}"
        return f"between {self.score(worst['low'])} and {self.score(worst['high'])} in the {kind}"

    def against_a_constant(self, worst: WorstCase) -> str:
        """A warning, unless the worst case is clearly above that of predicting without features."""
        lead, least = worst["value"] - self.constant, negligible(AUDIT_MARGIN * self.unit)
        is_surely_above = worst["low"] is not None and worst["low"] > self.constant
        if not worst["is_figure"] or (lead > least and is_surely_above):
            return ""
        relation = "is worse than" if lead < -least else "may be no better than"
        return f" Its worst case {relation} predicting without features ({self.score(self.constant)})."

    def too_few(
        self, findings: str, model: ModelScores, estimate: Estimate, margin_needed: float, then: str = ""
    ) -> Verdict:
        """`margin_needed` is the margin of error at which the estimate would decide, or 0 if none would."""
        label, nuisance = self.data["label"], self.data["nuisance"]
        # The cell with the fewest rows for its weight in the worst case.
        thinnest = min(model["cells"], key=lambda cell: cell["rows"] / (cell["bounded_share"] + 0.1))
        cell = f"{label}={thinnest['label']} and {nuisance}={thinnest['nuisance']}"
        sizes = Counter[str]()
        for each in model["cells"]:
            sizes[each["label"]] += each["rows"]
        rarest, rows = sizes.most_common()[-1]
        if rows < FEWEST_ROWS_A_CELL and self.data["task"] == "classification":
            cause = f"{label}={rarest} has only {rows} of the rows. Add more, or merge or drop that class."
        elif estimate.get("is_figure", True) and estimate["low"] is not None and margin_needed > 0:
            times = max(2, np.ceil(((estimate["value"] - estimate["low"]) / margin_needed) ** 2))
            cause = (
                f"About {times:.0f} times as many {self.units} should settle it; those with {cell} help most."
            )
        elif self.data["empty_cells"]:
            cause = "Some pairs of label and nuisance have no row at all. Add some, or merge levels."
        else:
            cause = (
                f"An estimate needs {FEWEST_ROWS_A_CELL} {self.units} in each cell, and {cell} has too few."
            )
        return unconditional("too few rows to tell", "Too few rows to tell", f"{findings} {cause}{then}")
