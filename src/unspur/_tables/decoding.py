"""Bring a text file to UTF-8, from the encoding that was given or that chardet detects."""

import codecs
import re
from collections.abc import Iterator

import chardet

from .._errors import UnspurError
from .options import option
from .sources import HEAD_BYTES, File, copy_of

# Each further code page causes mistakes among these: with cp1250, £5 is read as Ł5.
_CODE_PAGES = ["cp1252", "cp1251", "cp932", "cp949", "gb18030"]
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", *_CODE_PAGES]
_CHUNK_BYTES = 2**18


def as_utf8(file: File, encoding: str | None, notes: list[str]) -> File:
    if file.is_decoded:
        return file
    starts = range(0, file.size, _CHUNK_BYTES)
    ascii_bytes = next((start for start in starts if not file.read(start, _CHUNK_BYTES).isascii()), file.size)
    if encoding is None:
        stretch = file.read(ascii_bytes, _CHUNK_BYTES + HEAD_BYTES)
        sample = _sample(stretch and file.read(0, min(ascii_bytes, HEAD_BYTES)) + stretch)
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
        if encoding in (None, "utf-8", "utf-8-sig"):
            encoding = "utf-8"
        else:
            notes.append(f"Read {file.name} as {encoding} text; {option('encoding')} overrules that.")
    if encoding != "utf-8":
        return copy_of(file.name, map(str.encode, _decoded(file, str(encoding), 0)), file.is_streamed)
    for _ in _decoded(file, "utf-8", ascii_bytes):
        pass  # Valid UTF-8 needs no copy.
    return file


def _sample(data: bytes) -> bytes:
    """The bytes to give chardet: the first few cells, and the non-ASCII cells that differ in more than digits.

    A table is mostly digits and repeats, which mislead chardet: of 1,520 tables in five code pages, it misjudged 274
    from their plain bytes, and 58 from this sample, all with very few foreign letters.
    """
    cells = {cell.translate(None, b"0123456789."): cell for cell in re.split(rb"[,;\t\r\n]", data)}
    return b" ".join(
        cell for at, (key, cell) in enumerate(cells.items()) if key and (at < 5 or not key.isascii())
    )


def _decoded(file: File, encoding: str, first: int) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    for start in range(first, file.size, _CHUNK_BYTES):
        try:
            yield decoder.decode(file.read(start, _CHUNK_BYTES), final=start + _CHUNK_BYTES >= file.size)
        except UnicodeError as error:
            end = start + getattr(error, "start", 0)
            before = (file.read(at, min(_CHUNK_BYTES, end - at)) for at in range(0, end, _CHUNK_BYTES))
            line = sum(chunk.count(b"\n") for chunk in before) + 1
            raise UnspurError(
                f"Line {line} of {file.name} is not {encoding} text, so its letters cannot be read. "
                f"Give {option('encoding')}, or save the table as UTF-8 CSV, xlsx or Parquet."
            ) from error
