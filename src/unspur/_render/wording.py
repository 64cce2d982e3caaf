"""The numbers, the table and the sentences that the terminal and the page share."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

from .._errors import counted
from .._shift.estimate import Estimate, WorstCase
from .summary import (
    BOUNDED,
    COARSE,
    UNBOUNDED,
    Across,
    Calibration,
    Carrier,
    CellSummary,
    Contrast,
    DataSummary,
    Example,
    Forecast,
    InferredGroup,
    Leakage,
    LikelihoodBound,
    MetricSummary,
    ModelScores,
    Shortcut,
    SiteCalibration,
    SiteScore,
    Summary,
    Verdict,
    deciding,
)

NO_FEATURES = "no features"
_EXPLANATIONS = {
    BOUNDED: "In the bounded worst case, no value of the nuisance grows past five times its share of the rows. The "
    "worst case has no such limit, so it depends on the smallest cells.",
    COARSE: "Some cells are empty or tiny, so the worst case is only a range. The coarse worst case uses "
    "two cells for each label: its usual nuisance values, and all the others together.",
}

SHORTCUT_TITLE = "The inferred shortcut"
_MOST_GROUPS = 20
_REFERENCES = {
    "plain model": "A plain model, stopped early,",
    "plain model of colour and contrast": "A plain model that saw only colour and contrast",
    "VAE": "A VAE's classifier",
}


def number(value: float) -> str:
    """A number with about three significant digits, at any scale."""
    size = abs(value)
    if size >= 1e6 or 1e-9 < size < 0.001:
        return f"{value:.1e}"
    decimals = 0 if size >= 100 else 1 if size >= 10 else 3 if 1e-9 < size < 0.1 else 2
    return f"{value:z,.{decimals}f}"


def shortened(name: str, most: int = 60) -> str:
    """Cut the middle, since names that are alike often differ only at the end."""
    tail = most // 3
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


@dataclass(frozen=True)
class ScoreFormat:
    """Writes the scores of one metric."""

    is_share: bool
    decimals: int = 2

    @classmethod
    def of(cls, metric: MetricSummary) -> "ScoreFormat":
        return cls(metric["is_share"], metric["decimals"])

    def score(self, value: float) -> str:
        return f"{value:z.0%}" if self.is_share else self._number(value)

    def _number(self, value: float) -> str:
        return number(value) if self.decimals == 2 else f"{value:z.{self.decimals}f}"

    def precise(self, value: float) -> str:
        """The score with one more digit, for comparing scores that differ by less than a point."""
        return f"{value:z.1%}" if self.is_share else f"{value:z.3f}" if abs(value) < 10 else number(value)

    def interval(self, estimate: Estimate) -> str:
        low, high = estimate["low"], estimate["high"]
        if low is None:
            return "unbounded" if high is None else f"at most {self.score(high)}"
        if high is None:
            return f"at least {self.score(low)}"
        if self.is_share and low >= 0:
            return f"{100 * low:z.0f}–{self.score(high)}"
        return f"{self.score(low)} to {self.score(high)}"

    def forecast(self, forecast: Forecast | None) -> str:
        return "" if forecast is None else self.interval({"value": 0, **forecast})

    def stated(self, estimate: Estimate | WorstCase | None) -> tuple[str, str]:
        """The estimate and its interval as text. A worst case without a point estimate shows only its interval."""
        if estimate is None:
            return "", ""
        if not estimate.get("is_figure", True):
            return self.interval(estimate), "range only"
        return self.score(estimate["value"]), self.interval(estimate)

    def gain(self, estimate: Estimate) -> tuple[str, str]:
        """A difference with its sign, and its interval."""
        low, high = estimate["low"], estimate["high"]
        value = self._signed(estimate["value"])
        if self.is_share:
            value += " point" if value[1:] == "1" else " points"
        if low is None:
            return value, "unbounded" if high is None else f"at most {self._signed(high)}"
        if high is None:
            return value, f"at least {self._signed(low)}"
        # Ends that round to the same point would look like a mistake.
        digits = int(self._signed(low) == self._signed(high) and low != high)
        return value, f"{self._signed(low, digits)} to {self._signed(high, digits)}"

    def _signed(self, value: float, digits: int = 0) -> str:
        text = f"{100 * value:z.{digits}f}" if self.is_share else self._number(value)
        return f"+{text}" if value > 0 and text.strip("0.") else text.replace("-", "−")


@dataclass(frozen=True)
class ScoreTable:
    columns: list[str]
    rows: list[tuple[str, list[tuple[str, str]]]]  # a name, then each column's estimate and interval
    explanations: list[str]


def models_of(summary: Summary) -> list[ModelScores]:
    return summary["comparison"]["models"] if summary["comparison"] else [summary["model"]]


def featured(summary: Summary) -> ModelScores:
    """The model that the headline is about: the audited one, or the recommended one."""
    name = summary["comparison"]["recommended"] if summary["comparison"] else summary["model"]["name"]
    return next(model for model in models_of(summary) if model["name"] == name)


def featured_leakage(summary: Summary) -> Leakage:
    comparison = summary["comparison"]
    return summary["leakage"] if comparison is None else comparison["leakage"][comparison["recommended"]]


def leading_case(summary: Summary) -> str:
    """The name of the bounded worst case in this report. It is just "worst case" if the bound changes nothing."""
    differs = any(model["bounded_worst_case"] != model["worst_case"] for model in models_of(summary))
    return BOUNDED if differs else UNBOUNDED


def is_coarse(summary: Summary) -> bool:
    return any(deciding(model)[0] == COARSE for model in models_of(summary))


def score_table(summary: Summary) -> ScoreTable:
    fmt, leading = ScoreFormat.of(summary["metric"]), leading_case(summary)
    # If there is a coarse worst case, the unbounded one is only a range, and is left out.
    cases = list(dict.fromkeys([leading, COARSE if is_coarse(summary) else UNBOUNDED]))
    rows = []
    for model in models_of(summary):
        worst = {
            UNBOUNDED: model["worst_case"],
            BOUNDED: model["bounded_worst_case"],
            COARSE: model["coarse_worst_case"],
        }
        estimates = [model["today"], model["independent"], model["reversed"], *map(worst.get, cases)]
        rows.append((model["name"], [fmt.stated(estimate) for estimate in estimates]))
    columns = ["today", "no association", "reversed", *cases]
    constant = (fmt.score(summary["constant_worst_case"]), "")
    rows.append((NO_FEATURES, [constant if column == leading else ("", "") for column in columns]))
    return ScoreTable(columns, rows, [_EXPLANATIONS[case] for case in cases if case in _EXPLANATIONS])


def trade_off(summary: Summary) -> dict[str, list[float]]:
    """Today's score and the deciding worst case, along the strengths. Empty if there is no choice to make."""
    comparison = summary["comparison"]
    if comparison is None or len(points := comparison["trade_off"]) < 2:
        return {}
    lines = {"today": [point["today"] for point in points]}
    if is_coarse(summary):
        return lines | {COARSE: [point["worst_case"] for point in points]}
    return lines | {leading_case(summary): [point["bounded_worst_case"] for point in points]}


