import numpy as np
import pytest

from unspur import UnspurError
from unspur.datasets import make_colored_digits
from unspur.neural import IRMClassifier, SplitVAE


def test_the_classifier_follows_colour_and_reads_only_the_spurious_part():
    train = make_colored_digits(n_classes=2, split="train", as_images=True, random_state=0)
    test = make_colored_digits(n_classes=2, split="test", association=0.1, as_images=True, random_state=0)
    vae = SplitVAE(width=64, epochs=30, learning_rate=3e-3, random_state=0).fit(train.X, train.y)
    assert np.mean(vae.predict(test.X) == test.nuisance) > 0.95
    spurious, core = vae.encode(test.X)
    assert (spurious.shape[1], core.shape[1]) == (16, 48)
    weight, bias = (part.detach().numpy() for part in vae._network.classifier.parameters())
    np.testing.assert_allclose(
        np.diff(spurious @ weight.T + bias)[:, 0], vae.decision_function(test.X), atol=1e-4
    )
    assert np.mean((vae.decode(spurious, core) - test.X) ** 2) < 0.6 * test.X.var(axis=0).mean()
    with pytest.raises(UnspurError, match="as encode does"):
        vae.decode(core, spurious)


@pytest.mark.parametrize(("n_rows", "steps"), [(1000, 300), (60_000, 354)])
def test_the_ten_colour_preset_trains_long_enough_on_few_rows(n_rows, steps):
    assert IRMClassifier.from_preset("vae-mnist-2").reference._schedule(n_rows).steps == steps


def test_the_classifier_learns_ten_colours():
    train = make_colored_digits(n_classes=10, split="train", association=0.99, as_images=True, random_state=0)
    vae = SplitVAE(width=64, epochs=10, random_state=0).fit(train.X, train.y)
    assert np.mean(vae.predict(train.X) == train.nuisance) > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"spurious_share": 0.5}, "smaller"),
        ({"beta": -1}, "beta is"),
        ({"likelihood": "bernoulli"}, "0 to 1"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(UnspurError, match=message):
        SplitVAE(**settings).fit(3 * np.eye(4), [0, 1, 0, 1])
