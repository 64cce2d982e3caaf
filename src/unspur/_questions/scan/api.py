"""Which column could be a shortcut?"""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ... import __version__
from ..._data.hashing import hash_rows
from ..._data.ids import without_ids
from ..._data.images import is_images
from ..._data.kinds import column_kind
from ..._data.label import Label, looks_continuous, read_label, several_in_a_cell, warn_of_survival
from ..._data.schema import side_values, without_columns
from ..._data.table import as_columns, as_table, take_rows, warn_of_other_order
from ..._errors import UnspurError, listing
from ..._estimators.base import BaseNuRD, backend_of, features_for
from ..._learners.folds import DEFAULT_FOLDS, encode_groups, join_duplicates, make_folds
from ..._nuisance.encoding import as_frame
from ..._nuisance.repeats import Repeats, find_repeats
from ..._nuisance.weights import with_equal_classes
from ..._nurd.cross_fitter import CrossFitter
from ..._nurd.head import calibrating_head
from ..._nurd.local import check_learner
from ..._nurd.predictor import Views
from ..._process_state import keeps_warning_filters
from ..._progress import track
from ..._render.repeats import scores_of_repeats
from ..._render.report import Scan
from ..._render.scan_summary import CandidateSummary, NextStep
from ..._render.summary import VERSION, RepeatedMeasures, metric_summary
from ..._seeds import draw_seed
from ..._shift.catalogue import choose_metric
from ..._shift.dependence import groups_that_count
from ..._shift.estimate import CONFIDENCE
from ..._shift.metric import Metric
from ..._shift.ranking import RowScoring, row_scoring
from ...metrics._predictions import read_scored, refuse_backwards
from ..across.sites import Sites
from ..audit.api import predictions_of, with_positive_of
from ..compare.api import are_names, task_of
from .candidates import gives_label_away, read_candidates
from .ranking import Scanner, headline, ranked, suggestion

_MOST_ROWS, _ROWS_FOR_FEWER_FOLDS = 200_000, 50_000
_MOST_COLUMNS = 2000
_FEWEST_ROWS = 30
_NO_SKILL, _NEARLY_PERFECT = 0.02, 0.01  # in the metric's unit


@dataclass(frozen=True)
class Shell:
    """How the user's own command named the data, for the one to run next."""

    words: Sequence[str] = ("DATA",)
    dropped: Sequence[str] = ()
    unused: pd.DataFrame | None = None  # columns that were left out, of which one may name the person


@keeps_warning_filters
def scan(
    X: Any,
    y: Any,
    *,
    candidates: Any = None,
    prediction: Any = None,
    groups: Any = None,
    estimator: Any = None,
    metric: str = "auto",
    pos_label: Any = None,
    task: str = "auto",
    classes: Any = None,
    random_state: Any = 0,
) -> Scan:
    """Which column? Rank candidates by what the score would lose if their tie to the label changed.

    Data cannot tell a shortcut from a cause. Only you know whether a tie may change.

    Parameters
    ----------
    X, y
        A table or texts, or any features if `candidates` has values of its own.
    candidates : column names, or a data frame with n_rows rows, optional
        Named columns are left out of the features, as a nuisance is. By default every column is both a feature and
        a candidate, and so are a date's cycles and whether a value is missing. IDs are passed over, and
        free text gives the words that go with the label, and stays a feature.
    prediction : array-like, column name or a fitted model, optional
        As in `audit`, for rows that the model never saw. By default a plain model is cross-fitted.
    groups : column name or array-like, optional
        Rows of one group are held out together, and count as dependent. Without them, the scan looks for a column of
        repeated measures, such as a patient's number, and gives the score on new people too.
    estimator
        The learner of that plain model, as in `NuRDClassifier`.
    metric, pos_label, task, classes
        As in `unspur.metrics.worst_case_score`.
    random_state : int, RandomState or None

    Returns
    -------
    Scan
        `to_frame()` is indexed by candidate, the worst first. `drop` is today's score less the bounded worst case,
        and `low` and `high` hold for all candidates at once. `verdict` is "leans", "holds", "no tie found",
        "too few rows to tell" or "gives the label away". `like` names a higher candidate of which it is a near copy.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(1000) < 0.5
    >>> table = pd.DataFrame({"site": y ^ (rng.random(1000) < 0.2), "shift": rng.integers(3, size=1000)})
    >>> table["scan"] = y + 3 * table["site"] + rng.normal(size=1000)
    >>> scan(table, y, candidates=["site", "shift"], estimator="linear").to_frame()["verdict"].to_dict()
    {'site': 'leans', 'shift': 'no tie found'}
    """
    options = estimator, metric, task, classes, random_state, pos_label
    return scan_for(Shell(), X, y, candidates, prediction, groups, *options)


