import json
import os
import pickle
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import huggingface_hub  # noqa: E402
from PIL import Image  # noqa: E402

from tests.neural.conftest import TINY, WORDS  # noqa: E402
from unspur import NuRDClassifier, load  # noqa: E402
from unspur._cli import main  # noqa: E402
from unspur._errors import UnspurError, UnspurWarning  # noqa: E402
from unspur._files.tables import trained_format  # noqa: E402
from unspur._io.model_file import read_model, write_model  # noqa: E402
from unspur._progress import reporting_to  # noqa: E402
from unspur.neural._pretrained import PretrainedEncoder, networks  # noqa: E402
from unspur.neural._pretrained.encoder import encoder_from_settings  # noqa: E402
from unspur.neural._pretrained.files import locate  # noqa: E402

TEXTS = ["the film was very very good", "bad film", "the film was long", "very bad", "good good film"]
IMAGES = np.random.default_rng(0).integers(60, 200, (5, 20, 24, 3), dtype=np.uint8)


def fetched(name):
    try:
        source = locate(name)
        source.fetch()
    except UnspurError as error:
        pytest.skip(f"cannot fetch the model: {error}")
    return source.folder


def resized(images, side, resample):
    planes = np.moveaxis(images, 3, 1).astype("f4") / 255
    return np.array([[Image.fromarray(p).resize((side, side), resample) for p in image] for image in planes])


def forbid_loading(monkeypatch):
    monkeypatch.setattr(
        "unspur.neural._pretrained.encoder.load_network", lambda *_: pytest.fail("the model was loaded")
    )


def test_minilm_agrees_with_transformers_on_one_text_at_a_time():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    folder, texts = fetched(name), ["A fine film.", "good " * 250 + "awful " * 200, ""]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder)
    encoder = PretrainedEncoder(name)
    for text, vector in zip(texts, encoder.transform([*texts[:2], None]), strict=True):
        tokens = tokenizer(text, truncation=True, max_length=256, return_tensors="pt")
        mean = model(**tokens).last_hidden_state[0].mean(dim=0).detach()
        assert_allclose(vector, mean / mean.norm(), atol=1e-5)
    assert encoder._to_settings()["revision"] == folder.name


@pytest.mark.parametrize("size", [None, 56])
def test_dinov2_agrees_with_its_processor_without_the_crop(size):
    folder = fetched("facebook/dinov2-small")
    # In transformers 5.0 the plain name is the PIL processor.
    kind = getattr(transformers, "BitImageProcessorPil", None) or transformers.BitImageProcessor
    processor = kind.from_pretrained(folder)
    # Resized as floats, since the processor would round to 8 bits, which DINOv2 notices.
    whole = list(resized(IMAGES[:2], size or 224, processor.resample))
    pixels = processor(whole, do_resize=False, do_center_crop=False, do_rescale=False, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(folder)(**pixels).pooler_output.detach().numpy()
    found = PretrainedEncoder("facebook/dinov2-small", image_size=size).transform(IMAGES[:2])
    assert found.dtype == np.float32
    assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("name", ["vit", "resnet"])
def test_images_are_resized_whole_and_normalised(models, name):
    pixels = torch.tensor(resized(IMAGES, 16, Image.Resampling.BILINEAR))
    pixels = (pixels - torch.tensor([0.4, 0.5, 0.6])[:, None, None]) / torch.tensor([0.2, 0.3, 0.4])[
        :, None, None
    ]
    states = transformers.AutoModel.from_pretrained(models / name)(pixels).last_hidden_state.detach()
    expected = states[:, 0] if name == "vit" else states.mean(dim=(2, 3))
    assert_allclose(PretrainedEncoder(models / name, batch_size=2).transform(IMAGES), expected, atol=1e-4)


def test_layouts_and_dtypes_agree(models):
    embed = PretrainedEncoder(models / "vit", image_size=24).transform
    with_alpha = np.concatenate([IMAGES, IMAGES[..., :1]], axis=3)
    for same in (
        np.moveaxis(IMAGES, 3, 1),
        IMAGES / 255,
        IMAGES.astype("u2") * 257,
        with_alpha,
        list(IMAGES),
    ):
        assert_allclose(embed(same), embed(IMAGES), atol=1e-4)
    assert_allclose(embed(IMAGES[..., 0]), embed(IMAGES[..., [0, 0, 0]]), atol=1e-4)


@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=20).map(" ".join), min_size=1, max_size=5))
def test_a_text_does_not_depend_on_its_neighbours(models, texts):
    embed = PretrainedEncoder(models / "bert", batch_size=3, cache=False).transform
    assert_allclose(embed(texts), np.vstack([embed([text]) for text in texts]), atol=1e-5)


