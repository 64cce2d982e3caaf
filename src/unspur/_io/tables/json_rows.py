"""JSON Lines, or a JSON array of rows, as a grid."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..._errors import UnspurError
from . import limits
from .dialect import COMMENT
from .grid import Grid, column_of
from .names import numbered

_START = re.compile(rb'\s*(?:(?://|#|```)[^\r\n]*[\r\n]\s*){0,20}(?:\{\s*["}]|\[\s*(?:[\[\]]|\{\s*["}]))')
_BETWEEN = re.compile(rf"(?:[\s,\ufeff\x1e]++|(?:{'|'.join(COMMENT)})[^\r\n]*+)*+")


def is_json(content: bytes, source: str) -> bool:
    return bool(
        re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", source, re.IGNORECASE) and content.lstrip()[:1] in b"[{"
    ) or bool(_START.match(content))


def read_json(content: bytes, source: str) -> Grid:
    try:
        records = _records(list(_values(content.decode(), source)), source)
        if records and all(isinstance(record, list) for record in records):
            names, columns = None, _from_lists(records, source)
        else:
            names, columns = _from_objects(records, source)
    except (RecursionError, UnicodeError) as error:
        cause = (
            "is nested too deeply" if isinstance(error, RecursionError) else "holds half of a \\u escape pair"
        )
        raise UnspurError(f"{source} {cause} to be read as a table. Export it again.") from error
    return Grid(source, names, columns, lambda row: f"record {row + 1} of {source}")


def _values(text: str, source: str) -> Iterator[Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError(
                f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is there twice"
            )
        return found

    decoder, at = json.JSONDecoder(strict=False, object_pairs_hook=without_repeats), 0
    while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < len(text):
        try:
            value, at = decoder.raw_decode(text, at)
        except ValueError as error:
            line = text.count("\n", 0, getattr(error, "pos", at)) + 1
            raise UnspurError(
                f"Line {line} of {source} is not valid JSON: {getattr(error, 'msg', error)}. Mend it, looking "
                "for a comma after the last item, a single quote or a record cut short."
            ) from error
        yield value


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


def _from_lists(records: list[list[Any]], source: str) -> list[pa.ChunkedArray]:
    limits.check_shape(len(records), width := len(records[0]), source)
    for number, record in enumerate(records, 1):
        if len(record) != width:
            raise UnspurError(
                f"Record {number} of {source} has {len(record)} values where the first has {width}. Mend it."
            )
    return [column_of(values) for values in zip(*records, strict=True)]


def _from_objects(records: list[Any], source: str) -> tuple[list[str], list[pa.ChunkedArray]]:
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise UnspurError(
                f"Record {number} of {source} is not a JSON object, so its values have no names. "
                'Write each row as {"column": value, ...}.'
            )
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