def scan_for(
    shell: Shell,
    X: Any,
    y: Any,
    candidates: Any,
    prediction: Any,
    groups: Any,
    estimator: Any,
    metric_name: str,
    task: str,
    classes: Any,
    random_state: Any,
    pos_label: Any,
) -> Scan:
    warn_of_other_order(X=X, y=y, candidates=candidates, prediction=prediction, groups=groups)
    rng, prior, group_name = np.random.default_rng(draw_seed(random_state)), None, None
    if prediction is not None and estimator is not None:
        raise UnspurError(
            "Both prediction and estimator are given, but predictions need no learner. Keep one."
        )
    if isinstance(estimator, BaseNuRD):
        raise UnspurError(
            f"A scan fits a plain model, so estimator cannot be a {type(estimator).__name__}. Give its learner, or "
            "a fitted model as prediction=."
        )
    fitted = prediction
    if callable(getattr(prediction, "predict", None)):
        prior, (prediction, task, classes) = (
            getattr(prediction, "class_prior_", None),
            predictions_of(prediction, X, metric_name),
        )
    table: Any = None if X is None or is_images(X) else as_table(X)
    label, taken = read_label(y, task_of(estimator, task), pos_label) if prediction is None else None, []
    if isinstance(prediction, str):
        prediction, taken = side_values(table, prediction, None, "prediction"), [prediction]
    if isinstance(groups, str):
        groups, group_name = side_values(table, groups, None, "groups"), groups
    values = None
    if label is None:
        label, values = read_scored(y, prediction, task, classes, pos_label, metric_name)
        refuse_backwards(prediction, label, values, groups=encode_groups(groups, len(label)))
        label = label if pos_label is not None else with_positive_of(fitted, label)
    metric, notes = choose_metric(metric_name, label), list[str]()
    if isinstance(fitted, BaseNuRD):
        hashes = backend_of(fitted).reader.hashes(features_for(fitted, X))
        notes += fitted.result_.fit.provenance.warnings(hashes)
    warn_of_survival(table, label)
    frame, named = _candidate_columns(table, candidates, len(label), [*taken, *filter(None, [group_name])])
    if len(label) < _FEWEST_ROWS or len(np.unique(label.values)) < 2:
        raise UnspurError(
            f"A scan needs {_FEWEST_ROWS} rows or more, and a label that varies. Give more rows."
        )
    codes, unused = encode_groups(groups, len(label)), shell.unused
    if len(label) > _MOST_ROWS:
        notes.append(f"These are {_MOST_ROWS:,} of the {len(label):,} rows, drawn at random.")
        rows = np.sort(rng.permutation(len(label))[:_MOST_ROWS])
        label, frame, codes = label.take(rows), frame.iloc[rows], codes[rows]
        table, values, unused = (
            None if each is None else take_rows(each, rows) for each in (table, values, unused)
        )

    in_X = _shared_columns(table, frame, candidates is None or bool(named))
    given = group_name or groups, estimator, metric_name, pos_label
    asked, repeats = _Asked(X, candidates, frame, in_X, taken, label, *given), None
    if groups is None:
        asked, repeats = _with_repeats(asked, table, unused, notes)
    # The model is not made to hold out groups that were only found, but their rows are dependent all the same.
    clusters, person = codes if repeats is None else repeats.groups, asked.person
    found, skipped = read_candidates(asked.frame.loc[:, asked.frame.columns.astype(str) != person], label)
    if repeats is not None:  # A trait with a level for each person is that person under another name.
        found = [each for each in found if groups_that_count(clusters, each.bins.codes) is not None] or found
        skipped[str(person)] = "repeated measures"
    if skipped:
        notes.append(f"Passed over: {listing((f'{name} ({why})' for name, why in skipped.items()), 10)}.")
    if not found:
        raise UnspurError(
            f"No column can be a nuisance. {notes[-1]} Add a site, a date or the like, as candidates."
            + (f" {repeats.advice()}" if repeats else "")
        )
    are_answers = [gives_label_away(each, label, clusters) for each in found]
    answers = {each.column for each, is_answer in zip(found, are_answers, strict=True) if is_answer}
    weights, new_score = np.ones(len(label)), None
    if values is None:
        aside = [*filter(None, [group_name]), *(asked.in_X[name] for name in asked.in_X if name in answers)]
        # Words that are named as a nuisance stay in their text.
        texts = {asked.in_X.get(each.column) for each in found if each.word}
        named = [name for name in named if name not in texts]
        scoring, model = _cross_fitted(_features(table, aside, named), label, codes, estimator, metric, rng)
        if repeats is not None:
            aside += [repeats.column] * (repeats.column in as_columns(table))
            # A user's pipeline may need the column, or a class may lie in one group.
            with suppress(ValueError, KeyError):
                new = _cross_fitted(_features(table, aside, named), label, clusters, estimator, metric, rng)[
                    0
                ]
                new_score = Scanner(new, None, 0).today
    else:
        scoring, model = row_scoring(metric, label, values, weights, prior), "the given predictions"

    grouped = np.unique(clusters, return_inverse=True)[1] if np.bincount(clusters).max() > 1 else None
    scanner = Scanner(scoring, grouped, len(found))
    pairs = track(zip(found, are_answers, strict=True), "Scanning", len(found))
    measured = ranked(found, [scanner.measure(*pair) for pair in pairs])
    unit = metric.unit(label, weights)
    if answers:
        notes.append(
            f"The label can be read off {listing(sorted(answers))}. A column that is worked out from the label, or "
            "known only after it, will not be there when it counts."
            + " It was left out of the model."
            * (prediction is None)
        )
    if scanner.today < metric.baseline(label, weights) + _NO_SKILL * unit:
        notes.append(
            "The model is no better than guessing, so it has little to lose. Improve it, then scan again."
        )
    elif scanner.today > metric.ceiling - _NEARLY_PERFECT * unit:
        notes.append(
            "The model is nearly perfect, which can hide a shortcut. Some feature may hold the answer."
        )
    title, repeated = headline(measured), None
    if repeats is not None:
        repeated = RepeatedMeasures(
            column=str(person), groups=repeats.count, known=scanner.today, new=new_score
        )
        title = f"{scores_of_repeats(repeated, metric_summary(metric))}. {title}"
        notes.insert(0, repeats.advice())
    return Scan(
        {
            "version": VERSION,
            "unspur": __version__,
            "confidence": CONFIDENCE,
            "headline": title,
            "metric": metric_summary(metric),
            "label": label.name,
            "rows": len(label),
            "model": model,
            "today": scanner.today,
            "repeats": repeated,
            "candidates": measured,
            "next": _next_step(measured, shell, asked),
            "notes": notes,
        }
    )