def known_nuisance_finding(summary: Summary) -> str:
    if not (comparison := summary["comparison"]) or (known := comparison["known_nuisance"]) is None:
        return ""
    fmt, name = ScoreFormat.of(summary["metric"]), shortened(summary["data"]["nuisance"])
    worst, today = (
        "{} ({})".format(*fmt.gain(known[key])) for key in ("gain_bounded_worst_case", "gain_today")
    )
    change = f"NuRD's {leading_case(summary)} by {worst}, and today's score by {today}"
    if known["is_used"]:
        return (
            f"These models use {name} at prediction, which changes {change}. A row where it is new or missing gets "
            "the prediction of a model that does not use it."
        )
    return (
        f"If {name} will be known at prediction, --keep-nuisance (keep_nuisance=True) corrects for it directly. That "
        f"would change {change}."
    )


def as_predicted_finding(summary: Summary) -> str:
    result = summary["as_predicted"]
    if result is None:
        return ""
    fmt = ScoreFormat.of(summary["metric"])
    scores = (
        f"{fmt.score(result['today'])} today and {fmt.score(result['bounded_worst_case'])} in the "
        f"{leading_case(summary)}, and finds {result['found']:,} of the {result['rows']:,} rows with "
        f"{shortened(summary['data']['label'])}={shortened(result['label'])}"
    )
    if not result["is_ours"]:
        return (
            "These scores weight the classes equally, by taking the largest p(y | x) / p(y). Taking the "
            f"most probable class scores {scores}. To score the decisions that you deploy, audit those."
        )
    whose = f"the {result['model']} model's " if summary["comparison"] else ""
    return (
        f"These scores weight the classes equally, but {whose}predict gives the most probable class. That scores "
        f"{scores}. To get the decisions scored here, fit with --class-prior balanced (class_prior='balanced')."
    )


def lowest_cells(cells: list[CellSummary]) -> list[CellSummary]:
    """The non-empty cells, lowest first by the upper end of their intervals, so that a tiny cell does not lead."""
    scored = [(cell_rank(cell), at) for at, cell in enumerate(cells) if cell["score"]]
    return [cells[at] for _, at in sorted(scored)]


