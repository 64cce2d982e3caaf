import random
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from torch import nn

from unspur import UnspurError, UnspurWarning, compare, load
from unspur._progress import reporting_to
from unspur.neural import (
    Critic,
    GaussianGenerator,
    NeuralNuRDClassifier,
    NeuralNuRDRegressor,
    SplitVAE,
    _checkpoint,
)
from unspur.neural._checkpoint import CheckpointFolder
from unspur.neural._randomness import all_seeded, seeded
from unspur.neural._ranks import Ranks
from unspur.neural._synchronise import _fingerprint
from unspur.sources import Inferred

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
rng = np.random.default_rng(0)
Y = rng.integers(2, size=120)
SITE = np.where(rng.random(120) < 0.7, Y, 1 - Y)
TABLE = rng.normal(size=(120, 3)) + np.column_stack([Y, 2 * SITE, SITE])
IMAGES = rng.normal(size=(120, 14, 14)) + np.linspace(Y, SITE, 14).T[:, None]
QUICK = {"epochs": 2, "batch_size": 24, "cv": 2, "random_state": 0}  # ten steps a fold
with seeded(0):
    WEIGHT_NETWORK = nn.Linear(2, 2)


def fit(X=TABLE, y=Y, site=SITE, **settings):
    return NeuralNuRDClassifier(**QUICK | settings).fit(X, y, nuisance=site)


@contextmanager
def counting_steps():
    """How many steps each training had left to do."""
    counts = []
    with reporting_to(
        lambda doing, done, total: (
            done or not doing.startswith(("Training", "Comparing")) or counts.append(total)
        )
    ):
        yield counts


@pytest.fixture
def interrupted(monkeypatch):
    """Runs a fit that saves at every step, and stops it in the middle of a training."""

    def run(work, stage="fold 2", step=3):
        def stop(doing, done, total):
            if stage in doing and done == step:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, reporting_to(stop), pytest.raises(KeyboardInterrupt):
            patch.setattr(_checkpoint, "_SECONDS_BETWEEN_SAVES", 0)
            patch.setattr(_checkpoint, "_TRAIN_TO_WRITE_RATIO", 0)
            work()

    return run


def test_a_killed_fit_ends_with_the_same_model(tmp_path, monkeypatch):
    """A kill runs no clean-up, so it leaves the files as they are in mid-training.

    `test_ranks.py` checks that another process can resume from them.
    """

    def copy_files(doing, done, total):
        if "fold 2" in doing and done == 4:
            shutil.copytree(tmp_path / "running", tmp_path / "saved")

    monkeypatch.setattr(_checkpoint, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(_checkpoint, "_TRAIN_TO_WRITE_RATIO", 0)
    with reporting_to(copy_files):
        fit(IMAGES, checkpoint=tmp_path / "running")
    with counting_steps() as steps:
        fit(IMAGES, checkpoint=tmp_path / "saved").save(tmp_path / "resumed.unspur")
    fit(IMAGES).save(tmp_path / "unbroken.unspur")
    assert steps == [0, 6]
    assert (tmp_path / "resumed.unspur").read_bytes() == (tmp_path / "unbroken.unspur").read_bytes()
    assert load(tmp_path / "resumed.unspur").checkpoint is None


@pytest.mark.parametrize(
    ("settings", "stage"),
    [
        ({"critic": Critic(steps=2), "epochs": 3}, "fold 2"),
        ({"randomization": "both", "generator": GaussianGenerator(epochs=3, batch_size=16)}, "generator"),
        ({"weight_network": WEIGHT_NETWORK, "site": TABLE[:, 1:], "epochs": 3}, "Weighing rows, fold 2"),
        (
            {
                "nuisance": Inferred(SplitVAE(width=16, epochs=25, learning_rate=0.02)),
                "site": None,
                "y": TABLE[:, 1] + TABLE[:, 0] / 2 > 1.3,
            },
            "fold 2",
        ),
    ],
    ids=["critic", "generator", "weights", "inferred"],
)
def test_every_route_resumes(tmp_path, interrupted, settings, stage):
    interrupted(lambda: fit(**settings, checkpoint=tmp_path), stage)
    assert any(tmp_path.glob("*/training-*"))
    resumed, unbroken = fit(**settings, checkpoint=tmp_path), fit(**settings)
    np.testing.assert_array_equal(resumed.decision_function(TABLE), unbroken.decision_function(TABLE))


def compared(network=None, **settings):
    return compare(TABLE, Y, nuisance=SITE, estimator=NeuralNuRDClassifier(network, **QUICK | settings))


def assert_same_comparison(one, other):
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame(), check_exact=True)
    for method, model in one.models.items():
        np.testing.assert_array_equal(
            model.decision_function(TABLE), other.models[method].decision_function(TABLE)
        )


