"""The tables of names, false alarms, and CelebA with the nuisance in words."""

import numpy as np

from ..common.results import Results, markdown, mean_and_error, number
from ..photographs.jobs import LABELS
from .jobs import NUISANCES, TASKS


def tables(results: Results) -> dict[str, str]:
    def share(figure: str, labels: str, *tasks: str) -> str:
        runs = np.concatenate([results.seeds(figure, method=task, labels=labels) for task in tasks])
        return number(100 * runs.mean(), ".0f")

    def named(title: str, *tasks: str) -> list[str]:
        return [
            title,
            *(share(each, "real", *tasks) for each in ("first five", "first", "confirmed", "leans")),
        ]

    def alarms(title: str, labels: str, *tasks: str) -> list[str]:
        n_runs = sum(len(results.seeds("any leans", method=task, labels=labels)) for task in tasks)
        return [
            title,
            str(n_runs),
            *(share(each, labels, *tasks) for each in ("any leans", "any associated")),
        ]

    def celeba(figure: str) -> np.ndarray:
        """A line for each label, with each seed's figure."""
        return np.array(np.broadcast_arrays(*(results.seeds(figure, method=label) for label in LABELS)))

    def removal(title: str, worst: np.ndarray, today: np.ndarray) -> list[str]:
        return [title, *map(mean_and_error, [*worst, worst.mean(axis=0), today.mean(axis=0)])]

    planted = [name for name, task in TASKS.items() if task.right]
    scores = {name: np.array([celeba(f"{name} worst"), celeba(f"{name} today")]) for name in NUISANCES}
    scores["in words, less recorded"] = scores["in words"] - scores["recorded"]
    return {
        "names": markdown(
            ["task", "among the first five", "first", "and confirmed", 'and "leans"'],
            [*(named(task, task) for task in planted), named("**all**", *planted)],
        ),
        "alarms": markdown(
            ["rows", "runs", 'any "leans"', "any association"],
            [
                alarms("all ten tasks, with shuffled labels", "shuffled", *TASKS),
                *(alarms(task, "real", task) for task in TASKS if task not in planted),
            ],
        ),
        "celeba": markdown(
            ["nuisance", *(f"`{label}`" for label in LABELS), "mean", "mean today"],
            (removal(name, *each) for name, each in scores.items()),
        ),
    }
