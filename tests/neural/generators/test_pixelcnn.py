import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from unspur import UnspurError
from unspur.neural._papers.generators.pixelcnn import CausalStack, PixelCNNGenerator
from unspur.neural._randomness import seeded


def bars(n_rows, association, seed):
    """A bar that lies or stands as the label says, in the nuisance's colour."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    z = y ^ (rng.random(n_rows) > association)
    X, rows, at = np.zeros((n_rows, 6, 6, 3), np.uint8), np.arange(n_rows), rng.integers(6, size=n_rows)
    X[rows, at, :, z] = 255
    X[y == 1] = X[y == 1].swapaxes(1, 2)
    return X, y, z


def filled(z):
    return np.tile(255 * np.eye(3, dtype=np.float32)[z, :, None, None], (1, 1, 6, 6))


def small(**settings):
    defaults = {"n_layers": 3, "channels": 16, "epochs": 10, "batch_size": 32, "learning_rate": 2e-2}
    return PixelCNNGenerator(**{**defaults, "anneal_learning_rate": True, "random_state": 0, **settings})


X, y, z = bars(600, 0.8, seed=0)
X_NEW, Y_NEW, Z_NEW = bars(400, 0.5, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return small().fit(X, y, filled(z))


def test_it_beats_ignoring_label_and_nuisance(fitted):
    blind = small().fit(X, 0 * y, 0 * z)
    assert fitted.score(X_NEW, Y_NEW, filled(Z_NEW)) > blind.score(X_NEW, 0 * Y_NEW, 0 * Z_NEW) + 0.7


def test_classifiers_of_real_rows_recover_label_and_nuisance_from_samples(fitted):
    def runs_and_colours(images):
        shape = images.any(axis=3)
        return np.column_stack([shape.sum(1).max(1), shape.sum(2).max(1), images.mean((1, 2))])

    drawn = fitted.sample(Y_NEW, filled(Z_NEW), random_state=0)
    for real, wanted in [(y, Y_NEW), (z, Z_NEW)]:
        classifier = LogisticRegression().fit(runs_and_colours(X), real)
        assert classifier.score(runs_and_colours(drawn), wanted) > 0.85


def test_samples_come_as_often_as_the_score_says():
    every = np.array(list(itertools.product([0, 1], repeat=4))).reshape(16, 2, 1, 2)
    seen = every[np.random.default_rng(0).choice([1, 6, 6, 11, 12], 200)]
    model = small(epochs=6, channel_axis=1).fit(seen, np.zeros(200), np.zeros(200))
    chances = np.exp([model.score(image[None], [0], [0]) for image in every])
    drawn = model.sample(np.zeros(8000), np.zeros(8000), random_state=0)
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(np.bincount(drawn.reshape(-1, 4) @ [8, 4, 2, 1]) / 8000, chances, atol=0.02)


@pytest.mark.parametrize("images", [X, np.moveaxis(X, 3, 1) / 127.5 - 1, X.any(axis=3)])
def test_samples_have_the_form_of_training_and_seeds_repeat(images):
    model = small(epochs=0.1).fit(images, y, z)
    drawn = model.sample(y, z, random_state=0)
    assert (drawn.shape, drawn.dtype) == (images.shape, images.dtype)
    np.testing.assert_array_equal(np.unique(drawn), np.unique(images))
    np.testing.assert_array_equal(clone(model).fit(images, y, z).sample(y, z, random_state=0), drawn)
    assert not np.array_equal(model.sample(y, z, random_state=1), drawn)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: small().fit(X // (1 + y[:, None, None, None]), y, z), "one is 127.*VQVAEGenerator"),
        (lambda _: small().fit(X.reshape(600, -1), y, z), "GaussianGenerator"),
        (lambda _: small().fit(X * np.nan, y, z), "missing"),
        (lambda _: small(n_layers=0).fit(X, y, z), "n_layers is 0"),
        (lambda model: model.score(X[:, :5], y, filled(z)), "Resize"),
        (lambda model: model.sample(y, z), "was images"),
        (lambda model: model.sample(y, filled(z) / 255), "scale of training"),
    ],
)
def test_bad_input_is_explained(fitted, call, message):
    with pytest.raises(UnspurError, match=message):
        call(fitted)


def random_stack(n_layers, size):
    stack = CausalStack(2, 12, n_layers, 2, 3, size).double()
    torch.nn.init.normal_(stack.position)
    return stack


@settings(max_examples=20)
@given(st.integers(1, 5), st.sampled_from([1, 2, 6, 11, 19]), st.integers(1, 5), st.booleans(), st.booleans())
def test_cached_sampling_equals_naive_sampling(n_layers, height, width, condition_is_grid, knows_size):
    with seeded(0):
        stack = random_stack(n_layers, (height, width) if knows_size else None)
        condition = torch.randn((4, 3, height, width) if condition_is_grid else (4, 3)).double()
        noise = torch.randn(4, 2, height, width).double()

    def draw(outputs, row, column):
        # Continuous draws, as a threshold would hide a small error.
        return outputs + noise[:, :, row, column]

    naive = torch.zeros_like(noise)
    with torch.no_grad():
        for row in range(height):
            for column in range(width):
                naive[:, :, row, column] = draw(stack(naive, condition)[:, :, row, column], row, column)
    torch.testing.assert_close(stack.sample(condition, (height, width), draw), naive)


@pytest.mark.parametrize("n_layers", [1, 2, 5])
def test_an_output_depends_on_earlier_pixels_only(n_layers):
    with seeded(0):
        stack, condition = random_stack(n_layers, (4, 4)), torch.randn(1, 3).double()
        inputs = torch.randn(1, 2, 4, 4).double()
    jacobian = torch.autograd.functional.jacobian(lambda x: stack(x, condition), inputs)
    depends = jacobian.abs().sum((0, 1, 4, 5)).reshape(16, 16) > 0
    assert torch.equal(depends, torch.ones(16, 16, dtype=torch.bool).tril(-1))
