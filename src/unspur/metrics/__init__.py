"""Scores under the worst shift of the nuisance, and measures of how far a model leans on a shortcut.

The worst-case scores need only ordinary held-out rows, and higher is better. A numeric nuisance is cut into
ranges for them, so finer shifts can be worse.
"""

from ._reliance import invariant_penalty, spurious_feature_score
from ._worst_case import worst_case_score, worst_case_scorer, worst_cell_score

__all__ = [
    "invariant_penalty",
    "spurious_feature_score",
    "worst_case_score",
    "worst_case_scorer",
    "worst_cell_score",
]
