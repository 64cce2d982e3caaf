import io
import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unspur

Image = pytest.importorskip("PIL.Image")
pytest.importorskip("torch")

N = 160


def write_scans(folder):
    """One folder a hospital and a subfolder a class. The centre shows the finding, the border the hospital."""
    rng = np.random.default_rng(0)
    rows = []
    for row in range(N):
        is_ill = row % 2 == 1
        is_boston = is_ill == (rng.random() < 0.7)
        pixels = rng.integers(0, 30, (12, 12)) + 80 * is_boston
        pixels[2:-2, 2:-2] = rng.integers(0, 30, (8, 8)) + 200 * is_ill
        finding, hospital = "ill" if is_ill else "well", "boston" if is_boston else "leeds"
        path = f"{hospital}/{finding}/{row}.png"
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / path)
        rows.append((path, f"old-{row}.jpeg", finding, hospital, f"p{row // 2}", rng.normal(50, 9)))
    table = pd.DataFrame(rows, columns=["path", "original", "finding", "hospital", "patient", "age"])
    table.to_csv(folder / "scans.csv", index=False)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, run, table):
    folder = tmp_path_factory.mktemp("images")
    write_scans(folder / "scans")
    table().to_csv(folder / "data.csv", index=False)
    with chdir(folder):
        result = run(
            "fit scans/scans.csv --label finding --nuisance hospital --group patient --image-size 8 "
            "--epochs 2 -o m --report r.html"
        )
    assert result.code == 0, result.err
    result.folder = folder
    return result


@pytest.fixture
def scans(cli, fitted):
    """The scans and their model `m`, in the folder where `cli` runs."""
    shutil.copytree(fitted.folder, ".", dirs_exist_ok=True)
    return pd.read_csv("scans/scans.csv")


def output(result):
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def summary(result):
    assert result.code == 0, result.err
    return json.loads(result.out)


def test_fit_says_what_it_read(fitted):
    assert "Took 'path' as paths of images" in fitted.err
    assert "not features: original, age" in fitted.err
    assert f"{N} images, read at 8 x 8 pixels, grey (1 channel)" in fitted.text
    assert "patient (80 groups)" in fitted.text
    assert "data:image/" in (fitted.folder / "r.html").read_text(encoding="utf-8")


def test_the_model_keeps_no_paths_or_patients(fitted):
    assert set(unspur.load(fitted.folder / "m").training_files_["table"].columns) == {"finding", "hospital"}


def test_an_image_gets_the_same_prediction_however_it_is_named(cli, scans):
    expected = output(cli("predict m scans/scans.csv --keep path")).set_index("path").probability_ill
    assert (expected.index == scans.path).all()
    assert ((expected > 0.5).to_numpy() == (scans.finding == "ill")).mean() > 0.9

    scans.assign(file=scans.path.str.replace("/", "\\"))[["file"]].to_csv("windows.csv", index=False)
    moved = output(cli("predict m windows.csv --image-root scans"))
    np.testing.assert_allclose(moved.probability_ill, expected, atol=1e-5)

    files = " ".join(f"scans/{path}" for path in scans.path[:3])
    for data, count in [("scans/boston scans/leeds", N), (files, 3), ("scans/leeds/well", None)]:
        found = output(cli(f"predict m {data}"))
        assert len(found) == (count or len(list(Path(data).iterdir())))
        paths = [Path(path).relative_to("scans").as_posix() for path in found.image]
        np.testing.assert_allclose(found.probability_ill, expected[paths], atol=1e-5)


def test_each_table_s_paths_start_in_its_own_folder(cli, scans):
    scans = scans.sort_values("hospital", kind="stable")
    scans.to_csv("scans/scans.csv", index=False)
    for hospital, own in scans.groupby("hospital"):
        own.assign(path=own.path.str.removeprefix(f"{hospital}/")).to_csv(
            f"scans/{hospital}/t.csv", index=False
        )
    apart = output(cli("predict m scans/boston/t.csv scans/leeds/t.csv"))
    pd.testing.assert_frame_equal(apart, output(cli("predict m scans/scans.csv")))


