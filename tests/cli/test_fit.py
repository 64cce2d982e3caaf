import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unspur
from unspur._data.label import read_label
from unspur._files.labels import labelled_rows, parse_class_prior

FIT = "fit data.csv --learner linear -o m"


def test_the_summary_says_what_was_read(trained, table):
    share = (table()["income"] == ">50K").mean()
    size = unspur.load(trained.path).effective_sample_size_
    for fact in [
        "rows 600",
        "income, taken as 2 classes",
        f">50K {share:.1%}",
        "site, taken as categories",
        "numbers (2): signal, scanner",
        "categories (1): code",
        "dropped patient, ward",
        f"effective sample size {size:,.0f} rows",
    ]:
        assert fact in trained.text


def test_the_summary_sets_the_model_beside_a_plain_fit(trained):
    rows = {
        line.split()[0]: re.findall(r"(\d+)% \(", line) for line in trained.out.splitlines() if "% (" in line
    }
    (plain_today, *_, plain_worst), (today, *_, worst) = (map(int, rows[name]) for name in ("plain", "NuRD"))
    assert plain_today > today
    assert worst > plain_worst + 10
    assert "reweighted" in rows
    assert "subsampled" not in rows
    assert trained.text.index("Switch") < trained.text.index(" plain ")


def test_the_report_holds_the_full_comparison(cli):
    result = cli(f"{FIT} --label income --nuisance site --drop patient --report r.html")
    assert result.code == 0, result.err
    assert "subsampled" in Path("r.html").read_text(encoding="utf-8").lower()


def test_an_irrelevant_nuisance_leaves_advice_on_the_plain_model(cli, table):
    table(n=3000, association=0.5).to_csv("data.csv", index=False)
    result = cli(f"{FIT} --label income --nuisance site --drop patient")
    assert "The plain model is the better choice here" in result.text
    assert "--method plain" in result.text
    assert unspur.load("m").audit_.to_dict()["model"]["name"] == "NuRD"


@pytest.mark.parametrize(
    ("method", "association", "saved"),
    [
        ("best", 0.5, "plain"),
        ("best", 0.9, "NuRD"),
        ("plain", 0.9, "plain"),
        ("reweighted", 0.9, "reweighted"),
    ],
)
def test_the_method_that_is_asked_for_is_saved(cli, table, method, association, saved):
    def draw(association, seed):
        rows = table(n=3000, association=association, seed=seed)
        if saved != "NuRD":
            return rows
        # As in the paper, the site shifts the signal, and only a noisy feature can cancel that.
        north, rich = rows["site"] == "north", rows["income"] == ">50K"
        noise = np.random.default_rng(seed + 9).normal(size=(2, len(rows)))
        return rows.assign(signal=rich + 2 * north + 0.2 * noise[0], scanner=2 * north + 0.8 * noise[1])

    draw(association, 0).to_csv("data.csv", index=False)
    result = cli(f"{FIT} --label income --nuisance site --drop patient --method {method}")
    assert f"To use this {saved} model" in result.text
    assert unspur.load("m").audit_.to_dict()["model"]["name"] == saved
    draw(0.9, 1).to_csv("new.csv", index=False)
    assert cli("predict m new.csv").out.count("\n") == 3001
    leans = "leans on site" in cli("audit new.csv --model m").text
    # Where the signal itself carries the site, NuRD keeps some of it, since that is worth more today.
    assert leans == (method == "plain" or saved == "NuRD")


def test_a_strength_is_refused_for_a_model_without_a_penalty(cli):
    result = cli(f"{FIT} --label income --nuisance site --method plain --strength 3")
    assert (result.code, "no penalty" in result.err) == (2, True)


def test_options_reach_the_model(cli):
    result = cli(
        f"{FIT} --label income --nuisance site ward --numeric-nuisance ward --group patient --strength 0.5 "
        "--class-prior '<=50K=0.8' '>50K=0.2' --keep-nuisance --seed 7 --jobs 1"
    )
    assert result.code == 0, result.err
    model = unspur.load("m")
    assert model.nuisance_kinds_ == {"site": "category", "ward": "number"}
    assert model.class_prior == {"<=50K": 0.8, ">50K": 0.2}
    assert (model.groups, model.strength_, model.random_state) == ("patient", 0.5, 7)
    assert "site" in model.feature_kinds_
    assert "patient (300 groups)" in result.text


def test_two_runs_give_the_same_predictions(cli, trained):
    cli("fit --nuisance site data.csv --label income --drop=patient --drop ward -o m --learner linear")
    assert cli("predict m data.csv").out == cli(f"predict {trained.model} data.csv").out != ""


