"""A DICOM file's stored values as a viewer shows them, by the steps in C.11 of part 3 of the standard.

With `is_standard` false, they are shown as versions up to 0.2 showed them, which the models of those versions need.
"""

from typing import Any

import numpy as np

from . import pictures
from .dicom_corrections import corrected
from .pictures import Picture

_HOUNSFIELD_RANGE = -1024, 3071


def displayed(stored: np.ndarray, scan: Any, height: int, width: int, is_standard: bool) -> Picture:
    if stored.ndim == 3:
        colours = (stored >> max(scan.BitsStored - 8, 0)).astype(np.uint8)
        return Picture(pictures.resized(colours, height, width))
    is_image = np.ones(stored.shape, bool)
    if is_standard:
        is_image = ~_is_padding(stored, scan)
        stored = corrected(stored, scan)
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        return Picture(pictures.resized(_palette_colours(stored, scan) * is_image[:, :, None], height, width))
    return _grey(stored, is_image, scan, height, width, is_standard)


def _is_padding(stored: np.ndarray, scan: Any) -> np.ndarray:
    """The pixels that only fill the rectangle (C.7.5.1.1.2). They count in no range, and are shown black."""
    kind = {"float32": "Float", "float64": "DoubleFloat"}.get(stored.dtype.name, "")
    if (value := scan.get(f"{kind}PixelPaddingValue")) is None:
        return np.zeros(stored.shape, bool)
    # The cast gives the ends the pixels' sign, since many files write -2,000 as 63,536.
    ends = np.array([value, scan.get(f"{kind}PixelPaddingRangeLimit", value)]).astype(stored.dtype)
    return (ends.min() <= stored) & (stored <= ends.max())


def _palette_colours(stored: np.ndarray, scan: Any) -> np.ndarray:
    from pydicom.pixels import apply_color_lut

    colours = apply_color_lut(stored, scan)[:, :, :3]
    # Some files keep 8-bit colours in 16-bit entries.
    is_deep = colours.itemsize == 2 and scan.RedPaletteColorLookupTableDescriptor[2] > 8
    return (colours >> 8 * is_deep).astype(np.uint8)


def _grey(
    stored: np.ndarray, is_image: np.ndarray, scan: Any, height: int, width: int, is_standard: bool
) -> Picture:
    """Rescale, apply the VOI LUT or the window, then invert."""
    from pydicom.pixels import apply_modality_lut

    # A radiograph may set both tags, which together mean a single inversion.
    is_negative = (
        scan.PhotometricInterpretation == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE"
    )
    values = apply_modality_lut(stored, scan)
    if shown := _after_voi_lut(values, scan, is_standard) or _after_window(values, scan):
        values, (black, white) = shown
    elif ends := _known_range(stored, scan):
        black, white = ends
    elif (scan.BitsAllocated, scan.get("PixelRepresentation")) == (16, 0) and np.array_equal(values, stored):
        values = (stored * is_image).astype(np.float32)
        coverage = 1.0 if is_image.all() else pictures.resized(is_image.astype(np.float32), height, width)
        return Picture(
            pictures.resized(values, height, width), int(values.max()), is_negative, coverage=coverage
        )
    else:
        counted = pictures.as_floats(values[is_image] if is_image.any() else values)
        black, white = float(counted.min()), float(counted.max())
    scaled = ((pictures.as_floats(values) - black) / (white - black or 1)).clip(0, 1)
    scaled = pictures.resized((1 - scaled if is_negative else scaled) * is_image, height, width)
    dtype = np.uint8 if scan.BitsAllocated <= 8 else np.uint16
    return Picture(np.rint(scaled * np.iinfo(dtype).max).astype(dtype))


def _after_voi_lut(
    values: np.ndarray, scan: Any, is_standard: bool
) -> tuple[np.ndarray, tuple[float, float]] | None:
    """The values after the file's first VOI LUT, and those of black and white. None if it has none."""
    from pydicom.pixels import apply_voi_lut

    if not (tables := scan.get("VOILUTSequence")) or not tables[0].get("LUTData"):
        return None
    length, first, bits = tables[0].LUTDescriptor
    # pydicom indexes the table in the type of its entries, where a larger index would wrap around.
    tables[0].LUTDescriptor = [length, first, 16]
    inputs = first + np.arange(length or 2**16)
    values = np.rint(pictures.as_floats(values)).clip(inputs[0], inputs[-1]).astype(np.int32)
    ends = np.array([0, 2**bits - 1]) if is_standard else apply_voi_lut(inputs, scan)
    return apply_voi_lut(values, scan), (float(ends.min()), float(ends.max()))


def _after_window(values: np.ndarray, scan: Any) -> tuple[np.ndarray, tuple[float, float]] | None:
    """The values after the file's first window, and those of black and white. None if it has none."""
    from pydicom.pixels import apply_windowing

    if "WindowCenter" not in scan or "WindowWidth" not in scan:
        return None
    if "BitsStored" not in scan:  # Floats have neither, and these only set the scale of pydicom's result.
        scan.BitsStored, scan.PixelRepresentation = 16, 0
    try:
        black, white = apply_windowing(np.array([-np.inf, np.inf]), scan).tolist()
    except ValueError:  # Such as a width of 0, which some scanners write for no window.
        return None
    with np.errstate(over="ignore"):  # A sigmoid window overflows far from its centre.
        return apply_windowing(values, scan), (black, white)


def _known_range(stored: np.ndarray, scan: Any) -> tuple[float, float] | None:
    """The values of black and white after rescaling, or None if they are unknown.

    A header that claims 16 bits or more is not trusted, since most such files use fewer.
    """
    from pydicom.pixels import apply_modality_lut

    if scan.get("Modality") == "CT" and "RescaleIntercept" in scan and scan.BitsAllocated > 8:
        return _HOUNSFIELD_RANGE
    if stored.dtype.kind == "f" or scan.BitsStored >= 16:
        return None
    lowest = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
    possible = apply_modality_lut(lowest + np.arange(2**scan.BitsStored), scan)
    return float(possible.min()), float(possible.max())
