import base64
import io
import struct
import sys
import zlib
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from unspur import UnspurError, UnspurWarning
from unspur._io.images import (
    ImageFormat,
    find_images,
    looks_like_image_paths,
    read_image_batches,
    read_images,
)
from unspur._io.thumbnail import thumbnail_uri
from unspur._progress import reporting_to

Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.filterwarnings("error")

GREY = np.add.outer(np.arange(12) * 10, np.arange(16) * 8).astype(np.uint8)
COLOUR = np.dstack([GREY, GREY[::-1], 255 - GREY])


@pytest.fixture
def save(tmp_path):
    def write(name, pixels, mode=None, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels)
        (image.convert(mode) if mode else image).save(path, **options)
        return path

    return write


@pytest.mark.parametrize(
    ("name", "pixels", "mode", "channels", "tolerance"),
    [
        ("a.png", GREY, None, 1, 0),
        ("a.png", GREY, "RGB", 1, 0),
        ("a.png", GREY, "P", 1, 0),
        ("a.png", GREY, "LA", 1, 0),
        ("a.jpg", GREY, "RGB", 1, 6),
        ("a.png", COLOUR, "RGBA", 3, 0),
        ("a.tif", COLOUR, "CMYK", 3, 0),
        ("a.jpg", COLOUR, "CMYK", 3, 8),
        ("a.png", GREY.astype(np.uint16) * 200, None, 1, 0),
        ("a.tif", (GREY.astype(np.uint16) * 200).astype(">u2"), None, 1, 0),
        ("a.tif", GREY.astype(np.int32) * 20 - 1000, None, 1, 0),
        ("a.tif", GREY.astype(np.float32) * 7.5 - 300, None, 1, 0),
    ],
)
def test_pixels_come_back_as_written(save, name, pixels, mode, channels, tolerance):
    images, form = read_images([save(name, pixels, mode)])
    assert astuple(form)[:5] == (12, 16, channels, 8 * pixels.itemsize, 16)
    np.testing.assert_allclose(images[0].astype(float), np.atleast_3d(pixels), atol=tolerance)


def test_transparency_is_laid_on_white(save):
    alpha = np.array([[0, 128, 255]], np.uint8)
    paths = [
        save("rgba.png", np.dstack([0 * alpha] * 3 + [alpha])),
        save("la.png", np.dstack([0 * alpha, alpha])),
        save("keyed.png", np.array([[9, 127, 0]], np.uint8), "P", transparency=9),
    ]
    assert read_images(paths)[0].reshape(3, 3).tolist() == [[255, 127, 0]] * 3


