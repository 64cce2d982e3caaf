"""scan, explain, and fit's --across, --metric and --sensitivity."""

import json
import shlex
from pathlib import Path

import pytest

import unspur


def done(result):
    assert result.code == 0, result.err
    return result


def test_the_command_that_a_scan_ends_with_runs(cli, table):
    rows = table(association=0.8).drop(columns="patient").rename(columns={"site": "my site"})
    rows.to_csv("my data.csv", index=False, sep=";", decimal=",")
    scan = "scan 'my data.csv' --label income --drop code --decimal , --learner linear --metric roc_auc"
    *_, command = done(cli(f"{scan} --report scan.html")).out.splitlines()
    assert "--decimal ," in command and "What to run next" in Path("scan.html").read_text()
    done(cli(command.strip().removeprefix("unspur ")))
    model = unspur.load("model.unspur")
    assert (model.nuisance, model.metric, list(model.feature_names_in_)) == (
        ["my site"],
        "roc_auc",
        ["signal", "scanner", "ward"],
    )


def test_any_models_predictions_are_scanned(cli, table):
    rows = table()
    rows.assign(guess=rows["scanner"].gt(2).map({True: ">50K", False: "<=50K"})).to_csv(
        "scored.csv", index=False
    )
    words = "scan scored.csv --label income --prediction guess --candidates ward site --group patient --json"
    found = json.loads(done(cli(words)).out)
    assert [(each["name"], each["verdict"]) for each in found["candidates"]] == [
        ("site", "leans"),
        ("ward", "no tie found"),
    ]
    assert "--drop guess --group patient" in found["next"]["command"]


def test_each_rows_file_is_a_candidate(cli, table):
    for site, rows in table().groupby("site"):
        rows[["signal", "scanner", "income"]].to_csv(f"{site}.csv", index=False)
    assert "--nuisance file" in done(cli("scan north.csv south.csv --label income --learner linear")).out


def test_fit_holds_out_sites_and_saves_the_winner(cli):
    words = "fit data.csv --label income --nuisance site --across ward --drop patient --learner linear --method best"
    found = json.loads(done(cli(f"{words} --metric average_precision --sensitivity 0.7 --json -o m")).out)
    assert (found["metric"]["name"], found["threshold"]["sensitivity"]) == ("average_precision", 0.7)
    assert [site["name"] for site in found["across"]["models"][0]["sites"]] == ["0", "1", "2"]
    model = unspur.load("m")
    assert model.audit_.to_frame().index[0] == found["across"]["recommended"]
    assert "ward" not in model.feature_names_in_


def test_explain(cli, trained):
    assert "less of scanner" in done(cli(f"explain {trained.model} data.csv --report why.html")).text
    assert "<svg" in Path("why.html").read_text()
    assert (
        json.loads(done(cli(f"explain {trained.model} data.csv --json")).out)["features"][0]["name"]
        == "signal"
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--label signal ward", "choose a horizon"),
        ("--label signal --label ward", "Several labels"),
        ("--label signal,ward", "choose a horizon"),
        ("--label income --metric r2", "not one for classes"),
        ("--label signal --sensitivity 0.9", "two classes"),
        ("--label income --across place", "not in the data"),
    ],
)
def test_fit_refuses_before_it_trains(cli, words, said):
    result = cli(f"fit data.csv {words} --nuisance site -o m")
    assert result.code == 2 and said in result.err and "Learning" not in result.err


def test_no_output_of_the_scanned_model_becomes_a_feature(cli, table):
    rows = table()
    guess = rows["scanner"].gt(2).map({True: ">50K", False: "<=50K"})
    rows.assign(guess=guess, prediction=guess).to_csv("scored.csv", index=False)
    words = "scan scored.csv --label income --prediction guess --candidates"
    assert "--drop guess prediction" in done(cli(f"{words} site")).out
    assert "Keep one" in cli(f"{words} guess").err


def test_explain_does_without_the_nuisance(cli, table, trained):
    table().drop(columns="site").to_csv("new.csv", index=False)
    assert json.loads(done(cli(f"explain {trained.model} new.csv --json")).out)["nuisance"] is None
    assert cli(f"explain {trained.model} new.csv --nuisance site").code == 2


@pytest.mark.parametrize("name", ["site\u200cx", "site\u202ex", "-site", "it's $x"])
def test_the_printed_command_runs_whatever_the_names(cli, table, name):
    rows = table(300).drop(columns=["patient", "code"]).rename(columns={"site": name, "ward": "-w"})
    rows.assign(a=0).to_csv("odd.csv", index=False)
    scan = f"scan odd.csv --label income --learner linear --drop a --drop=-w --candidates={shlex.quote(name)}"
    line = done(cli(f"{scan} --positive '<=50K'")).out.splitlines()[-1]
    assert "--positive '<=50K'" in line and "\u202e" not in line
    done(cli(line.removeprefix("  unspur ").removesuffix(" --report report.html")))


def test_a_dropped_column_of_repeated_measures_is_still_found(cli, table):
    rows = table(100).assign(patient=lambda rows: rows.index).loc[lambda rows: rows.index.repeat(3)]
    rows.assign(signal=rows["signal"] + rows.groupby("patient").cumcount()).to_csv("thrice.csv", index=False)
    options = "thrice.csv --label income --learner linear --drop patient ward"
    assert "--drop ward --group patient" in done(cli(f"scan {options}")).out
    assert "for known values of patient" in done(cli(f"fit {options} --nuisance site -o m")).text
