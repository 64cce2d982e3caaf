"""JSON Lines, or a JSON array of rows, as a grid."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import UnspurError
from . import limits
from .dialect import COMMENT
from .grid import Grid, Piece, column_of, no_rows
from .names import numbered
from .sources import File

_START = re.compile(rb'\s*(?:(?://|#|```)[^\r\n]*[\r\n]\s*){0,20}(?:\{\s*["}]|\[\s*(?:[\[\]]|\{\s*["}]))')

_BETWEEN = re.compile(rf"(?:[\s,\ufeff\x1e]++|(?:{'|'.join(COMMENT)})[^\r\n]*+)*+")


def is_json(content: bytes, source: str) -> bool:
    return bool(
        re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", source, re.IGNORECASE) and content.lstrip()[:1] in b"[{"
    ) or bool(_START.match(content))


def read_json(file: File) -> Grid:
    source = file.name

    def place(row: int) -> str:
        return f"record {row + 1} of {source}"

    with _explained(source):
        batches = batches_of_values(file)
        first = list(islice(batches, 2))
        if len(first) < 2:
            records = _records(first[0] if first else [], source)
            _check_alike(records, 0, records[:1], source)
            return Grid.of(source, *_columns(records, source), place)
        examples: list[Any] = []
        rows = 0
        for batch in chain(iter(first), batches):
            _check_alike(batch, rows, examples or batch, source)
            rows, both = rows + len(batch), examples + batch
            examples = [both[at] for at in sorted(_telling(both))]
        names, columns = _columns(examples, source)
    if not columns:
        raise no_rows(source)

    def pieces() -> Iterator[Piece]:
        count = 0
        with _explained(source):
            for batch in batches_of_values(file):
                cells = [column[len(examples) :] for column in _columns(examples + batch, source)[1]]
                yield Piece(np.arange(count, count := count + len(batch)), cells)

    return Grid(source, names, len(columns), rows, pieces, place)


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except (RecursionError, UnicodeError) as error:
        cause = (
            "is nested too deeply" if isinstance(error, RecursionError) else "holds half of a \\u escape pair"
        )
        raise UnspurError(f"{source} {cause} to be read as a table. Export it again.") from error


def _telling(values: list[Any]) -> set[int]:
    """The places of a few values that have the columns and types of all, so that any batch does beside them."""
    kinds = list(map(type, values))
    present = set(kinds)
    found = {kinds.index(kind) for kind in present}
    if int in present:  # Its extremes say whether a column fits a type of numbers.
        whole = [at for at, kind in enumerate(kinds) if kind is int]
        found |= {min(whole, key=values.__getitem__), max(whole, key=values.__getitem__)}
    if dict in present:
        objects = [value if isinstance(value, dict) else {} for value in values]
        for key in set().union(*objects):
            found.add(next(at for at, value in enumerate(objects) if key in value))
            found |= _telling([value.get(key) for value in objects])
    if list in present:
        lists = [at for at, kind in enumerate(kinds) if kind is list]
        length = len(values[lists[0]])
        if other := [at for at in lists if len(values[at]) != length]:
            return found | {other[0]}
        for place in range(length):
            found |= {lists[at] for at in _telling([values[at][place] for at in lists])}
    return found


def _records(values: list[Any], source: str) -> list[Any]:
    if len(values) != 1:
        return values
    (value,) = values
    if isinstance(value, list):
        return value if all(isinstance(item, dict | list) for item in value) else values
    if isinstance(value, dict) and value:
        inner = list(value.values())
        wraps_rows = any(
            isinstance(item, list) and item and isinstance(item[0], dict | list) for item in inner
        )
        by_column = len(inner) > 1 and all(isinstance(item, dict | list) for item in inner)
        if len(inner) == 1 and wraps_rows:
            return inner[0]
        if wraps_rows or by_column:
            raise UnspurError(
                f"{source} is one JSON object with tables or columns inside, so its rows are not plain. Save "
                "one object for each row, as pandas does with to_json(orient='records', lines=True)."
            )
    return values


def _check_alike(records: list[Any], before: int, start: list[Any], source: str) -> None:
    """All records are objects, or all are lists as long as the first."""
    are_lists = bool(start) and isinstance(start[0], list)
    for number, record in enumerate(records, before + 1):
        if not isinstance(record, list if are_lists else dict):
            raise UnspurError(
                f"Record {1 if are_lists else number} of {source} is not a JSON object, so its values have no "
                'names. Write each row as {"column": value, ...}.'
            )
        if are_lists and len(record) != len(start[0]):
            raise UnspurError(
                f"Record {number} of {source} has {len(record)} values where the first has {len(start[0])}. "
                "Mend it."
            )


def _columns(records: list[Any], source: str) -> tuple[list[str] | None, list[pa.ChunkedArray]]:
    if records and isinstance(records[0], list):
        limits.check_shape(len(records), len(records[0]), source)
        return None, [column_of(values) for values in zip(*records, strict=True)]
    columns = list(_flattened(records, "", source))
    return [name for name, _ in columns], [column_of(values) for _, values in columns]


def _flattened(records: list[Any], prefix: str, source: str) -> Iterator[tuple[str, list[Any]]]:
    """A column for each key, each key of an inner object, and each place in lists of numbers of one length."""
    keys = dict.fromkeys(key for record in records if record for key in record)
    limits.check_shape(len(records), len(keys), source)
    for key in keys:
        key.encode()  # Fails on half a surrogate pair, which no later step could print.
        values = [record.get(key) if record else None for record in records]
        present = [value for value in values if value is not None]
        if present and all(isinstance(value, dict) for value in present):
            yield from _flattened(values, f"{prefix}{key}.", source)
        elif present and all(_is_vector(value) and len(value) == len(present[0]) for value in present):
            limits.check_shape(len(records), len(present[0]), source)
            for at, name in enumerate(numbered(len(present[0]), prefix + key)):
                yield name, [value and value[at] for value in values]
        else:
            yield prefix + key, values


def _is_vector(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and set(map(type, value)) <= {int, float}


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
