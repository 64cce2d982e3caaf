"""Small DICOM files, for the tests of the reader and of the commands."""

import pytest

pydicom = pytest.importorskip("pydicom")


def make_scan(pixels, photometric="MONOCHROME2", bits=12, **tags):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(pixels, photometric, bits)
    scan.update(tags)
    return scan


def save_scan(scan, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return path