def test_later_images_are_read_as_training_s_were(cli, scans):
    Image.new("RGB", (40, 30), (200, 200, 200)).save("large.png")
    Image.new("L", (8, 8), 200).save("small.png")
    found = output(cli("predict m large.png small.png")).probability_ill
    assert found[0] == pytest.approx(found[1], abs=1e-5)


def test_audit_knows_the_model_s_columns(cli, scans):
    result = cli("audit scans/scans.csv --model m --json --report a.html")
    data = summary(result)["data"]
    assert (data["label"], data["nuisance"]) == ("finding", "hospital")
    assert "data:image/" in Path("a.html").read_text(encoding="utf-8")
    by_folder = summary(cli("audit scans/boston scans/leeds --model m --nuisance folder --json"))
    assert by_folder["model"]["worst_case"]["value"] == summary(result)["model"]["worst_case"]["value"]


def test_one_folder_a_hospital(cli, scans):
    result = cli("fit --nuisance folder scans/boston scans/leeds --epochs 2 -o f")
    assert result.code == 0, result.err
    assert "12 x 12 pixels" in result.text
    assert unspur.load("f").classes_.tolist() == ["ill", "well"]
    report = cli("audit scans/boston scans/leeds --model f")
    assert "boston" in report.out
    assert "leeds" in report.out


def test_a_nuisance_made_from_the_border(cli, scans):
    result = cli("fit scans/scans.csv --label finding --nuisance-from border:2 --epochs 2 -o b")
    assert result.code == 0, result.err
    assert "border:2, made from the images" in result.text
    assert unspur.load("b").nuisance.width == 2
    own, same, other = (
        summary(cli(f"audit scans/scans.csv --model b --json {words}"))["data"]
        for words in ("", "--nuisance-from border:2", "--nuisance hospital")
    )
    assert own == same != other


def test_audit_finds_predictions_that_follow_the_border(cli, scans):
    scans.assign(guess=np.where(scans.hospital == "boston", "ill", "well")).to_csv("scans/s.csv", index=False)
    found = summary(
        cli("audit scans/s.csv --label finding --prediction guess --nuisance-from border:2 --json")
    )
    assert found["verdict"]["code"] == "leans on the nuisance"


def test_values_from_images(cli, scans):
    result = cli("fit scans/scans.csv --label age --nuisance hospital --epochs 2 -o v")
    assert result.code == 0, result.err
    assert output(cli("predict v scans/scans.csv")).prediction.mean() == pytest.approx(50, abs=5)


def test_dropping_the_paths_fits_the_table(cli, scans):
    result = cli(
        "fit scans/scans.csv --label finding --nuisance hospital --drop path original patient --learner linear -o t"
    )
    assert "numbers (1): age" in result.text
    assert "did not train this model on images" in cli("predict t scans/boston").err


def test_a_network_on_a_table(cli):
    result = cli(
        "fit data.csv --label income --nuisance site --drop patient --learner network --epochs 2 -o n"
    )
    assert result.code == 0, result.err
    assert type(unspur.load("n")).__name__ == "NeuralNuRDClassifier"
    assert len(output(cli("predict n data.csv"))) == 600
    assert summary(cli("audit data.csv --model n --json"))["data"]["nuisance"] == "site"


