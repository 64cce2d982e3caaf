"""Which column could be a shortcut? `columns.py` scans a table, and `concepts.py` the phrases that describe rows."""

import numpy as np
from sklearn.base import BaseEstimator

from ..._estimators.base import BaseNuRD, backend_of, features_for
from ..._learners.sampling import MANY_ROWS, at_most
from ..._nuisance.sources.concepts import Concepts
from ..._process_state import keeps_warning_filters
from ..._render.report import Scan
from ..._seeds import Seed, draw_seed
from ..._shift.catalogue import choose_metric
from ..._types import ArrayLike, ClassLabel, ColumnNames, Features, TableLike, TaskName
from .advice import Shell
from .columns import scan_columns
from .concepts import scan_concepts
from .rows import ScanArguments, are_images, read_scan_rows

_MOST_ROWS = 2 * MANY_ROWS
_MOST_EMBEDDED_ROWS = 5000  # One core embeds this many images in about a quarter of an hour.


@keeps_warning_filters
def scan(
    X: Features | None,
    y: ArrayLike,
    *,
    candidates: ColumnNames | TableLike | Concepts | None = None,
    prediction: TableLike | str | BaseEstimator | None = None,
    groups: ArrayLike | str | None = None,
    sample_weight: ArrayLike | None = None,
    estimator: BaseEstimator | str | None = None,
    metric: str = "auto",
    pos_label: ClassLabel | None = None,
    horizon: float | None = None,
    task: TaskName = "auto",
    classes: ArrayLike | None = None,
    random_state: Seed = 0,
    examples: bool = True,
) -> Scan:
    """Which column? Rank candidates by what the score would lose if their association with the label changed.

    Data cannot tell a shortcut from a cause. Only you know whether an association may change.

    Parameters
    ----------
    X, y
        A table or texts, images with `Concepts`, or any features if `candidates` has values of its own.
    candidates : column names, a data frame with n_rows rows, or `Concepts`, optional
        Named columns are left out of the features, as a nuisance is. By default every column is both a feature and
        a candidate, and so are a date's cycles and whether a value is missing. IDs are passed over. Free text stays
        a feature, and gives its length, negation and the words that go with the label. Two texts also give their
        difference in length and their overlap. `Concepts()` proposes phrases that describe images or texts. Half of
        the rows rank them, the other half test the first ten, and their near-synonyms come last.
    prediction : array-like, column name or a fitted model, optional
        As in `audit`, for rows that the model never saw. By default a plain model is cross-fitted.
    groups : column name or array-like, optional
        Rows of one group are held out together, and count as dependent. Without them, the scan looks for a column of
        repeated measures, such as a patient's number, and gives the score on new people too.
    sample_weight : array-like of shape (n_rows,), optional
        Such as survey weights. They count in the plain model's fit, and in every score, test and interval.
    estimator
        The learner of that plain model, as in `NuRDClassifier`.
    metric, pos_label, task, classes
        As in `unspur.metrics.worst_case_score`.
    horizon : float, optional
        As in `NuRDClassifier`: `y` has (event, time). Censoring may depend on the candidates.
    random_state : int, RandomState or None
    examples : bool
        False leaves every image and text out of the result, for private data.

    Returns
    -------
    Scan
        `to_frame()` is indexed by candidate, the worst first. `drop` is today's score less the bounded worst case,
        and `low` and `high` hold for all candidates at once. `verdict` is "leans", "holds", "no tie found",
        "too few rows to tell" or "gives the label away". `like` names a higher candidate of which it is a near copy.
        `varies_by` names a place or a time among which its association with the label differs, and `variation` is
        the size of that difference.

    Examples
    --------
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(1000) < 0.5
    >>> table = pd.DataFrame({"site": y ^ (rng.random(1000) < 0.2), "shift": rng.integers(3, size=1000)})
    >>> table["scan"] = y + 3 * table["site"] + rng.normal(size=1000)
    >>> scan(table, y, candidates=["site", "shift"], estimator="linear").to_frame()["verdict"].to_dict()
    {'site': 'leans', 'shift': 'no tie found'}
    """
    given = ScanArguments(
        X=X,
        y=y,
        candidates=candidates,
        prediction=prediction,
        groups=groups,
        sample_weight=sample_weight,
        estimator=estimator,
        metric=metric,
        pos_label=pos_label,
        horizon=horizon,
        task=task,
        classes=classes,
        random_state=random_state,
        examples=examples,
    )
    learner = ["--learner", estimator] if isinstance(estimator, str) and not are_images(X) else []
    return run_scan(given, Shell(["DATA", *learner]))


def run_scan(given: ScanArguments, shell: Shell) -> Scan:
    rng = np.random.default_rng(draw_seed(given.random_state))
    rows = read_scan_rows(given, shell.unused)
    metric, notes = choose_metric(given.metric, rows.label), [*rows.label.notes, *_training_row_notes(given)]
    has_phrases = isinstance(given.candidates, Concepts)
    if len(rows.label) > (most := _MOST_EMBEDDED_ROWS if has_phrases else _MOST_ROWS):
        notes.append(f"These are {most:,} of the {len(rows.label):,} rows, drawn at random.")
        rows = rows.take(at_most(np.arange(len(rows.label)), most, rng))
    return (scan_concepts if has_phrases else scan_columns)(given, rows, metric, notes, shell, rng)


def _training_row_notes(given: ScanArguments) -> list[str]:
    """A model of ours can tell whether it was trained on these rows."""
    model = given.prediction
    if not isinstance(model, BaseNuRD):
        return []
    hashes = backend_of(model).reader.hashes(features_for(model, given.X))
    return model.result_.fit.provenance.warnings(hashes)