@pytest.fixture(scope="module")
def unbroken_comparison():
    return compared()


def test_a_comparison_resumes_in_the_middle_of_a_baseline(tmp_path, interrupted, unbroken_comparison):
    interrupted(lambda: compared(checkpoint=tmp_path), "reweighted fit, fold 2")
    with counting_steps() as steps:
        resumed = compared(checkpoint=tmp_path)
    assert steps == [0, 0, 0, 0, 0, 7, 10, 10]  # two folds each of NuRD, plain, reweighted and subsampled
    assert_same_comparison(resumed, unbroken_comparison)


def test_a_fit_and_a_comparison_share_the_trainings_of_nurd(tmp_path, unbroken_comparison):
    fit(checkpoint=tmp_path)
    with counting_steps() as steps:
        assert_same_comparison(compared(checkpoint=tmp_path), unbroken_comparison)
    assert steps == [0, 0] + [10] * 6
    compared(checkpoint=tmp_path / "other")
    with counting_steps() as steps:
        after = fit(checkpoint=tmp_path / "other")
    assert steps == [0, 0]
    np.testing.assert_array_equal(after.decision_function(TABLE), fit().decision_function(TABLE))


def test_resumed_baselines_start_from_the_first_runs_weights(tmp_path, interrupted):
    with seeded(0):
        first, second = nn.Linear(3, 4).double(), nn.Linear(3, 4).double()
    interrupted(lambda: compared(first, checkpoint=tmp_path))
    assert_same_comparison(compared(second, checkpoint=tmp_path), compared(first))


def test_a_baseline_that_is_fitted_again_does_not_take_the_checkpoints_of_nurd(tmp_path):
    plain = compared(checkpoint=tmp_path).models["plain"]
    again = clone(plain).fit(TABLE, Y, nuisance=SITE)
    np.testing.assert_array_equal(again.decision_function(TABLE), plain.decision_function(TABLE))


class Augmented(torch.utils.data.Dataset):
    def __len__(self):
        return len(TABLE)

    def __getitem__(self, row):
        return TABLE[row] + (torch.rand(3).numpy() + np.random.rand() + random.random()) / 10  # noqa: NPY002


@all_seeded(0)  # Each fit still finds the generators in another state.
def test_a_fit_that_leaves_everything_to_chance_resumes(tmp_path, interrupted):
    def by_chance(folder):
        cv = KFold(2, shuffle=True)
        model = NeuralNuRDRegressor(nn.Linear(3, 4).double(), **QUICK | {"random_state": None, "cv": cv})
        return model.set_params(checkpoint=folder).fit(Augmented(), TABLE[:, 0], nuisance=SITE)

    interrupted(lambda: by_chance(tmp_path))
    with counting_steps() as resumed_steps, pytest.warns(UnspurWarning, match="starting weights of network"):
        resumed = by_chance(tmp_path)
    for path in tmp_path.glob("*/training-*"):
        path.unlink()
    with counting_steps() as unbroken_steps:
        unbroken = by_chance(tmp_path)
    assert (resumed_steps, unbroken_steps, resumed.random_state) == ([0, 7], [10, 10], None)
    for one, other in zip(
        resumed.result_.fit.predictor.members, unbroken.result_.fit.predictor.members, strict=True
    ):
        assert torch.equal(one.body.weight, other.body.weight)
        np.testing.assert_array_equal(one.readout.coef, other.readout.coef)


