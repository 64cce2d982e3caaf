"""Bring a text file to UTF-8.

No detector alone reads a few Western accents, such as `Zoë` or `5 µg`, as Windows-1252, and all of them take a
UTF-8 file with one broken letter for something else. So those cases are settled before the library is asked.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace

from .._errors import UnspurError
from .options import option
from .sources import SMALL_BLOCK, File

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949, 950)] + ["gb18030"]
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_RUN = re.compile(rb"[\x80-\xff]+")
_LONE_SIGN = re.compile(
    rb"(?<![A-Za-z\x80-\xff])[\x80-\xbf](?![A-Za-z\x80-\xff])"
)  # As in £5: no language's.
_JUDGED_RUNS = 2000


def as_utf8(file: File, encoding: str | None, guesses: list[str]) -> File:
    if not file.decoded:
        encoding = encoding or _guess(file, guesses)
        if encoding != "utf-8":
            file = file.store.kept(file.name, (text.encode() for text in _decoded(file, encoding)))
        elif not _is_ascii(file):
            for _ in _decoded(file, encoding):
                pass  # The bytes stay where they are, once they are known to be valid.
    head = file.head()
    if len(_CONTROL.findall(head)) > 2 + len(head) / 100:
        raise UnspurError(
            f"{file.name} is not text, nor of a format that is read. Save the table as CSV, xlsx or Parquet, "
            f"or give {option('encoding')} if it is text."
        )
    # Old Windows tools end a file with Ctrl-Z.
    is_closed = bool(head) and replace(file, start=file.stop - 1).head() == b"\x1a"
    start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    return replace(file, start=start, stop=file.stop - is_closed)


def _decoded(file: File, encoding: str) -> Iterator[str]:
    codec = codecs.lookup(encoding).name
    if codec in ("utf-16", "utf-32") and not file.head().startswith(tuple(_MARKS)):
        codec += "-le"  # Python's decoder for streams insists on a mark.
    decoder, line, left = codecs.getincrementaldecoder(codec)(), 1, file.size
    for block in file.blocks():
        line, left = line + block.count(b"\n"), left - len(block)
        try:
            yield decoder.decode(block, final=not left)
        except UnicodeError as error:
            line -= getattr(error, "object", block).count(b"\n", getattr(error, "start", 0))
            raise UnspurError(
                f"Line {line} of {file.name} is not {encoding} text, so its letters cannot be read. "
                f"Give {option('encoding')}, or save the whole file as UTF-8."
            ) from error


def _is_ascii(file: File) -> bool:
    return all(map(bytes.isascii, file.blocks()))


def _guess(file: File, guesses: list[str]) -> str:
    head = file.head()
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = (head[start::2].count(0) for start in (0, 1))
    if max(even, odd) > len(head) / 10 + 4 * min(even, odd):
        encoding = "utf-16-le" if odd > even else "utf-16-be"
    elif _is_ascii(file) or _is_mostly_utf8(file):
        return "utf-8"
    else:
        encoding = _code_page(file)
    guesses.append(f"Read {file.name} as {encoding} text; {option('encoding')} overrules that.")
    return encoding


def _is_mostly_utf8(file: File) -> bool:
    """A UTF-8 file with a few broken letters is an error to report, and no reason to garble all the rest."""
    letters = valid = 0
    for text in codecs.iterdecode(file.blocks(), "utf-8", "ignore"):
        letters, valid = letters + len(text), valid + len(text.encode())
    return valid - letters >= file.size - valid


def _code_page(file: File) -> str:
    from charset_normalizer import from_bytes

    lines: list[bytes] = []
    runs: list[bytes] = []
    blocks = (block for block in file.lines(SMALL_BLOCK) if not block.isascii())
    for line in (line for block in blocks for line in block.splitlines() if not line.isascii()):
        lines.append(line)
        runs += _RUN.findall(_LONE_SIGN.sub(b"", line))
        if max(len(runs), len(lines)) >= _JUDGED_RUNS:
            break
    if len(runs) < 100 and sum(len(run) > 2 for run in runs) <= len(runs) / 4:
        return "cp1252"  # A few accents among Latin letters are too little for the library to judge.
    matches = from_bytes(b"\n".join(lines), cp_isolation=_CODE_PAGES)
    best = matches.best()
    western = next((match for match in matches if "cp1252" in match.could_be_from_charset), None)
    if best is None or (western is not None and western.chaos <= best.chaos + 0.02):
        return "cp1252"
    return best.encoding
