"""The share of a batch in each cell and class, as the report shows it: from the features, or counted from labels."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, logit

from .._learners.base import effective_size
from .._render.monitor_summary import CellShare
from .._shift.catalogue import Accuracy
from .._shift.estimate import TAIL, Z, limits
from .batch import MIN_ROWS, NEW, Finding
from .monitor import Monitor
from .stored.ranges import ALARM_LEVEL


@dataclass(frozen=True)
class _Counted:
    """Shares among the labelled rows, which are taken to be a random sample."""

    shares: np.ndarray
    size: float

    @classmethod
    def of(cls, codes: np.ndarray, weights: np.ndarray, count: int, row_worth: float) -> "_Counted | None":
        if len(codes) < MIN_ROWS:
            return None
        return cls(np.bincount(codes, weights, count) / weights.sum(), row_worth * effective_size(weights))

    def limits(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        variances = self.shares * (1 - self.shares) / self.size
        return limits(Accuracy(), self.shares, variances, np.array(self.size), tail)

    def rules_out(self, shares: np.ndarray) -> np.ndarray:
        low, high = self.limits(ALARM_LEVEL / len(shares))
        return (shares < low) | (shares > high)


def cell_shares(monitor: Monitor, finding: Finding, label_name: str) -> tuple[list[CellShare], list[str]]:
    """The cells, and a note if a class has grown.

    Labels overrule the features if every row has one, or if the two disagree.
    """
    shares, batch, mixture, held_out = finding.shares, finding.batch, monitor.mixture, monitor.fit.held_out
    strata = mixture.strata_of(batch.labels, held_out.label, held_out.sample_weight).astype(int)
    weights, bins, (n_strata, n_bins) = batch.labelled_weights, batch.labelled_bins, mixture.shares.shape
    of_strata = _Counted.of(strata, weights, n_strata, mixture.row_worth)
    codes = (strata * n_bins + bins)[bins >= 0]
    of_cells = _Counted.of(codes, weights[bins >= 0], n_strata * n_bins, mixture.row_worth)

    # The parts of a subdivided range share its name, and are added up.
    labels, levels = list(dict.fromkeys(mixture.strata)), list(dict.fromkeys(mixture.bins.names))
    in_label = np.array(labels)[:, None] == np.array(mixture.strata)
    adding = np.kron(in_label, np.array(levels)[:, None] == np.array(mixture.bins.names)).astype(float)
    now = (adding @ shares.table.ravel()).clip(1e-9, 1 - 1e-9)
    margins = Z * np.sqrt(shares.variances(adding)) / (now * (1 - now))  # on the logit scale
    found = [now, expit(logit(now) - margins), expit(logit(now) + margins)]
    counted = of_cells and _Counted(adding @ of_cells.shares, of_cells.size)
    # Rows at new sites belong to no cell, so counts would describe only a part of the batch.
    if counted and NEW not in bins and (len(codes) == batch.n_rows or counted.rules_out(now).any()):
        found = [counted.shares, *counted.limits(TAIL)]
    elif of_strata and of_strata.rules_out(shares.table.sum(axis=1)).any():
        found = []  # The features are wrong about the cells, and too few rows have a nuisance to count them.
    values = np.column_stack([adding @ mixture.shares.ravel(), *found]).tolist() if found else []
    cells = [
        CellShare(label=label, nuisance=level, training=before, batch=share, low=low, high=high)
        for (label, level), (before, share, low, high) in zip(product(labels, levels), values, strict=False)
    ]
    return cells, _growth_notes(finding, of_strata, label_name)


def _growth_notes(finding: Finding, counted: _Counted | None, label_name: str) -> list[str]:
    mixture, stratum = finding.shares.mixture, finding.shares.grown_stratum
    before, now = mixture.shares.sum(axis=1), finding.shares.table.sum(axis=1)
    if counted:
        now, growth = counted.shares, (counted.shares - before) * counted.rules_out(before)
        stratum = int(growth.argmax()) if growth.max() > 0 else None
    if stratum is None:
        return []
    change = f"{label_name}={mixture.strata[stratum]} from {before[stratum]:.0%} to {now[stratum]:.0%} of the"
    if counted:
        return [f"The label's own shares have changed: {change} labelled rows."]
    return [
        f"The label's own shares seem to have changed: {change} rows. A faulty feature can look the same: check a few "
        "labels."
    ]