def _candidate_columns(
    table: Any, candidates: Any, n_rows: int, taken: list[str]
) -> tuple[pd.DataFrame, list[Any]]:
    """And their names in the table, if the user named them."""
    if table is not None and table.shape[0] != n_rows:
        raise UnspurError(f"X has {table.shape[0]:,} rows, but y has {n_rows:,}. Give the same rows.")
    if isinstance(candidates, pd.Index | set) and len(candidates) != n_rows:
        candidates = list(candidates)
    named = (
        ([candidates] if isinstance(candidates, str | int) else list(candidates))
        if are_names(candidates, n_rows)
        else []
    )
    if candidates is not None and not named:
        frame = as_frame(candidates)
    elif table is not None and table.ndim == 1 and not named and column_kind(pd.Series(table)) == "text":
        frame = pd.DataFrame({"text": table})
    elif table is None or table.ndim == 1 or (sparse.issparse(table) and not named):
        raise UnspurError(
            "X has no columns that could be a nuisance. Give candidates, as a data frame of their values."
        )
    else:
        frame = (
            side_values(table, named, None, "candidate")
            if named
            else pd.DataFrame(without_columns(table, taken))
        )
    if len(frame) != n_rows:
        raise UnspurError(
            f"The candidates have {len(frame):,} rows, but y has {n_rows:,}. Give the same rows."
        )
    if frame.shape[1] > _MOST_COLUMNS:
        raise UnspurError(
            f"There are {frame.shape[1]:,} columns, and a scan takes at most {_MOST_COLUMNS:,}. Name those that say "
            "where, when or how a row was recorded, with candidates= (--candidates)."
        )
    return frame, named


