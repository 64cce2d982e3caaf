"""The model file: safetensors, with a JSON manifest in its metadata and a checksum over every byte.

The metadata has one entry, "unspur", whose value is the checksum and then the manifest. (safetensors
writes several entries in a random order.) The checksum is the SHA-256 of the file with its own 64 digits
set to zero. Later formats must keep this much, so that a newer file can be told from a damaged one.

None, booleans, integers, finite floats, strings and lists stand for themselves. Anything else is a JSON
object whose "type" says what it is.
"""

import dataclasses
import hashlib
import json
import math
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from .. import __version__
from .._errors import UnspurError, listing
from .._records import CLASS_OF_TAG, TAG_OF_CLASS
from .atomic import atomic_path

FORMAT_VERSION = 1

_KEY = "unspur"
_LENGTH_BYTES = 8  # A safetensors file starts with the length of its JSON header.
_SIGNATURE = b'{"__metadata__":{"unspur":"'
_BLANK_CHECKSUM = "0" * 64
_CHECKSUM = slice(_LENGTH_BYTES + len(_SIGNATURE), _LENGTH_BYTES + len(_SIGNATURE) + len(_BLANK_CHECKSUM))
_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_DECODING_ERRORS = (
    AttributeError,
    LookupError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
    safetensors.SafetensorError,
    zlib.error,
)

Tensors = dict[str, np.ndarray]

