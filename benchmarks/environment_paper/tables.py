"""The page's tables, with the paper's figures beside ours."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import report
from ..report import Results, Target, markdown, mean_and_error, number
from .jobs import FIRST, SECOND, SECTIONS
from .settings import BETAS

NAMES = {"plain": "plain", "irm": "IRM, true environments", "eiil": "EIIL", "vae": "Algorithm 1"}
TABLE_S1 = dict(zip(BETAS, (0.74, 0.81, 0.77, 0.72, 0.73, 0.64, 0.47), strict=True))
_ACCURACY = {"train_like": "train-like", "flipped": "flipped"}
_REFERENCE = {"s2": "S2 of the reference", "s3": "S3 of the reference"}


def title(task: str) -> str:
    kind, level = task.split()
    return f"I, noise {level}" if kind == "first" else f"II, {100 * float(level):g}%"


def count_seeds(values: np.ndarray) -> str:
    return str(np.count_nonzero(~np.isnan(values)))


def reference_epochs(results: Results) -> list[int]:
    return sorted({row["settings"]["epochs"] for row in results.rows if "epochs" in row["settings"]})


def tables(results: Results) -> dict[str, str]:
    uniform = _ACCURACY | {"flipped": "uniform colours"}
    return {
        "targets": report.targets_table(targets(results)),
        "published": _methods(results, "published", _ACCURACY),
        "mnist1": _methods(results, "mnist1", _ACCURACY | _REFERENCE, FIRST),
        "mnist2": _methods(results, "mnist2", uniform | _REFERENCE),
        "table-s1": _table_s1(results),
        "figure-s1": _figure_s1(results),
        "features": _methods(results, "features", _ACCURACY | {"worst_case": "worst case"}),
        "reduced": _reduced(results),
        "machine": report.machine_note(results),
    }


def own_tables(results: Results) -> dict[str, str]:
    return {"features": _methods(results, "features", {"accuracy": "accuracy", "worst_cell": "worst cell"})}


def targets(results: Results) -> Iterator[Target]:
    def flipped(section: str, method: str) -> float:
        return 100 * results.seeds("flipped", section=section, method=method).mean()

    for method, bound in (("irm", 64), ("vae", 66)):
        name = f"{NAMES[method]}, Colored MNIST {title(FIRST[-1])}, flipped accuracy in %"
        yield Target(name, flipped("published", method), bound)
    lead = flipped("mnist2", "vae") - flipped("mnist2", "eiil")
    yield Target(f"Algorithm 1, Colored MNIST {title(SECOND)}, points over EIIL", lead, 0, style="+.1f")


def _cell(results: Results, figure: str, **job: Any) -> str:
    values, refused = results.seeds(figure, **job), results.seeds("refused", **job)
    if figure not in _REFERENCE or np.isnan(refused).any():
        return mean_and_error(values)
    if np.isnan(values).any() or refused.all():
        return "–"
    values = values[refused == 0]
    return mean_and_error(values, scale=1, digits=2) if figure == "s2" else format(values.mean(), ".2g")


def _methods(results: Results, section: str, figures: dict[str, str], tasks: Sequence[str] = ()) -> str:
    def row(method: str, **task: str) -> list[str]:
        job = {"section": section, "method": method, **task}
        seconds, refused = results.seeds("seconds", **job), results.seeds("refused", **job).sum()
        return [
            *map(title, task.values()),
            NAMES[method] + (f" ({refused:.0f} refused)" if refused > 0 else ""),
            *(_cell(results, figure, **job) for figure in figures),
            *(number(seconds.mean(), ".1f"), count_seeds(seconds)),
        ]

    choices = [{"task": task} for task in tasks] or [{}]
    rows = (row(method, **choice) for choice in choices for method in SECTIONS[section][1])
    return markdown([*choices[0], "method", *figures.values(), "seconds", "seeds"], rows)


def _table_s1(results: Results) -> str:
    def row(beta: float) -> list[str]:
        s2, follows = (results.seeds(name, section="table-s1", beta=beta) for name in ("s2", "follows_color"))
        score = mean_and_error(s2, scale=1, digits=2)
        return [f"{beta:g}", score, f"{TABLE_S1[beta]:.2f}", mean_and_error(follows), count_seeds(s2)]

    return markdown(["β", "S2", "paper", "predicts the colour, %", "seeds"], map(row, BETAS))


def _figure_s1(results: Results) -> str:
    def row(epochs: int) -> list[str]:
        jobs = [{"section": "figure-s1", "method": method, "epochs": epochs} for method in ("vae", "eiil")]
        cells = (_cell(results, figure, **job) for job in jobs for figure in ("flipped", "s2"))
        return [str(epochs), *cells, min(count_seeds(results.seeds("flipped", **job)) for job in jobs)]

    header = ["reference epochs", NAMES["vae"], "its S2", NAMES["eiil"], "its S2", "seeds"]
    return markdown(header, map(row, reference_epochs(results)))


def _reduced(results: Results) -> str:
    rows = (
        [NAMES[job["method"]], ", ".join(f"`{k}={json.dumps(v)}`" for k, v in job["reduced"].items())]
        for job in (row["settings"] for row in results.rows)
        if (job["section"], job["task"]) == ("mnist1", FIRST[-1])
    )
    return markdown(["method", "in place of the preset's settings"], rows)
