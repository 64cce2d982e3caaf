"""The tables of the recipes, and of several labels."""

from ..common.results import Results, markdown, mean_and_error, number
from .jobs import METHODS, RECIPES


def tables(results: Results) -> dict[str, str]:
    def recipes(section: str, *more: tuple[str, str]) -> str:
        rows = []
        for recipe, method in [*((each, method) for each in RECIPES[section] for method in METHODS), *more]:
            seeds = {
                figure: results.seeds(figure, section=section, recipe=recipe, method=method)
                for figure in ("train_like", "worst_case", "collapsed")
            }
            scores = map(mean_and_error, (seeds["train_like"], seeds["worst_case"]))
            rows.append([recipe, method, *scores, number(seeds["collapsed"].sum(), ".0f")])
        return markdown(["training", "method", "train-like", "worst case", "runs that collapsed"], rows)

    def of_findings(figure: str, method: str):
        return results.seeds(figure, section="findings", method=method)

    findings = [
        [
            method,
            *(mean_and_error(of_findings(figure, method)) for figure in ("today", "worst_case")),
            number(of_findings("seconds", method).mean() / of_findings("seconds", "plain").mean(), ".2f"),
        ]
        for method in METHODS
    ]
    return {
        "digits": recipes("digits", ("estimator", "NuRD")),
        "forum": recipes("forum"),
        "findings": markdown(["method", "AUC today", "worst-case AUC", "time, in plain trainings"], findings),
    }
