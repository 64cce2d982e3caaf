import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import unspur
from unspur._questions.gate import gate_audit

AUDIT = "audit scored.csv --label income --nuisance site"


@pytest.fixture
def scored(cli, table):
    """Predictions that follow the scanner, and so the site."""
    frame = table(seed=1).drop(columns=["patient", "code"])
    frame["score"] = 1 / (1 + np.exp(3 - frame["signal"] - frame["scanner"]))
    frame["guess"] = np.where(frame["score"] > 0.5, ">50K", "<=50K")
    frame.to_csv("scored.csv", index=False)
    return frame


def summary(result):
    assert result.code == 0, result.err
    return json.loads(result.out)


def worst(result):
    return summary(result)["model"]["worst_case"]["value"]


def worst_by_hand(frame, guess):
    right = (frame["income"] == guess).groupby([frame["income"], frame["site"]]).mean()
    return right.groupby(level=0).min().mean()


def test_classes_are_scored_as_by_hand_and_the_carrier_is_named(cli, scored):
    found = summary(cli(f"{AUDIT} --prediction guess --drop score --json"))
    assert found["model"]["worst_case"]["value"] == pytest.approx(worst_by_hand(scored, scored["guess"]))
    assert found["verdict"]["code"] == "leans on the nuisance"
    assert (found["data"]["label"], found["data"]["nuisance"]) == ("income", "site")
    assert [carrier["feature"] for carrier in found["leakage"]["carriers"]] == ["scanner"]


def test_the_text_opens_with_the_verdict_and_the_page_is_written(cli, scored):
    headline = summary(cli(f"{AUDIT} --prediction guess --json --report a.html"))["verdict"]["headline"]
    assert cli(f"{AUDIT} --prediction guess").text.startswith(headline)
    assert headline in Path("a.html").read_text(encoding="utf-8")


def test_every_way_to_give_probabilities_agrees(cli, scored):
    rich, poor = scored["score"], 1 - scored["score"]
    columns = {
        "other": poor,
        "probability_<=50K": poor,
        "probability_>50K": rich,
        ">50K": rich,
        "<=50K": poor,
    }
    scored.assign(**columns).to_csv("scored.csv", index=False)
    lone = cli(f"{AUDIT} --json --prediction score")
    assert "Took 'score' as the probability of '>50K'; --positive '<=50K'" in lone.err
    expected = unspur.audit(scored["income"], rich, nuisance=scored["site"]).worst_case
    assert worst(lone) == pytest.approx(expected)
    for words in [
        "other --positive '<=50k'",
        "'probability_<=50K'",
        "'probability_>50K' 'probability_<=50K'",
        "'<=50K' '>50K'",
    ]:
        assert worst(cli(f"{AUDIT} --json --prediction {words}")) == pytest.approx(expected), words


@pytest.mark.parametrize(("label", "guess"), [(int, float), (bool, int), (int, bool)])
def test_a_class_may_be_typed_otherwise_in_the_predictions(cli, scored, label, guess):
    as_truth = {name: scored[name] == ">50K" for name in ("income", "guess")}
    scored.assign(income=as_truth["income"].astype(label), guess=as_truth["guess"].astype(guess)).to_csv(
        "scored.csv", index=False
    )
    assert worst(cli(f"{AUDIT} --json --prediction guess")) == pytest.approx(
        worst_by_hand(scored, scored["guess"])
    )


def test_predictions_spelled_otherwise_are_never_wrong_in_silence(cli, scored):
    audit = f"{AUDIT} --json --prediction guess"
    scored.assign(guess=scored["guess"].replace(">50K", ">50K.")).to_csv("scored.csv", index=False)
    refused = cli(audit)
    assert refused.code == 2
    assert "'>50K.' and '>50K'" in refused.err
    assert worst(cli(f"{audit} --merge-labels")) == pytest.approx(worst_by_hand(scored, scored["guess"]))
    assert "count as wrong" in cli(f"{audit} --no-merge-labels").err


def test_fractions_for_a_few_grades_are_values(cli, scored):
    grade = scored["signal"].round().clip(-1, 3)
    scored.assign(grade=grade).to_csv("scored.csv", index=False)
    found = summary(cli("audit scored.csv --label grade --nuisance site --prediction signal --json"))
    assert found["metric"]["name"] == "r2"
    unexplained = ((grade - scored["signal"]) ** 2).mean() / grade.var(ddof=0)
    assert found["model"]["today"]["value"] == pytest.approx(1 - unexplained, abs=0.01)


