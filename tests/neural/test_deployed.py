import numpy as np
import pytest

from unspur import export_onnx, load, monitor

neural = pytest.importorskip("unspur.neural", exc_type=ImportError)
pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def pictures(n_rows, association, seed):
    """The top half shows the label, faintly, and the bottom half the site."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    z = y ^ (rng.random(n_rows) > association)
    halves = np.column_stack([1.4 * y, 3 * z]) + rng.normal(size=(n_rows, 2))
    return (
        (np.repeat(halves, 2, axis=1)[:, :, None] + 0.1 * rng.normal(size=(n_rows, 4, 4))).astype("f4"),
        y,
        z,
    )


def test_a_network_of_images_is_monitored_adapted_saved_and_exported(tmp_path):
    from torch import manual_seed, nn

    (X, y, z), (flipped, truth, _) = pictures(2000, 0.85, 0), pictures(1500, 0.1, 1)
    manual_seed(1)
    body = nn.Sequential(nn.Flatten(), nn.Linear(16, 8))
    model = neural.NeuralNuRDClassifier(
        body, channel_axis=1, epochs=2, learning_rate=0.005, cv=2, random_state=0
    ).fit(X, y, nuisance=z)
    assert monitor(model, pictures(1500, 0.85, 2)[0]).verdict == "no shift found"
    assert monitor(model, flipped).verdict == "the association has shifted"
    assert monitor(model, flipped + 4).to_dict()["features"][0]["name"] == "brightness"
    assert 0.86 < model.predict_set(flipped)[np.arange(len(truth)), truth].mean() < 0.96

    model.adapt(flipped).save(tmp_path / "model")
    adapted = load(tmp_path / "model", network=body)
    assert np.mean(adapted.predict(flipped) == truth) > np.mean(model.predict(flipped) == truth) + 0.08
    pytest.importorskip("onnxscript")
    export_onnx(adapted, tmp_path / "model.onnx")  # It checks itself against the model.
