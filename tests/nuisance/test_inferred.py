import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit, softmax
from sklearn.exceptions import NotFittedError

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, audit, load
from unspur._data.task import Classification, log_probabilities
from unspur._learners import reference
from unspur._learners.base import WeightedRows
from unspur._learners.reference import Perceptron, clarity
from unspur.datasets import make_colored_digits
from unspur.neural import NeuralNuRDClassifier, SplitVAE
from unspur.neural._papers.vae import as_perceptron
from unspur.sources import Inferred

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(reference, "CHECKED_STEPS", (8, 16, 32))


def rows(n_rows=1500, association=0.85, seed=0):
    """Five columns show the site at a glance. The label is the sign of a product, which takes longer to learn."""
    rng = np.random.default_rng(seed)
    signal = rng.choice([-1, 1], (n_rows, 2)) + rng.normal(size=(n_rows, 2)) / 4
    y = (signal.prod(axis=1) > 0).astype(int)
    site = y ^ (rng.random(n_rows) > association)
    return np.hstack([signal, site[:, None] + rng.normal(size=(n_rows, 5)) / 5]), y, site


def test_clarity_of_a_model_of_the_shortcut_alone_is_the_gap_in_its_probabilities():
    y, is_wrong = np.arange(100_000) % 2, np.arange(100_000) % 20 < 4
    scores = logit(0.8) * (2.0 * (y ^ is_wrong) - 1)[:, None]
    assert clarity(scores, y, np.ones(len(y))) == pytest.approx(0.8 - 0.2, abs=1e-3)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(3, 6), st.floats(0.01, 100))
def test_clarity_is_a_share_that_ignores_the_weights_unit(seed, n_classes, unit):
    rng = np.random.default_rng(seed)
    scores, y, weights = (
        3 * rng.normal(size=(50, n_classes)),
        rng.integers(n_classes, size=50),
        rng.random(50),
    )
    assert 0 <= clarity(scores, y, weights) < 1
    assert clarity(scores, y, unit * weights) == pytest.approx(clarity(scores, y, weights))


def test_the_reference_stops_before_it_learns_the_real_signal():
    X, y, site = rows()
    source = Inferred(random_state=0)
    assert np.mean(source.fit_transform(X, y).cat.codes == site) > 0.99
    assert source.steps_ < reference.CHECKED_STEPS[-1] and source.clarity_ == pytest.approx(0.7, abs=0.08)
    new, _, new_site = rows(association=0.1, seed=1)
    assert np.mean(source.transform(new) == [f"like {k}" for k in new_site]) > 0.99


def test_the_sides_are_out_of_fold_and_by_group(monkeypatch):
    """Labels that can only be learned by heart show no shortcut, unless a row's twin is in training."""
    monkeypatch.setattr(reference, "CHECKED_STEPS", (128,))
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 4
    X, y = rng.normal(size=(150, 40))[groups] + rng.normal(size=(600, 40)) / 4, groups % 2
    assert np.mean(Inferred(random_state=0).fit_transform(X, y).cat.codes == y) > 0.62
    with pytest.raises(UnspurError, match="learned nothing"):
        Inferred(random_state=0).fit(X, y, groups=groups)
    with pytest.raises(UnspurError, match="learned nothing"):
        NuRDClassifier(nuisance=Inferred(), random_state=0).fit(X, y, groups=groups)


def test_a_model_on_the_inferred_nuisance_holds_and_is_saved_whole(brief, tmp_path):
    X, y, _ = rows()
    frame, words = pd.DataFrame(X, columns=list("abcdefg")), np.array(["no", "yes"])
    model = NuRDClassifier("trees", nuisance=Inferred(), random_state=0).fit(frame, words[y])
    new, new_y, _ = rows(association=0.1, seed=1)
    new = pd.DataFrame(new, columns=frame.columns)
    assert np.mean(model.predict(new) == words[new_y]) > 0.9
    model.save(tmp_path / "model.unspur")
    loaded = load(tmp_path / "model.unspur")
    assert loaded.nuisance_source_.transform(new).equals(model.nuisance_source_.transform(new))
    assert loaded.score(new, words[new_y]) == model.score(new, words[new_y]) > 0.85
    assert not hasattr(model.nuisance, "steps_")


def test_the_same_seed_gives_the_same_sides(brief):
    X, y, _ = rows(400)
    first, second = (
        NuRDClassifier("linear", nuisance=Inferred(), random_state=3).fit(X, y) for _ in range(2)
    )
    assert np.array_equal(*(model.nuisance_source_.decision_function(X) for model in (first, second)))


def test_a_rare_class_does_not_make_one_side_of_everything(brief):
    X, y, site = rows(4000)
    kept = (y == 0) | (np.arange(4000) < 300)
    assert np.mean(Inferred(random_state=0).fit_transform(X[kept], y[kept]).cat.codes == site[kept]) > 0.98


def test_text_is_read(brief):
    _, y, site = rows(400)
    texts = [f"{'hotel room' if z else 'phone case'} number {i} was here" for i, z in enumerate(site)]
    assert (
        np.mean(Inferred(random_state=0).fit_transform(pd.DataFrame({"text": texts}), y).cat.codes == site)
        > 0.95
    )


