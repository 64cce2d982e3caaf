"""The tables of CelebA and BAR, and the targets on them."""

import numpy as np

from ..common.results import Results, Target, at_most, markdown, mean_and_error, number, targets_table
from .jobs import LABELS, NAMED, UNNAMED, WAYS


def tables(results: Results) -> dict[str, str]:
    def celeba(way: str, figure: str) -> np.ndarray:
        """A line for each label, with each seed's figure."""
        return np.array(
            np.broadcast_arrays(*(results.seeds(figure, method=way, label=label) for label in LABELS))
        )

    def bar(way: str, name: str) -> np.ndarray:
        return results.seeds(f"{name} today", method=way, section="BAR")

    def lead(figures: dict[str, np.ndarray], others: tuple[str, ...]) -> float:
        return 100 * (figures["NuRD"].mean() - np.max([figures[name].mean() for name in others]))

    def times(name: str) -> float:
        return celeba("fine-tuned", f"{name} seconds").sum() / celeba("fine-tuned", "plain seconds").sum()

    targets = []
    for way in WAYS:
        worst, actions = (
            {name: celeba(way, f"{name} worst") for name in NAMED},
            {name: bar(way, name) for name in UNNAMED},
        )
        targets += [
            Target(f"CelebA, {way}, points over the best peer", lead(worst, NAMED[:-1]), 0, style="+.1f"),
            Target(f"BAR, {way}, points over plain", lead(actions, ("plain",)), 3, style="+.1f"),
            Target(f"BAR, {way}, points over the best peer", lead(actions, UNNAMED[:-1]), 0, style="+.1f"),
        ]
    return {
        "targets": targets_table(
            [*targets, at_most("time on CelebA, in plain fine-tunings", times("NuRD"), 2)]
        ),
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