# Longer JSON moves to a compressed tensor: safetensors allows only 100 MB of header.
_LONGEST_INLINE = 2**14
_TENSOR_DTYPES = frozenset(
    ["bool", "float16", "float32", "float64"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)


def write_model(path: str | os.PathLike[str], content: Any) -> None:
    """Save a tree of plain values, arrays and records. The same content always gives the same bytes."""
    node, tensors = encode(content)
    data = seal({"format": FORMAT_VERSION, "unspur": __version__, "content": node}, tensors)
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def read_model(path: str | os.PathLike[str], before_decoding: Callable[[str], None] | None = None) -> Any:
    """The content that was saved. `before_decoding` gets the header, to import the modules of its records."""
    data = _read_verified(path)
    if before_decoding is not None:
        before_decoding(data[_LENGTH_BYTES : _header_end(data)].decode(errors="replace"))
    try:
        header = json.loads(data[_LENGTH_BYTES : _header_end(data)])
        manifest = json.loads(header["__metadata__"][_KEY][len(_BLANK_CHECKSUM) :])
        written_by = manifest["unspur"]
        if manifest["format"] > FORMAT_VERSION:
            raise UnknownContentError(f"format {manifest['format']}")
        return decode(manifest["content"], safetensors.numpy.load(data))
    except UnknownContentError as error:
        raise UnspurError(
            f"{path} needs a newer unspur: it was saved by version {written_by} and uses {error}, which "
            f"version {__version__} does not know. Upgrade unspur."
        ) from None
    except _DECODING_ERRORS as error:
        raise UnspurError(f"{path} is not a valid unspur model ({error}). Save the model again.") from error


def seal(manifest: dict[str, Any], tensors: Tensors) -> bytearray:
    """The bytes of a file, with its checksum in place."""
    data = bytearray(safetensors.numpy.save(tensors, metadata={_KEY: _BLANK_CHECKSUM + to_json(manifest)}))
    if not data.startswith(_SIGNATURE, _LENGTH_BYTES):
        raise RuntimeError(f"safetensors {safetensors.__version__} lays out its header in an unknown way.")
    data[_CHECKSUM] = _checksum(data)
    return data


def _checksum(data: bytes | bytearray) -> bytes:
    digest = hashlib.sha256(data[: _CHECKSUM.start])
    digest.update(_BLANK_CHECKSUM.encode())
    digest.update(memoryview(data)[_CHECKSUM.stop :])
    return digest.hexdigest().encode()


def _header_end(data: bytes) -> int:
    return _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")


def _read_verified(path: str | os.PathLike[str]) -> bytes:
    """The file's bytes, once their checksum is verified. Parsing a truncated LightGBM model would crash Python."""
    try:
        with Path(path).expanduser().open("rb") as file:
            start = file.read(_CHECKSUM.start)
            _check_signature(start, path)
            data = start + file.read()
    except FileNotFoundError:
        raise UnspurError(f"There is no model file at {path}. Check the path.") from None
    except OSError as error:
        raise UnspurError(f"Cannot read the model file {path}: {error.strerror or error}.") from error
    if data[_CHECKSUM] != _checksum(data):
        raise UnspurError(
            f"{path} is damaged: it was cut short or altered after it was saved, so its predictions could "
            "not be trusted. Copy it again, or save the model again."
        )
    return data


def _check_signature(start: bytes, path: str | os.PathLike[str]) -> None:
    if start[_LENGTH_BYTES:] == _SIGNATURE:
        return
    if not start:
        raise UnspurError(f"{path} is empty, so it holds no model. Copy it again, or save the model again.")
    if start.startswith(_PICKLE_STARTS) and not start.startswith(b"{", _LENGTH_BYTES):
        raise UnspurError(
            f"{path} is not an unspur model: it looks like a pickle, which unspur never opens because a "
            "pickle can run code. If you trust it, open it with the library that wrote it."
        )
    raise UnspurError(
        f"{path} is not an unspur model, or its start is damaged. Give a file written by `unspur fit` "
        "or by a model's `save`."
    )


class UnknownContentError(Exception):
    """The file holds a format, a record or a field that this version does not know."""


def encode(content: Any) -> tuple[Any, Tensors]:
    """The content as a JSON tree, and the tensors that the tree refers to."""
    encoder = _Encoder()
    try:
        return encoder.node(content, "model"), encoder.tensors
    except RecursionError:
        raise UnspurError("The model cannot be saved: one of its parts contains itself.") from None


def decode(node: Any, tensors: Tensors) -> Any:
    """The inverse of `encode`."""
    if isinstance(node, list):
        return [decode(item, tensors) for item in node]
    if not isinstance(node, dict):
        return node
    match node["type"]:
        case "float":
            return float(node["value"])
        case "tuple":
            return tuple(decode(node["items"], tensors))
        case "dict":
            return {key: decode(value, tensors) for key, value in node["items"].items()}
        case "record":
            return _decode_record(node, tensors)
        case "packed":
            return decode(json.loads(zlib.decompress(tensors[node["tensor"]].tobytes())), tensors)
        case "scalar":
            return decode(node["array"], tensors)[()]
        case "array":
            return _decode_array(node, tensors)
    raise UnknownContentError(f"a value of type {node['type']!r}")


def to_json(node: Any) -> str:
    return json.dumps(node, separators=(",", ":"), allow_nan=False)


class _Encoder:
    def __init__(self) -> None:
        self.tensors: Tensors = {}

    def node(self, value: Any, where: str) -> Any:
        node = self._inline(value, where)
        if isinstance(node, str | list | dict) and len(text := to_json(node)) > _LONGEST_INLINE:
            packed = np.frombuffer(zlib.compress(text.encode(), level=3), dtype=np.uint8)
            return {"type": "packed", "tensor": self._store(packed)}
        return node

    def _inline(self, value: Any, where: str) -> Any:
        # Exact types only: a subclass, such as an enum or a named tuple, would come back as something else.
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
        if kind in (list, tuple):
            items = [self.node(item, f"{where}[{index}]") for index, item in enumerate(value)]
            return items if kind is list else {"type": "tuple", "items": items}
        if kind is dict:
            if odd := [key for key in value if not isinstance(key, str)]:
                raise _unsavable(where, f"a dictionary with the key {odd[0]!r}")
            entries = {key: self.node(item, f"{where}[{key!r}]") for key, item in value.items()}
            return {"type": "dict", "items": entries}
        if kind in TAG_OF_CLASS:
            names = [field.name for field in dataclasses.fields(value) if field.init]
            fields = {name: self.node(getattr(value, name), f"{where}.{name}") for name in names}
            return {"type": "record", "tag": TAG_OF_CLASS[kind], "fields": fields}
        if isinstance(value, np.generic):
            return {"type": "scalar", "array": self._array(np.asarray(value), where)}
        if kind in (np.ndarray, np.memmap):
            return self._array(value, where)
        raise _unsavable(where, f"of type {kind.__name__}")

    def _array(self, array: np.ndarray, where: str) -> dict[str, Any]:
        dtype = array.dtype.newbyteorder("<") if array.dtype.kind in "biufmMU" else array.dtype
        node = {"type": "array", "dtype": dtype.str, "shape": list(array.shape)}
        if dtype.kind in "OU":
            return node | {"items": self.node(array.ravel().tolist(), where)}
        if dtype.name not in _TENSOR_DTYPES and dtype.kind not in "mM":
            raise _unsavable(where, f"an array of {array.dtype}")
        flat = np.ascontiguousarray(array, dtype=dtype).ravel()
        if flat.size == 0 or array.ndim == 0:  # Empty arrays and scalars are stored inline.
            return node | {"hex": flat.tobytes().hex()}
        return node | {
            "tensor": self._store((flat.view("<i8") if dtype.kind in "mM" else flat).reshape(array.shape))
        }

    def _store(self, tensor: np.ndarray) -> str:
        name = str(len(self.tensors))
        self.tensors[name] = tensor
        return name


def _unsavable(where: str, what: str) -> UnspurError:
    return UnspurError(
        f"The model cannot be saved: {where} is {what}, and a model file holds only numbers, text and "
        "arrays of them. Save this model with skops or joblib."
    )


def _decode_array(node: dict[str, Any], tensors: Tensors) -> np.ndarray:
    dtype = np.dtype(node["dtype"])
    if dtype.kind == "O":
        array = np.fromiter(decode(node["items"], tensors), dtype=object)
    elif dtype.kind == "U":
        array = np.array(decode(node["items"], tensors), dtype=dtype)
    elif "hex" in node:
        array = np.frombuffer(bytearray.fromhex(node["hex"]), dtype=dtype)
    else:
        array = np.require(tensors[node["tensor"]], requirements=["ALIGNED", "WRITEABLE"]).view(dtype)
    return array.reshape(node["shape"])


def _decode_record(node: dict[str, Any], tensors: Tensors) -> Any:
    tag, stored = node["tag"], node["fields"]
    if tag not in CLASS_OF_TAG:
        raise UnknownContentError(f"a part of kind {tag!r}")
    cls = CLASS_OF_TAG[tag]
    known = {field.name for field in dataclasses.fields(cls)}
    if unknown := [repr(name) for name in stored if name not in known]:
        raise UnknownContentError(f"the field {listing(unknown)} in its {tag!r}")
    return cls(**{name: decode(value, tensors) for name, value in stored.items()})
