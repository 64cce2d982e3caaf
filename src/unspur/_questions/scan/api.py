"""Which column could be a shortcut?"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from ... import __version__
from ..._data.hashing import hash_rows
from ..._data.ids import without_ids
from ..._data.images import is_images
from ..._data.kinds import column_kind
from ..._data.schema import without_columns
from ..._data.table import Table, as_columns
from ..._errors import UnspurError, counted, listing
from ..._estimators.base import BaseNuRD, backend_of, features_for
from ..._learners.folds import DEFAULT_FOLDS, join_duplicates, make_folds
from ..._learners.sampling import MANY_ROWS, at_most
from ..._nuisance.repeats import Repeats, find_repeats
from ..._nuisance.sources.concepts import Concepts, read_items
from ..._nuisance.weights import with_equal_classes
from ..._nurd.cross_fitter import CrossFitter
from ..._nurd.head import calibrating_head
from ..._nurd.local import check_learner
from ..._nurd.predictor import Views
from ..._process_state import keeps_warning_filters
from ..._progress import track
from ..._render.repeats import scores_of_repeats
from ..._render.report import Scan
from ..._render.scan import is_implicated
from ..._render.scan_summary import CandidateSummary, NextStep
from ..._render.summary import VERSION, RepeatedMeasures, metric_summary
from ..._seeds import Seed, draw_seed
from ..._shift.catalogue import choose_metric
from ..._shift.cell_scores import CellScores
from ..._shift.dependence import groups_that_count
from ..._shift.estimate import CONFIDENCE
from ..._shift.metric import Metric
from ..._shift.ranking import RowScoring, row_scoring
from ..._types import ArrayLike, ClassLabel, ColumnNames, Features, TableLike, TaskName
from ..naming import Described
from .advice import Shell, headline, next_step
from .candidates import Candidate, column_candidates, gives_label_away
from .concepts import phrase_examples, scan_phrases
from .ranking import measure, overall_scores, ranked
from .rows import ScanArguments, ScanRows, read_scan_rows
from .sites import compare_sites
from .texts import text_candidates, text_examples

_MOST_ROWS = 2 * MANY_ROWS
_MOST_EMBEDDED_ROWS = 5000  # One core embeds this many images in about a quarter of an hour.
_MOST_WITH_EXAMPLES = 5
# With 50 classes, three folds took half the time of five on four tables, and found the same shortcut in each. The plain
# model lost up to 2 points.
_MANY_CLASSES = 10
_NO_SKILL, _NEARLY_PERFECT = (
    0.02,
    0.01,
)  # distances from guessing and from a perfect score, in the metric's unit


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
    learner = ["--learner", estimator] if isinstance(estimator, str) and not is_images(X) else []
    return run_scan(given, Shell(["DATA", *learner]))


def run_scan(given: ScanArguments, shell: Shell) -> Scan:
    rng = np.random.default_rng(draw_seed(given.random_state))
    rows = read_scan_rows(given, shell.unused)
    metric, notes = choose_metric(given.metric, rows.label), [*rows.label.notes, *_training_row_notes(given)]
    has_phrases = isinstance(given.candidates, Concepts)
    if len(rows.label) > (most := _MOST_EMBEDDED_ROWS if has_phrases else _MOST_ROWS):
        notes.append(f"These are {most:,} of the {len(rows.label):,} rows, drawn at random.")
        rows = rows.take(at_most(np.arange(len(rows.label)), most, rng))
    if has_phrases:
        return _scan_concepts(given, rows, metric, notes, shell, rng)

    # Groups that the scan finds make the rows dependent, but the model holds out only those that the user gave.
    repeats = _find_repeats(given, rows) if given.groups is None else None
    groups = rows.groups if repeats is None else repeats.groups
    if repeats is not None and (wider := _with_features_as_candidates(given, rows, repeats)):
        rows = wider
        notes.append(
            f"{repeats.column} is a group and no nuisance, so the features were scanned in its place."
        )
    candidates, skipped = _usable_candidates(rows, repeats)
    gives_away = [gives_label_away(each, rows.label, groups) for each in candidates]
    leaks = sorted({each.column for each, is_leak in zip(candidates, gives_away, strict=True) if is_leak})

    if rows.predictions is None:
        scoring, model, on_new_groups = _plain_model(given, rows, candidates, leaks, repeats, metric, rng)
    else:
        scoring = row_scoring(metric, rows.label, rows.predictions, rows.weights, rows.prior)
        model, on_new_groups = "the given predictions", None

    overall = overall_scores(scoring, groups)
    pairs = track(zip(candidates, gives_away, strict=True), "Scanning", len(candidates))
    found = ranked(candidates, [measure(*pair, overall, len(candidates)) for pair in pairs])
    by_name = {each.name: each for each in candidates}
    sites = compare_sites(found, by_name, overall.cells)
    for each in _to_illustrate(found, by_name) if given.examples else ():
        each["examples"] = text_examples(by_name[each["name"]], rows.candidates, rows.label, rng)

    notes += skipped + _leak_notes(leaks, rows) + _score_notes(overall.today, scoring)
    title, repeated = headline(found, sites, metric.unit(rows.label, rows.weights)), None
    if repeats is not None:
        repeated = RepeatedMeasures(
            column=str(repeats.column), groups=repeats.count, known=overall.today, new=on_new_groups
        )
        title = f"{scores_of_repeats(repeated, metric_summary(metric))}. {title}"
        notes.insert(0, repeats.advice())
    step = next_step(found, by_name, given, rows, repeats, shell)
    return _as_scan(title, overall, model, found, step, notes, sites, repeated)


def _scan_concepts(
    given: ScanArguments,
    rows: ScanRows,
    metric: Metric,
    notes: list[str],
    shell: Shell,
    rng: np.random.Generator,
) -> Scan:
    """A scan whose candidates are phrases. For images, the plain model is fitted to the same embeddings."""
    check_learner(given.estimator, rows.label.task.name, "scan")  # This fails sooner than the fit would.
    items = read_items(given.candidates, given.X).take(rows.candidates.index.to_numpy())
    described = Described.of(given.candidates, items)
    is_stand_in = items.are_images and rows.predictions is None
    if rows.predictions is not None:
        scoring = row_scoring(metric, rows.label, rows.predictions, rows.weights, rows.prior)
        model = "the given predictions"
    elif is_stand_in:
        linear = replace(given, estimator="linear" if given.estimator is None else given.estimator)
        scoring, learner = _cross_fit(linear, rows, described.vectors, metric, rng)
        model = f"a cross-fitted plain model ({learner}) of the images' embeddings"
        notes.append(
            "A model of these embeddings leans on shortcuts less than most. To scan your own, give its held-out "
            "predictions as prediction= (--prediction)."
        )
    else:
        scoring, learner = _cross_fit(
            given, rows, _features(rows.table, [*given.group_columns], []), metric, rng
        )
        model = f"a cross-fitted plain model ({learner})"

    source = clone(given.candidates).set_params(columns=None if items.are_images else list(rows.in_table))
    groups = join_duplicates(rows.groups, hash_rows(described.vectors), rows.label.values)[0]
    found, by_name = scan_phrases(source, described, scoring, is_stand_in, groups, rng)
    for each in _to_illustrate(found, by_name) if given.examples else ():
        each["examples"] = phrase_examples(each["name"], described, items, rows.label)
    overall = overall_scores(scoring, groups)
    order = "their association with the label" if is_stand_in else "how much the model gains from each"
    notes.append(
        f"Half of the rows ranked {counted(len(described.phrases), 'phrase')} by {order}. "
        f"The other half tested {len(by_name)} of them, and gave the drops."
    )
    step = next_step(found, by_name, given, rows, None, shell)
    title = headline(found, [], metric.unit(rows.label, rows.weights))
    return _as_scan(
        title, overall, model, found, step, notes + _score_notes(overall.today, scoring), [], None
    )


def _as_scan(
    title: str,
    overall: CellScores,
    model: str,
    found: list[CandidateSummary],
    step: NextStep | None,
    notes: list[str],
    sites: list[str],
    repeated: RepeatedMeasures | None,
) -> Scan:
    return Scan(
        {
            "version": VERSION,
            "unspur": __version__,
            "confidence": CONFIDENCE,
            "headline": title,
            "metric": metric_summary(overall.metric),
            "label": overall.cells.label.name,
            "rows": len(overall.cells.label),
            "model": model,
            "today": overall.today,
            "repeats": repeated,
            "sites": sites,
            "candidates": found,
            "next": step,
            "notes": notes,
        }
    )


def _to_illustrate(found: list[CandidateSummary], candidates: dict[str, Candidate]) -> list[CandidateSummary]:
    """The first candidates that are made from the input and are associated with the label."""
    associated = [each for each in found if is_implicated(each) and each["like"] is None]
    derived = [each for each in associated if candidates[each["name"]].source is not None]
    return derived[:_MOST_WITH_EXAMPLES]


def _find_repeats(given: ScanArguments, rows: ScanRows) -> Repeats | None:
    """Look for repeated measures among the features, the candidates and the columns that were left out."""
    parts = [as_columns(rows.table).drop(columns=given.prediction_columns), rows.candidates, rows.unused]
    columns = pd.concat([part.reset_index(drop=True) for part in parts if part is not None], axis=1)
    copies = None
    if rows.table is not None:
        copies = join_duplicates(np.arange(len(rows.label)), hash_rows(rows.table), rows.label.values)[0]
    return find_repeats(columns.loc[:, ~columns.columns.duplicated()], rows.label, copies)


def _with_features_as_candidates(given: ScanArguments, rows: ScanRows, repeats: Repeats) -> ScanRows | None:
    """None unless the only candidate turned out to be the group, and X has columns to scan instead."""
    if rows.candidates.columns.tolist() != [repeats.column]:
        return None
    features = as_columns(rows.table).drop(
        columns=[*given.prediction_columns, repeats.column], errors="ignore"
    )
    if features.empty:
        return None
    return replace(
        rows,
        candidates=pd.concat([rows.candidates, features.set_axis(rows.candidates.index)], axis=1),
        in_table=rows.in_table | {str(key): key for key in features.columns.tolist()},
    )


def _usable_candidates(rows: ScanRows, repeats: Repeats | None) -> tuple[list[Candidate], list[str]]:
    """The candidates, and a note of the columns that gave none."""
    person = None if repeats is None else str(repeats.column)
    frame = rows.candidates.loc[:, rows.candidates.columns.astype(str) != person].rename(columns=str)
    is_text = np.array([column_kind(column) == "text" for _, column in frame.items()], bool)
    found, skipped = column_candidates(frame.loc[:, ~is_text], rows.label)
    found += text_candidates(frame.loc[:, is_text], rows.label)
    used = {column for each in found for column in each.columns}
    skipped |= {
        name: "free text, in which no word goes with the label"
        for name in frame.columns[is_text]
        if name not in used
    }
    skipped = {name: skipped[name] for name in frame.columns if name in skipped}
    if repeats is not None:
        skipped[str(repeats.column)] = "repeated measures"
        # A column whose every level belongs to one person is that person under another name.
        found = [
            each for each in found if groups_that_count(repeats.groups, each.bins.codes) is not None
        ] or found
    note = f"Passed over: {listing((f'{name} ({why})' for name, why in skipped.items()), 10)}."
    notes = [note] if skipped else []
    if not found:
        remedies = [
            "Add a site, a date or the like, as candidates.",
            *([repeats.advice()] if repeats else []),
        ]
        raise UnspurError(" ".join(["No column can be a nuisance.", *notes, *remedies]))
    return found, notes


def _plain_model(
    given: ScanArguments,
    rows: ScanRows,
    candidates: list[Candidate],
    leaks: list[str],
    repeats: Repeats | None,
    metric: Metric,
    rng: np.random.Generator,
) -> tuple[RowScoring, str, float | None]:
    """A plain model's held-out scores, its description, and its score on new people if there are repeated measures."""
    left_out = [*given.group_columns, *(key for name, key in rows.in_table.items() if name in leaks)]
    # A text stays a feature even if it is named, as it does when its words are the nuisance.
    texts = {
        rows.in_table.get(name) for each in candidates if each.source is not None for name in each.columns
    }
    named = [key for key in rows.named if key not in texts]
    scoring, learner = _cross_fit(given, rows, _features(rows.table, left_out, named), metric, rng)
    on_new_groups = None
    if repeats is not None:
        if repeats.column in as_columns(rows.table):
            left_out.append(repeats.column)
        with suppress(
            ValueError, KeyError
        ):  # A user's pipeline may need the column, or a class lie in one group.
            features, grouped = _features(rows.table, left_out, named), replace(rows, groups=repeats.groups)
            on_new_groups = overall_scores(_cross_fit(given, grouped, features, metric, rng)[0]).today
    return scoring, f"a cross-fitted plain model ({learner})", on_new_groups


