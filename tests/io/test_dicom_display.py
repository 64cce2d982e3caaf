"""Functional groups, padding, lookup tables and palettes, against the standard's arithmetic, in each encoding."""

from copy import deepcopy

import numpy as np
import pytest

from tests.dicom_files import make_scan, pydicom
from unspur import UnspurError
from unspur._io.images import ImageFormat, read_image_batches, read_images

pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.filterwarnings("error")
uid = pydicom.uid

SHARE = np.linspace(0, 1, 256).reshape(16, 16)
RAMP = np.rint(4095 * SHARE).astype("u2")
SIGNED = RAMP.astype("i2") - 2048
CORNER = np.add.outer(np.arange(16), np.arange(16)) % 30 == 7  # It spares the lowest and the highest pixel.
RESCALE = {"RescaleSlope": 1, "RescaleIntercept": -1024}
WINDOW = {"WindowCenter": 1000, "WindowWidth": 2000, "VOILUTFunction": "LINEAR_EXACT"}
WINDOWED = ((RAMP - 1024.0) / 2000).clip(0, 1)


@pytest.fixture(params=["ImplicitVRLittleEndian", "ExplicitVRLittleEndian", "ExplicitVRBigEndian"])
def save(request, tmp_path):
    def write(scan):
        scan.file_meta.TransferSyntaxUID = syntax = getattr(uid, request.param)
        if not syntax.is_little_endian:
            for element in scan.iterall():
                if size := {"OW": 2, "OF": 4}.get(element.VR):
                    element.value = np.frombuffer(element.value, f"u{size}").byteswap().tobytes()
        scan.save_as(tmp_path / "a.dcm", enforce_file_format=True)
        return tmp_path / "a.dcm"

    return write


def shares(path, **options):
    images = read_images([path], **options)[0]
    return images[0].squeeze() / np.iinfo(images.dtype).max


def item(**tags):
    made = pydicom.Dataset()
    made.update(tags)
    return made


def table(entries, first, bits, dtype="<u2", vr="OW"):
    made, data = item(), np.asarray(entries).astype(dtype).tobytes()
    data += bytes(len(data) % 2)
    made.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries) % 2**16, first, bits])
    made.add_new("LUTData", vr, data if vr == "OW" else np.frombuffer(data, "<u2").tolist())
    return [made]


def groups(rescale=None, voi=None):
    steps = {"PixelValueTransformationSequence": rescale, "FrameVOILUTSequence": voi}
    return [item(**{name: [item(**tags)] for name, tags in steps.items() if tags})]


def test_functional_groups(save):
    voi_lut = {"VOILUTSequence": table(np.linspace(0, 65535, 2001), 0, 16)}
    for shared, per_frame, expected in [
        (groups(RESCALE, WINDOW), groups(), WINDOWED),
        ([], groups(RESCALE, WINDOW), WINDOWED),
        (groups(RESCALE), groups(voi=WINDOW), WINDOWED),
        (groups(RESCALE), groups(voi=voi_lut), WINDOWED),
        (groups({"RescaleSlope": 2, "RescaleIntercept": -1024}), [], (2 * SHARE).clip(0, 1)),
    ]:
        scan = make_scan(RAMP, Modality="CT", SharedFunctionalGroupsSequence=shared)
        scan.PerFrameFunctionalGroupsSequence = per_frame
        np.testing.assert_allclose(shares(save(scan)), expected, atol=3e-4)


def padded(pixels, ends, vr, **tags):
    fill = np.resize(np.linspace(ends[0], ends[-1], 3).astype(int), pixels.shape).astype(pixels.dtype)
    scan = make_scan(np.where(CORNER, fill, pixels), bits=16, **tags)
    for keyword, end in zip(["PixelPaddingValue", "PixelPaddingRangeLimit"], ends, strict=False):
        scan.add_new(keyword, vr, end)
    return scan


PADDED = {
    "unsigned": (RAMP, [65535], "US", {}, SHARE),
    "a range": (RAMP, [65535, 60000], "US", {}, SHARE),
    "signed": (SIGNED, [-32768, -30000], "SS", {}, SHARE),
    "signed, written without its sign": (SIGNED, [60000], "US", {}, SHARE),
    "rescaled": (RAMP, [65535], "US", RESCALE, SHARE),
    "a window": (RAMP, [65535], "US", RESCALE | WINDOW, WINDOWED),
    "CT": (RAMP, [65535], "US", RESCALE | {"Modality": "CT"}, SHARE),
}


@pytest.mark.parametrize(("pixels", "ends", "vr", "tags", "expected"), PADDED.values(), ids=PADDED)
def test_padding_is_black_and_counts_in_no_range(save, pixels, ends, vr, tags, expected):
    for photometric, shown in [("MONOCHROME2", expected), ("MONOCHROME1", 1 - expected)]:
        path = save(padded(pixels, ends, vr, photometric=photometric, **tags))
        np.testing.assert_allclose(shares(path), shown * ~CORNER, atol=3e-4)


def test_padding_is_black_before_resizing(save):
    path = save(padded(np.full_like(RAMP, 1000), [65535], "US", photometric="MONOCHROME1"))
    plain = shares(path, size=4) / (1 - 1000 / 1023)
    path = save(padded(np.full_like(RAMP, 1023), [65535], "US"))
    np.testing.assert_allclose(plain, shares(path, size=4), atol=1e-3)


