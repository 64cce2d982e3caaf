"""A nuisance in words, and the naming of shortcuts, with tiny models that know colours and a few words."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import unspur
from unspur import NuRDClassifier, UnspurError, UnspurWarning
from unspur._cli import main
from unspur._nuisance.sources.concepts import read_items
from unspur._nuisance.sources.vocabulary import FOR_IMAGES, Theme
from unspur._progress import reporting_to
from unspur._questions.naming import Described
from unspur.sources import Concepts, Inferred

torch, transformers, Image = map(pytest.importorskip, ("torch", "transformers", "PIL.Image"))
pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")

COLOURS = {"a red photo": (200, 40, 40), "a blue photo": (40, 40, 200), "a green photo": (40, 200, 40)}
RED, BLUE, GREEN = COLOURS
FILLERS = [f"w{k}" for k in range(40)]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "blue", "green", "music", "sport", *FILLERS]
TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
TEXT = {"vocab_size": len(WORDS), "max_position_embeddings": 16, "pad_token_id": 0, **TINY}


def tokenizer():
    return transformers.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})


def tokens(texts):
    return tokenizer()(
        texts, padding="max_length", max_length=16, return_tensors="pt", return_token_type_ids=False
    )


def two_towers(kind, folder):
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(
        text_config=TEXT | {"bos_token_id": 2, "eos_token_id": 3},
        vision_config=TINY | {"image_size": 8, "patch_size": 8},
    )
    tokenizer().save_pretrained(folder)
    processor = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": 8, "crop_size": 8}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return getattr(transformers, f"{kind}Model")(config)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Its projections are solved so that each colour and its phrases share an axis. Other phrases get a fourth."""
    folder = tmp_path_factory.mktemp("clip")
    network = two_towers("CLIP", folder)
    phrases = [form + each for form in ("", "an image of ") for theme in FOR_IMAGES for each in theme.phrases]
    axes = [next((at for at, word in enumerate(WORDS[5:8]) if word in each.split()), 3) for each in phrases]
    pixels = torch.tensor([*COLOURS.values()])[..., None, None].expand(-1, -1, 8, 8) / 127.5 - 1
    with torch.no_grad():
        for projection, outputs, wanted in [
            (network.text_projection, network.text_model(**tokens(phrases)), axes),
            (network.visual_projection, network.vision_model(pixels), [0, 1, 2]),
        ]:
            inverse = torch.linalg.pinv(outputs.pooler_output, rtol=1e-4)
            projection.weight.copy_((inverse @ torch.eye(projection.out_features)[wanted]).T)
    network.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Its embedding is close to the mean of a text's words."""
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    network = transformers.BertModel(transformers.BertConfig(**TEXT))
    network.embeddings.word_embeddings.weight.data[5:] *= 50
    network.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def planted(n_rows):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    return rng, y, y ^ (rng.random(n_rows) < 0.15)