def _features(table: Table | None, left_out: list[Hashable], named: list[Hashable]) -> Table:
    """The named candidates are left out too, unless the model would then have no features."""
    if table is None:
        raise UnspurError(
            "scan fits no model to images. Give a model's held-out predictions, as prediction=."
        )
    both = list(dict.fromkeys([*left_out, *named]))
    features = without_columns(table, both if table.ndim == 1 or len(both) < table.shape[1] else left_out)
    return without_ids(features, None)[0]


def _cross_fit(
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


def _training_row_notes(given: ScanArguments) -> list[str]:
    """A model of ours can tell whether it was trained on these rows."""
    model = given.prediction
    if not isinstance(model, BaseNuRD):
        return []
    hashes = backend_of(model).reader.hashes(features_for(model, given.X))
    return model.result_.fit.provenance.warnings(hashes)


def _leak_notes(leaks: list[str], rows: ScanRows) -> list[str]:
    if not leaks:
        return []
    left_out = " It was left out of the model." if rows.predictions is None else ""
    return [
        f"The label can be read off {listing(leaks)}. A column that is worked out from the label, or "
        f"known only after it, will not be there when it counts.{left_out}"
    ]


def _score_notes(today: float, scoring: RowScoring) -> list[str]:
    metric, label, weights = scoring.metric, scoring.label, scoring.weights
    unit = metric.unit(label, weights)
    if today < metric.baseline(label, weights) + _NO_SKILL * unit:
        return ["The model is no better than guessing on these rows. Improve it, then scan again."]
    if today > metric.ceiling - _NEARLY_PERFECT * unit:
        return ["The model is nearly perfect, which can hide a shortcut. Some feature may hold the answer."]
    return []
