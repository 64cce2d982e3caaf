"""The tables of mean risks, of scores, and of the intervals' coverage."""

from ..common.results import Results, markdown, mean_and_error
from .jobs import FOLLOW_UPS, METHODS

_TITLES = {
    "stroke": "stroke, 150 days",
    "rotterdam-5": "Rotterdam, 5 years",
    "rotterdam-10": "Rotterdam, 10 years",
    "flchain": "flchain, 12 years",
}


def tables(results: Results) -> dict[str, str]:
    def by_method(figure: str, cohort: str) -> list[str]:
        return [mean_and_error(results.seeds(figure, section=cohort, method=method)) for method in METHODS]

    def table(figure: str, titles: dict[str, str]) -> str:
        return markdown(
            ["cohort", *METHODS], [[title, *by_method(figure, name)] for name, title in titles.items()]
        )

    risks = [
        [title, by_method("kaplan_meier", name)[-1], *by_method("risk", name)]
        for name, title in _TITLES.items()
    ]
    coverage = [
        [
            name,
            *(
                mean_and_error(results.seeds(figure, section="coverage", follow_up=name))
                for figure in ("bias", "covered", "leans")
            ),
        ]
        for name in FOLLOW_UPS
    ]
    return {
        "risk": markdown(["cohort", "Kaplan–Meier", *METHODS], risks),
        "auc": table("auc", _TITLES | {"gbsg": "GBSG, 5 years"}),
        "brier": table("brier", _TITLES),
        "bounded": table("bounded", _TITLES),
        "coverage": markdown(["follow-up", "bias of the AUC", "coverage", "said to lean"], coverage),
    }
