from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import config_context
from sklearn.model_selection import GridSearchCV
from torch import nn
from torch.utils.data import StackDataset, TensorDataset

from unspur import UnspurError, audit, compare, export_onnx, load, monitor
from unspur.datasets import make_colored_digits
from unspur.neural import Critic, NeuralNuRDClassifier, NeuralNuRDRegressor
from unspur.neural._inputs import read_examples
from unspur.sources import Border, Inferred

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")

N = 120
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=N)
SITE = Y ^ (RNG.random(N) < 0.25)
SIGNALS = (RNG.normal(size=(N, 3, 10)) + Y[:, None, None] + SITE[:, None, None]).astype(np.float32)
IDS, MASK = torch.tensor(RNG.integers(20, size=(N, 6))), torch.tensor(RNG.random((N, 6)) < 0.8)
PIXELS = RNG.integers(256, size=(N, 6, 6, 3), dtype=np.uint8)
LABELS = torch.tensor(Y)
SEEN = []  # A module is copied, so it cannot keep what it saw in an attribute.


def fit(network, X, **settings):
    settings = {"epochs": 1, "cv": 2, "strength": 1, "random_state": 0} | settings
    return NeuralNuRDClassifier(network, **settings).fit(
        X, Y, nuisance=None if "nuisance" in settings else SITE
    )


class Spy(nn.Module):
    """Takes one argument of any kind, and notes it."""

    def forward(self, batch):
        return self.note(batch)

    def note(self, given):
        SEEN.append(given)
        parts = given.values() if isinstance(given, dict) else given if isinstance(given, tuple) else [given]
        return torch.stack([part.float().reshape(len(part), -1).mean(dim=1) for part in parts], dim=1)


class SpyOfTwo(Spy):
    def forward(self, input_ids, attention_mask, labels=None):
        assert labels is None
        return self.note((input_ids, attention_mask))


class SpyOfKeywords(Spy):
    def forward(self, **named):
        return self.note(named)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 3)

    def forward(self, input_ids, attention_mask):
        return (self.embedding(input_ids) * attention_mask[..., None]).sum(dim=1)


def test_a_saved_file_still_predicts_the_same():
    path = Path(__file__).parents[1] / "saved" / "own-inputs-v1.unspur"
    ids = np.arange(24).reshape(4, 6) * 7 % 20
    found = load(path, network=Text()).decision_function({"input_ids": ids, "attention_mask": ids > 2})
    np.testing.assert_allclose(found, np.loadtxt(path.with_suffix(".txt")), rtol=1e-3, atol=1e-4)


def convolution():
    return nn.Sequential(nn.Conv1d(3, 2, 3), nn.Flatten())


TOKENS = {"input_ids": IDS, "attention_mask": MASK}
UNCHANGED = {
    "signals": (Spy, SIGNALS, torch.tensor(SIGNALS)),
    "volumes in half": (Spy, volumes := torch.tensor(RNG.random((N, 1, 2, 3, 4))).half(), volumes),
    "bfloat16": (Spy, volumes.bfloat16(), volumes.bfloat16()),
    "float64 vectors": (Spy, vectors := 5 + RNG.random((N, 4)), torch.tensor(vectors)),
    "float32 vectors": (Spy, vectors.astype("f4"), torch.tensor(vectors).float()),
    "token IDs": (Spy, IDS.numpy(), IDS),
    "token IDs in lists": (Spy, IDS.tolist(), IDS),
    "pixels": (Spy, PIXELS, torch.tensor(PIXELS)),
    "a tuple, unpacked": (SpyOfTwo, (IDS, MASK), (IDS, MASK)),
    "a tuple, whole": (Spy, (IDS.numpy(), MASK), (IDS, MASK)),
    "a dict, unpacked": (SpyOfTwo, TOKENS | {"labels": LABELS, "text": ["a"] * N}, (IDS, MASK)),
    "a dict, whole": (Spy, TOKENS | {"labels": LABELS}, TOKENS),
    "a Dataset with the label": (SpyOfKeywords, StackDataset(**TOKENS, labels=LABELS), TOKENS),
    "a Dataset of pairs": (Spy, TensorDataset(IDS, LABELS), IDS),
    "a nested tuple": (SpyOfTwo, StackDataset(TensorDataset(IDS, MASK), LABELS), (IDS, MASK)),
    "a nested dict": (Spy, StackDataset(StackDataset(**TOKENS, label=LABELS), LABELS), TOKENS),
}


