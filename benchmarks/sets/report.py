"""The tables of coverage, and of the rows that are decided."""

import numpy as np

from ..common.results import Results, markdown, mean_and_error
from .jobs import METHODS, SHIFTS, SITES, TASKS

_TITLES = {"reviews-tfidf": "reviews, TF-IDF", "reviews-minilm": "reviews, MiniLM"}


def tables(results: Results) -> dict[str, str]:
    def by_task(columns: list[tuple[str, str]]) -> list[list[str]]:
        """A row for each flip task and for their mean, with a column for each figure and method."""
        found = [
            [
                results.seeds(figure, section=task, learner=learner, method=method)
                for figure, method in columns
            ]
            for task, learner in TASKS
        ]
        rows = [
            [_TITLES.get(task, task), learner, *map(mean_and_error, seeds)]
            for (task, learner), seeds in zip(TASKS, found, strict=True)
        ]
        means = (np.mean(np.broadcast_arrays(*column), axis=0) for column in zip(*found, strict=True))
        return [*rows, ["mean", "", *map(mean_and_error, means)]]

    def covered(section: str, method: str) -> list[str]:
        return [
            mean_and_error(results.seeds(f"covered_{at}", section=section, method=method)) for at in SHIFTS
        ]

    ours = [(at, method) for method in ("plain", "NuRD") for at in SHIFTS]
    return {
        "flipped": markdown(
            ["task", "learner", *METHODS], by_task([("covered_flipped", each) for each in METHODS])
        ),
        "associations": markdown(
            ["task", "learner", *(f"{method}, {at}" for at, method in ours)],
            by_task([(f"covered_{at}", method) for at, method in ours]),
        ),
        "decided": markdown(
            ["task", "learner", "plain", "NuRD"],
            by_task([("decided_flipped", each) for each in ("plain", "NuRD")]),
        ),
        "regression": markdown(
            ["method", *SHIFTS, "width"],
            [
                [
                    method,
                    *covered("regression", method),
                    mean_and_error(
                        results.seeds("width", section="regression", method=method), scale=1, digits=2
                    ),
                ]
                for method in ("split", "plain", "NuRD")
            ],
        ),
        "sites": markdown(
            ["sites", "method", "coverage today", "coverage in the bounded worst case", "decided today"],
            [
                [
                    str(n_sites),
                    method,
                    *(
                        mean_and_error(results.seeds(figure, section="sites", n_sites=n_sites, method=method))
                        for figure in ("covered_today", "covered_worst", "decided_today")
                    ),
                ]
                for n_sites in SITES
                for method in ("plain", "NuRD")
            ],
        ),
    }
