"""Labels that differ only in case, spaces or a final full stop."""

from collections.abc import Iterable

import pandas as pd

from .._errors import UnspurError, listing, warn
from .._tables.values import spelling_key


def settle_spellings(
    labels: pd.Series,
    merge: bool | None,
    classes: Iterable[object] = (),
    owner: str = "",
    role: str = "label",
) -> pd.Series:
    """Merge such labels, keep them apart, or with None stop and ask.

    A model's `classes` count as spellings too, and win; otherwise the commonest does. A label that is itself
    one of the classes is never changed. `owner` says whose classes they are.
    """
    if merge is False or labels.dtype.kind in "biufmM":
        return labels
    counts = {text: n for text, n in labels.value_counts().items() if isinstance(text, str) and n}
    known = [text for text in classes if isinstance(text, str)]
    usual: dict[str, str] = {}
    for text in [*known, *sorted(counts, key=lambda text: (-counts[text], len(text), text))]:
        usual.setdefault(spelling_key(text), text)
    meant = {text: usual[spelling_key(text)] for text in counts if text not in known}
    changes = {text: other for text, other in meant.items() if text != other}
    if not changes:
        return labels
    if merge is None:
        pairs = listing(f"{text!r} and {other!r}" for text, other in changes.items())
        is_between = owner and any(other in known for other in changes.values())
        who = f"The {role} {labels.name!r} " + (f"and {owner} have" if is_between else "has")
        raise UnspurError(
            f"{who} values that differ only in case, spaces or a final full stop: "
            f"{pairs}. They would count as different classes. Add --merge-labels if they mean the same, or "
            "--no-merge-labels if they do not."
        )
    warn(f"Merged labels: {listing(f'{text!r} into {other!r}' for text, other in changes.items())}.")
    return labels.astype(object).map(lambda text: changes.get(text, text))
