"""The targets and tables of an inferred nuisance."""

from collections.abc import Iterator

import numpy as np

from ..common.colored_mnist import title
from ..common.paths import RESULTS
from ..common.results import (
    Results,
    Target,
    at_most,
    markdown,
    mean_and_error,
    number,
    targets_table,
)
from . import keep
from .jobs import PEERS, SECTIONS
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
    published = Results.read(RESULTS / "environment_paper.json")
    return {
        "targets": targets_table(targets(results, published)),
        "peers": _peers(results),
        "tasks": _tasks(results),
        "keep": _keep(results),
        "keep-targets": targets_table(keep_targets(results)),
    }


def targets(results: Results, published: Results) -> Iterator[Target]:
    for task, bound in zip((*MAIN, "xray"), (94, 84, 70, 82, 60), strict=True):
        held = 100 * results.seeds("held", task=task, method="inferred").mean()
        yield Target(f"{_title(task)}, held accuracy in %", held, bound)
    best_peer = np.max([_mean_of_main(results, "held", peer) for peer in PEERS])
    lead = 100 * (_mean_of_main(results, "held", "inferred") - best_peer)
    yield Target("mean of the four digit tasks, points over the best peer", lead, 0, style="+.1f")
    seconds = results.seeds("seconds", task="first 0.25", method="inferred").mean()
    share = seconds / published.seeds("seconds", section="published", method="eiil").mean()
    name = f"{_title('first 0.25')}, time as a share of EIIL's at its published settings"
    yield at_most(name, share, 0.2, ".3f")


def keep_targets(results: Results) -> Iterator[Target]:
    for task, name in keep.TASKS.items():
        runs = 10 * results.seeds("keep", section="keep", task=task).mean()
        name = f'{name}: runs in 10 that say "keep"'
        yield (
            at_most(name, runs, 0, ".0f")
            if task == keep.WITH_A_SHORTCUT
            else Target(name, runs, 9, style=".0f")
        )


def _keep(results: Results) -> str:
    def row(task: str) -> list[str]:
        plain, nurd = (results.seeds(name, section="keep", task=task) for name in ("plain", "nurd"))
        kept = 100 * (nurd - 0.5) / (plain - 0.5)
        shares = (number(share, "z.0f") for share in (kept.min(), kept.mean(), kept.max()))
        return [keep.TASKS[task], mean_and_error(plain), mean_and_error(nurd), *shares]

    header = [
        "task",
        "plain: today",
        "**`Inferred()`**: today",
        "% of the margin kept: lowest",
        "mean",
        "highest",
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
            number(_mean_of_main(results, "seconds", method), ".1f"),
        ]
        for method, name in NAMES.items()
    )
    return markdown(["method", *map(_title, MAIN), "mean", "seconds"], rows)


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
