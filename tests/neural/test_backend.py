"""The backend's routes: reweighting or generating, with the closed-form penalty or the paper's critic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from torch import nn

from unspur import UnspurError, UnspurWarning, compare, load
from unspur.datasets import make_gaussian_classes, make_gaussian_regression
from unspur.neural import (
    Critic,
    GaussianGenerator,
    NeuralNuRDClassifier,
    NeuralNuRDRegressor,
    generate_randomized,
)
from unspur.neural._learner import NetworkLearner
from unspur.neural._papers.critic import CriticNetwork
from unspur.neural._papers.networks import HalfDropout
from unspur.sources import Border

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


class TrueGenerator:
    """p(x | y, z) of `rows`, as a user might write it."""

    def fit(self, X, y, nuisance):
        self.seen = np.array(X)
        return self

    def sample(self, y, nuisance, random_state=None):
        noise = np.random.default_rng(random_state).normal(size=(len(y), 2))
        return np.column_stack([1.5 * (y == "ill"), 4 * nuisance]) + noise


def rows(n_rows=2000, association=0.9, seed=0, ill=0.5):
    rng = np.random.default_rng(seed)
    is_ill = rng.random(n_rows) < ill
    y, z = np.where(is_ill, "ill", "well"), (is_ill ^ (rng.random(n_rows) > association)).astype(int)
    return TrueGenerator().sample(y, z, seed + 50), y, z


def flipped_accuracy(model):
    X, y, _ = rows(4000, 0.1, seed=1)
    return np.mean(model.predict(X) == y)


def short(**settings):
    defaults = {"epochs": 8, "learning_rate": 0.02, "strength": 1, "critic__steps": 3, "random_state": 0}
    defaults["weight_network"] = None
    return NeuralNuRDClassifier.from_preset("nurd-gaussians", **defaults | settings)


@pytest.mark.parametrize("randomization", ["reweight", "generate", "both"])
@pytest.mark.parametrize("has_critic", [True, False])
def test_each_randomization_holds_after_the_flip(randomization, has_critic):
    X, y, z = rows()
    generator = None if randomization == "reweight" else GaussianGenerator(epochs=4, learning_rate=0.03)
    settings = {"randomization": randomization, "generator": generator}
    if has_critic:
        model = short(weight_network="nurd-gaussians", **settings)
    else:
        model = NeuralNuRDClassifier(epochs=5, learning_rate=0.01, random_state=0, **settings)
    assert flipped_accuracy(model.fit(X, y, nuisance=z)) > 0.7  # the best possible is 0.77
    assert hasattr(model, "generator_") == (randomization != "reweight")


def test_no_randomization_is_a_plain_fit_which_fails():
    X, y, z = rows()
    assert flipped_accuracy(short(randomization="none", strength=0).fit(X, y, nuisance=z)) < 0.45


@pytest.mark.parametrize("penalty", ["joint", "conditional"])
def test_the_critic_removes_what_reweighting_leaves(penalty):
    """Even with y and z independent, the best predictor follows z, to escape the noisy column."""
    y, z, noise = np.random.default_rng(0).normal(size=(3, 3000))
    X = pd.DataFrame(np.column_stack([y - z + 2 * noise, y + z]))

    def leakage(strength):
        torch.manual_seed(0)
        critic = Critic(penalty, steps=6, anneal=1, network="nurd-gaussians")
        model = NeuralNuRDRegressor(
            nn.Linear(2, 1), critic=critic, strength=strength, epochs=15, learning_rate=0.02, random_state=0
        ).fit(X, y, nuisance=z)
        # Raising z by 1 moves x by (-1, 1), and raising y by 1 moves it by (1, 1).
        at_rest, by_nuisance, by_label = model.predict(np.array([[0.0, 0], [-1, 1], [1, 1]]))
        return (by_nuisance - at_rest) / (by_label - at_rest)

    assert abs(leakage(10)) < leakage(0) / 2


@pytest.mark.parametrize("sign", [1, -1])
def test_a_strong_penalty_cannot_hold_the_sign_wrong(sign):
    """One of these starts is uncorrelating, and has the label backwards."""
    X, y, z = make_gaussian_classes(3000, random_state=0)
    body = nn.Linear(2, 1, bias=False).requires_grad_(False)
    body.weight[:] = torch.tensor(sign * X.std(axis=0) / 30)
    model = short(network=body, strength=100, learning_rate=0.006, epochs=13).fit(
        pd.DataFrame(X), y, nuisance=z
    )
    test = make_gaussian_classes(20_000, a=-0.9, random_state=1)
    assert np.mean(model.predict(test.X) == test.y) > 0.6  # the best possible is 0.63


@pytest.mark.parametrize("penalty", ["joint", "conditional"])
def test_a_critic_that_is_wrong_cannot_choose_the_epoch(penalty, monkeypatch):
    X, y, z = rows()
    held_out_estimates = iter([-5.0])  # at the first check, when little is learned

    def information(self, label, scores, *_):
        return 0 * scores.sum() + (0 if scores.requires_grad else next(held_out_estimates, 0.0))

    monkeypatch.setattr(CriticNetwork, "information", information)
    states, choose = [], NetworkLearner.fit
    monkeypatch.setattr(NetworkLearner, "fit", lambda *given: states.append(choose(*given)) or states[-1])
    short(critic__penalty=penalty, critic__steps=1, epochs=4).fit(X, y, nuisance=z)
    assert states[-1].losses.argmin() > 0


def test_a_run_that_ranks_well_but_is_no_better_than_a_constant_warns():
    X, y, z = rows()
    body = nn.Linear(2, 1, bias=False).requires_grad_(False)
    body.weight[:] = torch.tensor([1e-4, 0])
    with pytest.warns(UnspurWarning, match="no better than one"):
        short(network=body, epochs=1).fit(X.astype(np.float32), y, nuisance=z)


def test_the_weight_network_learns_the_true_weights():
    X, y, z = make_gaussian_classes(4000, random_state=0)
    model = short(epochs=4, learning_rate=0.01, strength=0, weight_network="nurd-gaussians").fit(
        X, y, nuisance=z
    )
    by_table = short(epochs=1, strength=0).fit(X, y, nuisance=z)
    true = (1 + np.exp(-(2 * y - 1) * z)) / 2
    assert np.mean(np.abs(np.log(model.result_.weights / true))) < 0.1
    assert np.average(y, weights=model.result_.weights) == pytest.approx(y.mean())
    assert not np.allclose(model.result_.weights, by_table.result_.weights, rtol=1e-3)


@pytest.mark.parametrize("randomization", ["reweight", "generate"])
def test_a_known_label_shift_gives_probabilities_for_the_new_prior(randomization):
    X, y, z = rows(3000)
    model = short(
        class_prior={"ill": 0.2, "well": 0.8}, randomization=randomization, generator=TrueGenerator()
    )
    shifted = rows(4000, 0.5, seed=1, ill=0.2)[0]
    assert model.fit(X, y, nuisance=z).predict_proba(shifted)[:, 0].mean() == pytest.approx(0.2, abs=0.04)


def test_the_generator_is_a_copy_that_never_sees_held_out_rows():
    (X, y, z), given = rows(), TrueGenerator()
    cv = [(np.arange(1500), np.arange(1500, 2000))]
    model = short(randomization="generate", generator=given, cv=cv, epochs=1).fit(X, y, nuisance=z)
    assert np.array_equal(model.generator_.seen, X[:1500]) and not hasattr(given, "seen")


def test_generating_trains_on_generated_rows_alone_and_pooling_on_both():
    class Backwards(TrueGenerator):
        def sample(self, y, nuisance, random_state=None):
            return super().sample(y, nuisance, random_state) * [-1, 1] + [1.5, 0]

    X, y, z = rows()
    generated, pooled = (
        short(randomization=name, generator=Backwards(), strength=0).fit(X, y, nuisance=z)
        for name in ("generate", "both")
    )
    assert flipped_accuracy(generated) < 0.3
    assert np.abs(pooled.predict_proba(X) - 0.5).mean() < 0.08


def test_generated_rows_train_any_model():
    _, y, z = rows()
    made = generate_randomized(TrueGenerator(), pd.Series(y), list(z), n_samples=5000, random_state=0)
    assert len(made.X) == 5000 and abs(np.corrcoef(made.y == "ill", made.nuisance)[0, 1]) < 0.05
    assert flipped_accuracy(LogisticRegression().fit(made.X, made.y)) > 0.73
    rare = generate_randomized(TrueGenerator(), y, z, class_prior={"ill": 0.1, "well": 0.9}, random_state=0)
    assert np.mean(rare.y == "ill") == pytest.approx(0.1, abs=0.03)


def framed(n_rows, levels):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    site = np.where(rng.random(n_rows) < 0.75, y, 1 - y)
    images = rng.choice(levels, (n_rows, 8, 8)).astype(np.uint8)
    images[:, 0] = 255 * site[:, None]
    return images, y


@pytest.mark.parametrize(
    ("name", "levels", "small"),
    [
        ("nurd-mnist", [0, 255], {"channels": 4, "n_layers": 2}),
        (
            "nurd-xray",
            [0, 90, 255],
            {"channels": 8, "prior_channels": 8, "prior_layers": 1, "prior_epochs": 1},
        ),
    ],
)
def test_the_image_presets_fit_and_come_back_whole_from_a_file(name, levels, small, tmp_path):
    images, y = framed(200, levels)
    settings = {f"generator__{key}": value for key, value in (small | {"epochs": 1}).items()}
    model = NeuralNuRDClassifier.from_preset(
        name, randomization="both", nuisance=Border(2), epochs=1, random_state=0, **settings
    ).fit(images, y)
    model.save(tmp_path / "model.unspur")
    loaded = load(tmp_path / "model.unspur")
    assert np.array_equal(loaded.predict_proba(images), model.predict_proba(images))
    assert repr(loaded) == repr(model) == repr(clone(model))
    assert loaded.embed(images).shape == (200, 1) and loaded.audit_.worst_case == model.audit_.worst_case


def test_the_same_seed_gives_the_same_model_and_it_can_be_compared():
    X, y, z = rows(600)
    model = short(epochs=2, randomization="both", generator__epochs=2, critic__reinitialize=True)
    model.set_params(weight_network="nurd-gaussians")
    first, second = (clone(model).fit(X, y, nuisance=z).predict_proba(X) for _ in range(2))
    assert np.array_equal(first, second)
    assert len(compare(X, y, nuisance=z, estimator=model).to_frame()) == 4


def test_a_generator_for_images_of_the_wrong_shape_is_refused():
    class Short(TrueGenerator):
        def sample(self, y, nuisance, random_state=None):
            return super().sample(y, nuisance)[:5]

    X, y, z = rows(300)
    with pytest.raises(UnspurError, match="one row for each label"):
        short(randomization="generate", generator=Short()).fit(X, y, nuisance=z)


def generating(kind=NeuralNuRDClassifier, **settings):
    defaults = {"randomization": "generate", "generator": GaussianGenerator(epochs=1), "epochs": 1}
    return kind(random_state=0, **defaults | settings)


def test_held_out_rows_may_have_a_level_that_the_generator_never_trained_on():
    X, y, _ = rows(300)
    site = np.arange(300) % 10
    assert len(generating().fit(X, y, nuisance=site, groups=site).predict(X)) == 300


def test_whole_numbers_stay_values_for_a_regressors_generator():
    X, _, z = rows(300)
    model = generating(NeuralNuRDRegressor).fit(X, np.arange(300) % 5, nuisance=z)
    assert model.generator_.sample([2.5], [0]).shape == (1, 2)


def test_generated_nuisances_follow_the_sample_weights():
    class Recording(TrueGenerator):
        def sample(self, y, nuisance, random_state=None):
            self.share = getattr(self, "share", np.mean(nuisance))  # of the training rows, which come first
            return super().sample(y, nuisance, random_state)

    X, y, z = rows()
    model = generating(generator=Recording()).fit(X, y, nuisance=z, sample_weight=np.where(z, 1, 9))
    assert model.generator_.share == pytest.approx(0.1, abs=0.05)


def test_pooled_rows_of_values_are_randomised(monkeypatch):
    X, y, z = make_gaussian_regression(2000, a=0.5, random_state=0)
    seen, fit = [], NetworkLearner.fit
    monkeypatch.setattr(NetworkLearner, "fit", lambda *given: seen.append(given[1]) or fit(*given))
    generating(NeuralNuRDRegressor, randomization="both").fit(X, y, nuisance=z)
    covariance = np.cov(seen[0].target, z[seen[0].features.origin], aweights=seen[0].weights)[0, 1]
    assert abs(covariance) < 0.12  # 0.5 in the real rows


def test_samples_on_another_pixel_scale_are_refused():
    class Unscaled(TrueGenerator):
        def sample(self, y, nuisance, random_state=None):
            return self.seen[: len(y)].astype(np.float32)

    images, y = framed(200, [0, 90, 255])
    with pytest.raises(UnspurError, match="These pixels reach"):
        generating(generator=Unscaled(), nuisance=Border(2)).fit(images, y)


def test_a_plain_fit_is_still_compared_with_a_reweighted_one():
    X, y, z = rows(600)
    frame = compare(X, y, nuisance=z, estimator=short(randomization="none", strength=0)).to_frame()
    assert frame.loc["reweighted", "worst_case"] > frame.loc["plain", "worst_case"] + 0.1


def test_a_collapse_is_reported():
    X, y, z = rows(600)
    with pytest.warns(UnspurWarning, match="collapsed"):
        short(epochs=1).fit(np.random.default_rng(0).permutation(X), y, nuisance=z)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"randomization": "reweigh"}, "Give one of"),
        ({"generator": GaussianGenerator}, "Give an object with fit"),
        ({"critic": True}, "instance of unspur.neural.Critic"),
        ({"critic": Critic("both")}, "'joint' or 'conditional'"),
        ({"critic": Critic(steps=0)}, "whole number"),
        ({"critic": Critic(anneal=3)}, "share of training"),
        ({"critic": Critic(network=nn.Linear(9, 1))}, "critic's network must turn"),
        ({"network": "resnet"}, "nurd-mnist"),
        ({"weight_network": "nurd-xray"}, "takes images"),
    ],
)
def test_bad_settings_name_the_remedy(settings, message):
    X, y, z = rows(300)
    with pytest.raises(UnspurError, match=message):
        NeuralNuRDClassifier(epochs=1, **settings).fit(X, y, nuisance=z)


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(UnspurError, match="nurd-gaussians"):
        NeuralNuRDClassifier.from_preset("gaussians")


def test_half_dropout_drops_each_place_half_the_time_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = HalfDropout()(torch.ones(4001, 16))
    assert set(dropped.unique().tolist()) == {0, 2}
    assert (dropped.mean(dim=0) - 1).abs().max() < 0.06
    assert (torch.corrcoef(dropped.T) - torch.eye(16)).abs().max() < 0.07
    assert HalfDropout().eval()(torch.ones(9)).sum() == 9


def test_a_saved_preset_of_format_1_still_predicts_the_same():
    saved = Path(__file__).parents[1] / "saved" / "preset-classifier-v1"
    model, images = load(saved.with_suffix(".unspur")), np.arange(256, dtype=np.uint8).reshape(4, 8, 8)
    assert model.critic.reinitialize and not model.generator.priors_see_nuisance
    assert model.decision_function(images) == pytest.approx(np.loadtxt(saved.with_suffix(".txt")), abs=1e-4)