def pictures(n_rows=300, side=8):
    """Most pictures of class 1 are blue, and most others red."""
    rng, y, is_blue = planted(n_rows)
    pixels = np.array([*COLOURS.values()])[is_blue, None, None] + rng.normal(0, 12, (n_rows, 8, 8, 3))
    return pixels.clip(0, 255).astype(np.uint8).repeat(side // 8, 1).repeat(side // 8, 2), y, is_blue


def posts(n_rows=300):
    rng, y, is_sport = planted(n_rows)
    texts = [" ".join([["music", "sport"][own]] * 4 + list(rng.choice(FILLERS, 6))) for own in is_sport]
    return pd.DataFrame({"post": texts}), pd.Series(y, name="y"), is_sport


def write_folders(X, y, root):
    for row, (pixels, label) in enumerate(zip(X, y, strict=True)):
        (root / f"class{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / f"class{label}" / f"{row:03}.png", compress_level=1)
    order = np.argsort(y, kind="stable")
    return X[order], np.array(["class0", "class1"])[y[order]]


def run(command, capsys, status=0):
    with pytest.raises(SystemExit, match=f"^{status}$"):
        main(shlex.split(command))
    return capsys.readouterr()


@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_one_phrase_gives_the_models_own_cosine_less_the_vocabularys(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("unspur._nuisance.sources.concepts.FOR_IMAGES", (Theme(("blue",), True),))
    network = two_towers(kind, tmp_path)
    network.save_pretrained(tmp_path)
    X = np.random.default_rng(0).integers(256, size=(20, 8, 8, 3), dtype=np.uint8)
    with torch.no_grad():
        pixels = torch.tensor(X).permute(0, 3, 1, 2) / 127.5 - 1
        output = network(
            **tokens(["red", "an image of red", "blue", "an image of blue"]), pixel_values=pixels
        )
    red, blue = torch.nn.functional.normalize(output.text_embeds.reshape(2, 2, -1).sum(1), dim=1)
    expected = output.image_embeds @ (red - blue)
    np.testing.assert_allclose(Concepts(["red"], model=tmp_path).transform(X), expected, atol=0.01)


def test_images_in_any_form_are_sorted_once_and_with_progress(clip, monkeypatch):
    X, _, is_blue = pictures(40)
    source, expected, steps = Concepts([RED, BLUE], model=clip), np.where(is_blue, BLUE, RED).tolist(), []
    with reporting_to(lambda *step: steps.append(step)):
        assert source.transform(X).tolist() == expected
    assert steps[-1] == ("Comparing images with phrases", 3, 3)
    tensor = torch.tensor(X).permute(0, 3, 1, 2) / 255
    for form in (tensor, torch.utils.data.TensorDataset(tensor), list(X)):
        assert source.transform(form).tolist() == expected
    monkeypatch.setattr("unspur.neural._pretrained.meanings._load", None)
    assert source.transform(X[::-1]).tolist() == expected[::-1]


def test_a_saved_model_has_lost_the_shortcut_and_predicts_without_the_encoder(encoder, tmp_path):
    X, y, is_sport = posts()
    own = shutil.copytree(encoder, tmp_path / "own")
    source = Concepts(["music", "sport"], model=own)
    assert ((source.transform(X) == "sport") == is_sport).all()
    model = NuRDClassifier("linear", nuisance=source, random_state=0).fit(X, y)
    model.save(tmp_path / "model.unspur")
    shutil.rmtree(own)
    chances = unspur.load(tmp_path / "model.unspur").predict_proba(X)[:, 1]
    np.testing.assert_allclose(chances, model.predict_proba(X)[:, 1])
    assert abs(chances[is_sport == 1].mean() - chances[is_sport == 0].mean()) < 0.2  # A plain model's is 0.7.


def test_what_cannot_be_compared_is_refused(clip, encoder, tmp_path):
    (images, y, _), texts = pictures(40), posts(40)[0]
    for source, X, words in [
        (Concepts(model=clip), images, "needs phrases"),
        (Concepts([RED, 3], model=clip), images, "Give a list"),
        (Concepts([RED], model=encoder), images, "cannot compare images"),
        (Concepts([RED], model=clip), texts, "the rows are texts"),
        (Concepts([RED], model=tmp_path / "absent"), images, "no folder"),
        (Concepts([RED], model=clip), np.zeros((40, 3)), "needs a text"),
        (Concepts([RED], model=encoder), [f"photos/{k}.png" for k in range(40)], "paths of images"),
        (Concepts([RED, GREEN], model=clip), images[:1].repeat(40, 0), "do not divide the rows"),
    ]:
        with pytest.raises(UnspurError, match=words):
            source.fit_transform(X, y)
    with pytest.warns(UnspurWarning, match="No row is described best by 'a green photo'"):
        Concepts([RED, BLUE, GREEN], model=clip).fit_transform(images)


def test_a_scan_names_the_colour_and_shows_both_sides(clip, monkeypatch):
    X, y, _ = pictures()
    monkeypatch.setattr("unspur._questions.scan.api._MOST_EMBEDDED_ROWS", 280)
    found = unspur.scan(X, y, candidates=Concepts(model=clip), sample_weight=np.arange(300) > 4)
    first = found.to_dict()["candidates"][0]
    assert first["verdict"] == "leans" and first["name"].split()[1] in ("red", "blue")
    assert sorted(each.split()[1] for each in first["phrases"]) == ["blue", "red"]
    # Each side shows both classes, so that what its pictures share is not the label.
    assert [{each["label"] for each in side["examples"]} for side in first["examples"]] == [{"0", "1"}] * 2
    page = found.to_html()
    assert "data:image" in page and clip not in page and "--nuisance-from" in page
    shuffled = np.random.default_rng(0).permutation(y)
    private = unspur.scan(X, shuffled, candidates=Concepts(model=clip), examples=False)
    assert set(private.to_frame()["verdict"]) == {"no tie found"}


def test_the_suggestion_for_a_dataset_names_no_learner_in_the_shell_alone(clip):
    X, y, _ = pictures(40)
    images = torch.utils.data.TensorDataset(torch.tensor(X).permute(0, 3, 1, 2))
    step = unspur.scan(images, y, candidates=Concepts([RED], model=clip), estimator="linear").to_dict()[
        "next"
    ]
    assert "linear" not in step["command"] + step["python"]


def test_near_synonyms_are_grouped_and_own_phrases_stay_text(encoder):
    X, y, _ = posts()
    phrases = ["sport", "<b> sport sport", "music", "w1"]
    found = unspur.scan(X, y, candidates=Concepts(phrases, model=encoder), estimator="linear")
    frame = found.to_frame()
    assert sorted(frame.index) == sorted(phrases) and "w1" not in frame.index[:2]
    (first, second), likes = [each for each in frame.index if "sport" in each], frame["like"]
    assert likes[second] == first and pd.isna(likes["music"])
    assert "<b> " not in found.to_html()


def test_one_phrase_is_removed_as_it_was_scanned_and_under_its_name(encoder):
    X, y, is_sport = posts()
    source = Concepts(["sport"], model=encoder)
    scanned = Described.of(source, read_items(source, X)).scores[:, 0]
    np.testing.assert_allclose(source.transform(X), scanned)
    assert 'leans on similarity to "sport"' in str(unspur.audit(y, is_sport, X=X, nuisance=source))
    text = " ".join(str(unspur.scan(X, y, candidates=source, prediction=is_sport)).split())
    assert "It has a 90% interval" in text and "tested the phrase" in text


def test_names_that_order_the_rows_alike_are_said_to_be_one_shortcut(encoder):
    X, y, is_sport = posts()

    def notes(*phrases):
        found = unspur.scan(X, y, candidates=Concepts(phrases, model=encoder), prediction=is_sport)
        return " ".join(found.to_dict()["notes"])

    assert "one shortcut" in notes("sport", "music") and "one shortcut" not in notes("sport", "w1")


@pytest.mark.parametrize("texts", [[""] * 60, [None] * 60, ["music w1"] * 59 + ["sport w2"]])
def test_rows_that_no_phrase_can_divide_are_refused(texts, encoder):
    y = np.arange(60) % 2
    with pytest.raises(UnspurError, match="no phrase can divide them"):
        unspur.scan(texts, y, candidates=Concepts(model=encoder), prediction=y)


def test_a_dict_of_tensors_is_scanned_by_its_predictions():
    _, y, shortcut = planted(200)
    X, sites = {"input_ids": torch.ones(200, 5, dtype=int), "age": torch.rand(200)}, {"site": shortcut}
    assert unspur.scan(X, y, candidates=sites, prediction=shortcut).to_frame()["verdict"]["site"] == "leans"
    for candidates, words in [
        (sites, "as prediction="),
        (None, "Give candidates"),
        (Concepts(), "images or texts"),
    ]:
        with pytest.raises(UnspurError, match=words):
            unspur.scan(X, y, candidates=candidates)
    columns = {"site": torch.tensor(shortcut), "age": torch.rand(200, requires_grad=True)}
    assert unspur.scan(columns, y, prediction=shortcut).to_frame().index[0] == "site"


def test_rows_that_chose_a_phrase_do_not_confirm_it(encoder, monkeypatch):
    X, y, is_sport = posts()
    halves = np.arange(150), np.arange(150, 300)
    y[150:] = np.random.default_rng(1).permutation(y[150:])
    source = Concepts(["sport", "music"], model=encoder)
    for order, verdict in ((halves, "no tie found"), (halves[::-1], "leans")):
        monkeypatch.setattr("unspur._questions.scan.concepts.halves", lambda *_, order=order: order)
        assert set(unspur.scan(X, y, candidates=source, prediction=is_sport).to_frame()["verdict"]) == {
            verdict
        }


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["texts", "small images", "large images"])
def test_the_suggested_command_and_call_fit_the_same_model(
    kind, clip, encoder, models, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unspur._questions.scan.advice._ENCODER", str(models / "resnet"))
    # The sizes are scaled down: 8 pixels count as small, and an encoder takes 16.
    for module in ("_questions.scan.advice", "_files.image_columns"):
        monkeypatch.setattr(f"unspur.{module}.LONGEST_SIDE", 8)
    for module in ("_questions.scan.advice", "_files.image_columns", "_files.fit"):
        monkeypatch.setattr(f"unspur.{module}.ENCODER_IMAGE_SIZE", 16)
    if kind == "texts":
        X, y, _ = posts(160)
        X.assign(y=y).to_csv("posts.csv", index=False)
        shutil.copytree(encoder, "model")
        scan = "posts.csv --label y --learner linear --concepts music sport"
    else:
        X, y = write_folders(*pictures(160, 8 if kind == "small images" else 16)[:2], tmp_path / "photos")
        shutil.copytree(clip, "model")
        scan = "photos --concepts"
    step = json.loads(run(f"scan {scan} --concept-model model --json", capsys).out)["next"]
    command, call = step["command"].removesuffix(" --report report.html"), step["python"]
    assert ("--encoder" in command) == (kind == "large images")
    if kind == "small images":
        command, call = f"{command} --epochs 1", call.replace("Classifier(", "Classifier(epochs=1, ")
    run(command.removeprefix("unspur "), capsys)
    saved, report = unspur.load("model.unspur"), eval(call, {"unspur": unspur, "X": X, "y": y})
    np.testing.assert_allclose(
        saved.predict_proba(X), report.models[report.recommended].predict_proba(X), atol=1e-6
    )
    levels = saved.nuisance.transform(X)
    assert (levels == report.models["NuRD"].nuisance.transform(X)).all() and len(set(levels)) == 2


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("scan posts.csv --label y --concepts --candidates post", "the candidates are phrases"),
        ("scan posts.csv --label y --concept-model m", "no phrases are compared"),
        (
            "fit posts.csv --label y --nuisance-from length --concepts -o m",
            "names what --nuisance-from infer",
        ),
        ("fit posts.csv --label y --nuisance-from concepts -o m", "needs phrases"),
    ],
)
def test_options_that_would_do_nothing_are_refused(command, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, _ = posts(60)
    X.assign(y=y).to_csv("posts.csv", index=False)
    assert words in " ".join(run(command, capsys, status=2).err.split())


@pytest.mark.slow
def test_inferred_groups_are_named_only_on_request(clip, encoder, tmp_path):
    def described(concepts):
        return unspur.audit(y, shortcut, X=X, nuisance=source.set_params(concepts=concepts)).to_dict()[
            "inferred"
        ]

    X, y, shortcut = pictures(160)
    source = Inferred("plain", random_state=0).fit(X, y)
    assert [group["phrases"][0] for group in described(Concepts([*COLOURS], model=clip))["sides"]] == [
        RED,
        BLUE,
    ]
    with pytest.warns(UnspurWarning, match="could not be named. There is no folder"):
        described(Concepts(model=tmp_path / "absent"))

    X, y, shortcut = posts(160)
    X = X["post"].to_numpy(object)
    source.fit(X, y)
    assert "--concepts" in described(None)["naming"]
    assert [group["phrases"][0] for group in described(Concepts(model=encoder))["sides"]] == [
        "music",
        "sport",
    ]
