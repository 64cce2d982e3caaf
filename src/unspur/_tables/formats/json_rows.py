"""JSON Lines, or a JSON array of objects, as a grid."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import UnspurError
from .. import limits
from ..grid import Block, Grid, column_of, no_rows, place_in
from ..sources import File, block_bytes
from .nested import Named, spread, vector_lengths

# Leading comments or a code fence also match, so that such a file gets an error about JSON.
_START = re.compile(r'\s*(?:(?://|#|```)[^\r\n]*[\r\n]\s*){0,20}(?:\{\s*["}]|\[\s*(?:[\[\]]|\{\s*["}]))')
_TWO_LINES = re.compile(rb"[^\[\r\n][^\r\n]*\}[ \t]*[\r\n]\s*\{")
_BETWEEN = re.compile(r"[\s\ufeff]*")


def is_json(head: bytes, source: str) -> bool:
    text = head.decode("utf-8-sig", "ignore")
    is_named_so = re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", source, re.IGNORECASE)
    return bool(_START.match(text) or (is_named_so and text.lstrip()[:1] in "[{"))


def read_json(file: File) -> Grid:
    def parsed() -> Iterator[tuple[np.ndarray, dict[str, pa.Array]]]:
        count = 0
        try:
            for records in _batches(file):
                _check_objects(records, count, file.name)
                rows = np.arange(count, count := count + len(records)) + 1
                named = list(_columns(records, "", file))
                if len(columns := dict(named)) < len(named):
                    raise UnspurError(
                        f"{file.name} has a key such as a.b beside an inner key of that name. Rename one."
                    )
                file.check_shape(count, len(columns))
                yield rows, columns
        except (RecursionError, UnicodeError) as error:
            cause = (
                "is nested too deeply"
                if isinstance(error, RecursionError)
                else "holds half of a \\u escape pair"
            )
            raise UnspurError(f"{file.name} {cause} to be read as a table. Export it again.") from error

    # The first pass finds the columns. Parsing is slow, so a whole reading keeps its result.
    batches = parsed if file.is_streamed else list(parsed()).__iter__
    has_values: dict[str, bool] = {}

    def all_columns() -> Iterator[Named]:
        for _, columns in batches():
            for name, column in columns.items():
                has_values[name] = has_values.get(name, False) or column.null_count < len(column)
                yield name, column

    lengths = vector_lengths(all_columns())
    # An inner object that is null in every record of a block leaves an empty column under its own name.
    outer = {name[: dot.start()] for name in has_values for dot in re.finditer(r"\.", name)}
    keys = [name for name in has_values if has_values[name] or name not in outer]
    names = [name for name, _ in spread(((key, pa.nulls(0)) for key in keys), lengths, file.name)]
    if not names:
        raise no_rows(file.name)

    def blocks() -> Iterator[Block]:
        for rows, columns in batches():
            aligned = ((key, columns.get(key, pa.nulls(len(rows)))) for key in keys)
            yield Block(rows, [column for _, column in spread(aligned, lengths, file.name)])

    limits.check_shape(1, len(names), file.name)
    return Grid(file.name, names, len(names), blocks, place_in(file.name, "record"))


def _batches(file: File) -> Iterator[list[Any]]:
    """JSON Lines come a block at a time, and any other document whole."""
    is_lines = _TWO_LINES.match(file.read(0, block_bytes()))
    decoder, lines = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats), 0
    for data in file.blocks(block_bytes()) if is_lines else [file.content()]:
        text, values, at = data.decode(), [], 0
        while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < len(text):
            try:
                value, at = decoder.raw_decode(text, at)
            except ValueError as error:
                line = lines + text.count("\n", 0, getattr(error, "pos", at)) + 1
                raise UnspurError(
                    f"Line {line} of {file.name} is not valid JSON: {getattr(error, 'msg', error)}. Look there for "
                    "a comment, a code fence, a comma too many, a single quote or a record cut short."
                ) from error
            values.append(value)
        lines += text.count("\n")
        if records := _records(values[0], file.name) if len(values) == 1 and not is_lines else values:
            yield records


def _records(document: Any, source: str) -> list[Any]:
    """The rows of a file that is one value: an array, an array under one key, or a single row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    inner = list(document.values())
    wraps_rows = any(isinstance(item, list) and item and isinstance(item[0], dict | list) for item in inner)
    if len(inner) == 1 and wraps_rows:
        return list(inner[0])
    if wraps_rows or (len(inner) > 1 and all(isinstance(item, dict | list) for item in inner)):
        raise UnspurError(
            f"{source} is one JSON object with tables or columns inside, so its rows are not plain. Save "
            "one object for each row, as pandas does with to_json(orient='records', lines=True)."
        )
    return [document]


def _check_objects(records: list[Any], before: int, source: str) -> None:
    for number, record in enumerate(records, before + 1):
        if not isinstance(record, dict):
            raise UnspurError(
                f"Record {number} of {source} is not a JSON object, so its values have no names. "
                'Write each row as {"column": value, ...}.'
            )


def _columns(records: list[Any], prefix: str, file: File) -> Iterator[Named]:
    """A column for each key, and for each key of an inner object."""
    keys = dict.fromkeys(key for record in records if record for key in record)
    limits.check_shape(len(records), len(keys), file.name)
    limits.check_packing(
        8 * len(records) * len(keys), file.size, file.name, "Give its records the same keys."
    )
    for key in keys:
        key.encode()  # Fails on half a surrogate pair, which no later step could print.
        values = [record.get(key) if record else None for record in records]
        kinds = set(map(type, values)) - {type(None)}
        if dict in kinds:
            yield from _columns(
                [value if type(value) is dict else None for value in values], f"{prefix}{key}.", file
            )
            values = [None if type(value) is dict else value for value in values]
        yield prefix + key, _column(values, kinds - {dict})


def _column(values: list[Any], kinds: set[type]) -> pa.Array:
    if kinds == {list} and all(set(map(type, value or ())) <= {int, float} for value in values):
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values)
    return column_of(values)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is there twice")
    return found
