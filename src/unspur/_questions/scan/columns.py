"""A scan whose candidates are the columns of a table, and what its dates, gaps and texts give."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ..._data.hashing import hash_rows
from ..._data.kinds import column_kind
from ..._data.table import as_columns
from ..._errors import UnspurError, listing
from ..._learners.folds import join_duplicates
from ..._nuisance.repeats import Repeats, find_repeats
from ..._progress import track
from ..._render.repeats import scores_of_repeats
from ..._render.report import Scan
from ..._render.summary import RepeatedMeasures, metric_summary
from ..._shift.dependence import groups_that_count
from ..._shift.metric import Metric
from ..._shift.ranking import RowScoring, row_scoring
from .advice import Shell, headline, next_step
from .assemble import as_scan, score_notes, to_illustrate
from .candidates import Candidate, column_candidates, gives_label_away
from .plain_model import features_without, held_out_scoring
from .ranking import measure, overall_scores, ranked
from .rows import ScanArguments, ScanRows
from .sites import compare_sites
from .texts import text_candidates, text_examples


def scan_columns(
    given: ScanArguments,
    rows: ScanRows,
    metric: Metric,
    notes: list[str],
    shell: Shell,
    rng: np.random.Generator,
) -> Scan:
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
    for each in to_illustrate(found, by_name) if given.examples else ():
        each["examples"] = text_examples(by_name[each["name"]], rows.candidates, rows.label, rng)

    notes += skipped + _leak_notes(leaks, rows)
    title, repeated = headline(found, sites, metric.unit(rows.label, rows.weights)), None
    if repeats is not None:
        repeated = RepeatedMeasures(
            column=str(repeats.column), groups=repeats.count, known=overall.today, new=on_new_groups
        )
        title = f"{scores_of_repeats(repeated, metric_summary(metric))}. {title}"
        notes.insert(0, repeats.advice())
    step = next_step(found, by_name, given, rows, repeats, shell)
    return as_scan(title, overall, model, found, step, notes + score_notes(overall), sites, repeated)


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
    scoring, learner = held_out_scoring(
        given, rows, features_without(rows.table, left_out, named), metric, rng
    )
    on_new_groups = None
    if repeats is not None:
        if repeats.column in as_columns(rows.table):
            left_out.append(repeats.column)
        # A user's pipeline may need the column, or a class lie in one group.
        with suppress(ValueError, KeyError):
            features, grouped = (
                features_without(rows.table, left_out, named),
                replace(rows, groups=repeats.groups),
            )
            on_new_groups = overall_scores(held_out_scoring(given, grouped, features, metric, rng)[0]).today
    return scoring, f"a cross-fitted plain model ({learner})", on_new_groups


def _leak_notes(leaks: list[str], rows: ScanRows) -> list[str]:
    if not leaks:
        return []
    left_out = " It was left out of the model." if rows.predictions is None else ""
    return [
        f"The label can be read off {listing(leaks)}. A column that is worked out from the label, or "
        f"known only after it, will not be there when it counts.{left_out}"
    ]
