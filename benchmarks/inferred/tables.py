"""The page's tables."""

import json
from collections.abc import Iterator

import numpy as np

from .. import report
from ..environment_paper.tables import count_seeds, title
from ..paths import RESULTS
from ..report import Results, Target, markdown, mean_and_error, number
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
MAIN = SECTIONS["digits"][0]


def tables(results: Results) -> dict[str, str]:
    paper = RESULTS / "environment_paper.json"
    published = Results.read(paper) if paper.exists() else Results({}, [])
    return {
        "targets": report.targets_table(targets(results, published)),
        "peers": _peers(results),
        **{section: _details(results, section) for section in SECTIONS},
        "sides": _sides(results),
        "settings": _settings(results),
        "machine": report.machine_note(results),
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
    yield Target(name, share, 0.2, at_least=False, style=".3f")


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


def _details(results: Results, section: str) -> str:
    figures = ["train_like", "flipped", "held", *(["worst_case"] if section in ("xray", "flip") else [])]

    def row(task: str, method: str) -> list[str]:
        seconds, refused = (results.seeds(name, task=task, method=method) for name in ("seconds", "refused"))
        return [
            *(_title(task), NAMES[method]),
            *(mean_and_error(results.seeds(name, task=task, method=method)) for name in figures),
            *(number(seconds.mean(), ".1f"), number(refused.sum(), ".0f"), count_seeds(seconds)),
        ]

    tasks, methods = SECTIONS[section]
    header = [name.replace("n_l", "n-l").replace("_", " ") for name in figures]
    rows = (row(task, method) for task in tasks for method in methods)
    return markdown(["task", "method", *header, "seconds", "refused", "seeds"], rows)


def _sides(results: Results) -> str:
    def row(task: str) -> list[str]:
        refused, vae, *shares = (
            results.seeds(name, task=task, method="inferred")
            for name in ("refused", "vae", "agreement", "clarity")
        )
        if np.isnan(refused).any():
            return [_title(task), *[report.NOT_RUN] * 3]
        fitted = refused == 0
        counts = {"plain model": sum(fitted & (vae == 0)), "VAE": sum(vae == 1), "refused": sum(~fitted)}
        cells = (
            mean_and_error(values[fitted]) if fitted.any() and not np.isnan(values).any() else "–"
            for values in shares
        )
        return [_title(task), ", ".join(f"{name} ({n})" for name, n in counts.items() if n), *cells]

    rows = (row(task) for tasks, _ in SECTIONS.values() for task in tasks)
    return markdown(["task", "reference (seeds)", "agreement", "clarity"], rows)


def _settings(results: Results) -> str:
    rows = (
        [NAMES[job["method"]], ", ".join(f"`{k}={json.dumps(v)}`" for k, v in job["options"].items())]
        for job in (row["settings"] for row in results.rows)
        if job["task"] == "first 0.25"
    )
    return markdown(["method", "settings on Colored MNIST I"], rows)
