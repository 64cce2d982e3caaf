"""What NuRD gains if it is given the nuisance at prediction."""

import numpy as np
import pandas as pd

from ..._data.table import has_columns
from ..._nuisance.encoding import as_frame
from ..._nuisance.known import KnownNuisance, lies_in_groups
from ..._nurd.backend import Plan, Weighting
from ..._nurd.head import head_rows
from ..._nurd.nuisance_scores import padded_bases
from ..._nurd.offsets import offset_inputs, working_scores
from ..._nurd.pipeline import fit_head, within_price
from ..._nurd.result import Result


def with_and_without_nuisance(plan: Plan, nurd: Result, is_kept: bool) -> tuple[np.ndarray, ...]:
    """NuRD's held-out scores with the nuisance and without it, or neither if it cannot be used."""
    own, rows = nurd.fit.held_out.scores, plan.rows
    if nurd.fit.fallback and plan.without_nuisance:
        return own, within_price(plan.without_nuisance, "NuRD")[0].fit.held_out.scores
    is_recorded = not (rows.nuisance.title or rows.nuisance.inferred_name)
    if is_kept or not is_recorded or not has_columns(rows.features):
        return ()
    if rows.person or lies_in_groups(rows.nuisance, rows.given_groups):
        return ()
    table = as_frame(rows.given_nuisance)
    if (known := KnownNuisance.fit(table, range(table.shape[1]), rows.nuisance)) is None:
        return ()
    with_offsets = _with_offsets(plan, nurd, known, table)
    return np.where(known.is_known(table)[plan.covered, None], with_offsets, own), own


def _with_offsets(plan: Plan, nurd: Result, known: KnownNuisance, table: pd.DataFrame) -> np.ndarray:
    """An estimate that needs no further fit of the learner: offsets to the score s that never saw the nuisance.

    A learner that is given the nuisance can also find its interactions, so the real gain is often a little larger.
    """
    assert nurd.mixture_rows is not None
    width, weighting = plan.rows.label.task.n_outputs, Weighting.of(plan)
    label_scores = np.zeros((len(plan.cells), width))
    label_scores[plan.covered] = nurd.mixture_rows.scores[:, :width]
    working = working_scores(plan, label_scores, weighting)
    offsets = offset_inputs(plan, known, table, working, weighting)
    inputs = [(label_scores, np.eye(width)), *((score.held_out, basis) for score, basis in offsets)]
    scores = np.hstack([each for each, _ in inputs])
    rows = head_rows(plan, scores, padded_bases(inputs), weighting, working)
    _, strength, path, _ = fit_head(plan, rows, with_path=False)
    return path[strength]
