"""What was taken for the shortcut when nobody named one, so that a person can judge it."""

from typing import Any

import numpy as np
import pandas as pd

from ..._data.categories import MISSING_LEVEL, as_text, distinct_cells, read_levels
from ..._data.kinds import column_kind
from ..._data.label import Label
from ..._data.numbers import read_numbers
from ..._data.table import Table, as_columns, count_columns, dense_column, take_rows
from ..._data.text import MOST_TREE_TERMS
from ..._errors import UnspurError, warn
from ..._nuisance.encoding import inferred_group_names
from ..._nuisance.sources.concepts import image_items, read_items
from ..._render.summary import Contrast, Example, InferredGroup, Shortcut
from ..._shift.bins import MISSING, Bins
from ..._shift.cells import Cells
from ..._shift.estimate import Estimate
from ..naming import across_labels
from .evidence import Evidence, Images, picture_of
from .group_names import GroupName, name_groups
from .leakage import Feature, column_name, telling_features

ASSUMPTION = (
    "What a model learns first was taken for the shortcut. The data cannot show whether it is one. If it is "
    "real signal, a model trained against it has had that signal removed."
)
_HOW_TO_NAME = (
    "To have the groups named in words, use Inferred(concepts=Concepts()), or add --concepts. That downloads a "
    "pretrained model, and can take a few minutes."
)
_NOTHING_TO_NAME = "The groups are named from images or texts, and this report was given none."
_NAMED = (
    "A group's phrases describe its rows better than other rows of the same label, as rows that did not choose them "
    "confirm. If they describe the label itself, real signal was removed. If they name a shortcut, Concepts can remove "
    "just that."
)
_NOT_NAMED = (
    "No phrase was confirmed to separate the groups within a label. The shortcut may lie outside the vocabulary, "
    "or there may be none."
)

_MOST_ROWS, _MOST_IMAGES, _IMAGES_A_BLOCK = 5000, 1000, 64
_FEWEST_ROWS_A_GROUP, _MOST_GROUPS_SHOWN = 50, 20
_DIMMEST_MEAN = 0.26  # A thumbnail would stretch a dimmer picture on its own.
_TYPICAL, _CONTRARY, _MOST_SHOWN_COLUMNS, _LONGEST_TEXT = 4, 3, 4, 160
_CONTRARY_TO_CHOOSE_FROM = 10

_MOST_NAMED, _LONGEST_VALUE = 8, 40


