"""The nuisance as columns of the features, for a model that will be given it at prediction."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin

from .._data.categories import MISSING_LEVEL, CategoryColumn
from .._data.encoder import FeatureEncoder
from .._data.kinds import column_kind
from .._data.table import Table, dense_column
from .._records import record
from .._shift.dependence import groups_that_count
from .encoding import Nuisance

# A number or a date is new if it lies this far outside its training range, as a share of that range. A correction
# for a date that was extrapolated for some years left a model at chance.
_MARGIN = 0.1


@record("known-nuisance")
class KnownNuisance:
    """Where the nuisance lies in a table, and the values of it that training saw."""

    positions: tuple[int, ...]
    encoder: FeatureEncoder  # of those columns alone
    codes: tuple[int, ...]  # the positions of categories that are stored as numbers, such as sites 1, 2 and 3
    # The lowest and the highest known value in each column of the encoder's view for trees.
    limits: np.ndarray

    @classmethod
    def fit(cls, table: Table, positions: Sequence[int], nuisance: Nuisance) -> "KnownNuisance | None":
        """None for a text, whose values never recur, for an identifier, which no model may hold, or for a constant."""
        if any(column.describes for column in nuisance.columns):
            return None
        columns = _columns(table, positions)
        categorical = [at for at, kind in enumerate(nuisance.kinds.values()) if kind == "category"]
        encoder = FeatureEncoder.fit(columns, categorical)
        kinds = set(encoder.kinds) - {"constant"}
        codes = [positions[at] for at in categorical if column_kind(columns.iloc[:, at]) == "number"]
        if not kinds or kinds & {"id", "text"}:
            return None
        values = np.asarray(encoder.trees(columns))
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        return cls(
            tuple(positions),
            encoder,
            tuple(codes),
            np.array([low, high]) + np.outer([-1, 1], _MARGIN * (high - low)),
        )

    @property
    def categories(self) -> list[tuple[int, CategoryColumn]]:
        """The position and the levels of each column of categories."""
        parts = self.encoder.parts_by_name(list(map(str, self.positions)))
        return [(int(at), part) for at, part in parts.items() if isinstance(part, CategoryColumn)]

    def columns(self, table: Table) -> pd.DataFrame:
        return _columns(table, self.positions)

    def is_known(self, table: Table) -> np.ndarray:
        """Whether each row has every column of the nuisance, at a value like those that were common in training."""
        values = np.asarray(self.encoder.trees(self.columns(table)))
        low, high = self.limits
        is_known = ((low <= values) & (values <= high)).all(axis=1)
        for at, (_, part) in zip(self.encoder.tree_categoricals, self.categories, strict=True):
            is_known &= np.isin(values[:, at], known_codes(part))
        return is_known

    def typical(self, table: Table) -> pd.DataFrame:
        """The nuisance of the row that is nearest to the mean, such as the commonest site."""
        columns = self.columns(table)
        design = self.encoder.linear(columns)
        return columns.iloc[pairwise_distances_argmin(np.asarray(design.mean(axis=0)).reshape(1, -1), design)]

    def blanked(self, table: Table) -> Table:
        """The table as if the nuisance were no feature."""
        return self.replaced(table, self.typical(table))

    def replaced(self, table: Table, typical: pd.DataFrame) -> Table:
        """The table with this one value of the nuisance in every row."""
        repeated = typical.iloc[np.zeros(table.shape[0], int)]
        if isinstance(table, pd.DataFrame):
            table = table.copy(deep=False)
            for position, (_, column) in zip(self.positions, repeated.items(), strict=True):
                table.isetitem(position, column.array)
            return table
        if isinstance(table, np.ndarray):
            table = table.astype(np.result_type(table, repeated.to_numpy()))
            table[:, self.positions] = repeated
            return table
        taken = np.arange(table.shape[1])
        taken[list(self.positions)] = table.shape[1] + np.arange(len(self.positions))
        both = sparse.hstack([table, sparse.csr_matrix(repeated.to_numpy(float))], format="csr")
        return both[:, taken].sorted_indices()


def lies_in_groups(nuisance: Nuisance, groups: np.ndarray | None) -> bool:
    """Whether whole sites are held out, so that no held-out row can show what knowing its site gains."""
    return groups is not None and any(
        groups_that_count(groups, each.values) is None for each in nuisance.categories
    )


def known_codes(categories: CategoryColumn) -> list[int]:
    """Rare levels share a code, and are not among these."""
    return [code for code, level in enumerate(categories.levels) if level != MISSING_LEVEL]


def _columns(table: Table, positions: Sequence[int]) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, list(positions)]
    return pd.DataFrame({position: dense_column(table, position) for position in positions})
