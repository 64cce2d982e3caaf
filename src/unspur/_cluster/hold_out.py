"""Choose the rows that no model trains on, and fetch a sample of them.

Each row is hashed into one of many buckets. A first pass counts the rows of each class in each bucket, which settles
how many buckets are held out. A second pass samples those for the client.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._data.hashing import hash_rows
from .._errors import UnspurError, listing
from .._learners.folds import FEWEST_DISTINCT_ROWS, Fold
from .table import Hashes, Layout, uniform
from .workers import computed

N_BUCKETS = 4096
MOST_CLASSES = 1000
_SKETCH_SIZE = 2048
# Twice the limit of `join_duplicates`, since here all the copies of a row count if any of their labels differ.
_MOST_DISAGREEING_COPIES = 0.1

MOST_ROWS = 100_000  # in the sample
_MOST_VALUES, _FEWEST_ROWS_IF_WIDE = 20_000_000, 10_000
_MOST_SHARE = 0.2  # of the table that is held out
_ROWS_A_RARE_CLASS = 5000  # A rare class is oversampled up to this.
_FEWEST_ROWS = 100
_FEWEST_GROUPS, _ENOUGH_GROUPS = 5, 200
_MERGED_AT_ONCE = 8
_DRAW = "<draw>"


def buckets(rows: pd.DataFrame, layout: Layout, hashes: Hashes, joins_copies: bool, seed: int) -> np.ndarray:
    """Each row's bucket. The rows of a group share one, and so do duplicate rows if `joins_copies`."""
    units = hashes.features if joins_copies else hashes.row
    if layout.groups:
        groups = rows[layout.groups]
        units = np.where(groups.isna().all(axis="columns"), units, hash_rows(groups))
    return (uniform(units, seed, 0) * N_BUCKETS).astype(int)


def class_codes(rows: pd.DataFrame, layout: Layout, classes: Sequence[object]) -> np.ndarray:
    """A numeric label counts as one class."""
    if not layout.has_classes:
        return np.zeros(len(rows), dtype=int)
    codes, found = pd.factorize(layout.label(rows))
    place = {name: code for code, name in enumerate(classes)}
    return np.array([place[name] for name in found.tolist()], dtype=int)[codes]


@dataclass(frozen=True)
class Census:
    """The counts from the first pass, for one partition or for several."""

    counts: dict[object, np.ndarray]  # for each class, its rows by bucket, with duplicates apart and joined
    sketch: pd.DataFrame  # for the lowest hashes of the features: the rows' count and range of labels
    has_negatives: bool  # among a label's values

    @classmethod
    def of(cls, partition: pd.DataFrame, number: int, layout: Layout, seed: int) -> "Census | None":
        rows = layout.counted(partition)
        if rows.empty:
            return None
        label, hashes = layout.label(rows), Hashes.of(rows, layout, number)
        classes = pd.unique(label).tolist() if layout.has_classes else [None]
        _check_count(classes)
        codes = class_codes(rows, layout, classes)
        counts = np.zeros((len(classes), 2, N_BUCKETS), dtype=np.int64)
        for joins_copies in (False, True):
            of_rows = buckets(rows, layout, hashes, joins_copies, seed)
            np.add.at(counts[:, int(joins_copies)], (codes, of_rows), 1)
        labels = hash_rows(label.to_frame())
        each = pd.DataFrame({"rows": 1, "low": labels, "high": labels}, index=hashes.features)
        highest = np.unique(hashes.features)[:_SKETCH_SIZE][-1]
        has_negatives = not layout.has_classes and bool((pd.to_numeric(label, errors="coerce") < 0).any())
        return cls(
            dict(zip(classes, counts, strict=True)), _sketch(each[hashes.features <= highest]), has_negatives
        )

    @classmethod
    def total(cls, *parts: "Census | None") -> "Census | None":
        present = [part for part in parts if part is not None]
        counts: dict[object, np.ndarray] = {}
        for part in present:
            for name, table in part.counts.items():
                counts[name] = counts.get(name, 0) + table
        _check_count(list(counts))
        if not present:
            return None
        sketch = _sketch(pd.concat([part.sketch for part in present]))
        return cls(counts, sketch, any(part.has_negatives for part in present))

    @property
    def joins_copies(self) -> bool:
        """Whether duplicates are held out together. As in `join_duplicates`, not if their labels often disagree."""
        copies = self.sketch["rows"] - 1
        disagreeing = copies[self.sketch["low"] != self.sketch["high"]].sum()
        is_coarse = disagreeing > max(1, _MOST_DISAGREEING_COPIES * copies.sum())
        return len(self.sketch) >= FEWEST_DISTINCT_ROWS and not is_coarse


