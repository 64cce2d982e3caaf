"""What NuRD puts right, and what each model goes by there."""

import json

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

from tests.texts import reviews
from unspur import NuRDClassifier, NuRDRegressor, UnspurError, audit, compare
from unspur._cli import main
from unspur._questions.compare.examples import occlusion_maps
from unspur.sources import Words

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
MARKUP = "<script>alert(1)</script>"


def marked(n=500, channels=()):
    """The top left shows the site clearly, and the bottom right the label less so."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    site = np.where(rng.random(n) < 0.85, y, 1 - y)
    images = np.full((n, 6, 6, *channels), 0.5)
    images[:, 0, 0].T[:] += 0.8 * site - 0.4 + rng.normal(0, 0.05, n)
    images[:, 5, 5].T[:] += 0.2 * y - 0.1 + rng.normal(0, 0.12, n)
    return images, y, site


def on_pixels(kind):
    return kind("linear", encoder=FunctionTransformer(lambda images: images.reshape(len(images), -1)))


def test_a_map_of_a_linear_score_is_its_terms():
    image, slopes = np.ones((1, 12, 12)), np.zeros((12, 12))
    slopes[0, 0], slopes[11, 11] = 3, -2
    (found,) = occlusion_maps(
        image, np.zeros(1), lambda images: (images[:, 0] * slopes).sum(axis=(1, 2))[None]
    )
    assert (found[0, 0], found[0, 1], found[1, 1], found[5, 5], found[3, 3]) == (3, 1.5, 0.75, -2, 0)


@pytest.mark.parametrize(
    ("kind", "channels"), [(NuRDClassifier, ()), (NuRDClassifier, (3,)), (NuRDRegressor, ())]
)
def test_the_plain_models_map_shows_the_mark(kind, channels):
    images, y, site = marked(channels=channels)
    report = compare(images, y, nuisance=site, estimator=on_pixels(kind))
    cells = json.loads(json.dumps(report.to_dict(), allow_nan=False))["corrected"]
    assert all(cell["fixed"] > cell["broken"] for cell in cells[:2])
    for example in cells[0]["examples"] + cells[1]["examples"]:
        plain, ours = np.array(example["maps"])
        assert plain[0, 0] == plain.min() < -3 * abs(ours[0, 0])
        assert ours[5, 5] == ours.max() > 0
    assert report.to_html().count("<image ") == sum(len(cell["examples"]) for cell in cells)


def test_texts_come_with_the_words_behind_each_answer_and_stay_text():
    X, y = reviews()
    report = compare(X + f" {MARKUP}", y, nuisance=Words(["horror"]), estimator="linear")
    cells = report.to_dict()["corrected"]
    assert {(cell["label"], cell["nuisance"]) for cell in cells[:2]} == {
        ("True", "horror"),
        ("False", "none of them"),
    }
    for example in cells[0]["examples"] + cells[1]["examples"]:
        assert example["answers"][0] != example["label"] == example["answers"][1]
        assert example["words"][0][0] in ("horror", "romance") and example["words"][1][0] in ("good", "bad")
    assert "&lt;script" in report.to_html() and MARKUP not in report.to_html()


def test_a_table_has_none(clinic):
    assert compare(*clinic(300), nuisance="site", estimator="linear").to_dict()["corrected"] is None


@pytest.mark.parametrize("examples", [True, False])
def test_one_flag_leaves_every_image_out(examples):
    images, y, site = marked(200)
    sides = np.array(["like 0", "like 1"])[site]
    for report in (
        compare(images, y, nuisance=sides, estimator=on_pixels(NuRDClassifier), examples=examples),
        audit(y, site, X=images, nuisance=sides, examples=examples),
    ):
        assert ("image/png" in report.to_html() + json.dumps(report.to_dict())) == examples


@pytest.mark.slow
@pytest.mark.parametrize("flag", [[], ["--no-examples"]])
def test_and_every_text(flag, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unspur._learners.reference.CHECKED_STEPS", (8, 16, 32))
    X, y = reviews(400)
    X.assign(liked=y).to_csv("data.csv", index=False)
    common = ["--report", "r.html", "--json", *flag]
    for words in (
        "fit data.csv --label liked --nuisance-from infer --learner linear -o m",
        "audit data.csv --model m",
    ):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*words.split(), *common])
        shown = capsys.readouterr().out + (tmp_path / "r.html").read_text(encoding="utf-8")
        assert any(text in shown for text in X["review"]) == (not flag)


def test_a_torch_module_is_told_what_to_pass():
    module = pytest.importorskip("torch").nn.Linear(2, 2)
    with pytest.raises(UnspurError, match="Pass what it predicts"):
        audit([0, 1], module, X=np.eye(2), nuisance=[0, 1])


@pytest.mark.slow
def test_a_premise_that_repeats_is_no_level_to_be_quoted():
    X, y = reviews(300)
    premises = np.repeat([f"the {row}th of these private premises" for row in range(100)], 3)
    report = compare(X, y, nuisance=premises, estimator="linear", examples=False)
    assert "private premises" not in report.to_html() + json.dumps(report.to_dict())
