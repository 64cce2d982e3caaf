"""--nuisance-from infer"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from unspur import load

FIT = "fit data.csv --label income --drop site patient ward --learner linear -o m"


@pytest.fixture(scope="module", autouse=True)
def short_references():
    """These shortcuts are learned in a few steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unspur._learners.reference.CHECKED_STEPS", (8, 16, 32))
        yield


@pytest.fixture
def easy_shortcut(cli, table):
    """Write a table whose signal is so weak that the reference reads the scanner alone."""
    data = table(1500)
    data["signal"] += np.random.default_rng(0).normal(0, 2, 1500)
    data.to_csv("data.csv", index=False)


def test_a_table_is_fitted_with_a_conditional_verdict(cli, easy_shortcut):
    result = cli(f"{FIT} --nuisance-from infer --seed 7")
    assert result.code == 0, result.err
    for words in ("by a plain model", "if this is a shortcut", "scanner explains", "learns first", "You pay"):
        assert words in result.text


def test_later_rows_are_audited_by_the_saved_reference(cli, table, easy_shortcut):
    assert cli(f"{FIT} --nuisance-from infer --seed 7").code == 0
    model = load("m")
    assert model.nuisance.random_state == 7

    # With the association reversed, a new reference would name the sides the other way round.
    new = table(400, association=0.1, seed=1)
    new.to_csv("new.csv", index=False)
    result = cli("audit new.csv --model m --json --fail-under 0")
    summary = json.loads(result.out)
    sides = summary["inferred"]["sides"]
    expected = model.nuisance_source_.transform(new[["signal", "scanner", "code"]]).value_counts()
    assert {side["name"]: side["rows"] for side in sides} == expected.to_dict()
    assert min(side["contrary_share"] for side in sides) > 0.6
    assert summary["verdict"]["is_conditional"]
    assert "conditional" in result.err


def test_any_models_predictions_are_audited(cli, table):
    data = table().drop(columns=["patient", "ward"])
    data.assign(guess=np.where(data.site == "north", ">50K", "<=50K")).to_csv("data.csv", index=False)
    result = cli("audit data.csv --label income --prediction guess --nuisance-from infer --json")
    assert json.loads(result.out)["verdict"]["code"] == "leans if this is a shortcut"


def test_text_shows_the_word_behind_the_split(cli, table):
    data, rng = table(), np.random.default_rng(0)
    filler = [f"w{k}" for k in range(30)]
    texts = [" ".join([*rng.choice(filler, 8), site]) for site in data.site]
    pd.DataFrame({"review": texts, "y": data.income}).to_csv("texts.csv", index=False)
    result = cli("fit texts.csv --label y --nuisance-from infer:plain --learner linear -o m")
    assert result.code == 0, result.err
    assert "“north” in review" in result.text


def test_images_are_shown_in_the_report_and_in_a_later_audit(cli):
    pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    for row in range(300):
        label = row % 2
        image = rng.integers(40, size=(8, 8, 3), dtype=np.uint8)
        image[:, :, label ^ int(rng.random() < 0.15)] += 200
        Path(f"scans/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"scans/{label}/{row}.png")
    result = cli("fit scans --nuisance-from infer:plain --epochs 1 -o m --report r.html")
    assert result.code == 0, result.err
    assert Path("r.html").read_text(encoding="utf-8").count("The mean image of this inferred group") == 2
    inferred = json.loads(cli("audit scans --model m --json").out)["inferred"]
    assert (inferred["reference"], inferred["examples_by"]) == ("plain model", "sureness")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (FIT, "--nuisance-from infer"),
        ("audit data.csv --label income --prediction site", "--nuisance-from infer"),
        (f"{FIT} --nuisance-from guess", "infer:plain,"),
        (f"{FIT} --nuisance-from infer:3", "infer:plain"),
        (f"{FIT} --nuisance-from infer --nuisance site", "Both --nuisance and --nuisance-from"),
        ("fit data.csv --label signal --nuisance-from infer -o m", "is for classes"),
        ("audit data.csv --label signal --prediction scanner --nuisance-from infer", "is for classes"),
    ],
)
def test_bad_input_is_refused(cli, words, message):
    result = cli(words)
    assert result.code == 2
    assert message in " ".join(result.err.split())


def test_a_degenerate_split_gives_the_plain_model_and_refuses_any_other(cli, table):
    table()[["income"]].assign(answer=lambda data: data.income == ">50K").to_csv("data.csv", index=False)
    line = "fit data.csv --label income --nuisance-from infer --learner linear -o m"
    assert cli(f"{line} --method nurd").code == 2
    assert not Path("m").exists()
    assert "No shortcut could be inferred" in cli(f"{line} --method best").text
    assert load("m").method_ == "plain"


def test_the_plain_model_is_saved_where_the_inferred_nuisance_is_the_signal(cli):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    rows = pd.DataFrame({"signal": 2.7 * y + rng.normal(size=1000), "noise": rng.normal(size=1000), "y": y})
    rows.to_csv("t.csv", index=False)
    line = "fit t.csv --label y --nuisance-from infer --learner linear -o m.unspur"
    assert "the plain model is saved" in " ".join(cli(line).err.split())
    assert (load("m.unspur").predict(rows) == y).mean() > 0.88
    assert cli(f"{line} --method nurd").code == 0 and load("m.unspur").method_ == "NuRD"
