"""What a report's reader should keep in mind about the data and the model, and what it does not cover."""

import numpy as np

from .._data.task import class_shares
from .._errors import listing
from .._nuisance.association import empty_cells
from .._nuisance.encoding import INFERRED
from ..metrics._cells import FEWEST_ROWS_A_CELL
from ..metrics._metric import Metric, implied_prior
from .grid import Grid
from .scored import Prediction, Scored
from .summary import AsPredicted

_MOST_UNMENTIONED_CHANGES, _MOST_UNMENTIONED_LOSS = 0.05, 0.02


def of_cells(grid: Grid, model: Scored) -> list[str]:
    notes, is_bounded = [], model.bounded["is_figure"] and not grid.cells.is_bound_idle
    worst_case = "The unbounded worst case" if is_bounded else "The worst case"
    if empty := empty_cells(grid.label.compact(), grid.nuisance_name, grid.bins):
        notes.append(
            f"No row has {listing(empty, 3)}. Nothing is known of such rows, so the intervals widen by the share "
            f"that they could take. {worst_case} is only a range."
        )
    is_small = (grid.units > 0) & (grid.units < FEWEST_ROWS_A_CELL)
    if is_small.any() and not (is_bounded and empty):
        units = "rows" if grid.groups is None or grid.n_groups is None else "groups"
        notes.append(
            f"{worst_case} is given as a range, since {is_small.sum():,} of the {is_small.size:,} cells have under "
            f"{FEWEST_ROWS_A_CELL} {units}."
        )
    if len(grid.bins.names) == 1:
        notes.append(
            f"{grid.nuisance_name} sorts all these rows into one bin, so no shift of it can be scored."
        )
    if model.table.dependence.is_serial:
        notes.append(
            "Rows that are close in time err together, and the intervals allow for that."
            if grid.times is not None
            else "Neighbouring rows err together, as rows in time order or from one place do, and the intervals "
            "allow for that. If their order means nothing, shuffle them."
        )
    return notes


def as_predicted(whole: Grid, model: Prediction, scored: Scored) -> AsPredicted | None:
    """The scores of the most probable classes, where balanced accuracy takes noticeably different ones."""
    if model.values.ndim == 1 or not scored.metric.divides_by_prior:
        return None
    metric, codes = scored.metric, model.values.argmax(axis=1)
    today = metric.value(whole.label, codes, whole.weights)
    changes = np.mean(metric.row_scores(whole.label, codes, whole.weights) != scored.rows)
    if (
        changes <= _MOST_UNMENTIONED_CHANGES
        and abs(scored.table.scores.today - today) <= _MOST_UNMENTIONED_LOSS
    ):
        return None
    taken = Scored(whole, Prediction(model.name, codes), metric)
    strata, names = whole.strata
    found, rows = np.bincount(strata, taken.rows), np.bincount(strata)
    weakest = int(np.argmin(found / rows))
    return {
        "model": model.name,
        "is_ours": model.is_ours,
        "today": today,
        "bounded_worst_case": taken.bounded["value"],
        "label": names[weakest],
        "found": int(found[weakest]),
        "rows": int(rows[weakest]),
    }


def of_predictions(grid: Grid, model: Prediction, metric: Metric) -> list[str]:
    notes, label = [], grid.label
    if label.classes is None:
        return []
    if model.values.ndim == 2 and model.prior is None and metric.divides_by_prior:
        prior = implied_prior(label, model.values, grid.weights)
        if not np.allclose(prior, class_shares(label.values, grid.weights, len(prior))):
            shares = listing(f"{name} {share:.0%}" for name, share in zip(label.classes, prior, strict=True))
            notes.append(
                f"The probabilities assume other shares of the classes than these rows have: about {shares}. "
                "Balanced accuracy allows for that."
            )
    codes = model.values if model.values.ndim == 1 else model.values.argmax(axis=1)
    if (codes < 0).any():
        notes.append(
            f"{np.count_nonzero(codes < 0):,} predictions are no class of the label, and count as wrong."
        )
    elif np.ptp(codes) == 0:
        notes.append(f"The model predicts only one class, {label.classes[codes[0]]}, as the most probable.")
    return notes


def not_covered(grid: Grid) -> list[str]:
    name = grid.nuisance_name
    if name == INFERRED:
        return [
            "Whether what was inferred is a shortcut. Only knowledge of the subject, or shifted rows, can tell.",
            "A shortcut that is harder to learn than the real signal, or a second one behind the first.",
            "A new site, or a change in what the features look like for the same label and side.",
        ]
    limits = [
        f"A new site, or any other value of {name} that these rows lack.",
        f"A nuisance that was not named. The model may lean on something other than {name}.",
        f"A change in what the features look like for the same {grid.label.name} and {name}.",
    ]
    if grid.bins.kind in ("ranges", "statistic"):
        limits.append(
            f"Shifts within a bin. {name} was cut into {len(grid.bins.names)} ranges; finer shifts can be worse."
        )
    return limits
