"""The tables of scans, intervals and forecasts."""

import numpy as np

from ..common.results import (
    NOT_RUN,
    Results,
    markdown,
    mean_and_error,
    number,
)
from .jobs import FILES, FORECAST_SEEDS, NEXT, PAIR_FEATURES
from .simulations import METRICS, SCAN_CASES, SITE_CASES, WORLDS

FIGURES = ("today", "reversed", "bounded_worst_case", "worst_case")
MODELS = ("plain", "reweighted", "NuRD")
_MOST_LISTED = 5


def tables(results: Results) -> dict[str, str]:
    def planted(figure: str, case: str) -> float:
        has_shortcut = figure != "any_alarm"
        return 100 * results.seeds(figure, section="planted", case=case, has_shortcut=has_shortcut).mean()

    def at_sites(figure: str, case: str) -> str:
        found = results.seeds(figure, section="sites", case=case, reverses=figure == "found")
        return number(100 * found.mean(), ".0f")

    def on_pairs(model: str) -> list[str]:
        return [
            mean_and_error(results.seeds(f"{model} {part}", section="pairs"))
            for part in ("today", "adversarial")
        ]

    def covered(figure: str, metric: str) -> float:
        return 100 * np.mean([results.seeds(figure, world=world, method=metric).mean() for world in WORLDS])

    def forecasts(sites: str) -> float:
        return 100 * np.divide(*(results.seeds(each, sites=sites).sum() for each in ("covered", "sites")))

    def seconds(work: str) -> float:
        return results.seeds(work, section="time").mean()

    later = {name: results.seeds(name, section="later") for name in (*MODELS, "logistic", "recommended")}
    works = {
        "plain": "LightGBM, cross-fitted",
        "same_learner": "`scan` around it",
        "default": "`scan`, default learner",
        "given": "`scan` of given predictions",
    }
    return {
        "planted": markdown(
            ["case", "ranked first", "found", "any alarm, with none planted"],
            (
                [case, *(number(planted(f, case), ".0f") for f in ("first", "found", "any_alarm"))]
                for case in SCAN_CASES
            ),
        ),
        "sites": markdown(
            ["case", "rows", "sites", "a reversal at one site is found", "any alarm, with none planted"],
            (
                [case, f"{n_rows:,}", str(n_sites), at_sites("found", case), at_sites("any_alarm", case)]
                for case, (n_rows, n_sites, _) in SITE_CASES.items()
            ),
        ),
        "pairs-scan": markdown(
            ["the difference in length is first, % of runs", "its drop", "the next candidate's"],
            [
                [
                    number(100 * results.seeds(f, section="pairs").mean(), ".0f")
                    for f in ("first", "drop", "next_drop")
                ]
            ],
        ),
        "pairs": markdown(
            ["features", "model", "ordinary, held out", "adversarial"],
            [
                ["the difference in length", "plain", *on_pairs("length")],
                *([each, name, *on_pairs(f"{each} {name}")] for each in PAIR_FEATURES for name in MODELS),
            ],
        ),
        "time": markdown(list(works.values()), [[number(seconds(work), ".1f", " s") for work in works]]),
        "files": markdown(
            [
                "file",
                "candidates",
                "AUC",
                "leaned on",
                "differ",
                "the first that do both, with their drops",
                "suggested",
            ],
            (_file_row(results, file) for file in FILES),
        ),
        "coverage": markdown(
            ["metric", *(figure.replace("_", " ") for figure in FIGURES)],
            (
                [f"`{metric}`", *(number(covered(figure, metric), ".0f") for figure in FIGURES)]
                for metric in METRICS
            ),
        ),
        "threshold": markdown(
            ["data", "a threshold is given", "the sensitivity is kept"],
            (
                [
                    world,
                    *(
                        number(100 * results.seeds(f, world=world, method="roc_auc").mean(), ".0f")
                        for f in ("has_threshold", "keeps")
                    ),
                ]
                for world in WORLDS
            ),
        ),
        "forecast": markdown(
            ["unseen", "scored", "covered, %", "width", *MODELS, "recommended"],
            (
                [
                    sites,
                    number(results.seeds("sites", sites=sites).sum(), ".0f"),
                    number(forecasts(sites), ".0f"),
                    *(
                        number(results.seeds(f, sites=sites).mean(), ".3f")
                        for f in ("width", *MODELS, "recommended")
                    ),
                ]
                for sites in FORECAST_SEEDS
            ),
        ),
        "later": markdown(
            list(later), [[mean_and_error(each, scale=1, digits=3) for each in later.values()]]
        ),
    }


def _file_row(results: Results, file: str) -> list[str]:
    row = next((row for row in results.rows if row["settings"].get("file") == file), None)
    if row is None:
        return [file, *[NOT_RUN] * 6]
    drops = {name: values[0] for name, values in row["figures"].items()}
    count, today, suggested = (
        drops.pop("candidates"),
        drops.pop("today"),
        next(n for n in drops if n.startswith(NEXT)),
    )
    counts = [f"{drops.pop(name):.0f}" for name in ("leaned on", "differing")]
    last = f"`{suggested.removeprefix(NEXT)}` {drops.pop(suggested):.2f}"
    first = ", ".join(f"`{name}` {drop:.2f}" for name, drop in list(drops.items())[:_MOST_LISTED])
    return [file, f"{count:.0f}", f"{today:.3f}", *counts, first, last]
