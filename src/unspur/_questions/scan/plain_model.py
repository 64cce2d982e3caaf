"""The model that a scan fits if it is given no predictions."""

from collections.abc import Hashable

import numpy as np

from ..._data.hashing import hash_rows
from ..._data.ids import without_ids
from ..._data.schema import without_columns
from ..._data.table import Table
from ..._errors import UnspurError
from ..._learners.folds import DEFAULT_FOLDS, join_duplicates, make_folds
from ..._learners.sampling import MANY_ROWS
from ..._nuisance.weights import with_equal_classes
from ..._nurd.cross_fitter import CrossFitter
from ..._nurd.head import calibrating_head
from ..._nurd.local import check_learner
from ..._nurd.predictor import Views
from ..._seeds import draw_seed
from ..._shift.metric import Metric
from ..._shift.ranking import RowScoring, row_scoring
from .rows import ScanArguments, ScanRows

# With 50 classes, three folds took half the time of five on four tables, and found the same shortcut in each. The plain
# model lost up to 2 points.
_MANY_CLASSES = 10


def features_without(table: Table | None, left_out: list[Hashable], named: list[Hashable]) -> Table:
    """The named candidates are left out too, unless the model would then have no features."""
    if table is None:
        raise UnspurError(
            "scan fits its own model only to a table or texts, and not to images or a network's inputs. "
            "Give a model's held-out predictions, as prediction=."
        )
    both = list(dict.fromkeys([*left_out, *named]))
    features = without_columns(table, both if table.ndim == 1 or len(both) < table.shape[1] else left_out)
    return without_ids(features, None)[0]


def held_out_scoring(
    given: ScanArguments, rows: ScanRows, features: Table, metric: Metric, rng: np.random.Generator
) -> tuple[RowScoring, str]:
    """The held-out scores of the calibrated learner, and its description."""
    label, weights = rows.label, rows.weights
    check_learner(given.estimator, label.task.name, "scan")
    groups = join_duplicates(rows.groups, hash_rows(features), label.values)[0]
    is_costly = len(label) >= MANY_ROWS or label.task.n_outputs > _MANY_CLASSES
    folds = make_folds(label.strata()[0], groups, 3 if is_costly else DEFAULT_FOLDS, rng)
    fitter = CrossFitter(
        given.estimator, Views(features), folds, None, draw_seed(rng), None, "none", groups=groups
    )
    scores = fitter.label(label.values, weights, label.task, "Fitting a plain model").held_out
    head = calibrating_head(scores, label, with_equal_classes(weights, label, groups))
    prior = label.prior(None, weights)
    predictions = label.task.predictions(head.scores(scores), prior)
    return row_scoring(metric, label, predictions, weights, prior), fitter.describe()
