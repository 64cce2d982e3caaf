"""One table of every method on every task."""

from ..common.results import Results, count_seeds, markdown, mean_and_error
from .jobs import METHODS

_NAMES = {
    "groupdro": "GroupDRO",
    "dfr": "DFR",
    "nurd": "**NuRD**",
    "nurd-border": "**NuRD**, border, hospital unknown",
    "unconfounded": "*unconfounded*",
}
_TASKS = {
    "gaussians": "Gaussians",
    "mnist": "Colored MNIST",
    "xray": "X-rays",
    "encoder": "X-rays, encoder",
    "signals": "Signals",
    "volumes": "Volumes",
}
_FIGURES = {"train_like": "train-like", "flipped": "flipped", "held": "held", "worst_case": "worst case"}


def tables(results: Results) -> dict[str, str]:
    return {"methods": _methods(results)}


def _methods(results: Results) -> str:
    def row(section: str, method: str) -> list[str]:
        def cell(figure: str) -> str:
            # The Gaussians' nuisance is continuous, so they have no cells and no worst case.
            if (section, figure) == ("gaussians", "worst_case"):
                return ""
            return mean_and_error(results.seeds(figure, section=section, method=method))

        seeds = count_seeds(results.seeds("held", section=section, method=method))
        return [_TASKS[section], _NAMES.get(method, method), *map(cell, _FIGURES), seeds]

    rows = (row(section, method) for section, methods in METHODS.items() for method in methods)
    return markdown(["task", "method", *_FIGURES.values(), "seeds"], rows)
