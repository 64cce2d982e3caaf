"""Name the inferred groups: which phrases describe a group's rows better than other rows of the same label?"""

from dataclasses import dataclass

import numpy as np

from ..._nuisance.sources.concepts import Concepts, Items
from ..._shift.cells import Cells
from ..._shift.estimate import TAIL
from ..._shift.independence import independence_test
from ..naming import Described, halves

_MOST_NAMES = 3  # for each group
# At most this many rows whose group is their label's are embedded, and as many of the others.
_MOST_OF_EACH_KIND = 400


@dataclass(frozen=True)
class GroupName:
    phrases: list[str]  # the best first
    rows: np.ndarray  # some of the group's rows, from the one that the first phrase describes best


def name_groups(
    source: Concepts, items: Items, cells: Cells, looks_like: np.ndarray, rng: np.random.Generator
) -> dict[int, GroupName]:
    """The names that the test confirms, by stratum. `looks_like` has each row's inferred group as a stratum, or -1."""
    # Only a row whose group is not its label's can tell the shortcut from the class, and such rows are rare.
    kinds = (looks_like != cells.strata).astype(int)
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(kinds == kind))[:_MOST_OF_EACH_KIND] for kind in (0, 1)]
    )
    weights = cells.weights[rows] * np.bincount(kinds)[kinds[rows]] / np.bincount(kinds[rows])[kinds[rows]]
    groups = rows if cells.given_groups is None else cells.given_groups[rows]
    strata, n_strata = cells.strata[rows], cells.shape[0]
    is_in = looks_like[rows, None] == np.arange(n_strata)

    described = Described.of(source, items.take(rows))
    ranking, testing = halves(2 * strata + kinds[rows], groups, rng)
    margins, named = described.margins(ranking, is_in.astype(float), strata, weights), {}
    is_confirmed = described.margins(testing, is_in.astype(float), strata, weights) > 0
    for stratum in range(n_strata):
        levels = is_in[testing, stratum].astype(int)
        found = [
            name.phrase
            for name in described.names(ranking, margins[stratum])[:_MOST_NAMES]
            if is_confirmed[stratum, name.phrase]
            and independence_test(
                described.scores[testing, name.phrase], levels, strata[testing], groups=groups[testing]
            ).is_significant(_MOST_NAMES * n_strata, TAIL)
        ]
        if found:
            order = np.argsort(-described.scores[:, found[0]])
            named[stratum] = GroupName(
                [described.phrases[at] for at in found], rows[order[is_in[order, stratum]]]
            )
    return named
