"""Column names: tidy them, and match them as a person would."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from .._errors import UnspurError, listing, no_such_column
from .._io.safe_text import printable, written_key


def name_key(name: object) -> str:
    """What is left of a name without its letter case, spaces, underscores and Unicode form."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", written_key(str(name))).casefold())


def find_column(name: str, columns: Iterable[str], role: str = "column") -> str:
    """The column that a user means by `name`, which may be spelled as a terminal was shown it."""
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
    """`names`, each in the spelling of the one known name that it alone matches."""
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
    """Distinct names without stray spaces, with a numbered one for each blank, and those that were made distinct.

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
