import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score

from unspur import UnspurError, datasets
from unspur.datasets import make_colored_digits, make_gaussian_classes, make_gaussian_regression

GENERATORS = [make_gaussian_classes, make_gaussian_regression, make_colored_digits]


def test_public_names():
    assert set(datasets.__all__) == {
        "FlipSplit",
        "Sample",
        "flip_split",
        "swap_core",
        *(f.__name__ for f in GENERATORS),
    }


@pytest.mark.parametrize("a", [0.5, -0.9])
def test_gaussian_classes_have_the_papers_moments_and_limit(a):
    X, y, z = make_gaussian_classes(200_000, a=a, random_state=0)
    noise = np.column_stack([z - a * (2 * y - 1), X[:, 0] - (y - z), X[:, 1] - (y + z)]) / [1, 3, 0.1]
    np.testing.assert_allclose(noise.T @ noise / len(y), np.eye(3), atol=0.015)
    assert y.mean() == pytest.approx(0.5, abs=0.005)
    assert np.mean((X.sum(axis=1) > 1) == y) == pytest.approx(0.6305, abs=0.004)


@pytest.mark.parametrize("a", [1, -1])
def test_gaussian_regression_has_the_papers_moments_and_limit(a):
    X, y, z = make_gaussian_regression(200_000, a=a, random_state=0)
    noise = np.column_stack([y, z - a * y, X[:, 0] - (y - z), X[:, 1] - (y + z)])
    np.testing.assert_allclose(noise.T @ noise / len(y), np.diag([1, 0.5, 1.5, 0.5]), atol=0.015)
    assert r2_score(y, X.sum(axis=1) / 3) == pytest.approx(2 / 3, abs=0.005)


@pytest.mark.parametrize("make", GENERATORS)
@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_the_seed_decides_the_draw(make, seed):
    first, again, other = (make(random_state=seed(number)).X for number in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("n_classes", "association"), [(10, 0.9), (10, 0.1), (2, 0.9), (2, 0), (2, 1)])
def test_digits_take_their_own_color_at_the_association(n_classes, association):
    _, y, color = make_colored_digits(n_classes=n_classes, association=association, random_state=0)
    assert set(y) == set(color) == set(range(n_classes))
    for label in range(n_classes):
        assert np.mean(color[y == label] == label) == pytest.approx(association, abs=0.005)


def test_the_nuisance_is_the_color_in_the_image():
    images, _, color = make_colored_digits(as_images=True, random_state=0)
    assert images.shape == (1797, 8, 8, 3)
    assert np.array_equal(images.reshape(1797, -1), make_colored_digits(random_state=0).X)
    ink = images.sum(axis=(1, 2))
    hue = (ink / ink.max(axis=1, keepdims=True)).round(6)
    assert len(np.unique(hue, axis=0)) == len(np.unique(np.column_stack([hue, color]), axis=0)) == 10


def test_two_classes_are_digits_under_five():
    assert np.array_equal(make_colored_digits(n_classes=2).y, make_colored_digits().y < 5)


def test_splits_share_no_image_even_across_seeds():
    train, test = (
        {
            image.max(axis=2).tobytes()
            for image in make_colored_digits(split=split, as_images=True, random_state=seed).X
        }
        for seed, split in enumerate(["train", "test"])
    )
    assert not train & test
    assert len(train | test) == 1797


def test_color_misleads_a_plain_model():
    train, usual, flipped = (
        make_colored_digits(n_classes=2, split=split, association=association, random_state=0)
        for split, association in [("train", 0.9), ("test", 0.9), ("test", 0.1)]
    )
    model = LogisticRegression(max_iter=1000).fit(train.X, train.y)
    assert model.score(usual.X, usual.y) > model.score(flipped.X, flipped.y) + 0.25


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (make_gaussian_classes, "n_samples", 0),
        (make_gaussian_classes, "a", np.nan),
        (make_gaussian_regression, "n_samples", 2.5),
        (make_gaussian_regression, "random_state", -1),
        (make_colored_digits, "association", 90),
        (make_colored_digits, "n_classes", 3),
        (make_colored_digits, "split", "validation"),
    ],
)
def test_bad_arguments_are_named(make, name, value):
    with pytest.raises(UnspurError, match=f"{name}.*{value}"):
        make(**{name: value})