def test_rows_without_a_label_are_dropped_and_counted(cli, table):
    frame = table()
    frame["income"] = (frame["income"] == ">50K").astype("Int64").mask(frame.index < 7)
    frame.to_csv("data.csv", index=False)
    result = cli(f"{FIT} --label income --nuisance site")
    assert result.err.count("Dropped 7 rows") == 1
    assert "rows 593" in result.text
    assert cli("predict m data.csv").out.startswith("prediction,probability_0,probability_1\n")


def test_a_label_of_dates_is_refused(cli, table):
    table().assign(due=pd.date_range("2024-01-01", periods=60).repeat(10)).to_csv("data.csv", index=False)
    assert "holds dates" in cli(f"{FIT} --label due --nuisance site").err


def test_values_from_parquet(cli, table):
    frame = table().assign(cost=lambda rows: rows["signal"] + np.random.default_rng(1).normal(size=len(rows)))
    frame.to_parquet("data.parquet")
    result = cli("fit data.parquet --label cost --nuisance site --learner linear -o m")
    assert "cost, taken as values" in result.text
    assert "is for two classes" in cli("predict m data.parquet --threshold 0.5").err
    cli("predict m data.parquet -o p.parquet")
    predictions = pd.read_parquet("p.parquet")
    assert list(predictions) == ["prediction"]
    assert predictions["prediction"].corr(frame["cost"]) > 0.7


@pytest.mark.parametrize(
    ("values", "task", "are_classes"),
    [
        (["a", "b"], "auto", True),
        ([True, False], "auto", True),
        (list(range(20)), "auto", True),
        (list(range(21)), "auto", False),
        ([0.5, 1.0], "auto", False),
        ([0, 1], "regression", False),
        (list(range(30)), "classification", True),
    ],
)
def test_the_task(values, task, are_classes):
    rows = labelled_rows(pd.DataFrame({"y": values}), "y", task)
    assert rows.has_classes is are_classes
    assert (read_label(values, task).classes is not None) is are_classes
    assert rows.y.tolist() == values


@pytest.mark.parametrize(
    ("words", "prior"),
    [
        (["balanced"], "balanced"),
        (["-1=0.25", "1=.75"], {-1: 0.25, 1: 0.75}),
        (["1,000=0.4,<=5=0.6"], {"1,000": 0.4, "<=5": 0.6}),
    ],
)
def test_a_class_prior_names_the_labels_as_they_are(words, prior):
    assert parse_class_prior(words, pd.Series(list(prior))) == prior


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label incom --nuisance site", "Did you mean 'income'"),
        ("--label income --nuisance site wart", "Did you mean 'ward'"),
        ("--label income --nuisance site --drop '[/bold]'", "'[/bold]' is not in the data"),
        ("--label income --nuisance income", "is the label"),
        ("--label income --nuisance site --drop site", "which is needed"),
        ("--label income --nuisance site --task regression", "needs numbers"),
        ("--label income --nuisance site --strength lots", "Give a number"),
        ("--label income --nuisance site --jobs 0", "run nothing"),
        ("--label income --nuisance site --class-prior -1=0.5", "Cannot read '-1=0.5'"),
        ("--label income --nuisance site --class-prior '>50K=0.5' '>50K=0.5'", "two shares"),
        ("--label signal --nuisance site --class-prior balanced", "is for classes"),
        ("--label income --nuisance site --numeric-nuisance ward", "Add it to --nuisance"),
        ("--label income --nuisance ward --numeric-nuisance ward --categorical-nuisance ward", "Keep one"),
        ("--label income --nuisance site -o ./data.csv", "also an input"),
        ("--label income --nuisance site -o m.html --report ./m.html", "both name"),
        ("--label income --nuisance site --report data.csv", "also an input"),
        ("--label income --nuisance site -o -", "standard output"),
        ("--label absent --nuisance site -o absent/m", "no folder"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(cli, options, message):
    before = Path("data.csv").read_bytes()
    result = cli(f"{FIT} {options}")
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"data.csv": before}


def test_a_model_over_the_price_is_not_saved(cli):
    done = cli("fit data.csv --label income --nuisance site --learner linear -o m.unspur --max-price 0.001")
    assert "So the plain model was taken" in " ".join(done.err.split())
    assert "price rules out the reweighted and the NuRD model" in done.text
    assert unspur.load("m.unspur").method_ == "plain"