def _shared_columns(table: Any, frame: pd.DataFrame, are_its_own: bool) -> dict[str, Any]:
    """The candidates that are columns of the table, with their labels there."""

    def is_shared(name: Any) -> bool:
        own = getattr(table, "columns", ())
        return name in own and table[name].set_axis(frame.index).equals(frame[name])

    return {str(name): name for name in frame.columns.tolist() if are_its_own or is_shared(name)}


def _with_repeats(
    asked: "_Asked", table: Any, unused: pd.DataFrame | None, notes: list[str]
) -> tuple["_Asked", Repeats | None]:
    """Look for repeated measures among the features, the candidates and the columns that were left out."""
    own, label = as_columns(table).drop(columns=asked.predictions), asked.label
    parts = [part.reset_index(drop=True) for part in (own, asked.frame, unused) if part is not None]
    columns, rows = pd.concat(parts, axis=1), np.arange(len(label))
    copies = None if table is None else join_duplicates(rows, hash_rows(table), label.values)[0]
    repeats = find_repeats(columns.loc[:, ~columns.columns.duplicated()], label, copies)
    if repeats is None:
        return asked, None
    person, in_X = str(repeats.column), dict(asked.in_X)
    if repeats.column not in asked.frame:
        in_X[person] = repeats.column
    elif asked.frame.shape[1] == 1 and not own.empty:
        notes.append(f"{person} is a group and no nuisance, so the features were scanned in its place.")
        in_X = {str(name): name for name in own.columns.tolist()}
        return replace(
            asked, frame=own, in_X=in_X, person=person, person_in_python=asked.in_python(person)
        ), repeats
    asked = replace(asked, in_X=in_X, person=person)
    return replace(asked, person_in_python=asked.in_python(person)), repeats


def _features(table: Any, aside: list[Any], named: list[Any]) -> Any:
    if table is None:
        raise UnspurError(
            "scan fits no model to images. Give a model's held-out predictions, as prediction=."
        )
    # Where every column is named, the model has nothing else to go by.
    both = list(dict.fromkeys([*aside, *named]))
    return without_ids(
        without_columns(table, both if table.ndim == 1 or len(both) < table.shape[1] else aside), None
    )[0]


def _cross_fitted(
    features: Any, label: Label, groups: np.ndarray, estimator: Any, metric: Metric, rng: np.random.Generator
) -> tuple[RowScoring, str]:
    """The scores of a plain model on held-out rows, and that model in words."""
    check_learner(estimator, label.task.name, "scan")
    groups, ones = join_duplicates(groups, hash_rows(features), label.values)[0], np.ones(len(label))
    folds = make_folds(
        label.strata()[0], groups, DEFAULT_FOLDS if len(label) < _ROWS_FOR_FEWER_FOLDS else 3, rng
    )
    fitter = CrossFitter(estimator, Views(features), folds, None, draw_seed(rng), None, "none", groups=groups)
    scores = fitter.label(label.values, ones, label.task, "Fitting a plain model").held_out
    head, prior = (
        calibrating_head(scores, label, with_equal_classes(ones, label, groups)),
        label.prior(None, ones),
    )
    values = label.task.predictions(head.scores(scores), prior)
    return row_scoring(
        metric, label, values, ones, prior
    ), f"a cross-fitted plain model ({fitter.describe()})"


