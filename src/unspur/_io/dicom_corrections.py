"""Rewrite a DICOM file's tags, in memory, where pydicom's functions would miss or misread them.

Section numbers are those of part 3 of the standard.
"""

from typing import Any

import numpy as np

from .pictures import Unreadable

_WORD = 2**16
_RETIRED_COLOURS = ("ARGB", "CMYK", "HSV", "YBR_PARTIAL_422")
_PALETTES = [f"{colour}PaletteColorLookupTable" for colour in ("Red", "Green", "Blue")]


def refuse_retired_forms(scan: Any) -> None:
    """pydicom would read these as if they were today's forms, and give the wrong pixels."""
    if (colours := scan.PhotometricInterpretation) in _RETIRED_COLOURS:
        raise Unreadable(f"its colours are {colours}, a retired form; export it as RGB")
    if "HighBit" in scan and scan.get("BitsStored", np.inf) <= scan.HighBit < scan.BitsAllocated:
        raise Unreadable(
            f"its {scan.BitsStored} bits end at HighBit {scan.HighBit}, a retired layout; export it with "
            f"HighBit {scan.BitsStored - 1}"
        )


def corrected(stored: np.ndarray, scan: Any) -> np.ndarray:
    """Correct the scan in place, and return its stored values in a form that pydicom can look up."""
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        return _corrected_palette(stored, scan)
    _lift_functional_groups(scan)
    if tables := scan.get("ModalityLUTSequence"):
        _correct_table(tables[0], scan, is_signed=stored.dtype.kind == "i")
        tables[0].LUTDescriptor[2] = 16  # pydicom makes a dtype of this.
        stored = stored.astype(np.int64)  # pydicom subtracts in the pixels' own type, which overflows.
    if (tables := scan.get("VOILUTSequence")) and tables[0].get("LUTData"):
        _correct_table(tables[0], scan, is_signed=_may_be_negative(stored, scan))
    return stored


def _lift_functional_groups(scan: Any) -> None:
    """An enhanced file keeps its rescaling and its window in groups (C.7.6.16), where pydicom does not look."""
    for place in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in scan.get(place) or []:
            for step in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                if items := group.get(step):
                    scan.update({element.tag: element for element in items[0] if not element.is_empty})


def _may_be_negative(stored: np.ndarray, scan: Any) -> bool:
    """Whether the input of the VOI LUT is signed (C.11.2.1.1). Hounsfield units always are."""
    from pydicom.pixels import apply_modality_lut

    if scan.get("ModalityLUTSequence"):
        return False
    if stored.dtype.kind == "f" or scan.get("Modality") == "CT":
        return True
    ends = np.array([0, 2**scan.BitsStored - 1]) - scan.PixelRepresentation * 2 ** (scan.BitsStored - 1)
    return bool(apply_modality_lut(ends, scan).min() < 0)


def _correct_table(table: Any, scan: Any, is_signed: bool) -> None:
    """Give a modality or VOI LUT one word an entry, and its true first input and depth."""
    is_implicit, is_little_endian = scan.original_encoding
    length, first, bits = table.LUTDescriptor
    entries = _entries(table.LUTData, length, scan)
    # Implicit VR does not say whether `first` has a sign. pydicom goes by the stored pixels, not the table's input.
    if is_signed:
        first = (first + _WORD // 2) % _WORD - _WORD // 2
    elif is_implicit:
        first %= _WORD
    # Many tables claim 16 bits and use fewer, and would be nearly black.
    bits = max(int(entries.max()).bit_length(), bits if bits < 16 else 8)
    table.add_new("LUTDescriptor", "SL", [length % _WORD, first, bits])
    table.add_new("LUTData", "OW", entries.astype("<u2" if is_little_endian else ">u2").tobytes())


def _corrected_palette(stored: np.ndarray, scan: Any) -> np.ndarray:
    """pydicom ignores a palette's byte order, and its index wraps around at 256 if the entries are bytes."""
    length, first, bits = scan.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" in scan:
        tables = [_entries(scan[f"{name}Data"].value, length, scan) for name in _PALETTES]
        for name, entries in zip(_PALETTES, tables, strict=True):
            scan.add_new(f"{name}Data", "OW", entries.tobytes())
        bits = 16 if np.max(tables) > 255 else 8
    scan.add_new("RedPaletteColorLookupTableDescriptor", "SL", [length % _WORD, first, bits])
    # Neither changes the colours, and pydicom may refuse a file for them.
    for keyword in ("AlphaPaletteColorLookupTableData", "PixelPresentation"):
        scan.pop(keyword, None)
    return stored.astype(np.int64).clip(first, first + (length - 1) % _WORD)


def _entries(data: Any, length: int, scan: Any) -> np.ndarray:
    """A table's entries as uint16. Those of 8 bits may be packed two to a word, and a length of 0 means 65,536."""
    length = length % _WORD or _WORD
    if isinstance(data, bytes):
        data = np.frombuffer(data, "<u2" if scan.original_encoding[1] else ">u2")
    words = np.atleast_1d(data).astype("<u2")
    entries = words.view(np.uint8) if len(words) == (length + 1) // 2 < length else words
    if len(entries) < length:
        raise Unreadable(f"damaged: a lookup table has {len(entries):,} of its {length:,} entries")
    return entries[:length].astype(np.uint16)