@pytest.mark.parametrize(("module", "X", "expected"), UNCHANGED.values(), ids=UNCHANGED)
def test_inputs_reach_the_module_unchanged_and_without_the_label(module, X, expected):
    model = fit(module(), X)
    SEEN.clear()
    assert model.predict(X).shape == (N,)
    assert type(SEEN[-1]) is type(expected)
    torch.testing.assert_close(SEEN[-1], expected, rtol=0, atol=0)


def test_images_are_converted_if_the_module_needs_it_or_channel_axis_is_given():
    expected = torch.tensor(PIXELS).movedim(3, 1) / 255
    for first, settings in ((nn.Conv2d(3, 3, 1), {}), (nn.Identity(), {"channel_axis": -1})):
        first.register_forward_pre_hook(lambda _, given: SEEN.append(given[0]))
        network = nn.Sequential(first, nn.Flatten(), nn.Softsign())
        fit(network, PIXELS, **settings).predict(PIXELS)
        torch.testing.assert_close(SEEN[-1], expected)


def test_a_frame_and_a_table_with_gaps_are_still_encoded():
    with_gap = np.where(np.arange(N)[:, None] == 3, np.nan, vectors)
    for X in (pd.DataFrame(vectors), with_gap):
        fit(Spy(), X).predict(X)
        assert SEEN[-1].dtype == torch.float32 and abs(SEEN[-1].mean()) < 0.1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda right, other: (right.sum(), right, other),
        lambda right, other: {"hidden": other, "pooler_output": other, "logits": right},
        lambda right, other: {"last_hidden_state": other, "pooler_output": right},
    ],
)
def test_of_several_outputs_the_logits_or_the_pooled_or_the_first_is_used(wrap):
    class Several(nn.Module):
        def forward(self, signals):
            return wrap(signals[:, 0], signals)

    np.testing.assert_array_equal(fit(Several(), SIGNALS).embed(SIGNALS)[:, :10], SIGNALS[:, 0])


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_a_module_in_another_precision_learns_and_is_saved(dtype, tmp_path):
    torch.manual_seed(0)
    X = torch.tensor(SIGNALS).to(dtype)
    model = fit(convolution().to(dtype), X, epochs=10, learning_rate=0.01, method="plain")
    assert np.mean(model.predict(X) == Y) > 0.7
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", network=convolution().to(dtype))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_model_of_tokens_answers_every_question(tmp_path):
    model = fit(Text(), TOKENS, checkpoint=tmp_path / "run")
    expected = model.predict_proba(TOKENS)
    np.testing.assert_array_equal(
        fit(Text(), TOKENS, checkpoint=tmp_path / "run").predict_proba(TOKENS), expected
    )
    model.save(tmp_path / "model")
    model = load(tmp_path / "model", network=Text())
    longer = {name: nn.functional.pad(tensor, (0, 3)) for name, tensor in TOKENS.items()}
    np.testing.assert_allclose(model.predict_proba(longer), expected, atol=1e-6)
    assert 0 <= model.score(TOKENS, Y, nuisance=SITE) <= 1
    assert "<img" not in audit(Y, model, X=TOKENS, nuisance=SITE).to_html()
    assert monitor(model, TOKENS).verdict != "unfamiliar rows"
    assert monitor(model, TOKENS | {"input_ids": IDS % 2}).verdict == "unfamiliar rows"
    assert model.adapt(TOKENS).predict(TOKENS).shape == (N,)
    with pytest.raises(UnspurError, match="lacks 'attention_mask'"):
        model.predict({"input_ids": IDS})
    with pytest.raises(UnspurError, match=r"input_ids: int64.*input_ids: float32"):
        model.predict(TOKENS | {"input_ids": IDS.float()})


def test_signals_are_never_shown_or_described_as_images():
    estimator = NeuralNuRDClassifier(convolution(), epochs=1, cv=2)
    report = compare(SIGNALS, Y, nuisance=SITE, estimator=estimator)
    assert "<img" not in report.to_html()
    found = str(monitor(report.models["NuRD"], SIGNALS + 9))
    assert "mean value" in found and "brightness" not in found
    with pytest.raises(UnspurError, match=r"cannot take float32 of shape \(n, 3, 8\)"):
        report.models["NuRD"].predict(SIGNALS[..., :8])


def test_a_search_a_critic_and_a_regressor_take_a_dataset_of_dicts():
    X = StackDataset(**TOKENS, labels=LABELS)
    with config_context(enable_metadata_routing=True):
        estimator = NeuralNuRDRegressor(Text(), epochs=1, cv=2, critic=Critic(steps=1))
        search = GridSearchCV(estimator, {"strength": [1]}, cv=2, error_score="raise", refit=False)
        assert np.isfinite(search.fit(X, Y + vectors[:, 0], nuisance=SITE).best_score_)


