"""No output replaces an input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIT = "--label income --nuisance site --learner linear"


@pytest.mark.parametrize(
    "line",
    [
        f"fit parts {FIT} -o parts/deep/0.parquet",
        f"fit parts {FIT} -o m --report link.html",
        "adapt MODEL parts -o hard",
        "adapt MODEL links -o parts/deep/0.parquet",
        "audit parts --model MODEL --report link.html",
        "explain MODEL parts --report link.html",
        "monitor MODEL data.csv --reference parts --report link.html",
        "scan parts --label income --report link.html",
        "predict MODEL links -o parts/../parts/deep/0.parquet",
    ],
)
def test_a_file_in_an_input_folder_is_kept_under_any_name(cli, table, trained, line):
    (part := Path("parts/deep/0.parquet")).parent.mkdir(parents=True)
    table().to_parquet(part)
    Path("link.html").symlink_to(part)
    Path("hard").hardlink_to(part)
    Path("links").mkdir()
    Path("links/folder").symlink_to("../parts")
    Path("links/circle").symlink_to(".")
    before, done = part.read_bytes(), cli(line.replace("MODEL", trained.model))
    assert done.code == 2 and "also an input, in the folder" in done.err
    assert part.read_bytes() == before


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "DICOM"])
def test_an_image_that_a_table_lists_is_kept(cli, kind):
    pixels = np.zeros((4, 4), np.uint8)
    if kind == "DICOM":
        from tests.dicom_files import make_scan, save_scan

        save_scan(make_scan(pixels, bits=8), Path("IM0001"))
    else:
        pytest.importorskip("PIL.Image").fromarray(pixels).save("IM0001", kind)
    pd.DataFrame({"path": ["IM0001"] * 2, "income": [0, 1], "site": [0, 1]}).to_csv("t.csv", index=False)
    done = cli("fit t.csv --label income --nuisance site --image path -o IM0001")
    assert done.code == 2 and "is an image" in done.err


def test_a_new_file_in_an_input_folder_and_an_old_output_elsewhere_are_written(cli, table, trained):
    Path("parts").mkdir()
    table().to_parquet("parts/0.parquet")
    for output in ("out.csv", "out.csv", "parts/out.csv"):
        assert cli(f"predict {trained.model} parts -o {output}").code == 0
