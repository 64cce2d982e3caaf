"""The tables of an inferred nuisance."""

import numpy as np

from ..common.colored_mnist import title
from ..common.results import Results, count_seeds, markdown, mean_and_error, number
from . import no_shortcut
from .jobs import SECTIONS
from .tasks import LEARNERS

NAMES = {
    "plain": "plain",
    "eiil": "EIIL, reduced",
    "jtt": "JTT",
    "xrm": "XRM with GroupDRO",
    "inferred": "**`Inferred()`**",
    "known": "NuRD, true nuisance",
}
_TITLES = {
    "xray": "X-rays",
    "grey 0.1": "grey digits",
    "easy 0.05": "digits whose colour is the real signal",
    **{task: f"{task}, {learner}" for task, learner in LEARNERS.items()},
    **{task: task for task in no_shortcut.SOURCES},
}
_MODELS = {"plain_": "plain", "": "NuRD", "best_": "**recommended**"}  # by the prefix of their figures
MAIN = SECTIONS["digits"][0]


def tables(results: Results) -> dict[str, str]:
    return {"peers": _peers(results), "shortcut": _shortcut(results), "none": _no_shortcut(results)}


def _title(task: str) -> str:
    return _TITLES.get(task) or title(task)


def _mean_of_main(results: Results, figure: str, method: str) -> float:
    return float(np.mean([results.seeds(figure, task=task, method=method).mean() for task in MAIN]))


def _peers(results: Results) -> str:
    rows = (
        [
            name,
            *(mean_and_error(results.seeds("held", task=task, method=method)) for task in MAIN),
            number(100 * _mean_of_main(results, "held", method), ".1f"),
        ]
        for method, name in NAMES.items()
    )
    return markdown(["method", *map(_title, MAIN), "mean"], rows)


def _shortcut(results: Results) -> str:
    def row(task: str, methods: tuple[str, ...]) -> list[str]:
        return [
            *_choice(results, task),
            mean_and_error(results.seeds("held", task=task, method="known")) if "known" in methods else "",
            mean_and_error(_seeds(results, "plain_train_like", task) - _seeds(results, "train_like", task)),
            mean_and_error(_seeds(results, "agreement", task)),
        ]

    sections = (SECTIONS[name] for name in ("digits", "xray", "flip"))
    rows = (row(task, methods) for tasks, methods in sections for task in tasks)
    header = ["task", *_MODELS.values(), "switches", "NuRD, true nuisance", "NuRD's price today", "agreement"]
    return markdown(header, rows)


def _no_shortcut(results: Results) -> str:
    rows = (_choice(results, task) for name in ("none", "reversed") for task in SECTIONS[name][0])
    return markdown(["task", *_MODELS.values(), "switches"], rows)


def _choice(results: Results, task: str) -> list[str]:
    """The task, each model's held accuracy, and how often the plain model was not the recommended one."""
    switched = _seeds(results, "switched", task)
    return [
        _title(task),
        *(mean_and_error(_seeds(results, f"{prefix}held", task)) for prefix in _MODELS),
        number(switched.sum(), ".0f", f" of {count_seeds(switched)}"),
    ]


def _seeds(results: Results, figure: str, task: str) -> np.ndarray:
    return results.seeds(figure, task=task, method="inferred")