def test_ten_colours_are_found_by_the_model_that_cannot_see_shapes():
    images, y, colour = make_colored_digits(as_images=True, random_state=0)
    source = Inferred(random_state=0)
    assert np.mean(source.fit_transform(images, y).cat.codes == colour) > 0.98
    assert source.reference_name_ == "plain model of colour and contrast"
    with pytest.raises(UnspurError, match="Resize"):
        source.transform(images[:, :6])


def test_a_vae_can_be_the_reference(brief, monkeypatch):
    monkeypatch.delattr("unspur._nuisance.sources.inferred.image_statistics")  # It has no use for them.
    images, y, colour = make_colored_digits(n_classes=2, as_images=True, random_state=0)
    source = Inferred(SplitVAE(width=32, latent=8, epochs=12, learning_rate=0.01))
    model = NeuralNuRDClassifier(nuisance=source, epochs=1, random_state=0).fit(images, y)
    assert model.nuisance_source_.reference_name_ == "VAE"
    assert np.mean(model.nuisance_source_.transform(images).cat.codes == colour) > 0.95


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_exported_vae_predicts_as_the_network_does(n_classes):
    torch.manual_seed(0)
    network = SplitVAE(width=8, latent=8)._new_network(5, n_classes, False)
    x = torch.randn(20, 5)
    exported = np.exp(log_probabilities(as_perceptron(network, 0).scores(x.numpy())))
    assert exported == pytest.approx(softmax(network(x).detach().numpy(), axis=1), abs=1e-5)


def test_tables_need_no_torch():
    code = (
        "import sys, unspur, unspur.sources, unspur.datasets, unspur._learners.reference as r;"
        "r.CHECKED_STEPS = (8,); X, y, _ = unspur.datasets.make_gaussian_classes(300, random_state=0);"
        "unspur.NuRDClassifier('linear', nuisance=unspur.sources.Inferred()).fit(X, y);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_reference_that_is_never_wrong_is_refused(brief):
    X, y, _ = rows(association=1)
    with pytest.raises(UnspurError, match="too few go against"):
        Inferred(random_state=0).fit(X, y)


def test_bad_input_names_the_remedy():
    X, y, _ = rows(100)
    with pytest.raises(UnspurError, match="only for classes"):
        NuRDRegressor(nuisance=Inferred()).fit(X, y)
    with pytest.raises(UnspurError, match="holds values"):
        Inferred().fit(X, X[:, 0])
    with pytest.raises(UnspurError, match="SplitVAE"):
        Inferred("vae").fit(X, y)
    with pytest.raises(UnspurError, match="one label a row"):
        Inferred().fit(X, y[:50])
    with pytest.raises(NotFittedError):
        Inferred().transform(X)


def test_a_state_that_runs_against_the_label_is_never_the_clearest():
    X, y, _ = rows()
    backwards, right = (Perceptron((sign * np.eye(7)[:, 2:3],), (np.full(1, 30.0),), 1) for sign in (-1, 1))
    losses = reference.by_clarity(
        [backwards, right], WeightedRows(X, y, np.ones(len(y)), Classification(2))
    ).losses
    assert losses[0] == 0 and losses[1] < -0.5


@pytest.mark.parametrize(("n_rare", "weight"), [(5, 1), (300, 0)])
def test_a_tiny_or_weightless_class_takes_no_side(brief, n_rare, weight):
    X, y, site = rows(3000)
    y[:n_rare] = 2
    sides = Inferred(random_state=0).fit_transform(X, y, sample_weight=np.where(y == 2, weight, 1))
    assert np.mean(sides.cat.codes == site) > 0.97


def test_sides_keep_the_frames_index_and_stay_conditional_as_a_bare_array(brief):
    X, y, site = rows()
    frame = pd.DataFrame(X, index=np.arange(len(y))[::-1] + 5000)
    sides = Inferred(random_state=0).fit_transform(frame, y)
    assert sides.index.equals(frame.index)
    assert audit(y, site, nuisance=sides.to_numpy()).to_dict()["verdict"]["is_conditional"]


def test_float_pixels_suit_a_vae_and_another_scale_is_refused():
    images, y, colour = make_colored_digits(n_classes=2, as_images=True, random_state=0)
    source = Inferred(SplitVAE(width=32, latent=8, epochs=12, learning_rate=0.003), random_state=0)
    assert np.mean(source.fit_transform(255 * images, y).cat.codes == colour) > 0.95
    with pytest.raises(UnspurError, match="These pixels reach"):
        source.transform(images)


def test_a_saved_reference_of_format_1_still_gives_the_same_logits():
    saved = Path(__file__).parents[1] / "saved" / "inferred-classifier-v1"
    source = load(saved.with_suffix(".unspur")).nuisance_source_
    logits = source.decision_function(np.arange(28).reshape(4, 7) / 28)
    assert logits == pytest.approx(np.loadtxt(saved.with_suffix(".txt")), abs=1e-4)
