import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.preprocessing import FunctionTransformer
from torch import nn

from unspur import NuRDClassifier, UnspurError, UnspurWarning, audit, compare, load
from unspur.datasets import make_gaussian_classes, make_gaussian_regression
from unspur.neural import NeuralNuRDClassifier, NeuralNuRDRegressor, _backend
from unspur.sources import Border

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
SAVED = Path(__file__).parents[1] / "saved"


def scans(n_rows=900, association=0.9, seed=0):
    """A faint spot shows the label, and a bright frame shows the site."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    site = np.where(rng.random(n_rows) < association, y, 1 - y)
    images = 60 + 20 * rng.normal(size=(n_rows, 8, 8)) + 80 * site[:, None, None]
    images[:, 2:6, 2:6] = 100 + 20 * rng.normal(size=(n_rows, 4, 4)) + 9 * y[:, None, None]
    return images.clip(0, 255).astype(np.uint8), y, site


def flipped_accuracy(model, convert=np.asarray):
    images, y, _ = scans(2000, 0.1, seed=1)
    return np.mean(model.predict(convert(images)) == y)


def quick(*network, **settings):
    return NeuralNuRDClassifier(*network, **{"epochs": 4, "cv": 2, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted():
    images, y, site = scans()
    return quick(epochs=6, cv=3).fit(images, y, nuisance=site)


def test_the_gaussians_hold_after_the_flip_where_reweighting_fails():
    (X, y, z), flipped = (
        make_gaussian_classes(random_state=0),
        make_gaussian_classes(30_000, a=-0.9, random_state=1),
    )
    ours = NeuralNuRDClassifier(random_state=0).fit(X, y, nuisance=z)
    reweighted = quick(strength=0, learning_rate=0.01).fit(X, y, nuisance=z)
    assert np.mean(ours.predict(flipped.X) == flipped.y) > 0.61
    assert np.mean(reweighted.predict(flipped.X) == flipped.y) < 0.52


def test_the_penalty_works_inside_the_network_before_the_last_layer():
    X, y, z = make_gaussian_classes(random_state=0)
    model = quick(strength=30, learning_rate=0.01).fit(X, y, nuisance=z)
    own = model.result_.mixture_rows.scores[:, 0]
    assert max(abs(np.corrcoef(own[y == k], z[y == k])[0, 1]) for k in (0, 1)) < 0.15


def test_the_regressor_holds_after_the_flip():
    (X, y, z), flipped = (
        make_gaussian_regression(random_state=0),
        make_gaussian_regression(a=-1, random_state=1),
    )
    model = NeuralNuRDRegressor(epochs=3, learning_rate=0.01, cv=2, random_state=0)
    model.fit(X, 100 * y + 5, nuisance=z)
    assert np.mean((model.predict(flipped.X) - 100 * flipped.y - 5) ** 2) < 0.4 * 100**2


def test_a_table_with_words_and_three_classes(clinic):
    frame, y = clinic()
    labels = np.where(frame.noise > 1, "other", np.array(["no", "yes"])[y])
    model = quick(nuisance="site", epochs=8, learning_rate=0.01).fit(
        frame.assign(ward=list("ab") * 750), labels
    )
    assert model.score(frame.assign(ward="new"), labels) > 0.72


def test_images_hold_with_the_site_or_with_the_border_alone(fitted):
    images, y, _ = scans()
    assert flipped_accuracy(fitted) > 0.7
    assert (
        flipped_accuracy(quick(nuisance=Border(2), epochs=8, learning_rate=0.005, cv=3).fit(images, y)) > 0.66
    )


def test_one_seed_gives_one_model_in_any_layout_and_leaves_torch_alone():
    images, y, site = scans(300)
    state = torch.random.get_rng_state()
    fitted = quick(epochs=2).fit(images, y, nuisance=site)
    assert fitted.predict_proba(images)[:, 1].std() > 0.01
    dataset = torch.utils.data.TensorDataset(torch.tensor(images), torch.tensor(y))
    for X in (images[..., None], dataset):
        np.testing.assert_allclose(
            quick(epochs=2).fit(X, y, nuisance=site).predict_proba(X), fitted.predict_proba(images), atol=1e-4
        )
    np.testing.assert_allclose(
        fitted.predict_proba(images[:, None] / 255), fitted.predict_proba(images), atol=1e-4
    )
    assert torch.equal(state, torch.random.get_rng_state())
    assert fitted.embed(images[:5]).shape[0] == 5


def test_a_model_comes_back_whole(fitted, tmp_path):
    images = scans(20)[0]
    fitted.save(tmp_path / "model.unspur")
    for copy in (load(tmp_path / "model.unspur"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict_proba(images), fitted.predict_proba(images))
        assert copy.get_params() == clone(fitted).get_params()
        assert copy.audit_.to_dict() == fitted.audit_.to_dict()


def drawn_images():
    return (np.arange(4 * 64).reshape(4, 8, 8) * 37 % 256).astype(np.uint8)


@pytest.mark.parametrize("path", sorted(SAVED.glob("neural-*.unspur")), ids=lambda path: path.stem)
def test_files_of_every_format_version_still_predict_the_same(path):
    model = load(path)
    X = drawn_images() if hasattr(model, "classes_") else np.arange(8).reshape(4, 2) / 4
    outputs = model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)
    np.testing.assert_allclose(outputs, np.loadtxt(path.with_suffix(".txt")), rtol=1e-3, atol=1e-4)


def test_the_users_own_network_is_copied_saved_and_restored(tmp_path):
    def build(width=16):
        return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(64), nn.Linear(64, width), nn.ReLU())

    images, y, site = scans()
    torch.manual_seed(0)
    network = build()
    before = network[2].weight.clone()
    model = quick(
        network, epochs=6, learning_rate=0.01, cv=ShuffleSplit(1, test_size=0.3, random_state=0)
    ).fit(images, y, nuisance=site)
    assert torch.equal(network[2].weight, before)
    assert flipped_accuracy(model) > 0.68
    assert model.embed(images).shape == (900, 16)
    model.save(path := tmp_path / "model.unspur")
    np.testing.assert_array_equal(
        load(path, network=build()).predict_proba(images), model.predict_proba(images)
    )
    with pytest.raises(UnspurError, match="network=Sequential"):
        load(path)
    with pytest.raises(UnspurError, match="not built like"):
        load(path, network=build(8))


def test_plenty_of_rows_get_one_network(monkeypatch):
    monkeypatch.setattr(_backend, "_EFFECTIVE_ROWS_FOR_ONE_NETWORK", 100)
    images, y, site = scans()
    assert quick(epochs=1, cv=None).fit(images, y, nuisance=site).learner_ == "network"


def test_reports_show_examples_from_each_cell(fitted, tmp_path):
    images, y, site = scans()
    network = nn.Flatten()  # A linear model learns these images in few steps.
    model = quick(network, epochs=8, batch_size=256, learning_rate=0.1)
    comparison = compare(*(more := scans(2400))[:2], nuisance=more[2], estimator=model)
    assert comparison.verdict == "switch"
    comparison.models["plain"].save(tmp_path / "plain.unspur")
    plain = load(tmp_path / "plain.unspur", network=network)
    assert flipped_accuracy(plain) < 0.5 < flipped_accuracy(comparison.models["NuRD"])
    with pytest.warns(UnspurWarning, match="training data"):
        report = audit(y, fitted, X=images, nuisance=site)
    for each in (comparison, report):
        assert each.to_html().count('<img src="data:image/png') == 12


def test_a_frozen_encoder_feeds_the_table_estimator():
    images, y, _ = scans()
    encoder = FunctionTransformer(lambda batch: batch.reshape(len(batch), -1))
    model = NuRDClassifier("linear", nuisance=Border(2), encoder=encoder, random_state=0).fit(images, y)
    assert flipped_accuracy(model) > 0.7


def test_divergence_and_collapse_are_reported():
    images, y, site = scans(300)
    with pytest.raises(UnspurError, match=r"diverged.*Lower the learning rate"):
        quick(learning_rate=1e30, epochs=1).fit(images, y, nuisance=site)
    with pytest.warns(UnspurWarning, match="collapsed to a constant"):
        quick(nn.Sequential(nn.Flatten(), nn.Threshold(9, 0)), epochs=1).fit(images, y, nuisance=site)


@pytest.mark.parametrize(
    ("settings", "convert", "message"),
    [
        ({}, lambda images: images[:, :3, :3, None].repeat(3, axis=3), "channels first or last"),
        ({}, lambda images: np.where(images > 150, np.nan, images), "missing"),
        ({}, lambda images: [*images[1:], images[0, 1:]], "differ in size"),
        ({"network": nn.Linear(3, 2)}, np.asarray, r"batch of shape \(n, 1, 8, 8\)"),
        ({"network": "resnet"}, np.asarray, "torch.nn.Module"),
        ({"epochs": 0}, np.asarray, "epochs is 0"),
        ({"device": "abacus"}, np.asarray, "cannot be used here"),
        ({"groups": "patient"}, np.asarray, "X has no columns"),
    ],
)
def test_bad_input_is_named(settings, convert, message):
    images, y, site = scans(100)
    with pytest.raises(UnspurError, match=message):
        quick(**settings).fit(convert(images), y, nuisance=site)


def test_other_inputs_at_prediction_are_named(fitted):
    with pytest.raises(UnspurError, match=r"shape \(1, 8, 8\)"):
        fitted.predict(np.zeros((2, 9, 9)))
    with pytest.raises(UnspurError, match="trained on images"):
        fitted.predict(pd.DataFrame({"a": [1.0]}))
    with pytest.raises(UnspurError, match="on the scale of training"):
        fitted.predict(scans(5)[0].astype(float))


def test_datasets_and_columns_of_pictures_work_wherever_arrays_do(fitted):
    images, y, site = scans(200)
    dataset = torch.utils.data.TensorDataset(torch.tensor(images), torch.tensor(y))
    np.testing.assert_array_equal(fitted.predict(pd.Series(list(images))), fitted.predict(images))
    assert audit(y, fitted, X=dataset, nuisance=Border(2)).to_dict()["data"]["nuisance"] == "border"
    assert np.isfinite(cross_val_score(quick(nuisance=Border(2), epochs=1), dataset, y, cv=2)).all()
    vectors = torch.utils.data.TensorDataset(torch.tensor(images).flatten(1).float())
    assert quick(epochs=1).fit(vectors, y, nuisance=site).predict(vectors).shape == (200,)


def test_a_frozen_network_stays_frozen():
    images, y, site = scans(200)
    torch.manual_seed(0)
    frozen = nn.Sequential(nn.Conv2d(1, 64, 3), nn.BatchNorm2d(64), nn.Flatten()).requires_grad_(False).eval()
    embedded = quick(frozen, epochs=1).fit(images, y, nuisance=site).embed(images[:3])
    expected = frozen(torch.tensor(images[:3, None] / 255).float())
    np.testing.assert_allclose(embedded[:, : expected.shape[1]], expected, atol=1e-5)