@pytest.mark.parametrize(
    ("network", "X", "settings", "message"),
    [
        (convolution(), SIGNALS.astype(float), {}, r"(?s)float64 of shape \(n, 3, 10\).*astype"),
        (Text(), TOKENS | {"input_ids": IDS[1:]}, {}, "have 119.*120 rows"),
        (Spy(), {"ids": [[1] * (1 + row % 2) for row in range(N)]}, {}, "padding=True"),
        (Spy(), [(IDS[row, : 2 + row % 2],) for row in range(N)], {}, "differ in shape"),
        (Spy(), TOKENS | {"text": ["a"] * N}, {}, "only numbers"),
        (Spy(), np.where(SIGNALS > 4, np.nan, SIGNALS), {}, "missing"),
        (Spy(), SIGNALS, {"nuisance": Border(1)}, "Border cannot make a nuisance"),
        (Spy(), IDS, {"nuisance": Inferred()}, "inferred from images or a table"),
        (Spy(), SIGNALS, {"randomization": "generate"}, "generators model tables and images"),
        (Spy(), StackDataset(*IDS.T.tolist()), {}, "starts with no array"),
        (None, TOKENS, {}, "only your own"),
        (None, SIGNALS, {"augment": "no"}, "True or False"),
    ],
)
def test_what_cannot_work_is_named(network, X, settings, message):
    with pytest.raises(UnspurError, match=message):
        fit(network, X, **settings)


def test_an_export_of_several_tensors_is_refused(tmp_path):
    pytest.importorskip("onnxruntime")
    with pytest.raises(UnspurError, match="only if it takes one float32 tensor"):
        export_onnx(fit(Text(), TOKENS), tmp_path / "model.onnx")


def test_a_small_module_is_trained_fully_at_the_default_rate():
    train, test = (
        make_colored_digits(n_classes=2, association=association, split=split, random_state=0)
        for split, association in [("train", 0.9), ("test", 0.5)]
    )
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(train.X.shape[1], 64), nn.ReLU())
    model = NeuralNuRDClassifier(module, random_state=0)
    model.fit(train.X.astype("float32"), train.y, nuisance=train.nuisance)
    assert np.mean(model.predict(test.X.astype("float32")) == test.y) > 0.82


def test_a_module_that_misses_the_width_of_an_encoded_table_is_told_why():
    X, y = np.column_stack([RNG.random((N, 3)), np.ones(N)]), np.arange(N) % 2
    with pytest.raises(UnspurError, match=r"drops constant columns.*LazyLinear"):
        NeuralNuRDClassifier(nn.Linear(4, 2)).fit(X, y, nuisance=np.arange(N) % 3)
    model = NeuralNuRDClassifier(nn.LazyLinear(2), epochs=1).fit(X, y, nuisance=np.arange(N) % 3)
    assert model.predict(X).shape == (N,)


def test_standardisation_and_augmentation_can_be_turned_off():
    images = torch.rand(N, 1, 14, 14, generator=torch.Generator().manual_seed(0))
    for is_on in (True, False):
        for X in (vectors, images):
            predictor = fit(None, X, standardize=is_on, augment=is_on).result_.fit.predictor
            examples = predictor.examples(X) if X is vectors else read_examples(X, "auto")
            batch = predictor.layout.batch(examples, np.arange(N), "cpu")
            assert np.allclose(batch, X) != is_on
        shift = predictor.members[0].body[0].train()
        assert all(torch.equal(shift(images), images) for _ in range(20)) != is_on


def test_a_float64_matrix_suits_a_float32_module_and_raw_pixels_get_a_warning():
    y = np.arange(N) % 2
    model = NeuralNuRDClassifier(nn.Linear(4, 2), epochs=1, random_state=0)
    assert model.fit(RNG.random((N, 4)), y, nuisance=np.arange(N) % 3).n_features_in_ == 4

    class Normalising(nn.Module):
        def forward(self, images):
            return (images - 0.5).mean(dim=(2, 3))

    pixels = RNG.integers(256, size=(N, 3, 6, 6), dtype=np.uint8)
    with pytest.warns(UserWarning, match="unchanged, as uint8"):
        model.set_params(network=Normalising()).fit(pixels, y, nuisance=np.arange(N) % 3)


def test_a_sequence_of_the_wrong_dtype_is_not_taken_for_an_image():
    class MeanOverTime(nn.Linear):
        def forward(self, steps):
            return super().forward(steps).mean(dim=1)

    with pytest.raises(UnspurError, match="astype"):
        NeuralNuRDClassifier(MeanOverTime(6, 4)).fit(
            RNG.random((N, 20, 6)), np.arange(N) % 2, nuisance=np.arange(N) % 3
        )
