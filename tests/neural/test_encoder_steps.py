"""An encoder follows its model's own image processor and steps, or refuses it, and keeps what a fit used."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import huggingface_hub  # noqa: E402
from PIL import Image  # noqa: E402
from safetensors.numpy import save_file  # noqa: E402

from tests.neural.conftest import TINY  # noqa: E402
from unspur import NuRDClassifier, UnspurError, UnspurWarning, load  # noqa: E402
from unspur.neural import NeuralNuRDClassifier, PretrainedEncoder  # noqa: E402
from unspur.neural._pretrained.encoder import encoder_from_settings  # noqa: E402
from unspur.neural._pretrained.files import _hub_answers  # noqa: E402
from unspur.neural._pretrained.fine_tuning import to_fine_tune  # noqa: E402
from unspur.neural._pretrained.image_steps import measured  # noqa: E402

TEXTS = ["the film was very very good", "bad film", "the film was long", "very bad", "good good film"]
IMAGES = np.random.default_rng(0).integers(60, 200, (3, 16, 16, 3), dtype=np.uint8)
WEIGHT, BIAS = np.sin(np.arange(32, dtype="f4")).reshape(4, 8), np.arange(4, dtype="f4") / 9
FRAME, ROW = pd.DataFrame({"text": TEXTS * 16}), np.arange(80)


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def with_processor(models, tmp_path, **settings):
    folder = shutil.copytree(models / "resnet", tmp_path / "resnet")
    write(folder / "preprocessor_config.json", settings)
    return folder


def with_steps(folder, *kinds, pooling=None, **dense):
    listed = [("Transformer", ""), ("Pooling", "1_Pooling"), *((kind, f"2_{kind}") for kind in kinds)]
    modules = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in listed]
    write(folder / "modules.json", modules)
    write(folder / "1_Pooling/config.json", pooling or {"pooling_mode_mean_tokens": True})
    write(folder / "2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"} | dense)
    save_file({"linear.weight": WEIGHT, "linear.bias": BIAS}, folder / "2_Dense/model.safetensors")
    return folder


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def as_released(encoder):
    settings = encoder._to_settings()
    del settings["steps"]
    return encoder_from_settings(settings)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("EfficientNet", {"size": {"height": 16, "width": 16}}),
        ("EfficientNet", {"size": {"height": 32, "width": 48}, "rescale_offset": True, "resample": 0}),
        ("MobileViT", {"size": 16, "crop_size": 16}),
        ("ViT", {"size": 16, "do_rescale": False, "do_normalize": False}),
        ("CLIP", {"size": 16, "crop_size": 16}),
    ],
)
def test_images_get_the_pixels_of_the_models_own_processor(models, tmp_path, family, settings):
    folder = with_processor(models, tmp_path, image_processor_type=f"{family}ImageProcessor", **settings)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    pixels = processor(list(map(Image.fromarray, IMAGES)), return_tensors="pt")["pixel_values"].float()
    expected = transformers.AutoModel.from_pretrained(folder)(pixels).pooler_output.flatten(1).detach()
    encoder = PretrainedEncoder(folder)
    for each in (encoder, encoder_from_settings(encoder._to_settings())):
        assert_allclose(each.transform(IMAGES), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("change", [np.square, lambda x: x / x.max(), np.fliplr, lambda x: x[..., [1, 0, 2]]])
def test_a_processor_that_is_not_a_scaling_of_channels_is_not_matched(change):
    class Processor:
        def __init__(self, change):
            self.change = change

        def __call__(self, image, **_):
            return {"pixel_values": torch.tensor(self.change(image / 255).copy()).permute(2, 0, 1)[None]}

    config = transformers.ViTConfig(image_size=16)
    assert measured(Processor(change), config) is None
    assert_allclose(measured(Processor(lambda x: 2 * x - 1), config).mean, 0.5)


def test_an_absent_processor_or_an_unknown_filter_is_refused(models, tmp_path):
    folder = with_processor(models, tmp_path, size=16, resample=1)
    with pytest.raises(UnspurError, match="more than unspur can repeat"):
        PretrainedEncoder(folder).transform(IMAGES)
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(UnspurError, match="Save its image processor"):
        PretrainedEncoder(folder).transform(IMAGES)


def test_steps_are_followed_in_their_order_and_do_not_share_a_cache(bert):
    mean = PretrainedEncoder(bert).transform(TEXTS)
    encoder = PretrainedEncoder(with_steps(bert, "Dense", "Normalize"))
    assert_allclose(encoder.transform(TEXTS), unit(np.tanh(mean @ WEIGHT.T + BIAS)), atol=1e-5)
    # Only files in subfolders change here, which the revision does not cover.
    with_steps(bert, "Dense", "Normalize", activation_function="torch.nn.Identity", bias=False)
    assert_allclose(encoder.transform(TEXTS), unit(mean @ WEIGHT.T), atol=1e-5)
    with_steps(bert, "Normalize", "Dense")
    assert_allclose(encoder.transform(TEXTS), np.tanh(unit(mean) @ WEIGHT.T + BIAS), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "settings", "removed", "message"),
    [
        ("LSTM", {}, None, "the step LSTM"),
        ("Dense", {"activation_function": "own.Tanh"}, None, "the activation own.Tanh"),
        ("Dense", {"use_residual": True}, None, "use_residual"),
        ("Dense", {}, "2_Dense/model.safetensors", "as safetensors"),
        ("Normalize", {}, "1_Pooling/config.json", "needs 1_Pooling"),
    ],
)
def test_a_step_that_cannot_be_followed_is_refused(bert, kind, settings, removed, message):
    with_steps(bert, kind, **settings)
    if removed:
        (bert / removed).unlink()
    with pytest.raises(UnspurError, match=message):
        PretrainedEncoder(bert).fit(TEXTS)


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_fine_tuning_starts_from_the_same_steps_and_saves_them(bert, tmp_path):
    vocabulary = transformers.AutoTokenizer.from_pretrained(bert).get_vocab()
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(bert)
    with_steps(bert, "Dense", pooling={"include_prompt": False})
    write(bert / "sentence_bert_config.json", {"do_lower_case": True})
    write(bert / "config_sentence_transformers.json", {"prompts": {"q": "the "}, "default_prompt_name": "q"})
    encoder, shouted = PretrainedEncoder(bert), FRAME.map(str.upper)
    vectors = encoder.transform(TEXTS)
    assert_allclose(encoder.transform(shouted.text[:5]), vectors, atol=1e-5)
    given = to_fine_tune(encoder, shouted)
    assert_allclose(
        given.body.eval()(torch.tensor(given.examples.fetch_all()))[:5].detach(), vectors, atol=1e-4
    )
    model = NeuralNuRDClassifier(encoder, epochs=1, cv=2).fit(FRAME, ROW % 5 < 2, nuisance=ROW % 2)
    model.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict_proba(FRAME), model.predict_proba(FRAME), atol=1e-5)


@pytest.fixture
def snapshot(bert, tmp_path, monkeypatch):
    """A model as transformers caches it, without the files of sentence-transformers, on an offline computer."""
    repository, commit = tmp_path / "hub/models--org--tiny", "a" * 40
    folder = shutil.copytree(bert, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    _hub_answers.cache_clear()
    return Path(folder)


def fitted():
    encoder = PretrainedEncoder("org/tiny", columns="text", cache=False)
    model = NuRDClassifier("linear", encoder=encoder, cv=2, random_state=0)
    return model.fit(FRAME, ROW % 5 < 2, nuisance=(ROW % 5 < 2) ^ (ROW % 7 == 0))


@pytest.mark.filterwarnings("ignore:Too few rows")
def test_a_fit_offline_warns_and_predicts_the_same_online(snapshot, tmp_path):
    with pytest.warns(UnspurWarning, match="whether org/tiny has modules.json"):
        model = fitted()
    before = model.predict_proba(FRAME)
    model.save(tmp_path / "model")
    with_steps(snapshot, "Normalize")
    for each in (model, load(tmp_path / "model")):
        assert_array_equal(each.predict_proba(FRAME), before)


@pytest.mark.filterwarnings("ignore:Too few rows")
def test_a_fit_online_predicts_the_same_offline(snapshot, tmp_path):
    with_steps(snapshot, "Dense", "Normalize")
    for name in ("sentence_bert_config.json", "config_sentence_transformers.json"):
        write(snapshot / name, {})
    model = fitted()
    before = model.predict_proba(FRAME)
    model.save(tmp_path / "model")
    (snapshot / "modules.json").unlink()
    shutil.rmtree(snapshot / "2_Dense")
    assert_array_equal(load(tmp_path / "model").predict_proba(FRAME), before)


def test_a_file_that_the_hub_is_known_to_lack_is_no_cause_for_a_warning(snapshot, recwarn):
    (absent := snapshot.parents[1] / ".no_exist" / snapshot.name).mkdir(parents=True)
    (absent / "modules.json").touch()
    PretrainedEncoder("org/tiny").fit(TEXTS)
    assert not recwarn


def test_a_mirrors_404_is_an_answer(snapshot, monkeypatch):
    def fail(*args, **kwargs):
        cause = OSError()
        cause.response = type("Response", (), {"status_code": 404})
        raise FileNotFoundError from cause

    assert not _hub_answers("org/tiny", snapshot.name, "one.json")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    assert _hub_answers("org/tiny", snapshot.name, "other.json")


def test_a_released_encoder_keeps_its_embeddings_until_it_is_fitted_again(models, bert, tmp_path):
    mean = PretrainedEncoder(bert).transform(TEXTS)
    old = as_released(PretrainedEncoder(with_steps(bert, "Dense", "Normalize")))
    for each in (old, encoder_from_settings(old._to_settings())):
        assert_allclose(each.transform(TEXTS), unit(mean), atol=1e-5)
    assert old.fit_transform(TEXTS).shape == (5, 4)

    settings = json.loads((models / "resnet/preprocessor_config.json").read_text())
    folder = with_processor(models, tmp_path, image_processor_type="EfficientNetImageProcessor", **settings)
    old, scaled_once = (
        as_released(PretrainedEncoder(folder)),
        PretrainedEncoder(models / "resnet").transform(IMAGES),
    )
    assert_allclose(old.transform(IMAGES), scaled_once, atol=1e-5)
    assert not np.allclose(clone(old).transform(IMAGES), scaled_once, atol=1e-2)


def test_a_long_text_is_cut_to_the_positions_that_roberta_can_use(bert):
    config = transformers.RobertaConfig(vocab_size=12, max_position_embeddings=18, **TINY)
    transformers.RobertaModel(config).save_pretrained(bert)
    long, fitting, shorter = PretrainedEncoder(bert).transform(["good " * n for n in (40, 14, 13)])
    assert_allclose(long, fitting, atol=1e-6)
    assert not np.allclose(long, shorter, atol=1e-4)


def test_the_encoder_names_its_columns_for_set_output(models, bert):
    for name, X in (("bert", TEXTS[:3]), ("vit", IMAGES)):
        pipeline = make_pipeline(PretrainedEncoder(models / name), LogisticRegression())
        pipeline.set_output(transform="pandas").fit(X, [0, 1, 0])
        assert list(pipeline[-1].feature_names_in_) == [f"pretrainedencoder{at}" for at in range(8)]
    frame = pd.DataFrame({"age": range(5), "a": TEXTS, "b": TEXTS[::-1]})
    encoder = PretrainedEncoder(bert, columns=["a", "b"], as_pair=True)
    expected = encoder.transform(frame)
    found = encoder.set_output(transform="pandas").fit(frame).transform(frame[["b", "age", "a"]])
    pd.testing.assert_frame_equal(found, expected)
