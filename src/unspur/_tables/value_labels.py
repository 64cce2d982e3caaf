"""The value labels of Stata, SAS and SPSS: whether a column gives its codes or their labels."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .grid import as_texts

Labels = Mapping[str, str]  # By the code, as text.

_JUDGED_ROWS = 1000


def distinct_labels(labels: Labels, trained_levels: Collection[str]) -> Labels:
    """Codes that share a label get "Central (1)" and "Central (3)", unless the model learned them as one."""
    counts = Counter(labels.values())
    return {
        code: label if counts[label] == 1 or label in trained_levels else f"{label} ({code})"
        for code, label in labels.items()
    }


def are_complete(files: Sequence[tuple[pa.Array, Labels]], missing: Collection[str]) -> bool:
    """Whether every code has a label. Where only some have, as the two ends of a scale do, the numbers are the values.

    A file without the labels goes with them only if it spells them out.
    """
    words = {label for _, labels in files for label in labels.values()}
    for column, labels in files:
        found = set(as_texts((column if labels else column[:_JUDGED_ROWS]).unique()).to_pylist()) - {
            None,
            "",
            *missing,
        }
        if found and not (found <= labels.keys() if labels else found & words):
            return False
    return True


def with_labels(column: pa.Array, labels: Labels, missing: Collection[str]) -> pa.Array:
    distinct = column.unique()
    texts = [None if code in missing else labels.get(code, code) for code in as_texts(distinct).to_pylist()]
    return pa.array(texts, pa.string()).take(pc.index_in(column, distinct))


def label_of_higher_code(values: pd.Series, labels: Labels) -> str | None:
    """None unless the column has just two labels."""
    words = set(values.dropna().unique())
    codes = pd.to_numeric(
        pd.Series({word: code for code, word in labels.items() if word in words}), errors="coerce"
    )
    return str(codes.idxmax()) if len(words) == codes.count() == 2 else None