def test_padding_among_floats(save):
    scan = make_scan(RAMP, BitsAllocated=32, FloatPixelPaddingValue=-1e9)
    del scan.PixelData, scan.BitsStored, scan.HighBit, scan.PixelRepresentation
    scan.FloatPixelData = np.where(CORNER, -1e9, SHARE).astype("<f4").tobytes()
    np.testing.assert_allclose(shares(save(scan)), SHARE * ~CORNER, atol=1e-4)


@pytest.mark.parametrize("pixels", [RAMP, SIGNED])
def test_a_file_of_padding_alone_is_black(save, pixels):
    assert not shares(save(padded(np.full_like(pixels, 9), [9], "US", photometric="MONOCHROME1"))).any()


WIDE = np.rint(65535 * SHARE)
BYTES = np.arange(4096) // 16
TABLES = {
    "a signed modality LUT of 65,536": (
        (WIDE - 32768).astype("i2"),
        {"bits": 16, "ModalityLUTSequence": table(np.arange(2**16)[::-1], -32768, 16)},
        1 - SHARE,
    ),
    "a modality LUT of bytes": (RAMP, {"ModalityLUTSequence": table(BYTES, 0, 8, "u1")}, RAMP // 16 / 255),
    "a modality LUT of 12 bits": (RAMP, {"ModalityLUTSequence": table(np.arange(4096), 0, 12)}, SHARE),
    "a VOI LUT of 65,536": (
        WIDE.astype("u2"),
        {"bits": 16, "VOILUTSequence": table(np.arange(2**16)[::-1], 0, 16)},
        1 - SHARE,
    ),
    "a signed VOI LUT of 40,000": (
        SIGNED,
        {"VOILUTSequence": table(np.arange(40_000), -20_000, 16)},
        (SIGNED + 20_000) / 65535,
    ),
    "a VOI LUT that rescaling makes signed": (
        RAMP,
        RESCALE | {"VOILUTSequence": table(np.arange(1024), -500, 10)},
        (RAMP - 524.0).clip(0, 1023) / 1023,
    ),
    "a VOI LUT that a modality LUT makes unsigned": (
        SIGNED,
        {
            "ModalityLUTSequence": table(40_000 + np.arange(4096), -2048, 16),
            "VOILUTSequence": table(np.arange(4096), 40_000, 12),
        },
        SHARE,
    ),
    "an odd number of bytes": (RAMP, {"VOILUTSequence": table(BYTES[:-1], 0, 8, "u1")}, RAMP // 16 / 255),
    "bytes listed as words": (RAMP, {"VOILUTSequence": table(BYTES, 0, 8, "u1", "US")}, RAMP // 16 / 255),
    "a VOI LUT from grey to grey": (
        RAMP,
        {"VOILUTSequence": table(500 + BYTES, 0, 12)},
        (500 + RAMP // 16) / 4095,
    ),
    "a VOI LUT that claims 16 bits": (RAMP, {"VOILUTSequence": table(np.arange(4096), 0, 16)}, SHARE),
}


@pytest.mark.parametrize("name", TABLES)
def test_lookup_tables(save, name):
    pixels, tags, expected = deepcopy(TABLES[name])
    np.testing.assert_allclose(shares(save(make_scan(pixels, **tags))), expected, atol=3e-4)


@pytest.mark.parametrize(
    ("length", "bits", "dtype", "factor"),
    [
        (256, 16, "<u2", 256),
        (2**16, 16, "<u2", 257),
        (256, 16, "<u2", 1),
        (256, 8, "<u2", 1),
        (999, 8, "u1", 1),
    ],
)
def test_palettes(save, length, bits, dtype, factor):
    colours = np.random.default_rng(0).integers(256, size=(length, 3))
    scan = padded(RAMP, [65535], "US", photometric="PALETTE COLOR", PixelPresentation="COLOR")
    for name, entries in zip(["Red", "Green", "Blue"], colours.T, strict=True):
        made = table(entries * factor, 100, bits, dtype)[0]
        scan.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", made.LUTDescriptor)
        scan.add_new(f"{name}PaletteColorLookupTableData", "OW", made.LUTData)
    expected = colours[(RAMP.astype(int) - 100).clip(0, length - 1)] * ~CORNER[:, :, None]
    np.testing.assert_allclose(255 * shares(save(scan)), expected)


def test_retired_and_damaged_forms_are_refused_with_their_cause(save):
    short = table(np.arange(100), 0, 16)
    short[0].LUTDescriptor = [4096, 0, 16]
    for scan, cause in [
        (make_scan(RAMP, HighBit=15), "12 bits end at HighBit 15, a retired layout"),
        (make_scan(np.dstack([RAMP] * 3), "RGB", PhotometricInterpretation="HSV"), "HSV, a retired form"),
        (make_scan(RAMP, VOILUTSequence=short), "100 of its 4,096 entries"),
    ]:
        with pytest.raises(UnspurError, match=cause):
            read_images([save(scan)])


def test_an_earlier_model_sees_what_it_was_trained_on(save):
    earlier = ImageFormat(16, 16, 1, 16)  # Its file lacks the flag.
    for scan, expected in [
        (make_scan(RAMP, SharedFunctionalGroupsSequence=groups(RESCALE, WINDOW)), SHARE),
        (make_scan(RAMP, VOILUTSequence=table(500 + BYTES, 0, 12)), RAMP // 16 / 255),
        (padded(RAMP, [65535], "US"), np.where(CORNER, 1, RAMP / 65535)),
    ]:
        path = save(scan)
        np.testing.assert_allclose(shares(path, like=earlier), expected, atol=3e-4)
        images, today = read_images([path])
        np.testing.assert_array_equal(next(read_image_batches([path], today)), images)
        assert (next(read_image_batches([path], earlier)) != images).any()
