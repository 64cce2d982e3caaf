import numpy as np
import pytest
import torch
from sklearn.base import clone

from unspur import UnspurError, compare, neural
from unspur._estimators.settings import saved_settings
from unspur.datasets import make_gaussian_classes
from unspur.neural import Critic, GaussianGenerator, NeuralNuRDClassifier, NeuralNuRDRegressor, SplitVAE
from unspur.neural._device import choose_device
from unspur.neural._papers.settings import inherit_settings
from unspur.neural._saved_settings import nested_from_saved, nested_to_saved


@pytest.mark.parametrize("kind", [NeuralNuRDClassifier, NeuralNuRDRegressor])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"generator": GaussianGenerator()}, "'reweight', so it would never be used"),
        ({"generator": GaussianGenerator(), "randomization": "none"}, "'none', so it would never be used"),
        ({"batch_size": 32.5}, "'auto' or a whole number"),
        ({"batch_size": 1}, "several rows"),
        ({"learning_rate": np.nan}, "a positive number"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(kind, settings, message):
    with pytest.raises(UnspurError, match=message):
        kind(**settings).fit(np.eye(8), [0, 1] * 4, nuisance=[0, 0, 1, 1] * 2)


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_only_a_preset_may_leave_its_generator_unused():
    X, y, z = make_gaussian_classes(100, random_state=0)
    model = clone(NeuralNuRDClassifier.from_preset("nurd-gaussians", network=torch.nn.Identity(), epochs=1))
    assert not hasattr(model.fit(X, y, nuisance=z), "generator_")
    with pytest.raises(UnspurError, match="never be used"):
        model.set_params(critic=None, weight_network=None).fit(X, y, nuisance=z)


def test_a_part_takes_only_the_settings_that_it_left_unset():
    vae = SplitVAE(random_state=0)
    inherit_settings(vae, random_state=5, device="cpu")
    assert (vae.random_state, vae.device) == (0, "cpu")


def test_built_in_parts_are_saved_and_the_users_own_are_let_go():
    class Mine(Critic):
        pass

    settings = {"network": None, "critic": Mine(), "reference": SplitVAE(width=8, device="cpu")}
    saved = saved_settings(nested_to_saved(settings))
    assert saved["critic"] is None
    assert nested_from_saved(saved, None)["reference"].get_params() == SplitVAE(width=8).get_params()


def test_apples_gpu_is_chosen_only_for_frozen_networks(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (choose_device("auto"), choose_device("auto", trains=False)) == ("cpu", "mps")


def test_what_is_not_public_cannot_be_reached():
    assert not hasattr(NeuralNuRDRegressor(), "weight_network")
    assert {name for name in vars(neural) if not name.startswith("_")} == set(neural.__all__)


def test_a_bad_seed_is_explained_in_a_fit_with_checkpoints(tmp_path):
    with pytest.raises(UnspurError, match="cannot seed a draw"):
        NeuralNuRDRegressor(random_state=-1, checkpoint=tmp_path).fit(
            np.eye(8), range(8), nuisance=[0, 1] * 4
        )


def test_compare_refuses_jobs_for_networks(clinic):
    with pytest.raises(UnspurError, match="n_jobs is given, but NeuralNuRDClassifier has no"):
        compare(*clinic(100), nuisance="site", estimator=NeuralNuRDClassifier(), n_jobs=2)
