import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.dicom_files import make_scan, pydicom, save_scan
from unspur import UnspurError, UnspurWarning
from unspur._io import dicom, dicom_tags
from unspur._io.images import ImageFormat, find_images, read_images

Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.filterwarnings("error")
uid = pydicom.uid

RAMP = np.add.outer(np.arange(12) * 160, np.arange(16) * 128).astype(np.uint16)  # up to 3,680
BYTES = (RAMP // 16).astype(np.uint8)
COLOUR = np.dstack([BYTES, BYTES[::-1], 255 - BYTES])
CT = {"Modality": "CT", "RescaleSlope": 2, "RescaleIntercept": -1000}
HOUNSFIELD = 2.0 * RAMP - 1000


@pytest.fixture
def save(tmp_path):
    def write(scan, name="a.dcm"):
        return save_scan(scan, tmp_path / name)

    return write


def shares(path):
    images = read_images([path])[0]
    return images[0].squeeze() / np.iinfo(images.dtype).max


def window(values, centre, width):
    """The linear window of the standard's part 3, C.11.2.1.2."""
    return ((values - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1)


def lut(entries, first, bits):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    item.add_new("LUTData", "OW", entries.astype("<u2").tobytes())
    return [item]


GREYS = {
    "12 bits": (RAMP, {}, RAMP / 4095),
    "8 bits": (BYTES, {"bits": 8}, BYTES / 255),
    "12 bits that claim 16": (RAMP, {"bits": 16}, RAMP / 4095),
    "inverted": (RAMP, {"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}, 1 - RAMP / 4095),
    "inverted for display": (RAMP, {"PresentationLUTShape": "INVERSE"}, 1 - RAMP / 4095),
    "inverted, claiming 16": (RAMP, {"photometric": "MONOCHROME1", "bits": 16}, 1 - RAMP / 4095),
    "signed": (RAMP.astype(np.int16) - 2048, {}, RAMP / 4095),
    "signed, claiming 16": (RAMP.astype(np.int16) - 900, {"bits": 16}, RAMP / RAMP.max()),
    "a falling slope": (RAMP, {"RescaleSlope": -1, "RescaleIntercept": 0}, 1 - RAMP / 4095),
    "CT": (RAMP, CT, ((HOUNSFIELD + 1024) / 4095).clip(0, 1)),
    "CT with two windows": (
        RAMP,
        CT | {"WindowCenter": [40, 900], "WindowWidth": [400, 50]},
        window(HOUNSFIELD, 40, 400),
    ),
    "a window, then inverted": (
        RAMP,
        {"photometric": "MONOCHROME1", "WindowCenter": 1000, "WindowWidth": 9000},
        1 - window(RAMP, 1000, 9000),
    ),
    "a sigmoid": (
        RAMP,
        {"WindowCenter": 3000, "WindowWidth": 10, "VOILUTFunction": "SIGMOID"},
        (1 + np.tanh(2 * (RAMP - 3000.0) / 10)) / 2,
    ),
    "a width of 0": (RAMP, {"WindowCenter": 0, "WindowWidth": 0}, RAMP / 4095),
    "empty tags": (RAMP, dict.fromkeys(["WindowCenter", "WindowWidth", *CT]), RAMP / 4095),
    "a VOI LUT before a window": (
        RAMP,
        {"VOILUTSequence": lut(np.arange(2048) // 8, 500, 8), "WindowCenter": 1, "WindowWidth": 2},
        (RAMP - 500.0).clip(0, 2047) // 8 / 255,
    ),
    "a modality LUT": (RAMP, {"ModalityLUTSequence": lut(np.arange(4096)[::-1], 0, 16)}, 1 - RAMP / 4095),
}


@pytest.mark.parametrize(("pixels", "tags", "expected"), GREYS.values(), ids=GREYS)
def test_greys_are_read_as_a_viewer_shows_them(save, pixels, tags, expected):
    np.testing.assert_allclose(shares(save(make_scan(pixels, **tags))), expected, atol=1e-4)


def test_a_windowed_file_does_not_hide_the_range_of_the_others(save):
    paths = [save(make_scan(RAMP, bits=16)), save(make_scan(RAMP, WindowCenter=9, WindowWidth=9), "b.dcm")]
    images, form = read_images(paths)
    assert (form.used_bits, images[1].max()) == (12, 65535)
    np.testing.assert_allclose(images[0, :, :, 0] / 65535, RAMP / 4095, atol=1e-4)


def test_colours(save):
    luma = pydicom.pixels.convert_color_space(COLOUR, "RGB", "YBR_FULL")
    palette = make_scan(BYTES, "PALETTE COLOR", 8)
    for name, entries in [("Red", np.arange(256)), ("Green", np.zeros(256)), ("Blue", 255 - np.arange(256))]:
        palette.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        palette.add_new(f"{name}PaletteColorLookupTableData", "OW", (entries * 256).astype("<u2").tobytes())
    for scan, expected in [
        (make_scan(COLOUR, "RGB", 8), COLOUR),
        (make_scan(COLOUR.astype(np.uint16) * 16, "RGB", 12), COLOUR),
        (make_scan(luma, "YBR_FULL", 8), COLOUR),
        (palette, COLOUR * [1, 0, 1]),
    ]:
        np.testing.assert_allclose(255 * shares(save(scan)), expected, atol=1.5)


def encapsulated(scan, syntax, frame):
    scan.file_meta.TransferSyntaxUID = syntax
    scan.add_new("PixelData", "OB", pydicom.encaps.encapsulate([frame]))
    return scan


def coded(pixels, kind, **options):
    Image.fromarray(pixels).save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize("kind", ["RLE", "JPEG-LS", "JPEG 2000", "JPEG", "deflated"])
def test_compressed_files(save, kind):
    scan, expected, tolerance = make_scan(RAMP, bits=16), RAMP / 4095, 1e-4
    if kind == "RLE":
        scan.compress(uid.RLELossless)
    elif kind == "JPEG-LS":
        pytest.importorskip("jpeg_ls")
        scan.compress(uid.JPEGLSLossless)
    elif kind == "JPEG 2000":
        encapsulated(scan, uid.JPEG2000Lossless, coded(RAMP, "JPEG2000", no_jp2=True))
    elif kind == "JPEG":
        scan = encapsulated(make_scan(BYTES, bits=8), uid.JPEGBaseline8Bit, coded(BYTES, "JPEG", quality=95))
        expected, tolerance = BYTES / 255, 0.02
    else:
        scan.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    np.testing.assert_allclose(shares(save(scan)), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("syntax", "words"),
    [
        (uid.JPEGLosslessSV1, "JPEG Lossless.*pip install pylibjpeg pylibjpeg-libjpeg"),
        (uid.JPEGLSLossless, "JPEG-LS.*pip install pyjpegls"),
        (uid.HTJ2K, "pip install pylibjpeg pylibjpeg-openjpeg"),
        (uid.MPEG2MPML, "MPEG2.*export it uncompressed"),
    ],
)
def test_a_missing_decoder_is_named(save, monkeypatch, syntax, words):
    monkeypatch.setattr(pydicom.pixels.decoders.base.Decoder, "is_available", False)
    with pytest.raises(UnspurError, match=f"stored as .*{words}"):
        read_images([save(encapsulated(make_scan(RAMP), syntax, b"00"))])


def test_an_old_file_without_a_preamble(tmp_path):
    scan = make_scan(RAMP)
    del scan.file_meta
    scan.save_as(tmp_path / "old.dcm", implicit_vr=True)
    np.testing.assert_allclose(shares(tmp_path / "old.dcm"), RAMP / 4095, atol=1e-4)


def test_a_scanner_s_export_is_found_by_its_mark(save, tmp_path):
    for name in ["ill/IM0001", "ill/1.2.840.7", "well/a.DCM", "DICOMDIR"]:
        save(make_scan(RAMP), name)
    report = make_scan(RAMP, SOPClassUID=uid.BasicTextSRStorage)
    del report.Rows, report.PixelData
    save(report, "well/SR0001")
    (tmp_path / "well/README").write_text(" " * 128 + "DICM files")
    with pytest.warns(UnspurWarning, match=r"left out: well.README, well.SR0001\.$"):
        found = find_images(tmp_path)
    assert [Path(path).name for path in found.image] == ["1.2.840.7", "IM0001", "a.DCM"]
    assert read_images(found.image)[0].shape == (3, 12, 16, 1)


def test_volumes_are_refused(save, tmp_path):
    with pytest.raises(UnspurError, match="a volume or a film of 5 frames"):
        read_images([save(make_scan(np.stack([RAMP] * 5)))], like=ImageFormat(8, 8, 1, 8))
    for at in range(3):
        one = {"SeriesInstanceUID": "1.2.3", "PatientID": "one"}
        place = {"ImagePositionPatient": [0, 0, at]}
        save(make_scan(RAMP, **one, **place), f"slices/{at}")
        save(make_scan(RAMP, **one), f"views/{at}")
        save(make_scan(RAMP, **one | {"PatientID": str(at)}, **place), f"patients/{at}")
    with pytest.raises(UnspurError, match="a volume: 3 slices of one series"):
        find_images(tmp_path / "slices")
    assert len(find_images(tmp_path / "views")) == len(find_images(tmp_path / "patients")) == 3


def test_damaged_and_huge_files_are_refused_without_reading_them_whole(save, tmp_path, monkeypatch):
    monkeypatch.setattr("unspur._io.dicom._MOST_READS", 3000)
    whole = save(make_scan(RAMP)).read_bytes()
    damaged = {
        "empty": b"",
        "words": b"no scan" * 99,
        "cut": whole[:-50],
        "zeros": whole[:132] + bytes(2**24),
    }
    for name, data in damaged.items():
        (tmp_path / f"{name}.dcm").write_bytes(data)
    save(make_scan(RAMP, Rows=60_000, Columns=60_000), "huge.dcm")
    reads, read = [], dicom._LimitedReader.read
    monkeypatch.setattr(dicom._LimitedReader, "read", lambda *given: reads.append(1) or read(*given))
    with pytest.raises(UnspurError, match="5 of 6") as error:
        read_images(sorted(tmp_path.iterdir()))
    assert 3000 < len(reads) < 10_000  # Parsing all the zeros would take millions of reads.
    assert all(f"{name}.dcm (damaged" in str(error.value) for name in damaged)
    assert "huge.dcm (60,000 x 60,000, over the limit" in str(error.value)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_too_many_bytes_are_refused_even_if_packed(save, monkeypatch, syntax):
    monkeypatch.setattr("unspur._io.dicom._MOST_BYTES", 2**20)
    scan = make_scan(RAMP, PixelData=bytes(2**21))
    scan.file_meta.TransferSyntaxUID = syntax
    with pytest.raises(UnspurError, match="over the limit of 1 MiB"):
        read_images([save(scan)])


def test_without_pydicom_the_extra_is_named(save, monkeypatch):
    path = save(make_scan(RAMP), "IM1")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    for read in (lambda: read_images([path]), lambda: find_images(path.parent)):
        with pytest.raises(UnspurError, match=r"\[dicom\]"):
            read()


def test_tags_are_typed_and_tell_nobody_s_identity(save, tmp_path):
    tags = {
        "PatientID": "ZQ77",
        "PatientName": "Quixote^Don",
        "Manufacturer": "Acme ",
        "SoftwareVersions": ["1", "b"],
        "PixelSpacing": [0.5, 0.7],
        "PatientAge": "018M",
        "StudyDate": "20240229",
        "SeriesDescription": "chest, Mr QUIXOTE",
        "ProtocolName": "chest",
    }
    Image.fromarray(BYTES).save(tmp_path / "c.png")
    paths = [
        save(make_scan(RAMP, **tags)),
        save(make_scan(RAMP, Manufacturer=""), "b.dcm"),
        tmp_path / "c.png",
    ]
    found = dicom_tags.read_tags(paths, [*tags, "KVP"])
    assert found.iloc[1:].isna().all(axis=None)
    assert found.iloc[0].dropna().to_dict() == {
        "PatientID": 0,
        "PatientName": 0,
        "Manufacturer": "Acme",
        "SoftwareVersions": "1\\b",
        "PixelSpacing": 0.5,
        "PatientAge": 1.5,
        "StudyDate": pd.Timestamp("2024-02-29"),
        "ProtocolName": "chest",
    }


def test_which_tags_identify():
    identifying = (
        "PatientName PatientID OtherPatientIDs PatientBirthDate PatientAddress AccessionNumber StudyID "
        "StudyInstanceUID ReferringPhysicianName ImageComments AdmissionID"
    )
    assert all(map(dicom_tags.is_identifying, identifying.split()))
    assert not any(map(dicom_tags.is_identifying, [*dicom_tags.USUAL_TAGS, "StudyDate", "DetectorID"]))


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [("CHEST MRN0771230", False), ("anna chest", False), ("AnnaQuixote", False), ("savanna 77123", True)],
)
def test_a_description_that_names_its_patient_is_not_read(save, text, is_kept):
    path = save(make_scan(RAMP, PatientName="Quixote^Anna", PatientID="771230", StudyDescription=text))
    assert dicom_tags.read_tags([path], ["StudyDescription"]).notna().all(axis=None) == is_kept
