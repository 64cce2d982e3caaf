"""What a model remembers of its training data, so that an audit can tell when it is misused."""

import numpy as np

from .._data.ids import is_pseudonym
from .._errors import listing
from .._nuisance.columns import RARE, NuisanceColumn
from .._nuisance.encoding import Nuisance
from .._records import record

_SKETCH_SIZE = 1024
_FEWEST_MATCHES, _LEAST_SHARE = 3, 0.2  # beyond chance, before rows count as seen in training
_MOST_LEVELS = 5000


@record("provenance")
class Provenance:
    sketch: np.ndarray  # the lowest hashes of the rows' features, to check other tables against
    repeat_share: float  # of the training rows that have a duplicate; new rows will match about as often
    levels: dict[str, tuple[str, ...]]  # of each categorical nuisance column, except identifiers
    has_lone_levels: bool = True  # Version 0.1 listed the levels of a single row too.

    @classmethod
    def of(cls, row_hashes: np.ndarray, nuisance: Nuisance) -> "Provenance":
        distinct, counts = np.unique(row_hashes, return_counts=True)
        levels = {
            c.name: tuple(sorted(_named_levels(c) - set(c.lone)))
            for c in nuisance.categories
            if _named_levels(c)
        }
        return cls(
            distinct[:_SKETCH_SIZE],
            float(counts[counts > 1].sum() / len(row_hashes)),
            {name: known for name, known in levels.items() if len(known) <= _MOST_LEVELS},
            has_lone_levels=False,
        )

    def share_seen(self, row_hashes: np.ndarray) -> float:
        """The share of these rows that were in training, or 0 if new rows could match as often."""
        sampled = row_hashes if len(self.sketch) < _SKETCH_SIZE else row_hashes[row_hashes <= self.sketch[-1]]
        matches = np.count_nonzero(np.isin(sampled, self.sketch))
        is_beyond_chance = (
            matches >= _FEWEST_MATCHES and matches / len(sampled) >= self.repeat_share + _LEAST_SHARE
        )
        return matches / len(sampled) if is_beyond_chance else 0.0

    def warnings(self, row_hashes: np.ndarray, nuisance: Nuisance | None = None) -> list[str]:
        found = []
        if seen := self.share_seen(row_hashes):
            found.append(
                f"{seen:.0%} of these rows were in the model's training data, so these "
                "scores are too high. Audit rows that it never saw, or read its audit_ (unspur fit --report)."
            )
        if nuisance is None:
            return found
        for column in nuisance.categories:
            # Values passed without a name stand for the one column that training had.
            known = self.levels.get(column.name)
            if (
                known is None
                and len(self.levels) == len(nuisance.columns) == 1
                and "nuisance" in (column.name, *self.levels)
            ):
                (known,) = self.levels.values()
            new = sorted(_named_levels(column) - set(known or ()))
            if known is not None and new:
                found.append(
                    f"Training never saw {column.name}={listing(new)}, or saw one row of it. Those rows are scored "
                    "here, but the method's promise does not cover a new site."
                )
        return found


def _named_levels(column: NuisanceColumn) -> set[str]:
    """A pseudonym stands for someone else in other rows, so it cannot be compared."""
    levels = {*(column.levels or ()), *column.pooled} - {RARE}
    return set() if any(map(is_pseudonym, levels)) else levels
