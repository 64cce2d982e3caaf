"""The tables, with the paper's figures beside ours."""

from collections.abc import Iterable
from itertools import product, starmap

import numpy as np

from ..common.results import Results, count_seeds, markdown, mean_and_error, number
from . import reported
from .jobs import BETAS, FIRST, NOISES, SECOND, SECTIONS
from .tasks import TEST_AGREEMENTS

NAMES = {
    "plain": "plain",
    "plain-long": "plain, 20 epochs without L2",
    "irm": "IRM, true environments",
    "eiil": "EIIL",
    "eiil-long": "EIIL, with that model as its reference",
    "vae": "Algorithm 1",
    "color": "a reference trained on the colour",
    "inferred": "our `Inferred()`",
}
_ACCURACY = {"train_like": "train-like", "flipped": "flipped"}


def tables(results: Results) -> dict[str, str]:
    return {
        "table-1": _table_1(results),
        "table-2": _table_2(results),
        "table-3": _table_3(results),
        "figure-1": _figure_1(results),
        "figure-2": _figure_2(results),
        "table-s1": _table_s1(results),
        "published": _unreduced(results),
        "celeba": _methods(
            results, "celeba", {f"{share:g}": f"{100 * share:g}%" for share in TEST_AGREEMENTS}
        ),
        "features": _methods(results, "features", _ACCURACY | {"worst_case": "worst case"}),
    }


def own_tables(results: Results) -> dict[str, str]:
    return {"features": _methods(results, "features", {"accuracy": "accuracy", "worst_cell": "worst cell"})}


def _row(results: Results, figures: Iterable[str], **job: str) -> list[str]:
    """The method's name, its figures and its number of seeds."""
    refused = results.seeds("refused", **job)
    name = NAMES[job["method"]] + (f" ({refused.sum():.0f} refused)" if refused.sum() > 0 else "")
    return [name, *(mean_and_error(results.seeds(figure, **job)) for figure in figures), count_seeds(refused)]


def _methods(results: Results, section: str, figures: dict[str, str]) -> str:
    rows = (_row(results, figures, section=section, method=method) for method in SECTIONS[section][1])
    return markdown(["method", *figures.values(), "seeds"], rows)


def _of_reference(results: Results, figure: str, method: str) -> np.ndarray:
    """A figure of the reference on Colored MNIST II. A refused fit has no reference to score."""
    job = {"section": "mnist2", "method": method}
    is_fitted = results.seeds("refused", **job) == 0
    return results.seeds(figure, **job)[is_fitted] if is_fitted.any() else np.array([np.nan])


def _unreduced(results: Results) -> str:
    rows = (
        [task.split()[1], *_row(results, _ACCURACY, section=section, method=method)]
        for section in ("preset", "published")
        for task, method in product(*SECTIONS[section])
    )
    return markdown(["label noise", "method", "train-like", "test", "seeds"], rows)


def _table_1(results: Results) -> str:
    def row(method: str, name: str) -> list[str]:
        penalty, on_color, s2 = (
            _of_reference(results, each, method) for each in ("s3", "follows_color", "s2")
        )
        accuracy = mean_and_error(results.seeds("flipped", section="mnist2", method=method))
        ours = number(penalty.mean(), ".4f"), mean_and_error(on_color, scale=1, digits=2), accuracy
        theirs = map(format, reported.TABLE_1[method.removesuffix("-long")], (".4f", ".2f", ".1f"))
        return [name, *map("{} ({})".format, ours, theirs), mean_and_error(s2, scale=1, digits=2)]

    references = {
        "eiil": "plain",
        "eiil-long": NAMES["plain-long"],
        "vae": "VAE",
        "color": "trained on the colour",
    }
    header = ["reference", "invariant penalty", "accuracy on colour", "test accuracy", "eq. S2"]
    return markdown(header, starmap(row, references.items()))


def _table_2(results: Results) -> str:
    def row(method: str) -> list[str]:
        name, *ours, seeds = _row(results, _ACCURACY, section="mnist1", task=FIRST, method=method)
        return [name, *map(_beside, ours, reported.TABLE_2.get(method, (None, None))), seeds]

    return markdown(["method", "train-like", "test", "seeds"], map(row, SECTIONS["mnist1"][1]))


def _table_3(results: Results) -> str:
    def row(method: str) -> list[str]:
        name, train_like, test, seeds = _row(results, _ACCURACY, section="mnist2", task=SECOND, method=method)
        return [name, train_like, _beside(test, reported.TABLE_3.get(method.removesuffix("-long"))), seeds]

    methods = (method for method in SECTIONS["mnist2"][1] if method != "color")
    return markdown(["method", "train-like", "test", "seeds"], map(row, methods))


def _figure_1(results: Results) -> str:
    tasks, methods = SECTIONS["mnist1"]

    def row(method: str) -> list[str]:
        ours = (results.seeds("flipped", section="mnist1", task=task, method=method) for task in tasks)
        return [NAMES[method], *map(mean_and_error, ours)]

    theirs = ["the paper's Algorithm 1", *map(str, reported.FIGURE_1["vae"])]
    return markdown(["label noise", *map(str, NOISES)], [*map(row, methods), theirs])


def _figure_2(results: Results) -> str:
    def cell(figure: str) -> str:
        return _beside(mean_and_error(_of_reference(results, figure, "vae")), reported.FIGURE_2[figure])

    rows = ([part, cell(f"{part}_color"), cell(f"{part}_digit")] for part in ("spurious", "core"))
    return markdown(["part of the latent", "accuracy on colour", "accuracy on the digit"], rows)


def _table_s1(results: Results) -> str:
    def row(beta: float) -> list[str]:
        on_color, s2 = (
            mean_and_error(results.seeds(figure, section="table-s1", beta=beta), scale=1, digits=2)
            for figure in ("follows_color", "s2")
        )
        return [f"{beta:g}", _beside(on_color, reported.TABLE_S1[beta]), s2]

    return markdown(["β", "accuracy on colour", "eq. S2"], map(row, BETAS))


def _beside(ours: str, theirs: float | None) -> str:
    return ours if theirs is None else f"{ours} ({theirs})"
