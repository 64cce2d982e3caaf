"""One model's scores as the association between the label and the nuisance changes."""

import numpy as np

from . import intervals
from .grid import Grid, Table
from .summary import Cell, Estimate

ASSOCIATIONS = tuple(step / 10 for step in range(10, -11, -1))


def shifted(grid: Grid, association: float) -> np.ndarray:
    """p_t(z | y) ∝ p(z) · [p(z | y) / p(z)]^t. Away from today, an empty cell counts as half a row."""
    lift = grid.lift
    if association < 1:
        expected = grid.counts.sum(axis=1, keepdims=True) * grid.totals.sum(axis=0) / grid.totals.sum()
        lift = np.where(grid.counts > 0, lift, np.minimum(0.5 / expected, 1))
    mass = grid.totals.sum(axis=0) * lift**association
    return mass / mass.sum(axis=1, keepdims=True)


def curve_of(table: Table) -> dict[float, Estimate]:
    return {at: intervals.mixture(table, shifted(table.grid, at)) for at in ASSOCIATIONS}


def cells_of(table: Table) -> list[Cell]:
    grid, is_worst = table.grid, intervals.worst_mix(table) > 0
    growth = table.shift.mix / table.scores.shares[:, None]
    return [
        Cell(
            label=label,
            nuisance=level,
            rows=int(grid.counts[row, column]),
            score=intervals.cell(table, (row, column)) if table.filled[row, column] else None,
            is_worst=bool(is_worst[row, column]),
            bounded_share=float(growth[row, column]),
        )
        for row, label in enumerate(grid.strata[1])
        for column, level in enumerate(grid.bins.names)
    ]