def test_mixed_depths_share_one_scale(save):
    deep, floats = GREY.astype(np.uint16) * 257, GREY.astype(np.float32) / 255
    images, form = read_images([save("a.png", GREY), save("b.png", deep), save("c.tif", floats)])
    assert form.bit_depth == 16
    assert (images[..., 0] == deep).all()


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_12_bit_scans_in_16_bit_files_are_scaled_by_the_range_of_all_training_files(save, suffix):
    scan = GREY.astype(np.uint16) * 16
    paths = [save(f"bright.{suffix}", scan), save(f"dark.{suffix}", scan // 4)]
    images, form = read_images(paths)
    assert form.used_bits == 12
    np.testing.assert_allclose(images[..., 0] / 65535, [scan / 4095, scan // 4 / 4095], atol=1e-4)
    np.testing.assert_array_equal(read_images(paths[1:], like=form)[0], images[1:])
    np.testing.assert_array_equal(next(read_image_batches(paths[1:], form)), images[1:])
    assert (read_images([save("a.png", GREY)], like=form)[0][0, :, :, 0] == 257 * GREY.astype(int)).all()
    with pytest.warns(UnspurWarning, match="deeper.png.*more bits"):
        assert read_images([save("deeper.png", scan * 4)], like=form)[0][0, -1, -1] == 65535


def test_a_format_saved_without_used_bits_leaves_12_bit_scans_as_they_are(save):
    scan = GREY.astype(np.uint16) * 16
    with pytest.warns(UnspurWarning, match="a.png.*a sixteenth"):
        images, _ = read_images([save("a.png", scan)], like=ImageFormat(12, 16, 1, 16))
    assert (images[0, :, :, 0] == scan).all()


def test_one_coloured_file_makes_all_three_channels(save):
    images, _ = read_images([save("a.png", GREY), save("b.png", COLOUR)])
    assert (images[0] == GREY[:, :, None]).all() and (images[1] == COLOUR).all()


def test_gaps_in_floats_take_the_darkest_value(save):
    images, _ = read_images([save("a.tif", np.array([[np.nan, 3, 900]], np.float32))])
    assert images.ravel().tolist() == [3, 3, 900]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_undone(save, name, orientation, turns):
    exif = Image.Exif()
    exif[274] = orientation
    images, _ = read_images([save(name, np.rot90(GREY, turns), exif=exif)])
    np.testing.assert_allclose(images[0, :, :, 0].astype(int), GREY, atol=6)


@pytest.mark.parametrize(("size", "shape"), [(None, (32, 64)), (100, (50, 100)), ((20, 30), (20, 30))])
def test_mixed_sizes_are_resized_whole(save, size, shape):
    paths = []
    for height, width in [(100, 200), (40, 400), (300, 100)]:
        framed = np.zeros((height, width), np.uint8)
        framed[: height // 10] = framed[-height // 10 :] = framed[:, : width // 10] = 255
        paths.append(save(f"{height}.png", framed))
    images = read_images(paths, size=size)[0][..., 0]
    assert images.shape == (3, *shape)
    assert min(images[:, [0, -1]].min(), images[:, :, 0].min()) > 240
    assert images[:, shape[0] // 2, shape[1] // 2].max() == 0


def test_like_reads_one_file_as_it_was_read_among_the_others(save):
    paths = [save("a.png", GREY), save("b.png", COLOUR[:7]), save("c.tif", GREY.astype(np.uint16) * 99)]
    images, form = read_images(paths)
    for path, image in zip(paths, images, strict=True):
        np.testing.assert_array_equal(read_images([path], like=form)[0][0], image, strict=True)


def test_like_says_what_it_had_to_change(save):
    form = ImageFormat(12, 16, 1, 8)
    with pytest.warns(UnspurWarning, match="a.png.*colour"):
        images, _ = read_images([save("a.png", COLOUR)], like=form)
    np.testing.assert_allclose(images[0, :, :, 0].astype(int), Image.fromarray(COLOUR).convert("L"), atol=1)
    with pytest.warns(UnspurWarning, match="b.tif.*brightness is a guess"):
        images, _ = read_images([save("b.tif", GREY.astype(np.float32) * 40)], like=form)
    np.testing.assert_allclose(images[0, :, :, 0], GREY / GREY.max() * 255, atol=0.51)


def test_further_pages_are_reported(save):
    path = save("a.tif", GREY, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    with pytest.warns(UnspurWarning, match="several pages"):
        assert (read_images([path])[0][0, :, :, 0] == GREY).all()


def test_all_bad_files_are_named_at_once(save, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64), dtype=np.uint8)
    cut = [save(f"cut.{suffix}", noise) for suffix in ("png", "jpg", "tif")]
    for path in cut:
        path.write_bytes(path.read_bytes()[:1000])
    (tmp_path / "words.png").write_text("not a picture")
    paths = [save("good.png", GREY), *cut, tmp_path / "words.png", tmp_path / "gone.png", tmp_path, np.nan]
    with pytest.raises(UnspurError, match="7 of 8") as error:
        read_images(paths)
    for words in [
        "cut.png (dam",
        "cut.jpg (dam",
        "cut.tif (dam",
        "words.png",
        "gone.png (no such",
        "row 8 (no path",
    ]:
        assert words in str(error.value)
    assert "good.png" not in str(error.value)


@pytest.mark.parametrize("side", [9_000, 12_000, 50_000])
def test_a_huge_image_is_refused_from_its_header(save, side):
    path = save("huge.png", GREY)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(UnspurError, match=r"huge.png \(.*limit of 80 million pixels"):
        read_images([path], like=ImageFormat(8, 8, 1, 8))


@pytest.mark.parametrize("size", [0, 2.5, "64", (4,), (4, -1), 10**6])
def test_a_bad_size_is_refused(save, size):
    with pytest.raises(UnspurError, match="image size"):
        read_images([save("a.png", GREY)], size=size)


def test_rows_keep_their_order_and_progress_is_reported(save):
    paths, seen = [save(f"{i}.png", np.full((2, 2), i, np.uint8)) for i in range(30)], []
    with reporting_to(lambda *step: seen.append(step)):
        assert read_images(paths)[0][:, 0, 0, 0].tolist() == list(range(30))
    assert seen[-1] == ("Reading images", 30, 30)


def test_folders_give_labels(save, tmp_path):
    for name in ["dog/b.PNG", "dog/deep/a.jpg", "cat/z.tif", "cat/.hidden.png", ".cache/x.png"]:
        save(name, GREY)
    (tmp_path / "cat/notes.txt").touch()
    (tmp_path / "dog/loop").symlink_to(tmp_path)
    with pytest.warns(UnspurWarning, match="left out: cat.notes.txt"):
        found = find_images(tmp_path)
    assert [Path(path).name for path in found["image"]] == ["z.tif", "b.PNG", "a.jpg"]
    assert found["label"].tolist() == ["cat", "dog", "dog"]
    assert find_images(tmp_path / "dog/deep")["label"].isna().tolist() == [True]


def test_a_folder_without_images_is_refused(tmp_path):
    (tmp_path / "scan.nii").touch()
    with pytest.raises(UnspurError, match=r"only scan\.nii"):
        find_images(tmp_path)
    with pytest.raises(UnspurError, match="not a folder"):
        find_images(tmp_path / "gone")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a/b.PNG", None, Path("c.jpeg"), "typo.pn"], True),
        (["a/1.dcm", "a/2.DCM"], True),
        (["a.png", "words", "more words"], False),
        (["https://example.org/a.png"], False),
        ([1.5, 2], False),
        ([None], False),
    ],
)
def test_columns_of_paths_are_recognised(cells, expected):
    assert looks_like_image_paths(pd.Series(cells)) is expected


def shown(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.removeprefix("data:image/png;base64,")))))


def test_thumbnails_keep_ordinary_pixels_and_proportions():
    assert (shown(thumbnail_uri(COLOUR, 16)) == COLOUR).all()
    assert (shown(thumbnail_uri(GREY / 255, 32))[::2, ::2] == GREY).all()
    assert (shown(thumbnail_uri(GREY, 8)) == GREY.reshape(6, 2, 8, 2).mean(axis=(1, 3))).all()


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 13])
@pytest.mark.parametrize(
    "pixels", [GREY // 16, GREY.astype(np.uint16) * 4, np.where(GREY == 98, np.nan, GREY - 99.0), GREY > 99]
)
def test_thumbnails_of_any_pixels_are_visible(pixels, channels):
    picture = np.atleast_3d(shown(thumbnail_uri(np.dstack([pixels] * channels))))[:, :, 0]
    assert (picture[0, 0], picture[-1, -1]) == (0, 255)


def test_only_reading_needs_pillow(monkeypatch):
    expected = thumbnail_uri(GREY)
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    assert thumbnail_uri(GREY) == expected
    with pytest.raises(UnspurError, match=r"\[neural\]"):
        read_images(["a.png"])


def test_batches_hold_the_same_pixels_and_report_once_for_all_files(tmp_path, monkeypatch):
    paths = [tmp_path / f"{shade}.png" for shade in range(5)]
    for shade, path in enumerate(paths):
        Image.new("RGB", (4, 4), (40 * shade, 200, 0)).save(path)
    like = ImageFormat(4, 4, 1, 8)
    monkeypatch.setattr("unspur._io.images.BATCH_VALUES", 32)
    with pytest.warns(UnspurWarning, match="and 2 more") as caught:
        batches = list(read_image_batches(paths, like))
    assert (len(caught), list(map(len, batches))) == (1, [2, 2, 1])
    with pytest.warns(UnspurWarning, match="colour"):
        np.testing.assert_array_equal(np.concatenate(batches), read_images(paths, like=like)[0])
    with pytest.raises(UnspurError, match="2 of 7 image files"):
        list(read_image_batches([*paths[:3], tmp_path / "a.png", *paths[3:], tmp_path / "b.png"], like))