def test_files_as_the_nuisance_with_groups_and_missing_labels(cli, scored):
    scored = scored.assign(income=scored["income"].mask(scored.index < 6), person=scored.index // 2)
    for site, rows in scored.groupby("site"):
        rows.drop(columns="site").to_csv(f"{site}.csv", index=False)
    result = cli(
        "audit north.csv south.csv --label income --nuisance file --group person --prediction guess --json"
    )
    data = summary(result)["data"]
    assert (data["rows"], data["groups"], sorted(data["nuisance_bins"])) == (594, 297, ["north", "south"])
    assert "Dropped 6 rows" in result.err


def test_a_saved_model_knows_its_columns(cli, trained, table):
    new = table(seed=2)
    new[new.columns[::-1]].to_csv("new.csv", index=False)
    result = cli(f"audit new.csv --model {trained.model} --json")
    expected = unspur.audit(new["income"], unspur.load(trained.path), X=new, nuisance=new["site"])
    assert worst(result) == pytest.approx(expected.worst_case)
    assert not any("train" in note for note in summary(result)["notes"])
    assert any(
        "train" in note for note in summary(cli(f"audit data.csv --model {trained.model} --json"))["notes"]
    )
    assert (
        summary(cli(f"audit new.csv --model {trained.model} --nuisance ward --json"))["data"]["nuisance"]
        == "ward"
    )


def test_labels_are_checked_against_the_model(cli, trained, table):
    new, audit = table(seed=2), f"audit new.csv --model {trained.model} --json"
    new.to_csv("new.csv", index=False)
    expected = worst(cli(audit))
    new.assign(income=new["income"] + ".").to_csv("new.csv", index=False)
    result = cli(audit)
    assert worst(result) == expected
    assert "'>50K.' as '>50K'" in result.err
    assert cli(f"{audit} --no-merge-labels").code == 2
    new.assign(income=new["income"].mask(new.index < 3, "rich")).to_csv("new.csv", index=False)
    assert "holds 'rich' in 3 rows" in cli(audit).err
    new.drop(columns="scanner").to_csv("new.csv", index=False)
    assert "'scanner' is not in the data" in cli(audit).err


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_a_model_fitted_on_an_array(cli, table):
    frame = table()[["signal", "scanner", "site", "income"]]
    model = unspur.NuRDClassifier("linear", strength=1, random_state=0)
    model.fit(frame[["signal", "scanner"]].to_numpy(), frame["income"], nuisance=frame["site"]).save("m")
    frame.to_csv("new.csv", index=False)
    assert "--nuisance" in cli("audit new.csv --model m").err
    assert worst(cli("audit new.csv --model m --nuisance site --json")) > 0.6


def test_fail_under(cli, scored):
    figure = worst_by_hand(scored, scored["guess"])
    audit = f"{AUDIT} --prediction guess --json --report a.html --fail-under"
    failed = cli(f"{audit} {figure + 0.01}")
    assert failed.code == 1
    assert json.loads(failed.out)["version"] == 1
    assert Path("a.html").exists()
    assert cli(f"{audit} {figure - 0.01}").code == 0


@pytest.mark.parametrize(("n_strays", "nuisance"), [(1, "site"), (4, "site shift"), (5, "site")])
def test_up_to_four_stray_rows_count_with_the_largest_site_at_the_gate(cli, n_strays, nuisance):
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=1500), rng.choice(["large", "small"], 1500, p=[0.7, 0.3])
    frame = pd.DataFrame({"y": y, "guess": y ^ (rng.random(1500) < 0.1), "site": site, "shift": y[::-1]})
    strays = frame.index[site == "large"][:n_strays]
    frame.loc[strays, "guess"] = 1 - y[strays]
    cells = frame[nuisance.split()]
    figure = (frame.y == frame.guess).groupby([y, *cells.T.to_numpy()]).mean().groupby(level=0).min().mean()
    frame.loc[strays, "site"] = [f"stray {at}" for at in range(n_strays)]
    frame.to_csv("t.csv", index=False)
    gate = f"audit t.csv --label y --prediction guess --nuisance {nuisance} --fail-under"
    assert cli(f"{gate} {figure - 1e-6}").code == (n_strays == 5)
    assert cli(f"{gate} {figure + 1e-6}").code == 1
    score = unspur.metrics.worst_case_score(y, frame.guess, nuisance=frame[nuisance.split()])
    assert (score == pytest.approx(figure)) == (n_strays < 5)


