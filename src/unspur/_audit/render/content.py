"""The table and the sentences that the terminal and the page share."""

from dataclasses import dataclass

from ..summary import (
    BOUNDED,
    COARSE,
    UNBOUNDED,
    Bound,
    Calibration,
    Carrier,
    Cell,
    Data,
    Leakage,
    Scores,
    Summary,
    deciding,
)
from .figures import Figures, counted, number, shortened

NO_FEATURES = "no features"
_EXPLANATIONS = {
    BOUNDED: "In the bounded worst case, no value of the nuisance grows past five times its share of the rows. The "
    "worst case has no such limit, so it rests on the smallest cells.",
    COARSE: "Some cells are empty or tiny, so the worst case is only a range. The coarse worst case asks less: "
    "each label at its usual nuisance values, or at all the others together.",
}


@dataclass(frozen=True)
class ScoreTable:
    columns: list[str]
    rows: list[tuple[str, list[tuple[str, str]]]]  # a name, then each column's figure and small print
    explanations: list[str]


def models_of(summary: Summary) -> list[Scores]:
    return summary["comparison"]["models"] if summary["comparison"] else [summary["model"]]


def leading_case(summary: Summary) -> str:
    """The name of the bounded worst case in this report. Where the bound changes nothing, it goes unsaid."""
    differs = any(model["bounded_worst_case"] != model["worst_case"] for model in models_of(summary))
    return BOUNDED if differs else UNBOUNDED


def is_coarse(summary: Summary) -> bool:
    return any(deciding(model)[0] == COARSE for model in models_of(summary))


def score_table(summary: Summary) -> ScoreTable:
    figures, leading = Figures(summary["metric"]["is_share"]), leading_case(summary)
    # Beside a coarse worst case, a second range would say nothing more.
    cases = list(dict.fromkeys([leading, COARSE if is_coarse(summary) else UNBOUNDED]))
    rows = []
    for model in models_of(summary):
        worst = {
            UNBOUNDED: model["worst_case"],
            BOUNDED: model["bounded_worst_case"],
            COARSE: model["coarse_worst_case"],
        }
        estimates = [model["today"], model["independent"], model["reversed"], *map(worst.get, cases)]
        rows.append((model["name"], [figures.stated(estimate) for estimate in estimates]))
    columns = ["today", "no association", "reversed", *cases]
    constant = (figures.score(summary["constant_worst_case"]), "")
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


def as_predicted_finding(summary: Summary) -> str:
    taken = summary["as_predicted"]
    if taken is None:
        return ""
    figures = Figures(summary["metric"]["is_share"])
    scores = (
        f"{figures.score(taken['today'])} today and {figures.score(taken['bounded_worst_case'])} in the "
        f"{leading_case(summary)}, and finds {taken['found']:,} of the {taken['rows']:,} rows with "
        f"{shortened(summary['data']['label'])}={shortened(taken['label'])}"
    )
    if not taken["is_ours"]:
        return (
            "These scores weigh the classes alike, by taking the one with the largest p(y | x) / p(y). Taking the "
            f"most probable class scores {scores}. To score the decisions that you deploy, audit those."
        )
    whose = f"the {taken['model']} model's " if summary["comparison"] else ""
    return (
        f"These scores weigh the classes alike, but {whose}predict gives the most probable class. That scores "
        f"{scores}. To get the decisions scored here, fit with --class-prior balanced (class_prior='balanced')."
    )


def lowest_cells(cells: list[Cell]) -> list[Cell]:
    """The cells that have rows, the most surely low first, so that one unlucky row does not lead the list."""
    scored = [(low_rank(cell), at) for at, cell in enumerate(cells) if cell["score"]]
    return [cells[at] for _, at in sorted(scored)]


def low_rank(cell: Cell) -> tuple[float, float, int]:
    score = cell["score"]
    assert score is not None and score["high"] is not None
    return score["high"], score["value"], -cell["rows"]


def empty_cells(cells: list[Cell], most: int = 3) -> str:
    empty = [cell for cell in cells if cell["score"] is None]
    if not empty:
        return ""
    names = [
        f"{shortened(cell['label'], 30)} with {shortened(cell['nuisance'], 30)}" for cell in empty[:most]
    ]
    more = [f"and {len(empty) - most:,} more"] * (len(empty) > most)
    return f"No rows, and so no score, in {counted(len(empty), 'cell')}: {'; '.join(names + more)}."


def size(data: Data) -> str:
    groups = f" in {counted(data['groups'], 'group')}" if data["groups"] else ""
    part = f", held out of {data['of_rows']:,}" if data["of_rows"] else ""
    return counted(data["rows"], "row") + groups + part


def sample_size(data: Data) -> str:
    together = " and allowing for rows that err together" * (data["design_effect"] > 1.05)
    return (
        f"With the association removed{together}, the {counted(data['rows'], 'row')} count as "
        f"{data['effective_sample_size']:,.0f}. The smallest cell has {counted(data['smallest_cell'], 'row')}"
        + (", leaving aside the empty." if data["empty_cells"] else ".")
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
    return {"values": "its values", "missingness": "being missing", "words": "its words"}[carrier["through"]]


def calibration_finding(calibration: Calibration) -> str:
    return (
        f"The {calibration['of']} is off by {number(calibration['error'])} on average with no association, "
        f"and by {number(calibration['error_today'])} today."
    )


def bound_finding(bound: Bound) -> str:
    if not bound["applies"]:
        reason = (bound["why_not"] or "").rstrip(".")
        return "It does not apply here" + (f": {reason[:1].lower()}{reason[1:]}." if reason else ".")
    return (
        f"With the association reversed, the log-likelihood beats the prior's by at least "
        f"{number(bound['least_gain'])} nats a row (κ = {number(bound['kappa'])} times an information of "
        f"{number(bound['information'])})."
    )