def describe_shortcut(
    cells: Cells, bins: Bins, evidence: Evidence, price: Estimate | None, rng: np.random.Generator
) -> Shortcut:
    used, codes = np.unique(bins.codes, return_inverse=True)
    names = [bins.names[code] for code in used]
    strata, labels = cells.strata, cells.stratum_names
    is_contrary = np.array(names)[codes] != np.array(inferred_group_names(labels))[strata]
    counts = np.bincount(codes)
    groups = [
        InferredGroup(
            name=name,
            phrases=[],
            rows=int(counts[code]),
            share=float(counts[code] / len(codes)),
            contrary_share=float(is_contrary[codes == code].mean()),
            typical=[],
            contrary=[],
            mean_image=None,
        )
        for code, name in enumerate(names)
    ]
    source = evidence.source
    shortcut = Shortcut(
        reference=getattr(source, "reference_name_", None),
        clarity=None if source is None else float(source.clarity_),
        assumption=ASSUMPTION,
        price=price,
        sides=groups,
        contrasts=None,
        naming=None,
        columns=[],
        examples_by=None,
    )
    features, images = evidence.features, evidence.images
    if features is None and images is None:
        return shortcut

    rows = _sample(codes, is_contrary, _MOST_ROWS if images is None else _MOST_IMAGES, rng)
    positions: list[int] = []
    if features is not None:
        shortcut["contrasts"], positions = find_contrasts(take_rows(features, rows), codes[rows], len(groups))
    looks_like = pd.Index(inferred_group_names(labels)).get_indexer(names)
    named, shortcut["naming"] = _names(evidence, cells, looks_like[codes], rng)
    for group, stratum in zip(groups, looks_like, strict=True):
        group["phrases"] = named[stratum].phrases if stratum in named else []
    if not evidence.shows_rows:
        return shortcut
    if features is not None:
        positions = (positions or list(range(count_columns(features))))[:_MOST_SHOWN_COLUMNS]
        shortcut["columns"] = [column_name(features, position) for position in positions]

    def examples(chosen: np.ndarray) -> list[Example]:
        shown = [Example(label=labels[stratum]) for stratum in strata[chosen]]
        if shown and images is not None:
            for example, image in zip(shown, images(chosen), strict=True):
                example["image"] = picture_of(image)
        elif shown and features is not None:
            table = take_rows(features, chosen)
            columns = [written_cells(dense_column(table, at), _LONGEST_TEXT) for at in positions]
            for example, *values in zip(shown, *columns, strict=True):
                example["values"] = values
        return shown

    shortcut["examples_by"] = "chance" if evidence.logits is None else "sureness"
    ranked = rng.permutation(rows) if evidence.logits is None else _surest_first(rows, codes, names, evidence)
    largest = np.argsort(-counts, kind="stable")[:_MOST_GROUPS_SHOWN]
    for code in largest:
        own = named[looks_like[code]].rows if looks_like[code] in named else ranked[codes[ranked] == code]
        groups[code]["typical"] = examples(own[~is_contrary[own]][:_TYPICAL])
        groups[code]["contrary"] = examples(
            across_labels(own[is_contrary[own]][:_CONTRARY_TO_CHOOSE_FROM], strata, _CONTRARY)
        )
    if images is not None:
        means = [_mean_image(images, rows[codes[rows] == code]) for code in largest]
        for code, mean in zip(largest, _on_one_scale(np.array(means)), strict=True):
            groups[code]["mean_image"] = picture_of(mean)
    return shortcut


def _names(
    evidence: Evidence, cells: Cells, looks_like: np.ndarray, rng: np.random.Generator
) -> tuple[dict[int, GroupName], str | None]:
    """The groups' names by stratum, and a sentence about them. A failure to name must not cost the user the fit."""
    concepts = getattr(evidence.source, "concepts", None)
    if evidence.images is None and not _has_text(evidence.features):
        return {}, None if concepts is None else _NOTHING_TO_NAME
    if concepts is None:
        return {}, _HOW_TO_NAME
    try:
        if evidence.images is None:
            items = read_items(concepts, evidence.features)
        else:
            items = image_items(concepts, evidence.images, len(looks_like))
        named = name_groups(concepts, items, cells, looks_like, rng)
    except UnspurError as error:
        warn(f"The inferred groups could not be named. {error}")
        return {}, "The groups could not be named, and a warning said why."
    return named, _NAMED if named else _NOT_NAMED


def _has_text(features: Any) -> bool:
    table = pd.DataFrame(features) if getattr(features, "ndim", 0) == 1 else as_columns(features)
    return any(column_kind(column) == "text" for _, column in table.select_dtypes(exclude="number").items())


