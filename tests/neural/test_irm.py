import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

from unspur import UnspurError, load
from unspur.neural import IRMClassifier, SplitVAE
from unspur.neural._learner import log_losses
from unspur.neural._papers.environments import (
    closed_form_split,
    infer_environment,
    scale_gradients,
    soft_split,
)
from unspur.neural._papers.invariance import exact_terms, sampled_terms

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def rows(associations, seed, n_rows=1500):
    rng = np.random.default_rng(seed)
    y, environment = rng.integers(2, size=n_rows), np.arange(n_rows) % 2
    z = np.where(rng.random(n_rows) < np.array(associations)[environment], y, 1 - y)
    X = np.c_[1.6 * y + rng.normal(size=n_rows), 4 * z + 0.1 * rng.normal(size=n_rows)]
    return X, y, {"environment": environment, "nuisance": z}


class Resampler:
    def fit(self, X, y, nuisance):
        self.X, self.cell = X, 2 * y + np.ravel(nuisance)

    def sample(self, y, nuisance, random_state):
        rng = np.random.default_rng(random_state)
        return self.X[[rng.choice(np.flatnonzero(self.cell == cell)) for cell in 2 * y + np.ravel(nuisance)]]


@pytest.mark.parametrize("width", [1, 4])
def test_the_penalty_matches_autograd(width):
    logits = torch.tensor(np.random.default_rng(0).normal(size=(12, width)))
    codes, environment = torch.arange(12) % max(width, 2), (torch.arange(12) < 4).long()
    scales = torch.ones(2, dtype=torch.float64, requires_grad=True)
    risks = torch.stack([log_losses(logits * scales[k], codes)[environment == k].mean() for k in (0, 1)])
    (slopes,) = torch.autograd.grad(risks.sum(), scales)
    shares = 1 / torch.bincount(environment)[environment].double()
    terms = exact_terms(log_losses(logits, codes), scale_gradients(logits, codes), environment, shares, 2)
    torch.testing.assert_close(terms, (risks.mean(), slopes.square().mean()))


def test_the_sampled_penalty_is_unbiased():
    draws = torch.tensor(list(itertools.product((-1.0, 2.0), repeat=4)))
    penalties = [sampled_terms(draw, draw, torch.tensor([0, 0, 1, 1]), 2)[1] for draw in draws]
    assert np.mean(penalties) == pytest.approx(0.5**2)


@pytest.mark.parametrize("seed", range(3))
def test_the_closed_form_split_is_the_best(seed):
    gradients, start = np.random.default_rng(seed).normal(size=(2, 8))

    def objective(q):
        return (q @ gradients) ** 2 + ((1 - q) @ gradients) ** 2

    best = objective(closed_form_split(gradients).astype(float))
    assert best == pytest.approx(max(map(objective, np.array(list(itertools.product((0, 1), repeat=8))))))
    assert objective(soft_split(gradients, 0, start)) < objective(soft_split(gradients, 300, start)) <= best


TRAIN_X, TRAIN_Y, GIVEN = rows((0.95, 0.75), 0)
FLIPPED = rows((0.1, 0.1), 1)[:2]


def fitted(given=None, **settings):
    model = IRMClassifier(steps=130, learning_rate=3e-3, random_state=0, **settings)
    return model.fit(TRAIN_X, TRAIN_Y, **({given: GIVEN[given]} if given else {}))


@pytest.fixture(scope="module")
def plain_accuracy():
    return fitted("environment", strength=0).score(*FLIPPED)


@pytest.mark.parametrize("batch_size", ["auto", 1024])
def test_irm_beats_plain_training_when_the_shortcut_flips(plain_accuracy, batch_size):
    assert fitted("environment", batch_size=batch_size).score(*FLIPPED) > plain_accuracy + 0.15


@pytest.mark.parametrize("settings", [{}, {"randomization": "generate", "generator": Resampler()}])
def test_an_environment_made_from_a_nuisance_helps_and_the_penalty_adds_to_it(plain_accuracy, settings):
    without_penalty = fitted("nuisance", strength=0, **settings).score(*FLIPPED)
    assert without_penalty > plain_accuracy + 0.15
    assert fitted("nuisance", **settings).score(*FLIPPED) > without_penalty + 0.05


@pytest.mark.parametrize(
    "reference", ["plain", SplitVAE(width=16, latent=8, classifier_weight=0.1, epochs=10, learning_rate=0.02)]
)
def test_the_inferred_environment_holds_the_rows_that_go_against_the_shortcut(plain_accuracy, reference):
    """Equal weights for these environments already undo the shortcut, so this does not test the penalty."""
    model = fitted(reference=reference)
    np.testing.assert_array_equal(model.environment_, model.reference_.predict(TRAIN_X) != TRAIN_Y)
    assert np.mean(model.environment_ == (GIVEN["nuisance"] != TRAIN_Y)) > 0.95
    assert model.score(*FLIPPED) > plain_accuracy + 0.15