def test_an_encoder_reads_images_at_its_size(cli, scans, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setenv("UNSPUR_CACHE", str(Path("cache").resolve()))
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 56}
    transformers.set_seed(0)
    transformers.Dinov2Model(transformers.Dinov2Config(**shape)).save_pretrained("tiny")
    processor = {"image_processor_type": "BitImageProcessor", "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path("tiny/preprocessor_config.json").write_text(json.dumps(processor), encoding="utf-8")
    result = cli(
        "fit scans/scans.csv --label finding --nuisance hospital --encoder tiny --learner linear -o e"
    )
    assert result.code == 0, result.err
    assert "224 x 224 pixels" in result.text
    assert "encoder tiny, frozen" in result.text
    assert type(unspur.load("e")) is unspur.NuRDClassifier
    assert (output(cli("predict e scans/scans.csv")).prediction == scans.finding).mean() > 0.9


TABLE = "fit data.csv --label income -o x"
SCANS = "fit scans/scans.csv --label finding -o x"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (TABLE, "Name its column with --nuisance"),
        ("fit data.csv --nuisance site -o x", "Name its column with --label"),
        (f"{TABLE} --nuisance site --nuisance-from ngrams:2", "Both --nuisance and --nuisance-from"),
        (f"{TABLE} --nuisance-from border:2", "works on images"),
        (f"{TABLE} --nuisance-from edge", "border:4"),
        (f"{TABLE} --nuisance-from ngrams:2 --keep-nuisance", "--keep-nuisance does not apply"),
        (f"{TABLE} --nuisance-from ngrams:2 --numeric-nuisance ward", "--numeric-nuisance does not apply"),
        (f"{TABLE} --nuisance site --epochs 2", "--epochs does not apply"),
        (f"{TABLE} --nuisance site --device cpu", "--device does not apply"),
        (f"{TABLE} --nuisance site --image-size 8", "--image-size does not apply"),
        (f"{TABLE} --nuisance site --learner network --encoder tiny", "Keep one"),
        (f"{TABLE} --nuisance site --image site", "another option names too"),
        (f"{SCANS} --nuisance-from ngrams:2", "works on text"),
        (f"{SCANS} --nuisance hospital --learner trees", "Add --encoder"),
        (f"{SCANS} --nuisance hospital --jobs 2", "--jobs does not apply"),
        (f"{SCANS} --nuisance hospital --keep-nuisance", "--keep-nuisance does not apply"),
        (f"{SCANS} --nuisance hospital --image original", "Give --image-root"),
        (f"{SCANS} --nuisance hospital --image-root .", "Choose one with --image"),
        (f"{SCANS} --nuisance hospital --image path --image-root nowhere", "which is no folder"),
        ("fit scans/boston --nuisance folder -o x", "Give several"),
        ("fit scans/boston --nuisance site -o x", "no column 'site'"),
        ("fit scans/boston --nuisance-from border --label finding -o x", "--label does not apply"),
        ("fit scans/boston --nuisance-from border --separator , -o x", "--separator does not apply"),
        ("fit scans/boston/ill --nuisance-from border -o x", "have no labels"),
        ("fit scans/boston data.csv --nuisance folder -o x", "mixes tables with images"),
        ("predict m data.csv", "The model takes images"),
        ("audit scans/boston --prediction p --nuisance folder", "Give a table with a column of paths"),
    ],
)
def test_refusals(fitted, run, monkeypatch, words, message):
    monkeypatch.chdir(fitted.folder)
    result = run(words)
    assert result.code == 2
    assert message in result.err
    assert not Path("x").exists()


def test_a_broken_or_unnamed_image_is_reported(cli, scans):
    Path("scans", scans.path[5]).write_text("no picture", encoding="utf-8")
    result = cli("predict m scans/scans.csv")
    assert result.code == 2
    assert "5.png" in result.err
    scans.assign(path=scans.path.mask(scans.index == 5)).to_csv("scans/scans.csv", index=False)
    assert "names no image in 1 row" in cli("predict m scans/scans.csv").err


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow only valid Unicode in a name.")
def test_a_file_s_name_need_not_be_unicode(cli, scans):
    shutil.copy(Path("scans", scans.path[0]), "k\udcf6ln.png")
    assert output(cli("predict m k\udcf6ln.png")).image.tolist() == ["k\\xf6ln.png"]
