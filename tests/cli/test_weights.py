"""--weight gives what sample_weight gives in Python, and its column is never a feature."""

import json

import numpy as np
import pandas as pd
import pytest

import unspur

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
FIT = "fit survey.csv --label y --nuisance site --weight w --learner linear -o model.unspur"


@pytest.fixture
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=(2, 600))
    table = pd.DataFrame(
        {"marker": y + rng.normal(size=600), "scanner": 4 * site + rng.normal(size=600)}
    ).round(3)
    weights = np.where(y == site, 9, 1) * (np.arange(600) % 7 > 0)
    table = table.assign(site=np.where(site, "north", "south"), y=y, w=weights)
    table.assign(row_id=np.arange(600)).to_csv("survey.csv", index=False)
    return table


def test_a_fit_and_the_later_questions_use_the_weights(cli, survey):
    X = survey.drop(columns=["y", "w"])
    expected = unspur.compare(X, survey.y, nuisance="site", sample_weight=survey.w, estimator="linear")
    fitted = json.loads(cli(f"{FIT} --json").out)
    assert fitted["model"]["today"] == pytest.approx(expected.to_dict()["model"]["today"])
    model = unspur.load("model.unspur")
    assert model.feature_names_in_.tolist() == ["marker", "scanner"]

    # The model knows its column of weights.
    audited = unspur.audit(survey.y, model, X=X, nuisance=survey.site, sample_weight=survey.w).to_dict()
    assert json.loads(cli("audit survey.csv --model model.unspur --json").out)["model"] == audited["model"]
    explained = unspur.explain(model, X, survey.y, sample_weight=survey.w).to_dict()
    assert json.loads(cli("explain model.unspur survey.csv --json").out)["features"] == explained["features"]
    survey.drop(columns="w").to_csv("later.csv", index=False)
    assert "these rows count equally" in cli("audit later.csv --model model.unspur").err


def test_a_scan_and_its_next_command_use_the_weights(cli, survey):
    found = json.loads(cli("scan survey.csv --label y --weight w --learner linear --json").out)
    verdicts = {each["name"]: each["verdict"] for each in found["candidates"]}
    assert verdicts["site"] == "leans" and "w" not in verdicts and "--weight w" in found["next"]["command"]


def test_an_audit_of_predictions_uses_the_weights(cli, survey):
    survey.assign(said=(survey.site == "north").astype(int)).to_csv("scored.csv", index=False)
    found = json.loads(
        cli("audit scored.csv --label y --nuisance site --prediction said --weight w --json").out
    )
    assert found["model"]["today"]["value"] == pytest.approx(0.9, abs=0.02)
    assert "w" not in [each["feature"] for each in found["leakage"]["carriers"]]


@pytest.mark.parametrize(("cell", "shown"), [(-1, "'-1'"), (None, "an empty cell"), ("heavy", "'heavy'")])
def test_a_bad_weight_is_named(cli, survey, cell, shown):
    survey.assign(w=[cell, *survey.w[1:]]).to_csv("survey.csv", index=False)
    ended = cli(FIT)
    assert ended.code == 2 and "'w'" in ended.err and shown in " ".join(ended.err.split())


@pytest.mark.parametrize("column", ["y", "site"])
def test_a_column_has_one_role(cli, survey, column):
    ended = cli(FIT.replace("--weight w", f"--weight {column}"))
    assert ended.code == 2 and "--weight" in ended.err
