"""The table of small fits."""

from typing import Any

from ..common.results import NOT_RUN, Results, markdown, number

_TITLES = {
    "default-fit": "a default fit against `LGBMClassifier`",
    "default-prediction": "its prediction against `LGBMClassifier`'s",
    "two-cores": "a default fit on two cores against one",
    "monitor": "the first `monitor` against the fit, with 30 classes",
    "scan": "a `scan` of 50 classes against one of 5",
    "default-learner": 'the default learner against `"linear"`',
    "given-learner": "a fit against a plain one",
    "report": "`fit --report` against `fit`",
    "prediction": "prediction against a plain model's",
    "texts": "short texts against TF-IDF with logistic regression",
}


def tables(results: Results) -> dict[str, str]:
    header = ["what is timed", "case", "seconds", "reference", "ratio", "ratio by the clock"]
    rows = (_row(results, settings) for section in _TITLES for settings in results.settings(section))
    return {"times": markdown(header, rows) if results.rows else NOT_RUN}


def _row(results: Results, settings: dict[str, Any]) -> list[str]:
    def figure(name: str) -> float:
        return results.seeds(name, **settings).mean()

    name = _TITLES[settings["section"]]
    case = f"{settings['method']}, {settings['rows']:,} rows"
    if "nuisance" in settings:
        case += f", {settings['nuisance']} nuisance"
    if figure("linear_won") == 0:
        case += ", where the linear learner lost"
    ours, reference = figure("seconds"), figure("reference_seconds")
    by_the_clock = number(figure("wall_seconds") / figure("reference_wall_seconds"), ".2f")
    return [
        name,
        case,
        number(ours, ".3g"),
        number(reference, ".3g"),
        number(ours / reference, ".2f"),
        by_the_clock,
    ]
