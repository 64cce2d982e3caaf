"""One DICOM file, through pydicom: its header and its stored values. `dicom_display.py` makes a picture of those.

pydicom's errors may quote a patient's data, so their messages are never passed on.
"""

import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import require
from . import pictures
from .dicom_corrections import refuse_retired_forms
from .dicom_display import displayed
from .pictures import Picture, Unreadable

SUFFIXES = (".dcm", ".dicom")
_PREAMBLE_BYTES = 128
_MAGIC = b"DICM\x02\x00"  # The magic bytes and the first tag's group, so that no text file matches.
_MOST_BYTES = 2**29
_MOST_READS = 300_000
_AFTER_THE_HEADER = 0x5000_0000  # From this tag on come curves, the frames' own tags, overlays and pixels.
_DAMAGED = "damaged or cut short, or not a DICOM image"


def is_dicom(path: Any) -> bool:
    """Whether the file is DICOM, by its suffix or else its magic bytes. Scanners often write no suffix."""
    if not isinstance(path, str | os.PathLike):
        return False
    if (name := str(path).lower()).endswith((*SUFFIXES, *pictures.SUFFIXES)):
        return name.endswith(SUFFIXES)
    try:
        with pictures.existing_file(path).open("rb", buffering=0) as stream:
            start = stream.read(_PREAMBLE_BYTES + len(_MAGIC))
            stream.seek(0)  # On macOS, /dev/stdin shares its position with the table reader's.
    except (Unreadable, OSError, RuntimeError, ValueError):
        return False
    return start[_PREAMBLE_BYTES:] == _MAGIC


class _LimitedReader(io.BufferedReader):
    """Limits the number of reads. pydicom would take minutes to parse the zeros of a broken download."""

    count = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.count += 1
        if self.count > _MOST_READS or (size or 0) > _MOST_BYTES:
            raise Unreadable(_DAMAGED)
        return super().read(size)


@contextmanager
def _opened(path: Any) -> Iterator[_LimitedReader]:
    require("pydicom", "dicom")
    try:
        with _LimitedReader(io.FileIO(pictures.existing_file(path))) as stream:
            _check_inflated_size(stream)
            yield stream
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # Damaged files raise errors of many kinds.
        raise Unreadable(getattr(error, "strerror", None) or _DAMAGED) from None


def _check_inflated_size(stream: _LimitedReader) -> None:
    """Stop if the file decompresses beyond the limit. pydicom decompresses it whole, even to read the header."""
    from pydicom import filereader, uid

    filereader.read_preamble(stream, force=True)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, n_bytes = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (packed := stream.read(2**14)):
            n_bytes += len(inflater.decompress(packed))
            _check_bytes(n_bytes)
    stream.seek(0)


def _check_bytes(count: int) -> None:
    if count > _MOST_BYTES:
        raise Unreadable(f"over the limit of {_MOST_BYTES // 2**20} MiB")


def _header(stream: _LimitedReader) -> Any:
    from pydicom.filereader import read_partial

    # `force` accepts old files, which lack the preamble and the magic bytes.
    return read_partial(stream, lambda tag, *_: tag >= _AFTER_THE_HEADER, force=True)


@contextmanager
def image_header(path: Any) -> Iterator[Any]:
    """The tags of one 2-D image. Use them inside the block, since pydicom parses each when it is asked for."""
    with _opened(path) as stream:
        yield _checked(_header(stream))


def _checked(header: Any) -> Any:
    if kind := _other_kind(header):
        raise Unreadable(f"no image, but {kind}")
    if not header.get("Rows") or not header.get("Columns"):
        raise Unreadable(_DAMAGED)
    if (n_frames := int(header.get("NumberOfFrames") or 1)) > 1:
        raise Unreadable(
            f"a volume or a film of {n_frames:,} frames; unspur reads 2-D images, so save the frame that you need"
        )
    pictures.check_pixel_count(header.Rows, header.Columns)
    return header


def _other_kind(header: Any) -> str | None:
    """The standard's name for what the file is, if that is a report, a plan or the like."""
    kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    is_known = getattr(kind, "type", "") == "SOP Class"
    return kind.name if is_known and "Rows" not in header and "Image" not in kind.name else None


@dataclass(frozen=True)
class Entry:
    """What a folder's listing needs to know of a file."""

    is_image: bool
    series: tuple[str, str] | None
    position: str


def read_entry(path: Any) -> Entry:
    with _opened(path) as stream:
        header = _header(stream)
        series = header.get("SeriesInstanceUID")
        position = header.get("ImagePositionPatient") or header.get("SliceLocation")
        return Entry(
            _other_kind(header) is None,
            # Some anonymisers give all patients one series.
            (str(header.get("PatientID")), str(series)) if series else None,
            "" if position is None else str(position),
        )


def size(path: Any) -> tuple[int, int]:
    with image_header(path) as header:
        return header.Rows, header.Columns


def decode(path: Any, height: int, width: int, is_standard: bool) -> Picture:
    with _opened(path) as stream:
        from pydicom import dcmread

        _checked(_header(stream))
        _check_bytes(Path(stream.name).stat().st_size)
        stream.seek(0)
        scan = dcmread(stream, force=True)
        for element in scan.group_dataset(0x0028):
            if element.is_empty:  # pydicom would compute with None.
                del scan[element.tag]
        if is_standard:
            refuse_retired_forms(scan)
        return displayed(_stored_values(scan), scan, height, width, is_standard)


def _stored_values(scan: Any) -> np.ndarray:
    """The decoded pixels, before any lookup table. Colour is converted to RGB."""
    from pydicom import pixels, uid

    if not scan.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little_endian = scan.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        scan.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
    syntax = scan.file_meta.TransferSyntaxUID
    try:
        decoder = pixels.get_decoder(syntax)
    except NotImplementedError:
        name = syntax.name if syntax.keyword else "a private format"
        raise Unreadable(f"stored as {name}, which pydicom cannot decode; export it uncompressed") from None
    # Pillow offers itself for this syntax, but reads only its 8-bit files.
    is_too_deep = syntax == uid.JPEGExtended12Bit and scan.BitsStored > 8
    if not decoder.is_available or (is_too_deep and set(decoder.available_plugins) == {"pillow"}):
        raise Unreadable(
            f"stored as {syntax.name}, which needs a decoder: pip install {_decoder_for(syntax)}"
        )
    try:
        return pixels.pixel_array(scan, index=0)
    except RuntimeError:  # Every installed decoder has failed.
        if syntax == uid.RLELossless:
            raise
        raise Unreadable(
            f"damaged, or a kind of {syntax.name} that needs another decoder: pip install {_decoder_for(syntax)}"
        ) from None


def _decoder_for(syntax: Any) -> str:
    from pydicom import uid

    if syntax in uid.JPEGLSTransferSyntaxes:
        return "pyjpegls"
    return f"pylibjpeg pylibjpeg-{'openjpeg' if syntax in uid.JPEG2000TransferSyntaxes else 'libjpeg'}"
