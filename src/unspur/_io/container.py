"""The model file: safetensors, with a JSON manifest in its metadata and a checksum over every byte.

The metadata has one entry, "unspur", whose value is the checksum and then the manifest. (safetensors
writes several entries in a random order.) The checksum is the SHA-256 of the file with its own 64 digits
set to zero. Later formats must keep this much, so that a newer file can be told from a damaged one.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from .. import __version__
from .._errors import UnspurError
from .atomic import atomic_path
from .codec import Tensors, UnknownContentError, decode, encode, to_json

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
    """No parser sees the bytes before this: a cut LightGBM model crashes the interpreter."""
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
