"""Remove from a model whatever identifies a person, a row or a computer and is not needed to predict.

A fit already gives identifiers pseudonyms. They are looked for again here, for a model that an earlier release saved.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from .._data.categories import MISSING_MARKS, as_level
from .._data.ids import is_identifier, pseudonyms
from .._nuisance.columns import RARE
from .._nurd.result import Fit
from .._shift.bins import JOINT, MISSING, Bins
from .row_order import without_row_order
from .training_files import TrainingFiles


def shareable_fit(fit: Fit) -> Fit:
    """The fit as a model file holds it."""
    fallback = fit.fallback and replace(fit.fallback, typical=None)
    return without_row_order(_without_names(replace(fit, fallback=fallback)))


def _without_names(fit: Fit) -> Fit:
    """Replace the names of the nuisance's levels that are identifiers, or that only one row has."""
    held_out, provenance, mixture = fit.held_out, fit.provenance, fit.mixture
    levels = {name: own for name, own in provenance.levels.items() if not is_identifier(name, own)}
    personal = [level for name, own in provenance.levels.items() if name not in levels for level in own]
    aliases = pseudonyms(set(personal) - {MISSING, RARE}, held_out.scores.tobytes())
    binnings = [held_out.bins, *held_out.alone.values()]
    if provenance.has_lone_levels:
        # Only the bins show how many rows a level had. A column that they do not cover is no longer checked.
        shared = {level for bins in binnings for level, count in _count_levels(bins).items() if count > 1}
        levels = {
            name: kept for name, own in levels.items() if (kept := tuple(filter(shared.__contains__, own)))
        }
    known = {level for own in levels.values() for level in own} | {MISSING, RARE}

    def renamed(bins: Bins) -> Bins:
        if bins.kind not in ("levels", "pairs"):
            return bins
        lone = [level for level, count in _count_levels(bins).items() if count < 2 and level not in known]
        new = aliases | {level: f"(a single row, {at})" for at, level in enumerate(lone, 1)}
        names = (
            new.get(name) or JOINT.join(new.get(part, part) for part in name.split(JOINT))
            for name in bins.names
        )
        return replace(bins, names=tuple(names))

    alone = {name: renamed(bins) for name, bins in held_out.alone.items()}
    return replace(
        fit,
        held_out=replace(held_out, bins=renamed(held_out.bins), alone=alone),
        provenance=replace(provenance, levels=levels, has_lone_levels=False),
        mixture=mixture and replace(mixture, bins=renamed(mixture.bins)),
    )


def _count_levels(bins: Bins) -> Counter[str]:
    """Count the rows of each level. A level can occur in the names of several joint bins."""
    counts: Counter[str] = Counter()
    for name, count in zip(
        bins.names, np.bincount(bins.codes, minlength=len(bins.names)).tolist(), strict=True
    ):
        for level in dict.fromkeys(name.split(JOINT)):
            counts[level] += count
    return counts


def shareable_files(files: TrainingFiles, fit: Fit) -> TrainingFiles:
    """The reader lists every category of the training file. Keep only those that the model holds anyway."""
    if (table := files.get("table")) is None:
        return files
    categories = {} if fit.columns is None else fit.columns.categories
    held = {name: set(part.code_of_level()) for name, part in categories.items()}
    for name, levels in fit.provenance.levels.items():
        held.setdefault(name, set()).update(map(as_level, levels))

    def is_held(name: str, level: str) -> bool:
        # The list also says that a word such as NA is a category.
        return name == table.label or as_level(level) in held.get(name, ()) or level.lower() in MISSING_MARKS

    columns = {
        name: replace(known, levels=tuple(level for level in known.levels if is_held(name, level)))
        for name, known in table.columns.items()
    }
    start, end = table.file_affixes
    return files | {"table": replace(table, columns=columns, file_affixes=(start.rpartition("/")[2], end))}
