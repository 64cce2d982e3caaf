"""The tables of CelebA and BAR."""

import numpy as np

from ..common.results import Results, markdown, mean_and_error, number
from .jobs import LABELS, NAMED, UNNAMED, WAYS


def tables(results: Results) -> dict[str, str]:
    def celeba(way: str, figure: str) -> np.ndarray:
        """A line for each label, with each seed's figure."""
        return np.array(
            np.broadcast_arrays(*(results.seeds(figure, method=way, label=label) for label in LABELS))
        )

    def bar(way: str, name: str) -> np.ndarray:
        return results.seeds(f"{name} today", method=way, section="BAR")

    def times(name: str) -> float:
        return celeba("fine-tuned", f"{name} seconds").sum() / celeba("fine-tuned", "plain seconds").sum()

    return {
        "celeba": markdown(
            ["network", "method", *(f"`{label}`" for label in LABELS), "mean", "mean today", "time"],
            (
                [
                    way,
                    "**NuRD**" if name == "NuRD" else name,
                    *map(mean_and_error, celeba(way, f"{name} worst")),
                    *(
                        mean_and_error(celeba(way, f"{name} {each}").mean(axis=0))
                        for each in ("worst", "today")
                    ),
                    "" if way == "frozen" else number(times(name) + (name == "DFR"), ".1f", "×"),
                ]
                for way in WAYS
                for name in NAMED
            ),
        ),
        "bar": markdown(
            ["network", *UNNAMED[:-1], "**`Inferred()`**"],
            ([way, *(mean_and_error(bar(way, name)) for name in UNNAMED)] for way in WAYS),
        ),
    }