def test_a_frame_keeps_its_other_columns_and_survives_as_settings(bert):
    frame = pd.DataFrame({"age": range(5), "note": TEXTS, "site": list("aabba")}, index=[3, 3, 1, 0, 9])
    encoder = PretrainedEncoder(bert)
    found = encoder.fit_transform(frame)
    assert encoder.columns_ == ["note"]
    assert list(found) == ["age", *(f"note_{i}" for i in range(8)), "site"]
    pd.testing.assert_frame_equal(found[["age", "site"]], frame[["age", "site"]])
    assert_array_equal(found.iloc[:, 1:9], encoder.transform(frame["note"]))
    restored = encoder_from_settings(json.loads(json.dumps(encoder._to_settings())))
    for copy in (restored, pickle.loads(pickle.dumps(encoder))):
        pd.testing.assert_frame_equal(copy.transform(frame[:1]), found[:1])
    assert len(pickle.dumps(encoder)) < 1000
    assert "site_0" in clone(encoder).set_params(columns="site").transform(frame)


def test_changed_weights_warn_and_miss_the_cache(bert):
    encoder = PretrainedEncoder(bert)
    before, settings = encoder.transform(TEXTS), encoder._to_settings()
    transformers.BertModel(transformers.BertConfig.from_pretrained(bert)).save_pretrained(bert)
    with pytest.warns(UnspurWarning, match="revision"):
        assert not np.allclose(encoder_from_settings(settings).transform(TEXTS), before)


def test_cached_rows_need_no_model_but_other_settings_do(models, monkeypatch):
    encoder = PretrainedEncoder(models / "vit")
    vectors = encoder.transform(IMAGES)
    assert not np.allclose(clone(encoder).set_params(image_size=8).transform(IMAGES), vectors)
    assert not np.allclose(encoder.transform(IMAGES.reshape(5, 24, 20, 3)), vectors)
    forbid_loading(monkeypatch)
    assert_array_equal(clone(encoder).transform(IMAGES[[4, 0, 4]]), vectors[[4, 0, 4]])


def test_interrupted_work_resumes(bert):
    def interrupt(doing, done, total):
        if done == 2:
            raise KeyboardInterrupt

    encoder, totals = PretrainedEncoder(bert, batch_size=1), []
    with reporting_to(interrupt), pytest.raises(KeyboardInterrupt):
        encoder.transform(TEXTS)
    with reporting_to(lambda doing, done, total: totals.append(total)):
        encoder.transform(TEXTS)
    assert set(totals) == {3}


@pytest.mark.parametrize("damage", ["file", "rows"])
def test_a_damaged_cache_is_mended(bert, cache, monkeypatch, damage):
    encoder = PretrainedEncoder(bert)
    vectors = encoder.transform(TEXTS)
    (path,) = cache.iterdir()
    if damage == "file":
        path.write_bytes(b"noise" * 1000)
    else:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE vectors SET vector = zeroblob(32)")
    assert_array_equal(encoder.transform(TEXTS), vectors)
    forbid_loading(monkeypatch)
    assert_array_equal(encoder.transform(TEXTS), vectors)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes.")
def test_the_cache_is_private(bert, cache):
    def modes():
        return [path.stat().st_mode & 0o777 for path in (cache, *cache.glob("embeddings-*"))]

    def open_to_all():
        for path in (cache, *cache.iterdir()):
            path.chmod(0o755)

    PretrainedEncoder(bert).transform(TEXTS)
    assert modes() == [0o700, 0o600]
    open_to_all()
    PretrainedEncoder(bert).transform(TEXTS)
    assert modes() == [0o700, 0o700]
    (cache / "notes.txt").touch()
    open_to_all()
    PretrainedEncoder(bert).transform(TEXTS)
    assert modes() == [0o755, 0o700]


def test_an_output_cannot_replace_a_file_of_the_encoder(bert, tmp_path, capsys):
    pd.DataFrame(
        {"text": [f"{TEXTS[at % 5]} {at}" for at in range(60)], "y": [0, 1] * 30, "z": [0, 0, 1] * 20}
    ).to_csv(tmp_path / "t.csv", index=False)
    before = (weights := bert / "model.safetensors").read_bytes()
    words = ["--label", "y", "--nuisance", "z", "--encoder", str(bert), "-o", str(weights)]
    with pytest.raises(SystemExit, match="2"):
        main(["fit", str(tmp_path / "t.csv"), *words])
    assert "also an input" in capsys.readouterr().err and weights.read_bytes() == before