@dataclass(frozen=True)
class _Asked:
    """What the call to run next must repeat of the user's own."""

    X: Any
    candidates: Any
    frame: pd.DataFrame  # of the candidates
    in_X: dict[str, Any]  # the labels of those that are columns of X too
    predictions: list[str]  # columns of X
    label: Label
    groups: Any
    estimator: Any
    metric: str
    pos_label: Any
    person: str | None = None  # the column of repeated measures, if the scan found one
    person_in_python: str | None = None

    @property
    def task(self) -> str | None:
        """Unless the label alone gives it."""
        classes = self.label.classes
        if classes is None:
            return None if looks_continuous(self.label.values) else "regression"
        return "classification" if looks_continuous(classes) or several_in_a_cell(classes.tolist()) else None

    def position(self, column: str) -> int:
        return list(map(str, self.frame.columns)).index(column)

    def can_hold_out(self, column: str) -> bool:
        try:
            Sites.read(self.frame.iloc[:, self.position(column)], self.label)
        except UnspurError:
            return False
        return True

    def command(self, shell: Shell, nuisance: list[str], drop: list[str], across: str | None) -> str:
        words = ["unspur", "fit", *shell.words, "--label", self.label.name, *nuisance]
        dropped = [name for name in [*shell.dropped, *self.predictions, *drop] if name != self.person]
        for place, name in enumerate(dropped):
            # Later in a list, a name with a dash or a dot could be taken for an option or a file.
            words += [name] if place and re.fullmatch(r"\w[^./\\]*", name) else ["--drop", name]
        given = {
            "--group": self.groups if isinstance(self.groups, str) else self.person,
            "--across": across,
            "--task": None if "--task" in shell.words else self.task,
            "--metric": None if self.metric == "auto" else self.metric,
            "--positive": None if self.pos_label is None else str(self.pos_label),
        }
        words += [word for flag, value in given.items() if value for word in (flag, value)]
        return shlex.join([*words, "--method", "best", "-o", "model.unspur", "--report", "report.html"])

    def call(self, nuisance: str, drop: list[str], across: str | None) -> str:
        X = "X"
        if dropped := [*self.predictions, *(self.in_X[name] for name in drop if name in self.in_X)]:
            # As a frame, an array keeps its positions.
            X = f"{X if isinstance(self.X, pd.DataFrame) else 'pd.DataFrame(X)'}.drop(columns={dropped})"
        groups = repr(self.groups) if isinstance(self.groups, str) else self.groups is not None and "groups"
        given = {
            "nuisance": nuisance,
            "groups": self.person_in_python or groups,
            "across": across and nuisance,
            "estimator": isinstance(self.estimator, str) and repr(self.estimator),
            "task": self.task and repr(self.task),
            "metric": self.metric != "auto" and repr(self.metric),
            "pos_label": self.pos_label is not None and repr(self.label.positive_class),
        }
        return f"unspur.compare({X}, y, {', '.join(f'{name}={value}' for name, value in given.items() if value)})"

    def words_in_python(self, word: str, column: str) -> str:
        """In the column where the scan found it, which may be one of a pair, or no part of X."""
        if column not in self.in_X:
            return f"unspur.sources.Words([{word!r}]).transform({self.in_python(column)})"
        has_others = getattr(self.X, "shape", ())[1:] > (1,)
        return f"unspur.sources.Words([{word!r}]{f', columns={self.in_python(column)}' * has_others})"

    def in_python(self, column: str) -> str:
        if column in self.in_X:
            return repr(self.in_X[column])
        if isinstance(self.candidates, Mapping) or hasattr(self.candidates, "columns"):
            return f"candidates[{self.frame.columns.tolist()[self.position(column)]!r}]"
        return "candidates" if self.frame.shape[1] == 1 else f"candidates[:, {self.position(column)}]"


def _next_step(found: list[CandidateSummary], shell: Shell, asked: _Asked) -> NextStep | None:
    if (suggested := suggestion(found)) is None:
        return None
    chosen, drop, why = suggested
    column = chosen["column"]
    are_sites = chosen["context"] == "place" and chosen["levels"] > 2
    across = column if are_sites and asked.can_hold_out(column) else None
    flags, nuisance = ["--nuisance", column], asked.in_python(column)
    if word := chosen["word"]:
        flags, nuisance = ["--nuisance-from", f"words:{word}"], asked.words_in_python(word, column)
    return NextStep(
        nuisance=chosen["name"] if word else column,
        drop=drop,
        across=across,
        why=why,
        command=asked.command(shell, flags, drop, across),
        python=asked.call(nuisance, drop, across),
    )