def _sketch(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby(level=0).agg({"rows": "sum", "low": "min", "high": "max"}).head(_SKETCH_SIZE)


def _check_count(classes: Sequence[object]) -> None:
    if len(classes) > MOST_CLASSES:
        raise UnspurError(
            f"The label has more than {MOST_CLASSES:,} classes, and each would need trees of its own. "
            "Use regression, or merge classes."
        )


@dataclass(frozen=True)
class Split:
    """The first `n_buckets` are held out, and each class is sampled from them at its own rate."""

    layout: Layout
    seed: int
    joins_copies: bool
    n_buckets: int
    classes: list[object]
    rates: np.ndarray
    most_rows: int

    def rows_of(
        self, partition: pd.DataFrame, number: int, held_out: bool
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The held-out rows or the training rows, with a hash for each."""
        rows = self.layout.counted(partition)
        if rows.empty:
            return rows, np.zeros(0, dtype=np.uint64)
        hashes = Hashes.of(rows, self.layout, number)
        is_held_out = buckets(rows, self.layout, hashes, self.joins_copies, self.seed) < self.n_buckets
        return rows[is_held_out == held_out], hashes.row[is_held_out == held_out]

    def sample(self, partition: pd.DataFrame, number: int) -> pd.DataFrame:
        rows, hashes = self.rows_of(partition, number, held_out=True)
        draws = uniform(hashes, self.seed, 1) / self.rates[class_codes(rows, self.layout, self.classes)]
        return rows[draws < 1].assign(**{_DRAW: draws[draws < 1]})

    def stack(self, *samples: pd.DataFrame) -> pd.DataFrame:
        """Join the samples, in an order that does not depend on the partitions."""
        rows = pd.concat([sample for sample in samples if len(sample)], ignore_index=True)
        # Partitions with different categories stack as plain values.
        rows = rows.astype(dict.fromkeys(samples[0].select_dtypes("category").columns, "category"))
        return rows.sort_values(_DRAW, ignore_index=True).head(self.most_rows).drop(columns=_DRAW)


@dataclass(frozen=True)
class HoldOut:
    split: Split
    sample: pd.DataFrame
    inflation: np.ndarray  # with mean 1: how many rows of the table each one stands for
    census: Census
    class_rows: np.ndarray  # in the whole table
    n_training: int

    @property
    def n_rows(self) -> int:
        return int(self.class_rows.sum())

    @property
    def fold(self) -> Fold:
        """All of the sample is held out. The training rows lie elsewhere."""
        rows = np.arange(len(self.sample))
        return rows[:0], rows


def hold_out(client: Any, partitions: list[Any], layout: Layout, seed: int) -> HoldOut:
    from dask import delayed

    shared = delayed(layout, traverse=False)
    parts = [delayed(Census.of)(part, number, shared, seed) for number, part in enumerate(partitions)]
    while len(parts) > 1:
        steps = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [delayed(Census.total)(*parts[at : at + _MERGED_AT_ONCE]) for at in steps]
    census = computed(client, parts[0], "counting the rows")
    if census is None:
        raise UnspurError("The Dask data frame has no rows that count. Check its filters and weights.")

    split, counts = choose_split(census, layout, seed)
    shared = delayed(split, traverse=False)
    parts = [delayed(Split.sample)(shared, part, number) for number, part in enumerate(partitions)]
    sample = computed(client, delayed(Split.stack)(shared, *parts), "drawing the held-out sample")

    codes, class_rows = class_codes(sample, layout, split.classes), counts.sum(axis=1)
    inflation = np.ones(len(sample))
    if np.ptp(split.rates) > 0:
        inflation = (class_rows / np.bincount(codes, minlength=len(class_rows)).clip(1))[codes]
    n_training = int(counts[:, split.n_buckets :].sum())
    return HoldOut(split, sample, inflation / inflation.mean(), census, class_rows, n_training)


def choose_split(census: Census, layout: Layout, seed: int) -> tuple[Split, np.ndarray]:
    """Hold out the fewest buckets that fill the sample. Also returns the rows of each class in each bucket."""
    classes = sorted(census.counts, key=str)
    counts = np.array([census.counts[name][int(census.joins_copies)] for name in classes])
    most = min(MOST_ROWS, max(_FEWEST_ROWS_IF_WIDE, _MOST_VALUES // len(layout.own)))
    floor = min(_ROWS_A_RARE_CLASS, most / (2 * len(classes)))

    held, filled = counts.cumsum(axis=1), (counts.sum(axis=0) > 0).cumsum()
    total = held.sum(axis=0)
    is_enough = (total >= most) & (held.min(axis=0) >= floor)
    if layout.groups:
        is_enough &= filled >= _ENOUGH_GROUPS
    n_buckets = int(min(np.sum(~is_enough) + 1, np.sum(total <= _MOST_SHARE * total[-1])))
    _check_split(counts, n_buckets, classes, layout)

    rates = sampling_rates(held[:, n_buckets - 1], most, floor)
    return Split(layout, seed, census.joins_copies, n_buckets, classes, rates, most), counts


def sampling_rates(class_rows: np.ndarray, most: int, floor: float) -> np.ndarray:
    """One rate for all classes, raised for those that would get under `floor` rows, and `most` rows in all."""
    kept_anyway = np.minimum(class_rows, floor)
    rate = most / class_rows.sum()
    for _ in class_rows:
        is_rare = rate * class_rows < kept_anyway
        rate = (most - kept_anyway[is_rare].sum()) / class_rows[~is_rare].sum()
    return np.maximum(rate, kept_anyway / class_rows).clip(max=1)


def _check_split(counts: np.ndarray, n_buckets: int, classes: list[object], layout: Layout) -> None:
    held, rest = counts[:, :n_buckets], counts[:, n_buckets:]
    locally = "train on one machine, where every row is held out in turn"
    if counts.sum() * _MOST_SHARE < _FEWEST_ROWS:
        raise UnspurError(
            f"The table has {counts.sum():,} rows, too few to hold a fifth out once. Call compute() on it "
            f"(or leave out --scheduler) to {locally}."
        )
    if held.sum() < _FEWEST_ROWS / 2 or np.count_nonzero(held.sum(axis=0)) < _FEWEST_GROUPS:
        raise UnspurError(
            f"Too few {'groups' if layout.groups else 'distinct rows'} fit in the fifth of the table that is held "
            f"out, so nothing could be judged on it. Give more and smaller groups, or {locally}."
        )
    is_one_sided = (held.sum(axis=1) == 0) | (rest.sum(axis=1) == 0)
    if is_one_sided.any():
        named = [f"{classes[k]} ({counts[k].sum():,} rows)" for k in np.flatnonzero(is_one_sided)]
        raise UnspurError(
            f"The class {listing(named)} is too rare, or in too few groups, to be both trained on and held out. "
            "Drop it, or merge it with another."
        )
