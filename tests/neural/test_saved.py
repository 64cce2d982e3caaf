"""A saved network says which layers it has, and a later release's file asks for an upgrade."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from torch import nn

from unspur import UnspurError, load
from unspur._io.model_file import read_model, write_model
from unspur.datasets import make_gaussian_classes
from unspur.neural import IRMClassifier, NeuralNuRDClassifier
from unspur.neural._networks import Architecture

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
SAVED = Path(__file__).parents[1] / "saved"
X, Y, Z = make_gaussian_classes(200, random_state=0)
X = X.astype(np.float32)
FITS = {
    "nurd": lambda network: NeuralNuRDClassifier(network, epochs=1, cv=2, random_state=0).fit(
        X, Y, nuisance=Z
    ),
    "irm": lambda network: IRMClassifier(network, steps=3, random_state=0).fit(
        X, Y, environment=Z.ravel() > 0
    ),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize(
    ("trained", "later"),
    [(None, "nurd-gaussians"), ("nurd-gaussians", nn.Linear(2, 3)), (nn.Linear(2, 3), None)],
)
def test_a_file_holds_the_network_that_was_trained_whatever_the_settings_say(tmp_path, fit, trained, later):
    model = fit(trained)
    expected = model.predict_proba(X)
    model.set_params(network=later).save(tmp_path / "model")
    loaded = load(tmp_path / "model", network=trained if isinstance(trained, nn.Module) else None)
    np.testing.assert_array_equal(loaded.predict_proba(X), expected)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("name", ["neural-regressor", "preset-classifier", "irm-classifier"])
def test_a_network_that_would_be_ignored_is_refused(name):
    with pytest.raises(UnspurError, match=r"network is given.*Leave it out"):
        load(SAVED / f"{name}-v1.unspur", network=nn.Identity())


@pytest.mark.parametrize("name", ["neural-regressor", "irm-classifier", "irm-fit"])
@pytest.mark.parametrize(
    ("body", "message"),
    [(Architecture("built-in-2"), "'built-in-2'.*Upgrade"), (Architecture("Mine", True), "your own Mine")],
)
def test_a_later_network_is_told_from_the_users_own(tmp_path, name, body, message):
    content = read_model(SAVED / f"{name}-v1.unspur")
    fit = content["fit"]
    fit = (
        replace(fit, body=body)
        if hasattr(fit, "body")
        else replace(fit, predictor=replace(fit.predictor, body=body))
    )
    write_model(tmp_path / "model", content | {"fit": fit})
    with pytest.raises(UnspurError, match=message):
        load(tmp_path / "model")


@pytest.mark.parametrize("name", ["neural-regressor", "irm-classifier"])
@pytest.mark.parametrize(
    "settings",
    [
        {"later": 1},
        {"generator": {"pairs": [("tag", "later")]}},
        {"generator": {"pairs": [("tag", "vqvae"), ("later", 1)]}},
    ],
)
def test_a_later_setting_asks_for_an_upgrade(tmp_path, name, settings):
    content = read_model(SAVED / f"{name}-v1.unspur")
    write_model(tmp_path / "model", content | {"settings": content["settings"] | settings})
    with pytest.raises(UnspurError, match=r"'later'.*Upgrade unspur"):
        load(tmp_path / "model")