def cell_rank(cell: CellSummary) -> tuple[float, float, int]:
    score = cell["score"]
    assert score is not None and score["high"] is not None
    return score["high"], score["value"], -cell["rows"]


def empty_cells(cells: list[CellSummary], most: int = 3) -> str:
    empty = [cell for cell in cells if cell["score"] is None]
    if not empty:
        return ""
    names = [
        f"{shortened(cell['label'], 30)} with {shortened(cell['nuisance'], 30)}" for cell in empty[:most]
    ]
    more = [f"and {len(empty) - most:,} more"] * (len(empty) > most)
    return f"No rows, and so no score, in {counted(len(empty), 'cell')}: {'; '.join(names + more)}."


def size(data: DataSummary) -> str:
    groups = f" in {counted(data['groups'], 'group')}" if data["groups"] else ""
    part = f", held out of {data['of_rows']:,}" if data["of_rows"] else ""
    return counted(data["rows"], "row") + groups + part


def sample_size(data: DataSummary) -> str:
    correlated = " and allowing for correlated errors" * (data["design_effect"] > 1.05)
    return (
        f"With the association removed{correlated}, the effective sample size is "
        f"{data['effective_sample_size']:,.0f} of {counted(data['rows'], 'row')}. The smallest "
        f"{'non-empty ' * bool(data['empty_cells'])}cell has {counted(data['smallest_cell'], 'row')}."
    )


def leakage_finding(leakage: Leakage) -> str:
    p_value = "p < 0.001" if leakage["p_value"] < 0.001 else f"p = {leakage['p_value']:.2g}"
    test = f"{p_value}, from {counted(leakage['permutations'], 'permutation')}"
    if not leakage["is_found"]:
        return f"Given the label, the prediction shows no sign of the nuisance ({test})."
    return (
        f"Given the label, the prediction explains {share(leakage['dependence'])} of the nuisance ({test})."
    )


def share(value: float) -> str:
    return "under 1%" if value < 0.005 else f"{value:.0%}"


def carrier_route(carrier: Carrier) -> str:
    if words := carrier.get("words"):
        return "the words " + ", ".join(f'"{shortened(word, 24)}"' for word in words)
    return {"values": "its values", "missingness": "being missing", "words": "its words"}[carrier["through"]]


def calibration_finding(calibration: Calibration) -> str:
    return (
        f"The {calibration['of']} is off by {number(calibration['error'])} on average with no association, "
        f"and by {number(calibration['error_today'])} today."
    )


def sites_by_gap(calibration: Calibration) -> list[SiteCalibration]:
    """The levels that are significantly miscalibrated, largest gap first, and then the others by size."""

    def rank(site: SiteCalibration) -> tuple[float, int]:
        return site["is_off"] * abs(site["observed"]["value"] - site["predicted"]), site["rows"]

    return sorted(calibration["sites"], key=rank, reverse=True)


def sites_finding(summary: Summary) -> str:
    calibration, name = summary["calibration"], shortened(summary["data"]["nuisance"])
    assert calibration is not None
    whose = f"The {featured(summary)['name']} model's" if summary["comparison"] else "Its"
    sites = sites_by_gap(calibration)
    if not (n_off := sum(site["is_off"] for site in sites)):
        return f"{whose} mean is not significantly off at any value of {name}."
    return (
        f"{whose} mean is off at {n_off:,} of {counted(len(sites), 'value')} of {name}, most at "
        f"{shortened(sites[0]['nuisance'], 30)}: {number(sites[0]['predicted'])} predicted, "
        f"{number(sites[0]['observed']['value'])} observed."
    )


def rounded_down(threshold: float) -> str:
    """To three digits. Rounding down can only raise the sensitivity."""
    return f"{Context(prec=3, rounding=ROUND_FLOOR).create_decimal(repr(threshold)):f}"


def threshold_finding(summary: Summary) -> str:
    if (found := summary["threshold"]) is None:
        return ""
    goal = f"{100 * found['sensitivity']:g}% of {shortened(summary['data']['label'])}={shortened(found['positive'])}"
    if found["value"] is None or found["today"] is None or found["bounded_worst_case"] is None:
        return f"The rows are too few to show that any threshold finds {goal} in the {leading_case(summary)}."
    whose = f" the {found['model']} model's" if summary["comparison"] else ""
    cut = rounded_down(found["value"])
    cut_off = f"--threshold {cut}" if summary["calibration"] else f"a score of {cut} or more"
    return (
        f"To find {goal} in the {leading_case(summary)}, use{whose} {cut_off}. Today it finds "
        f"{found['today']['sensitivity']:.0%}, at a specificity of {found['today']['specificity']:.0%} "
        f"({found['bounded_worst_case']['specificity']:.0%} at worst). --sensitivity sets another goal."
    )