def test_no_cache_and_an_unwritable_one(bert, cache):
    vectors = PretrainedEncoder(bert, cache=False).transform(TEXTS)
    assert not cache.exists()
    cache.write_text("a file in the way")
    with pytest.warns(UnspurWarning, match="Cannot keep"):
        assert_array_equal(PretrainedEncoder(bert).transform(TEXTS), vectors)


def test_concurrent_writers_lose_nothing(models, monkeypatch):
    vectors = PretrainedEncoder(models / "resnet", cache=False).transform(IMAGES)
    encoder = PretrainedEncoder(models / "resnet", batch_size=1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(encoder.transform, [IMAGES[i : i + 2] for i in range(4)]))
    forbid_loading(monkeypatch)
    assert_allclose(encoder.transform(IMAGES), vectors, atol=1e-5)


def test_loading_is_silent_and_leaves_torch_s_seed_alone(models, capfd):
    networks.load_network.cache_clear()
    state, verbosity = torch.get_rng_state(), transformers.logging.get_verbosity()
    PretrainedEncoder(models / "vit").transform(IMAGES)
    assert capfd.readouterr() == ("", "")
    assert torch.equal(state, torch.get_rng_state())
    assert transformers.logging.get_verbosity() == verbosity


@pytest.mark.parametrize(
    ("name", "settings", "X", "message"),
    [
        ("bert", {}, IMAGES, "looks like images"),
        ("bert", {}, ["good", 3], "row 1"),
        ("bert", {}, "good", "list of one or more"),
        ("bert", {}, pd.DataFrame({"age": [1, 2]}), "No column"),
        ("bert", {"columns": ["not"]}, pd.DataFrame({"note": TEXTS}), "Did you mean 'note'"),
        ("bert", {}, pd.DataFrame({"note": TEXTS, "note_0": 1}), "Rename"),
        ("bert", {"batch_size": 0}, TEXTS, "batch_size"),
        ("bert", {"device": "abacus"}, TEXTS, "device"),
        ("vit", {}, TEXTS, "encodes images"),
        ("vit", {}, IMAGES.astype(float), "from 0 to 1"),
        ("vit", {}, IMAGES * np.nan, "NaN"),
        ("vit", {"image_size": 2}, IMAGES, "image_size"),
        ("absent", {}, TEXTS, "no folder"),
    ],
)
def test_bad_input_is_explained(models, name, settings, X, message):
    with pytest.raises(UnspurError, match=message):
        PretrainedEncoder(models / name, **settings).transform(X)


@pytest.mark.parametrize("index", [False, True])
def test_pickled_weights_are_refused(bert, index):
    weights = transformers.AutoModel.from_pretrained(bert).state_dict()
    torch.save(weights, bert / "pytorch_model.bin")
    (bert / "model.safetensors").unlink()
    if index:
        shards = {"metadata": {}, "weight_map": dict.fromkeys(weights, "pytorch_model.bin")}
        (bert / "model.safetensors.index.json").write_text(json.dumps(shards))
    with pytest.raises(UnspurError, match="as safetensors"):
        PretrainedEncoder(bert).transform(TEXTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 2}, "partly random"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}, "custom code"),
    ],
)
def test_missing_weights_and_custom_code_are_refused(bert, change, message):
    config = bert / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UnspurError, match=message):
        PretrainedEncoder(bert).transform(TEXTS)


def test_a_folder_without_its_tokenizer_is_refused(bert):
    for path in [*bert.glob("tokenizer*"), *bert.glob("vocab*")]:
        path.unlink()
    with pytest.raises(UnspurError, match="tokenizer"):
        PretrainedEncoder(bert).transform(TEXTS)


