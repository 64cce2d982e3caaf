"""The tables, with the paper's figures beside ours."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from ..common.colored_mnist import title
from ..common.results import Results, count_seeds, markdown, mean_and_error
from .jobs import BETAS, SECTIONS
from .tasks import TEST_AGREEMENTS

NAMES = {
    "plain": "plain",
    "irm": "IRM, true environments",
    "eiil": "EIIL",
    "vae": "Algorithm 1",
    "inferred": "our `Inferred()`",
}
TABLE_S1 = dict(zip(BETAS, (0.74, 0.81, 0.77, 0.72, 0.73, 0.64, 0.47), strict=True))
_ACCURACY = {"train_like": "train-like", "flipped": "flipped"}
_REFERENCE = {"s2": "S2 of the reference", "s3": "S3 of the reference"}


def tables(results: Results) -> dict[str, str]:
    return {
        "published": _methods(results, ["published"], _ACCURACY),
        "reduced": _methods(results, ["mnist1", "mnist2"], _ACCURACY | _REFERENCE),
        "table-s1": _table_s1(results),
        "celeba": _methods(
            results, ["celeba"], {f"{share:g}": f"{100 * share:g}%" for share in TEST_AGREEMENTS}
        ),
        "features": _methods(results, ["features"], _ACCURACY | {"worst_case": "worst case"}),
    }


def own_tables(results: Results) -> dict[str, str]:
    return {"features": _methods(results, ["features"], {"accuracy": "accuracy", "worst_cell": "worst cell"})}


def _cell(results: Results, figure: str, **job: Any) -> str:
    values, refused = results.seeds(figure, **job), results.seeds("refused", **job)
    if figure not in _REFERENCE or np.isnan(refused).any():
        return mean_and_error(values)
    if np.isnan(values).any() or refused.all():
        return "–"
    values = values[refused == 0]
    return mean_and_error(values, scale=1, digits=2) if figure == "s2" else format(values.mean(), ".2g")


def _methods(results: Results, sections: Sequence[str], figures: dict[str, str]) -> str:
    def row(section: str, task: str, method: str) -> list[str]:
        job = {"section": section, "task": task, "method": method}
        seconds, refused = results.seeds("seconds", **job), results.seeds("refused", **job).sum()
        return [
            {"features": "features", "celeba": "CelebA"}.get(task) or title(task),
            NAMES[method] + (f" ({refused:.0f} refused)" if refused > 0 else ""),
            *(_cell(results, figure, **job) for figure in figures),
            count_seeds(seconds),
        ]

    rows = (row(section, *job) for section in sections for job in product(*SECTIONS[section]))
    return markdown(["task", "method", *figures.values(), "seeds"], rows)


def _table_s1(results: Results) -> str:
    def row(beta: float) -> list[str]:
        s2, follows = (results.seeds(name, section="table-s1", beta=beta) for name in ("s2", "follows_color"))
        score = mean_and_error(s2, scale=1, digits=2)
        return [f"{beta:g}", score, f"{TABLE_S1[beta]:.2f}", mean_and_error(follows), count_seeds(s2)]

    return markdown(["β", "S2", "paper", "predicts the colour, %", "seeds"], map(row, BETAS))