def across_method(across: Across) -> str:
    model, unit = across["models"][0], across["unit"]
    trained = "on the other sites" if unit == "site" else "on earlier periods"
    n_small = len(model["sites"]) - across["scored"]
    small = f" {counted(n_small, unit)} had too few rows for a score of their own" * bool(n_small)
    small += ", and have less weight in the mean." if model["pooled"] else "." * bool(n_small)
    return f"Each {unit} is scored by models trained {trained} alone, in {counted(across['fits'], 'fit')}.{small}"


def shown_sites(across: Across, most: int) -> list[list[SiteScore]]:
    """The latest periods or the largest sites, and then the pooled ones, each with every model's score."""
    by_site = zip(*(model["sites"] for model in across["models"]), strict=True)
    scored = [list(each) for each in by_site if each[0]["score"] is not None]
    shown = (
        scored[-most:]
        if across["unit"] == "period"
        else sorted(scored, key=lambda each: -each[0]["rows"])[:most]
    )
    pooled = [each for model in across["models"] if (each := model["pooled"])]
    return shown + [pooled] * bool(pooled)


def at_known_sites(summary: Summary, verdict: Verdict) -> str:
    headline = verdict["headline"][:1].lower() + verdict["headline"][1:]
    name = shortened(summary["data"]["nuisance"])
    return f"If instead the association with {name} shifts among rows like these: {headline}. {verdict['reason']}"


def bound_finding(bound: LikelihoodBound) -> str:
    if not bound["applies"]:
        reason = (bound["why_not"] or "").rstrip(".")
        return "It does not apply here" + (f": {reason[:1].lower()}{reason[1:]}." if reason else ".")
    return (
        f"With the association reversed, the log-likelihood beats the prior's by at least "
        f"{number(bound['least_gain'])} nats a row (κ = {number(bound['kappa'])} times an information of "
        f"{number(bound['information'])})."
    )


def largest_groups(shortcut: Shortcut, most: int = _MOST_GROUPS) -> list[tuple[int, InferredGroup]]:
    """The largest inferred groups with their indices, in their original order."""
    groups = list(enumerate(shortcut["sides"]))
    return sorted(sorted(groups, key=lambda pair: -pair[1]["rows"])[:most], key=lambda pair: pair[0])


def quoted(phrases: list[str]) -> str:
    return ", ".join(f'"{shortened(phrase, 48)}"' for phrase in phrases)


def how_inferred(shortcut: Shortcut) -> str:
    who = _REFERENCES.get(shortcut["reference"] or "", "A reference model")
    n_groups = len(shortcut["sides"])
    return f"{who} sorted the rows into {n_groups:,} inferred groups, by the class that each row looks like."


def price(summary: Summary) -> str:
    assert summary["inferred"] is not None
    gain = summary["inferred"]["price"]
    if gain is None:
        return (
            "Not measured here. To see what removing it costs on data like today's, run "
            "unspur.compare(X, y, nuisance=Inferred()), or unspur fit --nuisance-from infer."
        )
    difference, interval = ScoreFormat.of(summary["metric"]).gain(gain)
    return (
        f"On data like today's, NuRD's {summary['metric']['words']} against the plain model's is {difference} "
        f"({interval}). You pay that whether or not this is a shortcut."
        if gain["value"] < 0
        else f"None is seen: on data like today's, NuRD's {summary['metric']['words']} against the plain "
        f"model's is {difference} ({interval})."
    )


def group_size(group: InferredGroup) -> str:
    contrary = share(group["contrary_share"]) if group["contrary_share"] else "none"
    return f"{share(group['share'])} of rows; {contrary} of them have another label"


def contrast_name(contrast: Contrast) -> str:
    feature = shortened(contrast["feature"], 40)
    return feature if contrast["word"] is None else f"“{shortened(contrast['word'], 40)}” in {feature}"


def example_row(example: Example, columns: list[str]) -> str:
    values = example.get("values", [])
    if len(columns) == 1:
        return values[0]
    return ", ".join(f"{shortened(name, 30)}={value}" for name, value in zip(columns, values, strict=True))


def choice_of_examples(shortcut: Shortcut) -> str:
    if shortcut["examples_by"] is None:
        return (
            "No rows are shown. compare shows them, and so does audit with X, unless examples are left out."
        )
    if shortcut["examples_by"] == "chance":
        return (
            "Examples are drawn at random. Give the fitted source as the nuisance to see the clearest ones."
        )
    if any(group["phrases"] for group in shortcut["sides"]):
        return "A named group's examples are those that its first phrase describes best."
    return "The examples are those on which the reference model is most confident."