@pytest.mark.parametrize(("status", "message"), [(404, "Check the spelling"), (None, "Check the network")])
def test_hub_failures_are_told_apart(monkeypatch, status, message):
    def fail(*args, **kwargs):
        error = OSError()
        error.response = type("Response", (), {"status_code": status})
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(UnspurError, match=message):
        PretrainedEncoder("some/model").transform(TEXTS)


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_the_command_line_predicts_with_a_text_encoder_fitted_in_python(bert, tmp_path):
    row = np.arange(80)
    frame = pd.DataFrame(
        {
            "review": np.array(TEXTS)[row % 5],
            "ward": np.array(["007", "a", "b"])[row % 3],
            "age": np.sin(row) * 9,
        }
    )
    model = NuRDClassifier("linear", encoder=PretrainedEncoder(bert, columns="review"), cv=2, random_state=0)
    model.fit(frame, (row % 5 < 2) ^ (frame.age > 7), nuisance=row % 2).save(tmp_path / "model")
    assert {name: known.type for name, known in trained_format(model).columns.items()} == {
        "review": "text",
        "ward": "text",
        "age": "number",
    }
    frame.to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "predict",
                *(str(tmp_path / name) for name in ("model", "new.csv")),
                "-o",
                str(tmp_path / "out.csv"),
            ]
        )
    assert_allclose(
        pd.read_csv(tmp_path / "out.csv").iloc[:, -1], model.predict_proba(frame)[:, 1], atol=1e-4
    )


def with_steps(folder, pooling, prompt=None):
    steps = [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]
    (folder / "modules.json").write_text(json.dumps(steps))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    prompts = {"prompts": {"query": prompt}, "default_prompt_name": "query" if prompt else None}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    return folder


def states_of(folder, *texts):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    return transformers.AutoModel.from_pretrained(folder)(**tokens).last_hidden_state[0].detach().numpy()


@pytest.mark.parametrize(
    ("flag", "pool"),
    [
        ("cls_token", lambda states: states[0]),
        ("max_tokens", lambda states: states.max(axis=0)),
        ("lasttoken", lambda states: states[-1]),
        ("weightedmean_tokens", lambda states: np.average(states, 0, np.arange(len(states)) + 1)),
    ],
)
def test_texts_are_pooled_and_prefixed_as_the_models_files_say(bert, flag, pool):
    folder = with_steps(bert, {f"pooling_mode_{flag}": True}, "the ")
    expected = [pool(states_of(folder, f"the {text}")) for text in TEXTS]
    assert_allclose(PretrainedEncoder(folder).transform(TEXTS), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_an_encoder_from_a_released_file_keeps_the_mean(bert, tmp_path):
    encoder = PretrainedEncoder(with_steps(bert, {"pooling_mode_cls_token": True}), columns="text")
    frame, row = pd.DataFrame({"text": TEXTS * 16}), np.arange(80)
    # The fit also fills the cache, which must not serve the older encoder.
    model = NuRDClassifier("linear", encoder=encoder, cv=2, random_state=0)
    model.fit(frame, row % 5 < 2, nuisance=row % 2).save(path := tmp_path / "model")
    content = read_model(path)
    saved = content["settings"]["encoder"]
    saved["pairs"] = [pair for pair in saved["pairs"] if not pair[0].startswith("as_")]
    write_model(path, content)
    expected = [states_of(bert, text).mean(axis=0) for text in TEXTS]
    assert_allclose(load(path).encoder.transform(frame[:5]), expected, atol=1e-5)


@pytest.mark.parametrize("family", ["IJepa", "Beit"])
def test_without_a_class_token_in_use_all_patches_count(models, tmp_path, family):
    config = getattr(transformers, f"{family}Config")(
        image_size=16, patch_size=4, initializer_range=0.5, **TINY
    )
    model = getattr(transformers, f"{family}Model")(config).eval()
    model.save_pretrained(tmp_path)
    processor = {"image_mean": [0, 0, 0], "image_std": [1, 1, 1], "size": 16}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    images = IMAGES[:, :16, :16]
    output = model(torch.tensor(images / 255).float().permute(0, 3, 1, 2))
    expected = output.pooler_output if family == "Beit" else output.last_hidden_state.mean(dim=1)
    assert_allclose(PretrainedEncoder(tmp_path).transform(images), expected.detach(), atol=1e-4)


def test_two_texts_are_also_embedded_as_a_pair(bert):
    frame = pd.DataFrame({"premise": TEXTS, "hypothesis": TEXTS[::-1]})
    found = PretrainedEncoder(bert, columns=list(frame), as_pair=True).transform(frame)
    expected = [states_of(bert, *pair).mean(axis=0) for pair in frame.to_numpy()]
    assert_allclose(found.filter(regex=r"\+hypothesis_\d"), expected, atol=1e-5)
    assert found["premise+hypothesis_likeness"][2] == pytest.approx(1)
