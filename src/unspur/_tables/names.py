"""Column names: tidy them, and match them as a person would."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from .._errors import UnspurError, listing, no_such_column
from .._io.safe_text import printable, written_key


def name_key(name: object) -> str:
    """A key for matching names, which ignores letter case, spaces, underscores and Unicode form."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", written_key(str(name))).casefold())


def find_column(name: str, columns: Iterable[str], role: str = "column") -> str:
    """The column that a user means by `name`: an exact match, or else the only one with the same `name_key`."""
    columns = list(columns)
    if name in columns:
        return name
    key = name_key(name)
    alike = [column for column in columns if key in (name_key(column), name_key(printable(str(column))))]
    if len(alike) > 1:
        raise UnspurError(
            f"The {role} {name!r} could be {listing(map(repr, alike))}. Spell it as one of them."
        )
    if not alike:
        raise no_such_column(name, columns, role)
    return alike[0]


def respelt(names: Sequence[str], known: Iterable[str]) -> list[str]:
    """The names, each replaced by a known name if the two have the same `name_key` and no other does."""
    known, present = set(known), set(names)
    free = defaultdict(list)
    for name in known - present:
        free[name_key(name)].append(name)
    if not free:
        return list(names)
    keys = {name: name_key(name) for name in present - known}
    claims = Counter(keys.values())
    spelling = {name: free[key][0] for name, key in keys.items() if claims[key] == len(free[key]) == 1}
    return [spelling.get(name, name) for name in names]


def numbered(count: int, stem: str = "column") -> list[str]:
    return [f"{stem}_{number}" for number in range(1, count + 1)]


def tidy(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names with spaces trimmed, blanks numbered and repeats made distinct; and the repeats' new names.

    Repeats are numbered as pandas does it, so that a model finds its columns in `pandas.read_csv`'s frame too.
    """
    cleaned = [
        " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split()) or f"column_{number}"
        for number, name in enumerate(names, 1)
    ]
    taken, copies, renamed = set(cleaned), Counter[str](), []
    for at, name in enumerate(list(cleaned)):
        if name in copies:
            while (free := f"{name}.{copies[name]}") in taken:
                copies[name] += 1
            cleaned[at] = free
            renamed.append(free)
        copies[name] += 1
    return cleaned, renamed
