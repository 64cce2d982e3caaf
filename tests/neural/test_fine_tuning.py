import pickle
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from PIL import Image  # noqa: E402

import unspur  # noqa: E402
from tests.neural.conftest import TINY  # noqa: E402
from unspur._cli import main  # noqa: E402
from unspur._progress import Lines, reporting_to  # noqa: E402
from unspur.neural import (  # noqa: E402
    Critic,
    NeuralNuRDClassifier,
    NeuralNuRDRegressor,
    PretrainedEncoder,
    _checkpoint,
    _image_files,
    _inputs,
)
from unspur.neural._inputs import read_examples  # noqa: E402
from unspur.neural._pretrained.body import Backbone, PretrainedBody, augmented  # noqa: E402
from unspur.neural._pretrained.fine_tuning import to_fine_tune  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
QUICK = {"epochs": 2, "cv": 2, "random_state": 0}


def photographs(n=300, association=0.85, seed=0):
    """Green shows the label, and red the site, more clearly."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    site = np.where(rng.random(n) < association, y, 1 - y)
    colour = np.column_stack([160 * site, 50 * y + rng.normal(50, 15, n), np.full(n, 90)])
    return (
        (colour[:, None, None] + rng.integers(40, size=(n, 16, 16, 3))).clip(0, 255).astype(np.uint8),
        y,
        site,
    )


def pairs(n=200):
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=(2, n))
    fillers = [" ".join(rng.choice(["the", "film", "was", "very", "long"], 5)) for _ in range(n)]
    words = np.array(["bad", "good"])
    # Both words are always there, so only their places tell the label.
    first, second = (np.char.add(" ", words[own]) for own in (y, 1 - y))
    return (
        pd.DataFrame({"first": np.char.add(fillers, first), "second": np.char.add(fillers, second)}),
        y,
        site,
    )


def weights_of(model):
    return model.result_.fit.predictor.members[0].body.model.state_dict()


@pytest.fixture(scope="module")
def compared(models):
    X, y, site = photographs()
    settings = QUICK | {"epochs": 6, "learning_rate": 1e-2}
    model = NeuralNuRDClassifier(PretrainedEncoder(models / "resnet"), **settings)
    return unspur.compare(X, y, nuisance=site, estimator=model)


def test_a_tuned_network_holds_when_the_shortcut_flips(compared):
    X, y, _ = photographs(association=0.1, seed=1)
    plain, ours = (np.mean(compared.models[name].predict(X) == y) for name in ("plain", "NuRD"))
    assert ours > max(0.85, plain)
    assert "resnet, fine-tuned" in compared.models["NuRD"].learner_


def test_it_is_audited_monitored_and_adapted(compared):
    model, (X, y, site) = compared.models["NuRD"], photographs(association=0.1, seed=1)
    assert unspur.audit(y, model, X=X, nuisance=site).worst_case > 0.7
    assert unspur.monitor(model, X).verdict == "the association has shifted"
    assert np.mean(model.adapt(X).predict(X) == y) > 0.85


@pytest.mark.parametrize("name", ["vit", "bert"])
def test_one_file_holds_all_that_prediction_needs(models, tmp_path, name):
    folder, (X, y, site) = (
        shutil.copytree(models / name, tmp_path / name),
        pairs() if name == "bert" else photographs(100),
    )
    model = NeuralNuRDRegressor(PretrainedEncoder(folder), **QUICK).fit(X, y + site / 3, nuisance=site)
    model.save(tmp_path / "model")
    shutil.rmtree(folder)
    for again in (unspur.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_allclose(again.predict(X), model.predict(X), atol=1e-5)


def test_the_body_starts_from_the_frozen_encoders_vectors(models):
    images, frame = photographs(5)[0], pairs(5)[0]
    encoder = PretrainedEncoder(models / "vit")
    body = to_fine_tune(encoder, read_examples(images, "auto")).body.eval()
    found = body(torch.tensor(images / 255).float().permute(0, 3, 1, 2))
    assert_allclose(found.detach(), encoder.transform(images), atol=1e-3)

    encoder = PretrainedEncoder(models / "bert", columns=list(frame), as_pair=True)
    given = to_fine_tune(encoder, frame)
    found = given.body.eval()(torch.tensor(given.examples.fetch_all()))
    assert_allclose(found.detach(), encoder.transform(frame).filter(regex=r"\+second_\d"), atol=1e-3)


def test_a_pair_is_read_as_a_pair(models):
    X, y, site = pairs()
    model = NeuralNuRDClassifier(
        PretrainedEncoder(models / "bert"), **QUICK | {"epochs": 20, "learning_rate": 1e-2}
    )
    assert np.mean(model.fit(X, y, nuisance=site).predict(X) == y) > 0.9


def test_only_the_last_blocks_move(models):
    X, y, site = photographs(100)
    model = NeuralNuRDClassifier(PretrainedEncoder(models / "resnet", last_blocks=1), **QUICK).fit(
        X, y, nuisance=site
    )
    before, after = (
        dict(transformers.AutoModel.from_pretrained(models / "resnet").named_parameters()),
        weights_of(model),
    )
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert moved == {name for name in before if name.startswith("encoder.stages.1")}


def test_a_fit_resumes(models, tmp_path, monkeypatch):
    def stop(doing, done, total):
        if "fold 2" in doing and done == 2:
            raise KeyboardInterrupt

    def fitted(**given):
        return NeuralNuRDClassifier(PretrainedEncoder(models / "resnet"), **QUICK, **given).fit(
            X, y, nuisance=site
        )

    (X, y, site), steps = photographs(150), []
    monkeypatch.setattr(_checkpoint, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(_checkpoint, "_TRAIN_TO_WRITE_RATIO", 0)
    with reporting_to(stop), pytest.raises(KeyboardInterrupt):
        fitted(checkpoint=tmp_path / "kept")
    with reporting_to(
        lambda doing, done, total: steps.append(done) if "Training" in doing and done else None
    ):
        resumed = fitted(checkpoint=tmp_path / "kept")
    assert 0 < len(steps) < 5
    assert_allclose(resumed.decision_function(X), fitted().decision_function(X), atol=1e-5)


@pytest.mark.parametrize("channels", [1, 3])
def test_augmentation_keeps_a_mark_in_any_corner_where_it_was(channels):
    torch.manual_seed(0)
    for row, column in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        images = torch.zeros(100, channels, 64, 64)
        images[:, :, -row, -column] = 1
        moved = augmented(images)
        quarters = torch.nn.functional.max_pool2d(moved, 32)
        assert quarters[:, :, row, column].min() > 0.8 and quarters.count_nonzero() == 100 * channels
        assert len(moved.sum(dim=(1, 2, 3)).unique()) > 50


def test_augmentation_is_exact_in_mixed_precision():
    ramp = torch.arange(224.0).expand(4, 1, 224, 224)
    torch.manual_seed(0)
    exact = augmented(ramp)
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(augmented(ramp), exact)


def test_augmentation_can_be_turned_off(models):
    images = photographs(5)[0]
    body = to_fine_tune(PretrainedEncoder(models / "resnet"), read_examples(images, "auto")).body.train()
    batch = torch.tensor(images / 255).float().permute(0, 3, 1, 2)
    assert not torch.equal(body(batch), body(batch))
    body.augments = False
    assert torch.equal(body(batch), body(batch))


def test_every_transformer_is_tuned_at_the_lower_rate(models):
    clip = transformers.CLIPVisionModel(transformers.CLIPVisionConfig(image_size=32, **TINY))
    vit, resnet = (transformers.AutoModel.from_pretrained(models / name) for name in ("vit", "resnet"))
    rates = [
        PretrainedBody(each, Backbone("", "", 8, None, None)).learning_rate for each in (clip, vit, resnet)
    ]
    assert rates[0] == rates[1] < rates[2]


def test_a_log_is_told_the_time_left(monkeypatch):
    lines, clock = [], iter([0, 0, 60])
    monkeypatch.setattr("unspur._progress.time.monotonic", lambda: next(clock))
    listener = Lines(lines.append, 30, greets=False)
    listener("training", 0, 100)
    listener("training", 20, 100)
    assert lines == ["Training: 20 of 100, about 4 min left"]


@pytest.mark.parametrize(
    ("name", "encoder", "settings", "message"),
    [
        ("bert", {}, {}, "encodes text, which X does not hold"),
        ("resnet", {"last_blocks": 3}, {}, "has 2 blocks"),
        ("resnet", {"last_blocks": 0}, {}, "last_blocks"),
        ("resnet", {}, {"critic": Critic()}, "Leave out the critic"),
    ],
)
def test_refusals(models, name, encoder, settings, message):
    X, y, site = photographs(60)
    with pytest.raises(unspur.UnspurError, match=message):
        NeuralNuRDClassifier(PretrainedEncoder(models / name, **encoder), **settings).fit(X, y, nuisance=site)


def test_the_command_gives_the_same_model_from_streamed_files(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_inputs, "_SAMPLE_ROWS", 16)
    X, y, site = photographs(48)
    for row, image in enumerate(X):
        Image.fromarray(image).save(f"{row}.png")
    table = {
        "path": [f"{row}.png" for row in range(len(y))],
        "y": y,
        "site": site,
        "ward": np.arange(len(y)) % 2,
    }
    pd.DataFrame(table).to_csv("data.csv", index=False)

    def fitted(*more):
        words = shlex.split("fit data.csv --label y --nuisance site --epochs 1 --image-size 16 -o m")
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*words, "--fine-tune", str(models / "resnet"), *more])
        return unspur.load("m").decision_function(X)

    held, sizes, read = fitted(), [], _image_files.read_images
    monkeypatch.setattr(_image_files, "_MAX_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(_image_files, "_FORMAT_SAMPLE_SIZE", 10)
    monkeypatch.setattr(
        _image_files, "read_images", lambda paths, **given: sizes.append(paths) or read(paths, **given)
    )
    assert_array_equal(fitted(), held)
    assert len(sizes) > 5
    fitted("--across", "ward", "--report", "r.html")
    assert "at a new site" in Path("r.html").read_text(encoding="utf-8")


def test_a_network_for_texts_is_not_exported(tmp_path):
    pytest.importorskip("onnxruntime")
    model = unspur.load(Path(__file__).parents[1] / "saved" / "tuned-texts-v1.unspur")
    with pytest.raises(unspur.UnspurError, match="no tokenizer"):
        unspur.export_onnx(model, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("beside", "positions"), [("post-{}".format, (1,)), (lambda row: "ab"[row % 2], (0, 1))]
)
def test_an_id_is_not_half_of_a_pair_but_a_short_answer_is(models, beside, positions):
    frame = pd.DataFrame({"beside": map(beside, range(200)), "text": pairs()[0]["first"]})
    assert to_fine_tune(PretrainedEncoder(models / "bert"), frame).body.backbone.tokens.positions == positions


def test_a_column_that_is_not_read_is_neither_needed_nor_watched(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, site = pairs()
    table = X[["first"]].assign(forum=np.arange(len(y)) % 7, y=y, site=site)
    table.to_csv("data.csv", index=False)
    table[["first"]].to_csv("texts.csv", index=False)
    fit = "fit data.csv --label y --nuisance site --epochs 1 -o m --fine-tune"
    for words in ([*fit.split(), str(models / "bert")], ["predict", "m", "texts.csv"]):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(words)
    model = unspur.load("m")
    assert model.feature_kinds_ == {"first": "text"}
    assert "forum" not in repr(unspur.monitor(model, table.assign(forum=99)))