@pytest.mark.parametrize(
    "change", [{"X": TABLE[::-1]}, {"y": 1 - Y}, {"site": SITE[::-1]}, {"strength": 2}, {"random_state": 1}]
)
def test_another_fits_checkpoints_are_neither_used_nor_touched(tmp_path, change):
    fit(checkpoint=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    with counting_steps() as steps, pytest.warns(UnspurWarning, match="of other data, other settings"):
        fit(**change, checkpoint=tmp_path)
    assert steps == [10, 10]
    assert len(before) == 3
    assert {path: path.read_bytes() for path in before} == before


def test_the_fits_of_a_search_share_a_folder(tmp_path):
    frame = pd.DataFrame(TABLE, columns=list("abc")).assign(site=np.array(["north", "south"])[SITE])
    model = NeuralNuRDClassifier(**QUICK, nuisance="site", checkpoint=tmp_path)
    first = cross_val_score(model, frame, Y, cv=2)
    with counting_steps() as steps:
        assert cross_val_score(model, frame, Y, cv=2).tolist() == first.tolist()
    assert steps == [0] * 4


@pytest.mark.parametrize("name", ["start", "training-2"])
def test_a_damaged_checkpoint_is_named_and_kept(tmp_path, name):
    fit(checkpoint=tmp_path)
    (path,) = tmp_path.glob(f"*/{name}.safetensors")
    path.write_bytes(cut := path.read_bytes()[:-1])
    with pytest.raises(UnspurError, match=f"{name}.safetensors is damaged"):
        fit(checkpoint=tmp_path)
    assert path.read_bytes() == cut


def test_a_checkpoint_of_another_training_is_refused(tmp_path):
    fit(checkpoint=tmp_path)
    (path,) = tmp_path.glob("*/training-2.safetensors")
    path.replace(path.with_stem("training-1"))
    with pytest.raises(UnspurError, match="is of another training"):
        fit(checkpoint=tmp_path)


def test_a_bad_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    for folder, message in ((tmp_path / "file", "Cannot keep checkpoints"), (True, "checkpoint is True")):
        with pytest.raises(UnspurError, match=message):
            fit(checkpoint=folder)


def test_writing_waits_for_the_clock(tmp_path, monkeypatch):
    ticks, written = iter(range(0, 10**6, 13)), []
    monkeypatch.setattr(_checkpoint, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(CheckpointFolder, "write", lambda _, name, content: written.append(content))
    fit(checkpoint=tmp_path)
    # A minute has passed by the fifth step. Writing took 13 s, which earns more than the five steps left.
    assert [content["step"] for content in written[1:]] == [5, 10, 5, 10]


def test_tensors_come_back_with_their_type_and_layout(tmp_path):
    turned = torch.arange(24.0).reshape(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    state = dict(enumerate([turned, torch.tensor(1.5).bfloat16(), torch.zeros(0, 2), torch.tensor([True])]))
    folder = CheckpointFolder(tmp_path, "key", Ranks())
    folder.write("state", state)
    torch.testing.assert_close(folder.read("state"), state, check_stride=True, rtol=0, atol=0)


@pytest.mark.parametrize(
    "convert", [np.array, np.asfortranarray, torch.tensor, pd.DataFrame, sparse.csr_array, np.ndarray.tolist]
)
def test_fingerprints_follow_the_values(convert):
    other = TABLE.copy()
    other[60, 1] += 1e-9
    assert _fingerprint(convert(TABLE)) == _fingerprint(convert(TABLE.copy())) != _fingerprint(convert(other))
