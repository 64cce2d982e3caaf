"""The values of a JSON text, one at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .._errors import UnspurError
from .dialect import COMMENT
from .store import File

_BETWEEN = re.compile(rf"(?:[\s,\ufeff\x1e]++|(?:{'|'.join(COMMENT)})[^\r\n]*+)*+")


def batches_of_values(file: File) -> Iterator[list[Any]]:
    """About a block of values at a time. One value, such as an array, is always whole."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)
    text, lines, left, wanted = "", 0, file.size, 0
    for block in file.lines():
        text, left = text + block.decode(), left - len(block)
        if left and len(text) < wanted:
            continue
        values, at = [], 0
        while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < len(text):
            try:
                value, at = decoder.raw_decode(text, at)
            except ValueError as error:
                if left and _is_cut_short(error, text):
                    break
                line = lines + text.count("\n", 0, getattr(error, "pos", at)) + 1
                raise UnspurError(
                    f"Line {line} of {file.name} is not valid JSON: {getattr(error, 'msg', error)}. Mend it, "
                    "looking for a comma after the last item, a single quote or a record cut short."
                ) from error
            values.append(value)
        lines, text = lines + text.count("\n", 0, at), text[at:]
        wanted = 4 * len(text)  # Or a long value would be parsed again for every block.
        if values:
            yield values


def _is_cut_short(error: ValueError, text: str) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated string") or not text[error.pos :].strip()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is there twice")
    return found
