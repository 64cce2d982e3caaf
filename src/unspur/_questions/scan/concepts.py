"""Phrases as candidates. Half of the rows rank them, and the other half test the first few like any other."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from ..._data.hashing import hash_rows
from ..._data.label import Label
from ..._errors import UnspurError, listing
from ..._learners.folds import join_duplicates
from ..._nuisance.bins import column_bins
from ..._nuisance.columns import NuisanceColumn
from ..._nuisance.sources.base import phrases_in
from ..._nuisance.sources.concepts import Concepts, Items, read_items
from ..._nurd.local import check_learner
from ..._render.report import Scan
from ..._render.scan_summary import CandidateSummary, Side
from ..._render.summary import Example
from ..._shift.metric import Metric, are_probabilities
from ..._shift.ranking import RowScoring, row_scoring
from ..audit.evidence import picture_of
from ..audit.inferred import written
from ..naming import Described, across_labels, halves
from .advice import Shell, confirmed_phrases, headline, next_step
from .assemble import as_scan, score_notes, to_illustrate
from .candidates import Candidate
from .plain_model import features_without, held_out_scoring
from .ranking import measure, overall_scores
from .rows import ScanArguments, ScanRows
from .texts import excerpt

_MOST_NAMES = 10  # of the built-in vocabulary
_PICTURES_A_SIDE, _TEXTS_A_SIDE, _PICTURE_SIDE = 6, 3, 128
_END_SHARE = 0.1  # Examples come from this share of the rows at each end of a phrase's scores.
_LEAST, _MOST = "least like it", "most like it"


def scan_concepts(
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
        scoring, learner = held_out_scoring(linear, rows, described.vectors, metric, rng)
        model = f"a cross-fitted plain model ({learner}) of the images' embeddings"
        notes.append(
            "A model of these embeddings leans on shortcuts less than most. To scan your own, give its held-out "
            "predictions as prediction= (--prediction)."
        )
    else:
        scoring, learner = held_out_scoring(
            given, rows, features_without(rows.table, [*given.group_columns], []), metric, rng
        )
        model = f"a cross-fitted plain model ({learner})"

    source = clone(given.candidates).set_params(columns=None if items.are_images else list(rows.in_table))
    groups = join_duplicates(rows.groups, hash_rows(described.vectors), rows.label.values)[0]
    found, by_name = _test_phrases(source, described, scoring, is_stand_in, groups, rng)
    for each in to_illustrate(found, by_name) if given.examples else ():
        each["examples"] = _examples(each["name"], described, items, rows.label)
    overall = overall_scores(scoring, groups)
    order = "their association with the label" if is_stand_in else "how much the model gains from each"
    notes += _echo_notes(found, described)
    notes.append(
        f"Half of the rows ranked {len(described.phrases):,} phrases by {order}. "
        f"The other half tested {len(by_name)} of them, and gave the drops."
        if len(described.phrases) > 1
        else "Half of the rows tested the phrase, and gave the drop."
    )
    step = next_step(found, by_name, given, rows, None, shell)
    title = headline(found, [], metric.unit(rows.label, rows.weights))
    return as_scan(title, overall, model, found, step, notes + score_notes(overall), [], None)


def _echo_notes(found: list[CandidateSummary], described: Described) -> list[str]:
    """One mark on the images can move the scores of many unrelated phrases, which then seem to be many shortcuts."""
    names = [each["name"] for each in confirmed_phrases(found)]
    if len(names) < 2 or not (echoes := described.echoes(names)):
        return []
    quoted = listing((f'"{each}"' for each in echoes), 3)
    return [
        f'The rows fall in much the same order, or its reverse, by "{names[0]}" and by {quoted}. These may all be one '
        "shortcut. Look at the page's examples to see what it is."
    ]


def _test_phrases(
    source: Concepts,
    described: Described,
    scoring: RowScoring,
    is_stand_in: bool,
    groups: np.ndarray,
    rng: np.random.Generator,
) -> tuple[list[CandidateSummary], dict[str, Candidate]]:
    """The findings in their final order, and the candidates. `source` has the columns that were read, if any.

    A model of the images' own embeddings only stands in for the user's. It is often accurate without the shortcut,
    so its logits would hide one that a weaker model leans on, and they are left out of the ranking.
    """
    strata = scoring.label.compact().strata()[0]
    ranking, testing = halves(strata, groups, rng)
    logits = None if is_stand_in else _logits(scoring, strata)
    margins = described.margins(ranking, logits, strata, scoring.weights)
    names = described.names(ranking, margins.sum(axis=0))[: _MOST_NAMES if source.phrases is None else None]
    label, prediction, weights = (
        scoring.label.take(testing),
        scoring.prediction[testing],
        scoring.weights[testing],
    )
    overall = overall_scores(
        row_scoring(scoring.metric, label, prediction, weights, scoring.prior), groups[testing]
    )

    # Near-synonyms come last, each with the phrase that stands for it.
    tested: dict[int, int | None] = {name.phrase: None for name in names}
    tested |= {other: name.phrase for name in names for other in name.synonyms}
    found, candidates = [], {}
    for at, like in tested.items():
        # In the suggested command, a comma would end a phrase.
        levels = [" ".join(phrases_in(each)) for each in described.exclusive_phrases(at, strata)]
        column = NuisanceColumn(described.phrases[at], described.scores[testing, at])
        candidate = _candidate(column, clone(source).set_params(phrases=levels), strata.max() + 1)
        if not np.ptp(candidate.bins.codes):
            continue
        finding = measure(candidate, False, overall, len(tested))
        finding["phrases"], finding["like"] = levels, None if like is None else described.phrases[like]
        found.append(finding)
        candidates[candidate.name] = candidate
    if not found:
        raise UnspurError(
            "Nearly all the rows are the same text or image, or are empty, so no phrase can divide them. "
            "Check that the right data were read."
        )
    found.sort(key=lambda each: (each["like"] is not None, each["verdict"] == "no tie found"))
    return found, candidates


def _candidate(column: NuisanceColumn, remover: Concepts, n_strata: int) -> Candidate:
    bins = column_bins(column, n_strata)
    names = (_LEAST, *["between"] * (len(bins.names) - 2), _MOST)[: len(bins.names)]
    read = str(np.ravel(remover.columns or "image")[0])
    return Candidate(column.name, read, "concept", replace(bins, names=names), column, source=remover)


def _logits(scoring: RowScoring, strata: np.ndarray) -> np.ndarray:
    """How strongly the model favours each stratum of the label. A high value favours the high ranges."""
    label, prediction = scoring.label, scoring.prediction
    if not label.task.has_classes:
        means = np.bincount(strata, label.values) / np.bincount(strata)
        return np.outer(prediction, means - means.mean())
    classes = np.unique(label.values)
    if prediction.ndim == 1:
        return (prediction[:, None] == classes).astype(float)
    logits = (np.log(prediction.clip(1e-6)) if are_probabilities(prediction) else prediction)[:, classes]
    return logits - logits.mean(axis=1, keepdims=True)


def _examples(phrase: str, described: Described, items: Items, label: Label) -> list[Side]:
    """Rows that the phrase describes best, and worst, from as many classes as have such rows."""
    order, strata = np.argsort(-described.scores[:, described.phrases.index(phrase)]), label.strata()[0]
    most = _PICTURES_A_SIDE if items.are_images else _TEXTS_A_SIDE
    sides = []
    for name, ordered in ((_MOST, order), (_LEAST, order[::-1])):
        rows = across_labels(ordered[: max(most, int(_END_SHARE * len(order)))], strata, most)
        examples = [Example(label=written(label.decode(label.values[row]))) for row in rows]
        for example, value in zip(examples, items.values(rows), strict=True):
            if items.are_images:
                example["image"] = picture_of(value, _PICTURE_SIDE)
            else:
                example["values"] = [excerpt(value, None)]
        sides.append(Side(name=name, examples=examples))
    return sides