def test_the_gate_judges_the_classes_that_predict_writes(cli):
    rng = np.random.default_rng(0)
    is_ill = rng.random(4000) < 0.06
    columns = {"marker": is_ill + rng.normal(size=4000), "site": rng.choice(["a", "b"], 4000)}
    pd.DataFrame(columns | {"y": np.where(is_ill, "ill", "well")}).to_csv("t.csv", index=False)
    assert cli("fit t.csv --label y --nuisance site --learner linear --positive ill -o m").code == 0
    failed = cli("audit t.csv --model m --fail-under 0.56")
    assert failed.code == 1
    assert "by the classes that it predicts" in failed.err
    assert cli("audit t.csv --model m --metric roc_auc --fail-under 0.56").code == 0

    gate = "audit p.csv --label y --nuisance site --prediction probability_ill probability_well --fail-under 0.56"
    for options, code in [("", 1), ("--threshold 0.06", 0), ("--threshold 0.94 --positive well", 0)]:
        cli(f"predict m t.csv --keep y site -o p.csv {options}")
        assert cli(gate).code == code
        written = pd.read_csv("p.csv")
        assert (written["prediction"] == "ill").equals(
            written["probability_ill"] > (0.06 if options else 0.5)
        )


def test_labelled_codes_keep_their_order_and_points_rank(cli):
    pytest.importorskip("pyreadstat")
    rng = np.random.default_rng(0)
    died = 1 * (rng.random(600) < 0.2)
    table = pd.DataFrame(
        {"died": died, "site": rng.integers(2, size=600), "points": rng.poisson(3 + 3 * died)}
    )
    table.to_stata("t.dta", write_index=False, value_labels={"died": {0: "Survived", 1: "Died"}})
    line = "audit t.dta --label died --nuisance site --prediction points --json"
    found = summary(cli(f"{line} --metric average_precision"))
    assert found["model"]["today"]["value"] == pytest.approx(average_precision_score(died, table["points"]))
    assert found["metric"]["words"] == "average precision for died=Died"
    assert "--metric roc_auc" in cli(line).err
    assert "surely lower" in cli(f"{line} --metric roc_auc --positive Survived").err
    fitted = summary(
        cli("fit t.dta --label died --across site --learner linear --metric average_precision -o m --json")
    )
    assert fitted["threshold"]["positive"] == "Died"


@pytest.mark.parametrize(("low", "is_met"), [(0.75, True), (0.4, False), (None, False)])
def test_a_range_is_judged_by_its_low_end(low, is_met):
    worst_case = {"value": 0.9, "low": low, "high": 1.0, "is_figure": False}
    summary = {
        "model": {"worst_case": worst_case, "bounded_worst_case": worst_case},
        "as_predicted": None,
        "metric": {"words": "R²"},
        "verdict": {"is_conditional": False},
    }
    passed, line = gate_audit(summary, 0.7)
    assert passed is is_met
    assert "only a range" in line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Neither --prediction nor --model"),
        ("--prediction guess --model data.csv", "Both"),
        ("--prediction gues", "Did you mean 'guess'"),
        ("--prediction income", "names the label"),
        ("--prediction site", "another option"),
        ("--prediction signal", "neither classes nor probabilities"),
        ("--prediction ward", "--metric roc_auc"),
        ("--prediction guess score", "one column of numbers for each class"),
        ("--prediction score signal", "do not say which"),
        ("--prediction score --positive rich", "not one of the classes"),
        ("--prediction score --metric acuracy", "'acuracy'"),
        ("--prediction score --metric r2", "not one for classes"),
        ("--prediction score --fail-under 70", "give 0.7"),
        ("--prediction score --fail-under nan", "Give a number"),
        ("--prediction score --fail-under -1", "never under 0"),
        ("--prediction score --metric neg_log_loss --fail-under 0.5", "Did you mean -0.5"),
        ("--prediction score --report scored.csv", "also an input"),
        ("--prediction score --report data.csv", "ends in .html"),
        ("--prediction absent --report absent/a.html", "no folder"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(cli, scored, options, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli(f"{AUDIT} {options}")
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_missing_predictions_are_refused(cli, scored):
    scored.assign(score=scored["score"].mask(scored.index < 2)).to_csv("scored.csv", index=False)
    assert "missing or infinite in 2 rows" in cli(f"{AUDIT} --prediction score").err


def test_a_model_of_one_class_fails_an_accuracy_gate_that_the_common_class_would_meet(cli):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"y": np.where(rng.random(1000) < 0.1, "ill", "well"), "z": rng.integers(2, size=1000)}
    )
    rows.assign(said="well").to_csv("one.csv", index=False)
    done = cli("audit one.csv --label y --nuisance z --prediction said --metric accuracy --fail-under 0.7")
    assert done.code == 1 and "predicts one class" in done.err


@pytest.mark.parametrize("command", ["audit --nuisance", "scan --candidates"])
def test_a_column_named_predict_is_not_taken_for_a_model(cli, scored, command):
    scored.rename(columns={"score": "predict"}).to_csv("scored.csv", index=False)
    result = cli(f"{command} site --label income --prediction predict --json scored.csv")
    assert result.code == 0 and "Took 'predict' as the probability" in result.err