def test_a_preset_on_a_mixed_table_is_cloned_pickled_and_saved(tmp_path):
    frame = pd.DataFrame({"level": np.sin(np.arange(60)), "ward": list("abcd") * 15})
    quick = {"steps": 3, "warm_up": 1, "split_steps": 5, "reference_epochs": 60, "random_state": 0}
    y = list("xyzz" * 13 + "zxxy" * 2)
    model = IRMClassifier.from_preset(
        "vae-mnist-1",
        reference__width=8,
        reference__learning_rate=0.01,
        reference__classifier_weight=100,
        **quick,
    ).fit(frame, y)
    model.save(tmp_path / "model.unspur")
    for other in (
        load(tmp_path / "model.unspur"),
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(frame, y),
    ):
        np.testing.assert_allclose(other.predict_proba(frame), model.predict_proba(frame))
        assert other.reference.width == 8 and list(other.classes_) == ["x", "y", "z"]


def test_the_environment_of_each_row_is_not_saved(tmp_path):
    X, y, _ = rows((0.9, 0.8), 0, n_rows=20)
    model = IRMClassifier(steps=1, random_state=0).fit(X, y, environment=["Qqanna", "Qqbert"] * 10)
    model.save(tmp_path / "model.unspur")
    assert load(tmp_path / "model.unspur").environment_ is None
    assert b"Qqanna" not in (tmp_path / "model.unspur").read_bytes()


def test_the_features_are_counted_and_named(tmp_path):
    X, y, sides = rows((0.9, 0.8), 0, n_rows=20)
    frame, model, environment = (
        pd.DataFrame(X, columns=["a", "b"]),
        IRMClassifier(steps=1, random_state=0),
        sides["environment"],
    )
    assert not hasattr(model, "n_features_in_")
    model.fit(frame, y, environment=environment).save(tmp_path / "model.unspur")
    for other in (
        model,
        load(tmp_path / "model.unspur"),
        SplitVAE(width=4, epochs=1, random_state=0).fit(frame, y),
    ):
        assert other.n_features_in_ == 2 and list(other.feature_names_in_) == ["a", "b"]
    assert not hasattr(model.fit(X, y, environment=environment), "feature_names_in_")
    assert not hasattr(model.fit(X.reshape(20, 1, 2), y, environment=environment), "n_features_in_")


@pytest.mark.parametrize("stem", ["irm-classifier-v1", "irm-fit-v1"])
def test_a_file_of_format_1_still_predicts_the_same_and_can_be_saved_again(stem, tmp_path):
    saved = Path(__file__).parents[1] / "saved" / stem
    load(saved.with_suffix(".unspur")).save(tmp_path / "again.unspur")
    for path in (saved.with_suffix(".unspur"), tmp_path / "again.unspur"):
        logits = load(path).decision_function(np.arange(8).reshape(4, 2) / 4)
        assert logits == pytest.approx(np.loadtxt(saved.with_suffix(".txt")), abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        ({}, {}, "there are none"),
        ({"reference": "vae"}, {"environment": [0, 1] * 4}, "Give one of them"),
        ({}, {"environment": [0] * 8}, "one environment"),
        ({}, {"environment": [0, 1]}, "each of the 8 rows"),
        ({"warm_up": 500}, {}, "never apply"),
        ({"split": "best"}, {}, "split is"),
        ({"standardize": "no"}, {}, "True or False"),
        ({"generator": Resampler()}, {"nuisance": [0, 0, 1, 1] * 2}, "never be used"),
        ({"randomization": "generate"}, {"environment": [0, 0, 1, 1] * 2}, "nothing would be generated"),
    ],
)
def test_bad_input_is_explained(settings, given, message):
    with pytest.raises(UnspurError, match=message):
        IRMClassifier(**settings).fit(np.eye(8), [0, 1] * 4, **given)


@pytest.mark.parametrize(
    ("trained", "given", "kind"), [((8, 8), (8, 2, 4), "a table"), ((8, 2, 4), (8, 8), "images")]
)
def test_another_kind_of_input_is_refused(trained, given, kind):
    model = IRMClassifier(steps=1, random_state=0)
    model.fit(np.eye(8).reshape(trained), [0, 1] * 4, environment=[0, 0, 1, 1] * 2)
    with pytest.raises(UnspurError, match=f"trained on {kind}"):
        model.predict(np.eye(8).reshape(given))


def test_a_split_with_an_empty_side_is_refused():
    with pytest.raises(UnspurError, match="would be empty"):
        infer_environment(np.array([-1.0, 1.0]), np.array([0, 1]), "closed-form", 1, 0)


def test_environments_that_only_repeat_the_label_are_refused():
    X, y = np.random.default_rng(0).normal(size=(100, 2)), np.arange(100) % 2
    with pytest.raises(UnspurError, match="only repeat the label"):
        IRMClassifier(steps=5, random_state=0).fit(X, y, environment=y)
    with pytest.raises(UnspurError, match="only repeat the label"):
        infer_environment(np.ones(100), y, "closed-form", 0, 0)
