import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from unspur._errors import UnspurError
from unspur.neural._papers.generators.autoencoder import Quantiser
from unspur.neural._papers.generators.vqvae import PixelSNAIL, VQVAEGenerator
from unspur.neural._randomness import seeded
from unspur.sources import Border

SMALL = {
    "channels": 16,
    "n_codes": 8,
    "prior_layers": 1,
    "prior_channels": 16,
    "epochs": 10,
    "prior_epochs": 8,
    "batch_size": 32,
    "learning_rate": 5e-3,
    "prior_learning_rate": 1e-2,
    "device": "cpu",
    "random_state": 0,
}
BRIEF = SMALL | {"epochs": 1, "prior_epochs": 1}


def scenes(n_rows, seed, association=0.5):
    """The label lights the centre's upper or lower half, and the nuisance brightens the whole image."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    z = y ^ (rng.random(n_rows) > association)
    images = rng.normal(60 + 60 * z[:, None, None], 8, (n_rows, 8, 8))
    images[y == 0, 2:4, 2:6] += 80
    images[y == 1, 4:6, 2:6] += 80
    return images.round().astype(np.uint8), y, z


def centre(images):
    return images[:, 2:6, 2:6].reshape(len(images), -1) / 255


def border(images):
    return Border(2).transform(images)


def drawn_codes(generator, y, nuisance):
    condition = generator._conditions.encode(y, nuisance).batch(np.arange(len(y)), "cpu")
    with seeded(0), torch.no_grad():
        top = generator._network.top.sample(condition)
        return torch.stack([top, generator._network.bottom.sample(condition, top)])


@pytest.fixture(scope="module")
def with_border():
    X, y, _ = scenes(400, 0, association=0.8)
    return VQVAEGenerator(**SMALL).fit(X, y, border(X))


@pytest.fixture(scope="module")
def with_code():
    return VQVAEGenerator(**SMALL).fit(*scenes(400, 0, association=0.8))


def test_pixelsnail_sees_every_earlier_position_and_no_other():
    size = (2, 11)  # wider than the convolutions reach, so attention must do the rest
    with seeded(0):
        network = PixelSNAIL(2, 16, 1, 3, 1, size).double()
        inputs, condition = torch.randn(1, 2, *size).double(), torch.randn(1, 1).double()
    jacobian = torch.autograd.functional.jacobian(lambda x: network(x, condition).sum((0, 1)), inputs)
    depends = jacobian.abs().sum((2, 3)).reshape(22, 22) > 0
    assert torch.equal(depends, torch.ones(22, 22, dtype=torch.bool).tril(-1))


@settings(max_examples=10)
@given(st.integers(1, 6), st.integers(1, 5), st.integers(1, 4), st.booleans())
def test_cached_sampling_equals_naive_sampling(height, width, n_layers, is_map):
    with seeded(0):
        network = PixelSNAIL(2, 12, n_layers, 2, 3, (height, width)).double()
        condition = torch.randn((4, 3, height, width) if is_map else (4, 3)).double()
        noise = torch.randn(height, width, 4, 2).double()

    def draw(outputs, row, column):
        return outputs + noise[row, column]

    naive = torch.zeros(4, 2, height, width).double()
    with torch.no_grad():
        for row, column in np.ndindex(height, width):
            naive[:, :, row, column] = draw(network(naive, condition)[:, :, row, column], row, column)
    torch.testing.assert_close(network.sample(condition, (height, width), draw), naive)


def test_quantiser_picks_the_nearest_code_and_passes_the_gradient_through():
    with seeded(0):
        quantiser, inputs = Quantiser(7, 3).eval(), torch.randn(5, 3, 2, 4, requires_grad=True)
    codebook = quantiser.codebook.clone()
    result = quantiser(inputs)
    for image, row, column in np.ndindex(5, 2, 4):
        nearest = min(range(7), key=lambda code: (inputs[image, :, row, column] - codebook[code]).norm())
        assert result.codes[image, row, column] == nearest
        torch.testing.assert_close(result.vectors[image, :, row, column], codebook[nearest])
    torch.testing.assert_close(result.commitment, (inputs - result.vectors).square().mean())
    assert torch.autograd.grad(result.vectors.sum(), inputs)[0].eq(1).all()
    assert torch.equal(quantiser.codebook, codebook)


def test_codes_settle_on_the_clusters_means_and_a_dead_one_restarts():
    quantiser = Quantiser(2, 1)
    quantiser.codebook.copy_(torch.tensor([[5.0], [1000.0]]))
    quantiser.usage.fill_(1)
    with seeded(0):
        for _ in range(300):
            quantiser(torch.tensor([-1.0, 1, 9, 11]).view(4, 1, 1, 1))
    assert sorted(quantiser.codebook.ravel().tolist()) == pytest.approx([0, 10], abs=0.01)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 14), np.uint8), ((7, 10, 3), np.uint8), ((3, 6, 5), np.float64)]
)
def test_the_border_is_pasted_exactly_at_any_size(shape, dtype):
    X, y = (np.random.default_rng(0).random((60, *shape)) * 250 + 1).astype(dtype), np.arange(60) % 2
    frames = border(X)
    nuisance = np.moveaxis(frames, 3, 1).astype(np.float32) if shape[-1] == 3 else frames
    samples = VQVAEGenerator(**BRIEF).fit(X[:40], y[:40], nuisance[:40]).sample(y[40:], nuisance[40:])
    assert (samples.shape, samples.dtype) == (X[40:].shape, X.dtype)
    np.testing.assert_array_equal(border(samples), frames[40:])
    assert samples.min() >= 1


def test_a_pixel_that_differs_in_one_row_is_generated():
    X, y, _ = scenes(40, 0)
    nuisance, expected = border(X), border(np.ones((1, 8, 8))) > 0
    nuisance[-1, 0, 0] += 1
    expected[0, 0, 0] = False
    np.testing.assert_array_equal(VQVAEGenerator(**BRIEF).fit(X, y, nuisance)._copied, expected)


def test_images_of_another_size_only_condition():
    X, y, _ = scenes(40, 0)
    generator = VQVAEGenerator(**BRIEF).fit(X, y, X[:, :5])
    assert not generator._copied.any()
    assert generator.sample(y, X[:, :5]).shape == X.shape


def test_the_encoder_does_not_see_the_border(with_border):
    X, y, _ = scenes(50, 1)
    assert with_border.score(X - border(X), y, border(X)) == with_border.score(X, y, border(X))


def test_it_beats_a_generator_that_ignores_label_and_nuisance(with_code):
    constant = np.zeros(400, dtype=int)
    baseline = VQVAEGenerator(**SMALL).fit(scenes(400, 0, association=0.8)[0], constant, constant)
    X, y, z = scenes(400, 1, association=0.8)
    assert with_code.score(X, y, z) > baseline.score(X, constant, constant)
    errors = [
        np.mean((samples - X.astype(float)) ** 2)
        for samples in (
            with_code.sample(y, z, random_state=0),
            baseline.sample(constant, constant, random_state=0),
        )
    ]
    assert errors[0] < errors[1] / 4


def test_the_pixels_density_is_gaussian_about_their_decoding(with_border):
    X, y, _ = scenes(5, 1)
    images, condition = with_border._rows(X, y, border(X), "cpu").batch(np.arange(5))
    coder = with_border._network.coder
    with torch.no_grad():
        means = coder.images(*coder.codes(images).unbind(1), condition)
        found = coder.log_density(images, condition)
    expected = norm.logpdf(images, means, coder.variance.sqrt() * coder.spread)[:, 0, 2:6, 2:6].sum((1, 2))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("kind", ["with_border", "with_code"])
def test_the_generated_centre_carries_label_and_nuisance(kind, request):
    X, y, z = scenes(400, 1)
    samples = request.getfixturevalue(kind).sample(
        y, border(X) if kind == "with_border" else z, random_state=0
    )
    for target in (y, z):
        assert LogisticRegression().fit(centre(X), target).score(centre(samples), target) > 0.85


@pytest.mark.parametrize("priors_see_nuisance", [False, True])
def test_codes_depend_on_the_nuisance_only_if_priors_see_it(priors_see_nuisance):
    X, y, _ = scenes(200, 0)
    generator = VQVAEGenerator(**BRIEF, priors_see_nuisance=priors_see_nuisance).fit(X, y, border(X))
    codes = drawn_codes(generator, y, border(X))
    assert torch.equal(codes, drawn_codes(generator, y, border(X[::-1]))) != priors_see_nuisance
    assert not torch.equal(codes, drawn_codes(generator, 1 - y, border(X)))


def test_seeds_decide_the_samples():
    X, y, z = scenes(40, 0)
    first, second = (VQVAEGenerator(**BRIEF).fit(X, y, z) for _ in range(2))
    np.testing.assert_array_equal(first.sample(y, z, random_state=1), second.sample(y, z, random_state=1))
    assert (first.sample(y, z, random_state=1) != first.sample(y, z, random_state=2)).any()


@pytest.mark.parametrize(
    "setting", [{"n_codes": 0}, {"prior_layers": 1.5}, {"prior_epochs": -1}, {"priors_see_nuisance": "no"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(UnspurError, match=next(iter(setting))):
        VQVAEGenerator(**BRIEF | setting).fit(*scenes(40, 0))


def test_bad_input_is_explained(with_border):
    X, y, z = scenes(40, 0)
    for message, call in {
        "nothing is left to generate": lambda: VQVAEGenerator(**BRIEF).fit(X, y, X),
        "models images": lambda: VQVAEGenerator(**BRIEF).fit(centre(X), y, z),
        "NaN": lambda: VQVAEGenerator(**BRIEF).fit(np.where(X > 150, np.nan, X), y, z),
        "Resize": lambda: with_border.sample(y, border(X)[:, 1:]),
    }.items():
        with pytest.raises(UnspurError, match=message):
            call()


@pytest.mark.parametrize(("sees", "against", "agreement"), [(True, 1, 0.5), (True, 9, 0.5), (False, 1, 0.9)])
def test_priors_that_see_the_nuisance_train_on_randomised_rows(monkeypatch, sees, against, agreement):
    (images, y, z), trainers = scenes(600, 0, association=0.9), []
    monkeypatch.setattr(VQVAEGenerator, "_train", lambda self, trainer: trainers.append(trainer))
    VQVAEGenerator(priors_see_nuisance=sees, **BRIEF).fit(
        images, y, border(images), sample_weight=np.where(y == z, 1, against)
    )
    assert np.average(y == z, weights=trainers[0].weights) == pytest.approx(agreement, abs=0.1)