def _sample(codes: np.ndarray, is_contrary: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """A random sample, with extra rows from small inferred groups, and from rows whose group is not their label."""
    order = rng.permutation(len(codes))
    chosen = [order[:most]]
    for code in range(codes.max() + 1):
        own = order[codes[order] == code]
        chosen += [own[:_FEWEST_ROWS_A_GROUP], own[is_contrary[own]][:_CONTRARY]]
    return np.unique(np.concatenate(chosen))


def _surest_first(rows: np.ndarray, codes: np.ndarray, names: list[str], evidence: Evidence) -> np.ndarray:
    """The rows in order of how far the logit of their own inferred group leads the next highest."""
    assert evidence.logits is not None
    logits = np.asarray(evidence.logits(rows), dtype=float)
    places = {name: place for place, name in enumerate(inferred_group_names(evidence.source.classes_))}
    own = np.array([places.get(name, -1) for name in names])[codes[rows]]
    is_own = np.arange(logits.shape[1]) == np.where(own < 0, logits.argmax(axis=1), own)[:, None]
    margins = logits[is_own] - np.where(is_own, -np.inf, logits).max(axis=1)
    return rows[np.argsort(-margins, kind="stable")]


def _mean_image(images: Images, rows: np.ndarray) -> np.ndarray:
    blocks = np.array_split(rows, -(-len(rows) // _IMAGES_A_BLOCK))
    return np.sum([np.nansum(images(block), axis=0, dtype=float) for block in blocks], axis=0) / len(rows)


def _on_one_scale(means: np.ndarray) -> np.ndarray:
    """Mean images have little contrast. They are stretched on one scale, since the groups may differ in brightness."""
    means = np.nan_to_num(means, posinf=0, neginf=0)
    shares = (means - means.min()) / (np.ptp(means) or 1)
    dimmest = shares.reshape(len(shares), -1).max(axis=1).min()
    black = 0 if dimmest >= _DIMMEST_MEAN else (_DIMMEST_MEAN - dimmest) / (1 - dimmest)
    return np.rint(255 * (black + (1 - black) * shares)).astype(np.uint8)


def find_contrasts(table: Table, codes: np.ndarray, n_groups: int) -> tuple[list[Contrast], list[int]]:
    """The features that differ most between the inferred groups, strongest first, and their columns' positions."""
    constant, best = Label(np.zeros(len(codes), int), np.zeros(1)), dict[Any, tuple[float, Feature]]()
    for dependence, one in telling_features(table, codes, constant, MOST_TREE_TERMS):
        best.setdefault((one.position, one.through, one.word), (dependence, one))  # A date has several parts.
    named, contrasts = list(best.values())[:_MOST_NAMED], []
    for dependence, one in named:
        measure, typical = _typical(one, table, [codes == code for code in range(n_groups)])
        name = column_name(table, one.position)
        contrasts.append(
            Contrast(feature=name, word=one.word, dependence=dependence, measure=measure, typical=typical)
        )
    return contrasts, list(dict.fromkeys(one.position for _, one in named))


def written(value: Any, longest: int = _LONGEST_VALUE) -> str:
    """One cell, on one line and cut to length."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return MISSING
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:z.4g}"
    text = " ".join(as_text(value).split()) or MISSING
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def written_cells(column: pd.Series, longest: int) -> list[str]:
    codes, cells = distinct_cells(column)
    return [written(cells[code], longest) for code in codes]


def _typical(one: Feature, table: Table, masks: list[np.ndarray]) -> tuple[str, list[str]]:
    if one.through != "values":
        measure = "rows with it" if one.through == "words" else "rows where it is missing"
        return measure, [f"{one.codes[mask].mean():.0%}" for mask in masks]
    column = dense_column(table, one.position)
    (codes, levels), known = read_levels(column), one.codes >= 0
    if one.kind == "date":  # ISO dates sort as text.
        dates = [np.sort(levels[codes[mask & known]]) for mask in masks]
        return "median", [written(own[len(own) // 2] if len(own) else None) for own in dates]
    if one.kind == "category":
        return "most telling value", [_telling_level(levels[codes[mask]], levels[codes]) for mask in masks]
    groups = [read_numbers(column)[mask & known] for mask in masks]
    medians = [written(np.median(group) if len(group) else None) for group in groups]
    if len(set(medians)) > 1:
        return "median", medians
    return "mean", [written(group.mean() if len(group) else None) for group in groups]


def _telling_level(group: np.ndarray, everywhere: np.ndarray) -> str:
    """The level whose share most exceeds its share of all rows. The commonest may be the same in every group."""
    shares = pd.Series(group).value_counts(normalize=True)
    level = (shares - pd.Series(everywhere).value_counts(normalize=True)[shares.index]).idxmax()
    return f"{MISSING if level == MISSING_LEVEL else written(level)} ({shares[level]:.0%})"
