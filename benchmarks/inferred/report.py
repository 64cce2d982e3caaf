"""The tables of an inferred nuisance."""

import numpy as np

from ..common.colored_mnist import title
from ..common.results import Results, markdown, mean_and_error, number
from . import keep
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
    "grey 0.1": "no shortcut: grey digits",
    "adult unconfounded": "no shortcut: adult, unconfounded",
    "easy 0.05": "the real signal is easier: colour",
    **{task: f"{task}, {learner}" for task, learner in LEARNERS.items()},
}
_SCORES = {"train_like": "train-like", "held": "held"}
MAIN = SECTIONS["digits"][0]


def tables(results: Results) -> dict[str, str]:
    return {"peers": _peers(results), "tasks": _tasks(results), "keep": _keep(results)}


def _keep(results: Results) -> str:
    def row(task: str) -> list[str]:
        plain, nurd = (results.seeds(name, section="keep", task=task) for name in ("plain", "nurd"))
        kept = 100 * (nurd - 0.5) / (plain - 0.5)
        shares = (number(share, "z.0f") for share in (kept.min(), kept.mean(), kept.max()))
        verdicts = number(100 * results.seeds("keep", section="keep", task=task).mean(), ".0f")
        return [keep.TASKS[task], mean_and_error(plain), mean_and_error(nurd), *shares, verdicts]

    header = [
        "task",
        "plain: today",
        "**`Inferred()`**: today",
        "% of the margin kept: lowest",
        "mean",
        "highest",
        '"keep the plain model", % of runs',
    ]
    return markdown(header, map(row, keep.TASKS))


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


def _tasks(results: Results) -> str:
    def row(task: str, methods: tuple[str, ...]) -> list[str]:
        def seeds(figure: str, method: str = "inferred") -> np.ndarray:
            return results.seeds(figure, task=task, method=method)

        def of_fitted_seeds(figure: str) -> str:
            values = seeds(figure)
            if np.isnan(values).any() or seeds("refused").all():
                return "–"
            return mean_and_error(values[seeds("refused") == 0])

        counts = {"refused": seeds("refused").sum(), "by the VAE": seeds("vae").sum()}
        return [
            _title(task) + "".join(f" ({count:.0f} {name})" for name, count in counts.items() if count > 0),
            *(mean_and_error(seeds(name, method)) for method in ("plain", "inferred") for name in _SCORES),
            mean_and_error(seeds("held", "known")) if "known" in methods else "",
            *map(of_fitted_seeds, ("agreement", "clarity")),
            number(seeds("seconds").mean(), ".1f"),
        ]

    scores = [f"{NAMES[method]}: {name}" for method in ("plain", "inferred") for name in _SCORES.values()]
    rows = (row(task, methods) for tasks, methods in SECTIONS.values() for task in tasks)
    return markdown(["task", *scores, "true nuisance: held", "agreement", "clarity", "seconds"], rows)
