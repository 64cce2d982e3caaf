"""The nuisance of later rows, where the batch has its columns. It gives each row's bin of the mixture."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._data.categories import as_level, distinct_cells, level_name
from .._data.ids import is_pseudonym
from .._data.numbers import read_numbers
from .._data.schema import column_names, columns_or_values
from .._data.table import as_table, count_columns
from .._errors import UnspurError, counted, listing
from .._estimators.base import BaseNuRD, settings_of
from .._nuisance.columns import RARE, SECONDS_A_DAY
from .._nuisance.encoding import as_frame
from .._nuisance.sources import Source
from .._shift.bins import JOINT, MISSING
from .batch import NEW, UNKNOWN, Finding
from .stored.mixture import Mixture

_NEW = "(new)"


def nuisance_names(model: BaseNuRD) -> list[str]:
    """The names of the columns that held the nuisance in training. A source's nuisance has none."""
    return [] if isinstance(model.nuisance, Source) else list(model.result_.fit.nuisance_kinds)


def _under_names(given: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Columns are matched to the training ones by name, or else in order."""
    if not names:
        raise UnspurError(
            "This model's nuisance was made from its features, so a batch's own values match none of its cells. Leave "
            "the nuisance out."
        )
    if given.shape[1] != len(names):
        raise UnspurError(
            f"The batch's nuisance has {counted(given.shape[1], 'column')}, but the model's is "
            f"{listing(map(repr, names))}. Give a column for each, in that order."
        )
    given = given.rename(columns=str)
    return given if set(given.columns) == set(names) else given.set_axis(names, axis=1)


@dataclass
class SiteReader:
    """Reads the blocks of one batch, and remembers what the report should say of them."""

    model: BaseNuRD
    mixture: Mixture
    obstacle: str = ""  # why the columns could not be used

    def bins(self, table: Any, given: Any = None) -> np.ndarray | None:
        """Each row's bin, `NEW` or `UNKNOWN`, from the values `given` or else the table. None if they are of no use."""
        names = nuisance_names(self.model)
        columns = self._columns(table) if given is None else _under_names(as_frame(given), names)
        absent = names if columns is None else [name for name in names if name not in columns]
        if columns is None or absent:
            # This is worth a note only if the user named the columns, and they would help.
            if names and self.model.nuisance is not None and not self._limit:
                self.obstacle = (
                    f"Give the batch the column {listing(map(repr, absent))} for a closer estimate."
                )
            return None
        try:
            if not self._limit:
                return (
                    self._of_levels(columns[names])
                    if self._has_levels
                    else self._of_number(columns[names[0]])
                )
            self.obstacle = self._limit
        except UnspurError as error:
            self.obstacle = str(error)
        return None

    def values(self, table: Any, given: Any = None) -> pd.DataFrame | None:
        """The rows' own nuisance, new sites included, if they have all of its columns."""
        columns, names = (
            self._columns(table) if given is None else as_frame(given),
            nuisance_names(self.model),
        )
        if columns is None or given is not None:
            return columns
        return columns[names] if set(names) <= set(columns) else None

    def notes(self, finding: Finding) -> list[str]:
        """Whether the columns were used for these rows, and if not, why."""
        name, sums = self.model.result_.fit.held_out.nuisance_name, finding.batch.sites
        used, obstacle = finding.n_rows_with_bin, self.obstacle
        if sums is not None and not sums.scored.any():
            obstacle = "Nearly all of its values are missing, or are ones that training never saw."
        elif sums is not None and not used:
            obstacle = (
                "The rows' features differ from those of training rows with the same values. Check how it is coded, "
                "and whether a site has changed how it records them."
            )
        if obstacle:
            return [f"The shares of {name} were estimated from the features alone. {obstacle}"]
        if not used:
            return []
        if used == finding.batch.n_rows:
            return [
                f"The batch's own values of {name} were used, so only the label was estimated within each."
            ]
        return [
            f"The batch's own values of {name} were used for {counted(used, 'row')}. For the other "
            f"{finding.batch.n_rows - used:,}, whose value is new or missing, it was estimated from the features."
        ]

    @property
    def can_read(self) -> bool:
        """Whether this model could put a batch's values in its bins."""
        return bool(nuisance_names(self.model)) and not self._limit

    @property
    def _has_levels(self) -> bool:
        return self.model.result_.fit.held_out.bins.kind == "levels"

    @cached_property
    def _limit(self) -> str:
        """Why this model cannot put later values in its bins, if it cannot."""
        if self.mixture.within_bins is None:
            return (
                "This model was saved by a release that could not use the batch's own values. Fit it again."
            )
        if not self._has_levels and self.mixture.within_bins.edges is None:
            return (
                "The batch's own values serve only if the nuisance is one number, or categories with enough training "
                "rows in each combination."
            )
        if any(is_pseudonym(part) for name in self._bin_of_name for part in name.split(JOINT)):
            return "Its values may identify people, so the model does not hold them."
        return ""

    def _columns(self, table: Any) -> pd.DataFrame | None:
        """The columns among which the nuisance may be, under the names that they had in training."""
        schema, names = self.model.result_.fit.columns, nuisance_names(self.model)
        if not names:
            return None
        if hasattr(table, "columns") and (schema is None or schema.by_name is not None):
            frame = pd.DataFrame(as_table(table)).rename(columns=str)
            return frame.loc[:, ~frame.columns.duplicated()]
        # An array may come with or without the columns that were named by position.
        named = column_names(self.model.nuisance, "nuisance")
        if schema is None or not named or any(isinstance(name, str) for name in named):
            return None
        if count_columns(table := as_table(table)) != schema.n_given + len(settings_of(self.model).set_aside):
            return None
        return pd.DataFrame(columns_or_values(table, named, None, "nuisance")).rename(columns=str)

    def _of_number(self, column: pd.Series) -> np.ndarray:
        assert self.mixture.within_bins is not None and self.mixture.within_bins.edges is not None
        numbers = read_numbers(column) / (SECONDS_A_DAY if column.dtype.kind == "m" else 1)
        # NaN sorts last. So a missing number finds the bin of the missing ones, or else falls beyond all the bins.
        order = np.argsort(edges := self.mixture.within_bins.edges)
        at = np.searchsorted(edges[order], np.where(np.isinf(numbers), np.nan, numbers))
        return np.append(order, UNKNOWN)[at]

    def _of_levels(self, columns: pd.DataFrame) -> np.ndarray:
        codes, names = np.zeros(len(columns), int), list[tuple[str, ...]]([()])
        for name, column in columns.items():
            own, cells = distinct_cells(column)
            levels = self._as_in_training(str(name), cells)
            used, codes = np.unique(codes * len(cells) + own % len(cells), return_inverse=True)
            names = [(*names[code // len(cells)], levels[code % len(cells)]) for code in used.tolist()]
        bins = np.array([self._bin_of_name.get(JOINT.join(name), NEW) for name in names])[codes]
        return np.where((bins == NEW) & columns.isna().any(axis=1).to_numpy(), UNKNOWN, bins)

    def _as_in_training(self, name: str, cells: list[Any]) -> list[str]:
        """Each value's name among the training bins, in which the rare levels share one. A new value's is in none."""
        binned = {part for each in self._bin_of_name for part in each.split(JOINT)}
        known = self.model.result_.fit.provenance.levels.get(name, binned)
        trained = {level: level if binned.issuperset(level.split(JOINT)) else RARE for level in known}
        # A later file may spell 1 as 1.0, or True as true.
        trained = {as_level(level): own for level, own in trained.items()} | trained
        spellings = ((MISSING,) * 2 if cell is None else (level_name(cell), as_level(cell)) for cell in cells)
        return [trained.get(exact, trained.get(canonical, _NEW)) for exact, canonical in spellings]

    @cached_property
    def _bin_of_name(self) -> dict[str, int]:
        """The mixture pools the audit's bins, and the held-out rows show how. So no level is stored a second time."""
        bins = self.model.result_.fit.held_out.bins
        used, rows = np.unique(bins.codes, return_index=True)
        return {
            bins.names[code]: int(self.mixture.bins.codes[row]) for code, row in zip(used, rows, strict=True)
        }
