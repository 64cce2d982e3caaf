"""Bring a text file to UTF-8."""

import codecs
import re
from itertools import islice

from ..._errors import UnspurError
from .options import option
from .sources import File

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949, 950)] + ["gb18030"]
_SAMPLE = 65_536
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")


def as_utf8(file: File, encoding: str | None, guesses: list[str]) -> bytes:
    content = file.content
    if not file.decoded:
        encoding = encoding or _guess(file, guesses)
        try:
            if not (encoding == "utf-8" and content.isascii()):
                content = content.decode(encoding).encode()
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise UnspurError(
                f"Line {line} of {file.name} is not {encoding} text, so its letters cannot be read. "
                f"Give {option('encoding')}, or save the whole file as UTF-8."
            ) from error
    if len(_CONTROL.findall(sample := content[:_SAMPLE])) > 2 + len(sample) / 100:
        raise UnspurError(
            f"{file.name} is not text, xlsx, Parquet or a NumPy array. Save it as one of those, or give "
            f"{option('encoding')} if it is text."
        )
    # Old Windows tools end a file with Ctrl-Z.
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")


def _guess(file: File, guesses: list[str]) -> str:
    for mark, encoding in _MARKS.items():
        if file.content.startswith(mark):
            return encoding
    encoding = _unmarked(file.content)
    if encoding != "utf-8":
        guesses.append(f"Read {file.name} as {encoding} text; {option('encoding')} overrules that.")
    return encoding


def _unmarked(content: bytes) -> str:
    even, odd = (content[start:_SAMPLE:2].count(0) for start in (0, 1))
    if max(even, odd) > min(len(content), _SAMPLE) / 10 + 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    if content.isascii():
        return "utf-8"
    text = content.decode(errors="ignore")
    # A UTF-8 file with a few broken letters is an error to report, and no reason to garble all the rest.
    if len(text.encode()) - len(text) >= len(content) - len(text.encode()):
        return "utf-8"
    return _code_page(content)


def _code_page(content: bytes) -> str:
    from charset_normalizer import from_bytes

    runs = list(islice(re.finditer(rb"[\x80-\xff]+", content), 2000))
    if len(runs) < 100 and sum(len(run[0]) > 2 for run in runs) <= len(runs) / 4:
        return "cp1252"  # A few accents among Latin letters are too little for the library to judge.
    lines = (line for line in content[max(runs[0].start() - 200, 0) : runs[-1].end() + 200].splitlines())
    sample = b"\n".join(line for line in lines if not line.isascii())
    matches = from_bytes(sample, cp_isolation=_CODE_PAGES)
    best = matches.best()
    western = next((match for match in matches if "cp1252" in match.could_be_from_charset), None)
    if best is None or (western is not None and western.chaos <= best.chaos + 0.02):
        return "cp1252"
    return best.encoding
