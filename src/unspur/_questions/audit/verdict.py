"""The verdict and its price in plain words."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from ..._nurd.removed_signal import Removal
from ..._render.summary import COARSE, Across, Code, Comparison, DataSummary, ModelScores, Verdict, deciding
from ..._shift.cell_scores import CellStats
from ..._shift.cells import FEWEST_ROWS_A_CELL
from ..._shift.estimate import Estimate, WorstCase
from ..._shift.metric import Metric
from ..._shift.worst_case import WeakCell, doubtful_cell, surely_bad_cell
from ..across.sites import FEWEST_SITES_TO_FORECAST
from ..compare.recommendation import Choice, overtaking
from .scores import ScoredModel

# In the metric's unit: points of accuracy, R², nats, or the label's variance.
_WORTH_A_WORD, _LARGE = 0.02, 0.10
_LARGE_CLASS = 0.04  # of the score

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


def _plain(code: Code, headline: str, reason: str) -> Verdict:
    return {"code": code, "is_conditional": False, "headline": headline, "reason": reason}


def conditional(verdict: Verdict) -> Verdict:
    """An audit on an inferred nuisance is circular: real signal that is learned first gives the same figures."""
    code, headline = _IF_INFERRED.get(verdict["code"], (verdict["code"], "{}"))
    return {
        "code": code,
        "is_conditional": True,
        "headline": headline.format(verdict["headline"]),
        "reason": f"{verdict['reason']} This verdict is conditional: the nuisance was inferred, and real signal "
        "would give the same figures. Judge what was taken for the shortcut.",
    }


def keep_the_signal(removal: Removal) -> Verdict:
    """The worst case favours any model that ignores the sides, even one that is left with nothing."""
    return {
        "code": "keep the plain model",
        "is_conditional": True,  # This key says that the nuisance was inferred.
        "headline": "Keep the plain model",
        "reason": f"{removal.finding} If you know it to be a shortcut, these features hold little else.",
    }


def _over_the_price(comparison: Comparison) -> str:
    names = comparison["over_price"]
    return f" The limit on today's price rules out the {' and the '.join(names)} model." if names else ""


@dataclass(frozen=True)
class Judge:
    metric: Metric
    data: DataSummary
    constant_worst_case: float
    unit: float

    def falls(self, model: ModelScores) -> bool:
        """Whether the bounded worst case is surely below today's score."""
        high = deciding(model)[1]["high"]
        return high is not None and high < self._below_today(model, _WORTH_A_WORD)

    def _below_today(self, model: ModelScores, margin: float) -> float:
        """Far below the score without features, errors are large and so is any difference worth a word."""
        today = model["today"]["value"]
        return today - margin * max(self.unit, self.constant_worst_case - today)

    def of_one(self, scored: ScoredModel, model: ModelScores, leaks: bool) -> Verdict:
        (kind, worst), name = deciding(model), self.data["nuisance"]
        today, far_below = self._score(model["today"]["value"]), self._below_today(model, _LARGE)
        figures = f"Its {self.metric.words} is {today} on data like today's, and {self._worst(model)}."
        if len(self.data["nuisance_bins"]) == 1:
            return self._nothing_to_shift()
        falls = self.falls(model) or (leaks and worst["is_figure"] and worst["value"] < far_below)
        bad = self._first_cell(scored, surely_bad_cell)
        if falls or bad:
            where = f" It fails {self._cell(bad)}." if bad else ""
            is_named = falls and self.data["binning"] != "statistic"
            on = name if is_named or bad is None else bad.nuisance
            return _plain(
                "leans on the nuisance", f"The model leans on {on}", figures + where + self._floor(worst)
            )
        if guessing := self._guessing(scored, model):
            return guessing
        doubtful = self._first_cell(scored, doubtful_cell)
        is_unsure = not worst["is_figure"] or worst["low"] is None or worst["low"] < far_below
        if doubtful and (not is_unsure or doubtful.score < doubtful.elsewhere - 2 * _LARGE * self.unit):
            units = "groups" if self.data["groups"] else "rows"
            doubt = f"It may fail {self._cell(doubtful)}. More {units} in that cell would settle it."
            return _plain("too few rows to tell", "Too few rows to tell", f"{figures} {doubt}")
        if is_unsure:
            room = max(worst["value"] - far_below, self._below_today(model, _WORTH_A_WORD) - worst["value"])
            return self._too_few(figures, model, worst, room)
        aside = f" Its predictions do follow {name} a little, at small cost." if leaks else ""
        shifts = f"under coarse shifts of {name}" if kind == COARSE else f"when {name} shifts"
        return _plain("holds", f"The model holds {shifts}", figures + aside + self._floor(worst))

    @property
    def _guess(self) -> float:
        """The share of a class that a guess gets right."""
        return 1 / len(self.data["labels"])

    def _first_cell(
        self, scored: ScoredModel, find: Callable[[CellStats, float, float, int], WeakCell | None]
    ) -> WeakCell | None:
        """On the binning that the report shows, or else on any other. The statistic's bins name no column."""
        all_stats = list(map(scored.in_cells, [scored.stats.crosstab, *scored.whole.binnings.values()]))
        all_stats.sort(key=lambda stats: stats.crosstab.bins.kind == "statistic")
        found = (find(stats, _LARGE * self.unit, self._guess, scored.whole.n_tried) for stats in all_stats)
        return next(filter(None, found), None)

    def weak_cell_notes(self, scored: ScoredModel) -> list[str]:
        cell = self._first_cell(scored, surely_bad_cell)
        return [] if cell is None else [f"The {scored.name} model is still weak {self._cell(cell)}."]

    def _cell(self, cell: WeakCell) -> str:
        return (
            f"where {self.data['label']}={cell.label} and {cell.nuisance}={cell.level}: "
            f"{'' if self.metric.is_mean else 'an AUC of '}{self._score(cell.score)} "
            f"in {cell.rows:,} rows, against {self._score(cell.elsewhere)} elsewhere"
        )

    def _guessing(self, scored: ScoredModel, model: ModelScores) -> Verdict | None:
        """A model without skill has nothing to lose in a shift, which is no reason to trust it."""
        today, constant = model["today"], self.constant_worst_case
        low, high = -np.inf if today["low"] is None else today["low"], today["high"]
        assert high is not None
        # Twice the interval's margin, so that a lucky run of guesses is not taken for skill.
        has_skill = (
            2 * low - today["value"] > constant and today["value"] > constant + _WORTH_A_WORD * self.unit / 2
        )
        if not has_skill and high < constant + _LARGE * self.unit:
            return _plain(
                "no better than guessing",
                "The model is no better than guessing",
                f"Its {self.metric.words} is {self._score(today['value'])} on data like today's, and predicting "
                f"without features gives {self._score(constant)}. There is nothing for a shift to take away: "
                "improve the model first.",
            )
        strata, names = scored.whole.strata
        rows, right = np.bincount(strata), np.bincount(strata, scored.rows)
        is_missed = (scored.stats.cell_means.shares >= _LARGE_CLASS) & (
            binom.cdf(right, rows, rows / rows.sum() / 2) < 0.05
        )
        if not self.metric.is_share or not is_missed.any():
            return None
        missed = int(is_missed.argmax())
        return _plain(
            "no better than guessing",
            f"The model is no better than guessing where {self.data['label']}={names[missed]}",
            f"It gets {right[missed]:,.0f} of those {rows[missed]:,} rows right, whatever {self.data['nuisance']} "
            "is. Mend that before you ask how it holds.",
        )

    def _nothing_to_shift(self) -> Verdict:
        reason = f"{self.data['nuisance']} is constant here, or says nothing of the label. Name one column that varies."
        return _plain("too few rows to tell", "No shift can be scored", reason)

    def of_comparison(self, comparison: Comparison, choice: Choice) -> Verdict:
        models = {model["name"]: model for model in comparison["models"]}
        plain, other, gain = models["plain"], models[choice.challenger], choice.gain
        assert gain["low"] is not None and gain["high"] is not None
        where = "under a coarse shift" if choice.is_coarse else f"in the {deciding(plain)[0]}"
        owner = "NuRD's" if choice.challenger == "NuRD" else "The reweighted model's"
        today = self._change(other["today"]["value"] - plain["today"]["value"], " points")
        price = f"{owner} {self.metric.words} is {today} than the plain model's on data like today's, and"
        price = price.replace("no different than", "no different from")
        exact = f"{price} {self._change(gain['value'])} {where}."
        between = f"between {self._change(gain['low'])} and {self._change(gain['high'])}"
        limits, own = _over_the_price(comparison), deciding(models[choice.recommended])[1]
        if choice.beats_constant:
            limits += self._floor(own)
        else:
            limits += (
                f" No model{' within the price' * bool(limits)} clearly beats predicting without features "
                f"({self._score(self.constant_worst_case)}) {where}, so the choice is by today's score alone. The "
                f"{choice.recommended} model has {self._worst(models[choice.recommended])}."
            )
        if not choice.is_decided:
            meanwhile = f" Until then, the {choice.recommended} model is the better bet.{limits}"
            if choice.is_coarse and choice.is_unproven:
                doubt = f"But the plain model follows {self.data['nuisance']}, and stronger shifts cannot be scored."
                return self._too_few(f"{exact} {doubt}", other, other["bounded_worst_case"], 0, meanwhile)
            if not deciding(plain)[1]["is_figure"]:
                unknown = f"{price} its gain {where} cannot be measured."
                return self._too_few(unknown, plain, deciding(plain)[1], 0, meanwhile)
            room = max(abs(gain["value"]), 2 * _WORTH_A_WORD * self.unit)
            return self._too_few(f"{price} {between} {where}.", plain, gain, room, meanwhile)
        if choice.recommended != "plain":
            doubt = "" if choice.is_sure else f" That gain is not sure: it lies {between}."
            milder = [plain] if choice.recommended == "reweighted" else [plain, models["reweighted"]]
            shifts = "".join(f" It {overtaking(other, each)}." for each in milder)
            return _plain(
                "switch", f"Switch to the {choice.recommended} model", exact + doubt + shifts + limits
            )
        why = ""
        if choice.beats_constant and choice.challenger not in comparison["over_price"]:
            why = " With today's score counted at half, that is under a point or within noise."
        return _plain("keep the plain model", "Keep the plain model", exact + why + limits)

    def of_across(self, across: Across, comparison: Comparison) -> Verdict:
        models, noun = {model["name"]: model for model in across["models"]}, across["unit"]
        best, where = models[across["recommended"]], "a new site" if noun == "site" else "a later time"
        means = ", ".join(f"{name} {self._score(model['mean'])}" for name, model in models.items())
        reason = f"The mean {self.metric.words} in the held-out {noun}s of {across['of']} is: {means}."
        if any(
            own["mean"] > best["mean"] for name, own in models.items() if name not in comparison["over_price"]
        ):
            reason += f" No lead over the {best['name']} model is both a point and beyond noise."
        reason += _over_the_price(comparison)
        if forecast := best["forecast"]:
            reason += f" In the next {noun}, expect {self._score(forecast['low'])} to {self._score(forecast['high'])}."
        else:
            reason += f" A forecast needs {FEWEST_SITES_TO_FORECAST} {noun}s that each have a score."
        if best["name"] == "plain":
            return _plain("keep the plain model", f"For {where}, keep the plain model", reason)
        return _plain("switch", f"For {where}, switch to the {best['name']} model", reason)

    def _too_few(
        self, figures: str, model: ModelScores, estimate: Estimate, room: float, then: str = ""
    ) -> Verdict:
        """`room` is how far the interval may reach from its value, for a verdict."""
        units = "groups" if self.data["groups"] else "rows"
        fewest = min(model["cells"], key=lambda cell: cell["rows"] / (cell["bounded_share"] + 0.1))
        cell = f"{self.data['label']}={fewest['label']} and {self.data['nuisance']}={fewest['nuisance']}"
        sizes = Counter[str]()
        for each in model["cells"]:
            sizes[each["label"]] += each["rows"]
        rarest, rows = sizes.most_common()[-1]
        if rows < FEWEST_ROWS_A_CELL and self.data["task"] == "classification":
            cause = f"{self.data['label']}={rarest} has only {rows} of the rows. Add more, or merge or drop that class."
        elif estimate.get("is_figure", True) and estimate["low"] is not None and room > 0:
            times = max(2, np.ceil(((estimate["value"] - estimate["low"]) / room) ** 2))
            cause = f"About {times:.0f} times as many {units} should settle it; those with {cell} help most."
        elif self.data["empty_cells"]:
            cause = "Some pairs of label and nuisance have no row at all. Add some, or merge levels."
        else:
            cause = f"A figure needs {FEWEST_ROWS_A_CELL} {units} in each cell, and {cell} has too few."
        return _plain("too few rows to tell", "Too few rows to tell", f"{figures} {cause}{then}")

    def _worst(self, model: ModelScores) -> str:
        kind, worst = deciding(model)
        if kind == COARSE:
            return f"{self._score(worst['value'])} under a coarse shift; finer ones can be worse"
        if worst["is_figure"]:
            return f"{self._score(worst['value'])} in the {kind}"
        if worst["low"] is None:
            return f"at most {self._score(worst['high'])} in the {kind}"
        return f"between {self._score(worst['low'])} and {self._score(worst['high'])} in the {kind}"

    def _floor(self, worst: WorstCase) -> str:
        above = (worst["value"] - self.constant_worst_case) / self.unit
        is_surely_above = worst["low"] is not None and worst["low"] > self.constant_worst_case
        if not worst["is_figure"] or (above > _WORTH_A_WORD and is_surely_above):
            return ""
        side = "is worse than" if above < -_WORTH_A_WORD else "may be no better than"
        return (
            f" Its worst case {side} predicting without features ({self._score(self.constant_worst_case)})."
        )

    def _score(self, value: float | None) -> str:
        if self.metric.is_share:
            return f"{value:.0%}"
        is_near_one = self.unit == 1 or self.metric.task == "classification"
        return f"{value:.{self.metric.decimals}f}" if is_near_one else f"{value:.3g}"

    def _change(self, value: float, points: str = "") -> str:
        size = f"{100 * abs(value):.0f}" if self.metric.is_share else self._score(abs(value))
        if float(size) == 0:
            return "no different"
        noun = points.removesuffix("s" * (size == "1")) if self.metric.is_share else ""
        return f"{size}{noun} {'higher' if value > 0 else 'lower'}"
