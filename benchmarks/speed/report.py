"""The table of small fits, in which every row is a target."""

from typing import Any

from ..common.results import (
    NOT_RUN,
    Results,
    at_most,
    markdown,
    number,
)

# For each section: what is timed against what, and the highest ratio that meets the target.
TARGETS = {
    "default-learner": ('the default learner against `"linear"`', 3),
    "given-learner": ("a fit against a plain one", 8),
    "report": ("`fit --report` against `fit`", 2.5),
    "prediction": ("prediction against a plain model's", 3),
    "texts": ("short texts against TF-IDF with logistic regression", 10),
}


def tables(results: Results) -> dict[str, str]:
    header = ["what is timed", "case", "seconds", "reference", "by the clock", "target", "ratio", "result"]
    rows = (_row(results, settings) for settings in results.settings(*TARGETS))
    return {"times": markdown(header, rows) if results.rows else NOT_RUN}


def _row(results: Results, settings: dict[str, Any]) -> list[str]:
    def figure(name: str) -> float:
        return results.seeds(name, **settings).mean()

    name, bound = TARGETS[settings["section"]]
    case = f"{settings['method']}, {settings['rows']:,} rows"
    if "nuisance" in settings:
        case += f", {settings['nuisance']} nuisance"
    if figure("linear_won") == 0:
        case += ", where the linear learner lost"
    ours, reference = figure("seconds"), figure("reference_seconds")
    by_the_clock = number(figure("wall_seconds") / figure("reference_wall_seconds"), ".2f")
    judged = at_most(name, ours / reference, bound).row()[1:]
    return [name, case, number(ours, ".3g"), number(reference, ".3g"), by_the_clock, *judged]
