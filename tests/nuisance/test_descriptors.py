import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from unspur import UnspurError, UnspurWarning, nuisance_weights
from unspur._data.label import read_label
from unspur._nuisance.descriptors import describe_images
from unspur._nuisance.directions import nuisance_directions
from unspur._nuisance.encoding import read_nuisance
from unspur._nuisance.weights import randomize
from unspur.sources import Border, ShuffledNgrams, ShuffledPatches

N = 600
Y = np.arange(N) % 2
SITE = Y ^ (np.random.default_rng(0).random(N) < 0.15)
LABEL = read_label(Y, "auto")
NOISE = np.random.default_rng(1).normal(size=(N, 16, 16))
TEXTS = [
    " ".join([*(f"w{i}" for i in words), ("north", "south")[site]])
    for words, site in zip(np.random.default_rng(2).integers(200, size=(N, 6)), SITE, strict=True)
]


def site_accuracy(images):
    return cross_val_score(LogisticRegression(C=0.1), scale(describe_images(images)), SITE, cv=3).mean()


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1),
        (2, 50),
        (32, 32),
        (97, 130, 3),
        (3, 20, 20),
        (20, 20, 2),
        (20, 20, 4),
        (13, 16, 16),
        (60, 64, 64),
    ],
)
def test_any_size_gives_few_varying_columns(shape):
    described = describe_images(np.random.default_rng(0).random((12, *shape)))
    assert len(described) == 12 and 1 <= described.shape[1] <= 300
    assert (described.std(axis=0) > 0).all()


def test_the_thumbnail_averages_in_any_layout_and_block_size(monkeypatch):
    images = np.random.default_rng(0).random((5, 3, 16, 16))
    described = describe_images(images)
    expected = images.reshape(5, 3, 8, 2, 8, 2).mean(axis=(3, 5)).reshape(5, -1)
    np.testing.assert_allclose(described[:, :192], expected, atol=1e-6)
    monkeypatch.setattr("unspur._nuisance.descriptors._PIXELS_A_BLOCK", 2 * images[0].size)
    np.testing.assert_allclose(describe_images(np.moveaxis(images, 1, 3)), described, atol=1e-6)


def test_texture_survives_shuffling():
    # Sorting along the lines smooths an image and keeps its histogram, so only the gradients can tell.
    images = np.where(SITE[:, None, None], np.sort(NOISE, axis=2), NOISE)
    assert site_accuracy(ShuffledPatches(4).transform(images)) > 0.95
    assert site_accuracy(ShuffledPatches(1).transform(images)) < 0.6


def test_a_border_tells_nothing_of_the_centre():
    images = NOISE.copy()
    images[:, 4:-4, 4:-4] += SITE[:, None, None]
    assert site_accuracy(images) > 0.95
    assert site_accuracy(Border(4).transform(images)) < 0.6


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
@pytest.mark.parametrize(
    "nuisance",
    [Border(2).transform(NOISE + SITE[:, None, None]), ShuffledNgrams().transform(TEXTS)],
    ids=["images", "texts"],
)
def test_weights_undo_an_association_with_an_unrecorded_site(nuisance):
    assert np.mean(Y == SITE) > 0.8
    assert np.average(Y == SITE, weights=nuisance_weights(Y, nuisance)) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("values", "title", "kinds"),
    [
        (NOISE, None, {"nuisance image": "number"}),
        (list(NOISE), "border", {"border": "number"}),
        (pd.Series(TEXTS, name="note"), None, {"note": "number"}),
        ({"site": SITE, "note": TEXTS}, None, {"site": "category", "note": "number"}),
        (SITE, "guess", {"guess": "category"}),
        ([f"General Hospital of {i % 40}" for i in range(N)], None, {"nuisance": "category"}),
    ],
)
def test_descriptors_go_by_one_name(values, title, kinds):
    nuisance = read_nuisance(values, LABEL, title=title).take(np.arange(50))
    assert (nuisance.kinds, nuisance.name) == (kinds, ", ".join(kinds))


def test_gaps_leave_the_descriptors_finite():
    for values in (np.where(NOISE > 2, np.nan, NOISE), [None, *TEXTS[1:]]):
        assert all(np.isfinite(column.values).all() for column in read_nuisance(values, LABEL).columns)


def test_identical_images_are_a_constant_nuisance():
    with pytest.warns(UnspurWarning, match=r"\(nuisance image\) is constant"):
        np.testing.assert_allclose(nuisance_weights(Y, np.ones((N, 8, 8))), 1)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([f"Patient {i}" for i in range(N)], "looks like an ID"),
        (NOISE[:5], "has 5 rows"),
        ([NOISE[0], NOISE[0, 1:]], "differ in size"),
    ],
)
def test_what_cannot_be_described_is_refused(values, words):
    with pytest.raises(UnspurError, match=words):
        read_nuisance(values, LABEL)


def test_an_image_nuisance_is_constrained_only_by_the_class_that_it_suggests():
    rng = np.random.default_rng(0)
    label = read_label(rng.integers(2, size=600))
    nuisance = read_nuisance(
        2 * label.values[:, None, None] + rng.normal(size=(600, 1, 1)) * np.ones((6, 6)), label
    )
    found = [
        randomize(label, nuisance, np.arange(600), np.ones(600), 0, penalised) for penalised in (False, True)
    ]
    directions = nuisance_directions(label, nuisance, found[1].association, found[1].weights)
    assert len(np.unique(directions.positions.round(6))) == 2
    assert found[1].weights.max() < found[0].weights.max() / 2
