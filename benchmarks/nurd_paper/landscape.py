"""Figure 2: the objectives of r = u x1 + v x2 under eq. 2, with the nuisance randomised."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ..common.results import save_picture

STRENGTH = 20
NUISANCE_VARIANCE = 1.5  # of z = y + N(0, 0.5), the training distribution's marginal


class Terms(NamedTuple):
    """In nats."""

    likelihood: Any  # E log p(y | r)
    conditional: Any  # I(y; z | r)
    joint: Any  # I([y, r]; z)


def terms(u: Any, v: Any) -> Terms:
    # r = (u + v) y + (v - u) z + noise, and the three parts are independent. These are their variances.
    label, nuisance, noise = (u + v) ** 2, (v - u) ** 2 * NUISANCE_VARIANCE, 1.5 * u**2 + 0.5 * v**2
    given_r, given_r_and_z = (nuisance + noise) / (label + nuisance + noise), noise / (label + noise)
    return Terms(
        -np.log(2 * np.pi * given_r) / 2 - 0.5,
        np.log(given_r / given_r_and_z) / 2,
        np.log1p(nuisance / noise) / 2,
    )


def conditional_objective(u: Any, v: Any) -> Any:
    """Eq. 6."""
    likelihood, information, _ = terms(u, v)
    return likelihood - STRENGTH * information


def joint_objective(u: Any, v: Any) -> Any:
    """Eq. 7."""
    likelihood, _, information = terms(u, v)
    return likelihood - STRENGTH * information


OBJECTIVES = {"eq. 6, conditional penalty": conditional_objective, "eq. 7, joint penalty": joint_objective}


def maxima(objective: Callable[[Any, Any], Any]) -> list[tuple[float, float]]:
    """v / u and the value at each local maximum, best first. Scaling r changes nothing, so each is a line."""

    def loss(angle: Any) -> Any:
        return -objective(np.cos(angle), np.sin(angle))

    angles, step = np.linspace(0, np.pi, 1801, endpoint=False, retstep=True)
    losses = loss(angles)
    peaks = angles[(losses < np.roll(losses, 1)) & (losses <= np.roll(losses, -1))]
    found = [minimize_scalar(loss, bracket=(angle - step, angle, angle + step)) for angle in peaks]
    return [(np.tan(each.x), -each.fun) for each in sorted(found, key=lambda each: each.fun)]


def draw(folder: Path) -> None:
    from matplotlib.figure import Figure

    side = np.linspace(-1, 1, 400)  # an even count leaves out r = 0
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    for axes, (title, objective) in zip(figure.subplots(1, 2), OBJECTIVES.items(), strict=True):
        values = objective(*np.meshgrid(side, side))
        figure.colorbar(
            axes.imshow(values, origin="lower", extent=(-1, 1, -1, 1)), label="objective, in nats"
        )
        for rank, (slope, value) in enumerate(maxima(objective)):
            label = f"{'local' if rank else 'global'} maximum, {value:.2f}"
            axes.axline((0, 0), slope=slope, color="black", linestyle="--" if rank else "-", label=label)
        axes.set(title=f"{title}, λ = {STRENGTH}", xlabel="u", ylabel="v")
        axes.legend(loc="lower center")
    save_picture(figure, folder / "landscape.png")
