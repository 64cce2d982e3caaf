import numpy as np
import pytest
import torch
from torch.distributions import Bernoulli, Categorical, Normal, kl_divergence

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


@pytest.mark.parametrize(("n_rows", "steps"), [(1000, 600), (60_000, 2000)])
def test_the_ten_colour_preset_trains_long_enough_on_few_rows(n_rows, steps):
    assert IRMClassifier.from_preset("vae-mnist-2").reference._schedule(n_rows).steps == steps


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian", "learned-variance"])
def test_the_loss_is_the_papers_equation_4(likelihood):
    vae = SplitVAE(latent=8, width=16, beta=0.5, classifier_weight=3, likelihood=likelihood)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network, x, y = vae._new_network(5, 10, True), torch.rand(20, 5).round(), torch.arange(20) % 10
        torch.manual_seed(1)
        loss = network.loss(x, y)
        torch.manual_seed(1)
        hidden = network.encoder(x)
        posterior = Normal(network.mean(hidden), (network.log_variance(hidden) / 2).exp())
        decoded = network.decoder(posterior.rsample())
    if likelihood == "bernoulli":
        log_likelihood = Bernoulli(logits=decoded).log_prob(x)
    else:
        variance = 1 if likelihood == "gaussian" else torch.nn.functional.softplus(decoded[:, 5:]) + 1e-3
        log_likelihood = Normal(decoded[:, :5], variance**0.5).log_prob(x) + np.log(2 * np.pi) / 2
    elbo = log_likelihood.sum(dim=1) - 0.5 * kl_divergence(posterior, Normal(0, 1)).sum(dim=1)
    log_p_y = Categorical(logits=network.classifier(posterior.mean[:, :2])).log_prob(y)
    torch.testing.assert_close(loss, -(elbo + 3 * log_p_y).mean())


@pytest.mark.parametrize("preset", ["vae-mnist-1", "vae-mnist-2", "vae-celeba"])
def test_a_presets_vae_has_the_papers_weight_and_decodes_rows_of_the_inputs_shape(preset):
    X, y = 5 + np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 4
    vae = IRMClassifier.from_preset(preset).reference.set_params(width=8, epochs=1).fit(X, y)
    assert vae._network.classifier_weight == 1
    np.testing.assert_allclose(vae.decode(*vae.encode(X)), np.full(X.shape, 5), atol=1.5)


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
