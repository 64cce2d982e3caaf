"""Categories that differ only in how they were typed."""

import unicodedata
from collections.abc import Iterable

from ..._io.safe_text import written_key


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in letter case or width, spaces, a final full stop or a CSV's apostrophe."""
    folded = "".join(unicodedata.normalize("NFKC", written_key(text)).casefold().split())
    return folded.removesuffix(".") or folded


def commonest_first(counts: dict[str, int]) -> list[str]:
    return sorted(counts, key=lambda text: (-counts[text], text))


def clashes(texts: Iterable[str]) -> list[list[str]]:
    by_key: dict[str, list[str]] = {}
    for text in texts:
        by_key.setdefault(spelling_key(text), []).append(text)
    return [spellings for spellings in by_key.values() if len(spellings) > 1]
