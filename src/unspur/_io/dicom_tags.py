"""DICOM tags as columns: finding a tag by name, knowing which identify a patient, and reading their values."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import pandas as pd

from .._errors import UnspurError, require
from . import dicom
from .images import read_each

SHORT_WORDS = {
    "manufacturer": "Manufacturer",
    "model": "ManufacturerModelName",
    "view": "ViewPosition",
    "institution": "InstitutionName",
}
# Tags on the site, the equipment and demographics. None identifies a person.
USUAL_TAGS = (
    *SHORT_WORDS.values(),
    "StationName",
    "Modality",
    "BodyPartExamined",
    "PatientPosition",
    "ImageLaterality",
    "PhotometricInterpretation",
    "BitsStored",
    "DetectorType",
    "SoftwareVersions",
    "ConvolutionKernel",
    "KVP",
    "SliceThickness",
    "PatientSex",
    "PatientAge",
)

_PATIENT_GROUP = 0x0010
_HARMLESS = re.compile(
    r"Patient(Sex|Age|Size|Weight|BodyMassIndex)|EthnicGroup|(Smoking|Pregnancy)Status"
    r"|(SOPClass|TransferSyntax)UID|(Detector|Plate|Cassette|Gantry|Generator|Grid)ID"
)
_IDENTIFYING = re.compile(r"Accession|IDs?$|Identifier|OrderNumber|Address|Telephone|Residence|Comments")
_IDENTIFYING_TYPES = ("PN", "UI", "LT", "ST", "UT", "UR")  # people's names, UIDs, free text and links
_NUMBER_TYPES = ("DS", "IS", "US", "SS", "UL", "SL", "UV", "SV", "FL", "FD")
_TEXT_TYPES = ("AE", "AS", "CS", "DA", "DT", "LO", "SH", "TM", "UC", *_IDENTIFYING_TYPES)
_FREE_TEXT_SUFFIXES = ("Description", "ProtocolName")
_YEARS_IN = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1}
_NAME_TAGS = ("PatientName", "OtherPatientNames", "PatientBirthName")
_PATIENT_NUMBER_TAGS = ("PatientID", "OtherPatientIDs", "PatientBirthDate", "AccessionNumber")
_SHORTEST_IDENTITY = 3


@cache
def _keywords() -> dict[str, str]:
    known = require("pydicom", "dicom").datadict.keyword_dict
    return {keyword.lower(): keyword for keyword in known if keyword} | SHORT_WORDS


def tag_named(key: str) -> str | None:
    """The DICOM keyword that a lower-case word without spaces stands for, or None."""
    return _keywords().get(key)


def _type_of(keyword: str) -> str:
    return require("pydicom", "dicom").datadict.dictionary_VR(keyword)[:2]  # of "US or SS", the first


def is_identifying(keyword: str) -> bool:
    group = require("pydicom", "dicom").datadict.tag_for_keyword(keyword) >> 16
    is_personal = group == _PATIENT_GROUP or _type_of(keyword) in _IDENTIFYING_TYPES
    return bool(is_personal or _IDENTIFYING.search(keyword)) and not _HARMLESS.fullmatch(keyword)


def read_tags(paths: Sequence[Any], keywords: Sequence[str]) -> pd.DataFrame:
    """A column for each tag, missing where a file lacks it or is not DICOM. Identifying tags become codes from 0."""
    types = {keyword: _type_of(keyword) for keyword in keywords}
    if unusable := [keyword for keyword, kind in types.items() if kind not in _NUMBER_TYPES + _TEXT_TYPES]:
        raise UnspurError(
            f"The DICOM tag {unusable[0]} holds a sequence or binary data, which makes no column. Name a tag "
            "that holds a text or a number."
        )

    def read(path: Any) -> list[str | None]:
        if not dicom.is_dicom(path):
            return [None] * len(types)
        with dicom.image_header(path) as header:
            return [_text(header, keyword) for keyword in types]

    cells = pd.DataFrame(read_each(read, paths, "Reading DICOM tags"), columns=list(types), dtype=object)
    return pd.DataFrame({keyword: _typed(cells[keyword], keyword, kind) for keyword, kind in types.items()})


def _text(header: Any, keyword: str) -> str | None:
    with suppress(Exception):  # One malformed tag leaves the image usable.
        element = (header if keyword in header else header.file_meta)[keyword]
        parts = element.value if element.VM > 1 else [element.value] * element.VM
        text = "\\".join(str(part).strip() for part in parts)
        if not (keyword.endswith(_FREE_TEXT_SUFFIXES) and _names_its_patient(text, header)):
            return text or None
    return None


def _typed(texts: pd.Series, keyword: str, kind: str) -> pd.Series:
    if is_identifying(keyword):
        return pd.Series(pd.factorize(texts)[0]).where(texts.notna())
    if kind in _NUMBER_TYPES:  # Of several numbers, as in PixelSpacing, take the first.
        return pd.to_numeric(texts.str.split("\\").str[0], errors="coerce")
    if kind in ("DA", "DT"):
        return pd.to_datetime(texts.str.replace(".", "").str[:8], format="%Y%m%d", errors="coerce")
    if kind == "AS":  # as 045Y or 006M
        parts = texts.str.extract(r"^(\d+)([DWMY]?)$")
        return pd.to_numeric(parts[0]) * parts[1].map(_YEARS_IN).astype(float).fillna(1)
    return texts


def name_their_patients(texts: Sequence[str], paths: Sequence[Any]) -> list[bool]:
    """Whether each text, such as a folder's name, has the name or a number of the patient in that DICOM file."""
    text_of = dict(zip(paths, texts, strict=True))

    def read(path: Any) -> bool:
        with dicom.image_header(path) as header:
            return _names_its_patient(text_of[path], header)

    return read_each(read, paths, "Reading DICOM tags")


def _names_its_patient(text: str, header: Any) -> bool:
    """Whether the text has any part of the patient's names, or one of the patient's numbers."""
    names = [word for keyword in _NAME_TAGS for word in _words(str(header.get(keyword) or "")).split()]
    numbers = [str(header.get(keyword) or "") for keyword in _PATIENT_NUMBER_TAGS]
    identities = [each for each in (*names, *numbers) if len(each.strip()) >= _SHORTEST_IDENTITY]
    return any(_words(identity) in _words(text) for identity in identities)


def _words(text: str) -> str:
    """The runs of letters and of digits, between spaces, so that MRN0771230 contains 771230 and AnnaSmith Anna."""
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    unpadded = (re.sub(r"^0+(?=\d{3})", "", word) for word in words)
    return f" {' '.join(unpadded)} "
