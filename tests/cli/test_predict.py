import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unspur


def parsed(result):
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def test_predictions_hold_after_a_flip_without_label_or_nuisance(cli, trained, table):
    flipped = table(association=0.1, seed=1)
    flipped[["code", "scanner", "signal"]].to_csv("new.tsv", sep="\t", index=False)
    predictions = parsed(cli(f"predict {trained.model} new.tsv"))
    model = unspur.load(trained.path)
    assert list(predictions) == ["prediction", "probability_<=50K", "probability_>50K"]
    assert predictions["prediction"].tolist() == model.predict(flipped).tolist()
    np.testing.assert_allclose(predictions.iloc[:, 1:], model.predict_proba(flipped))
    assert (predictions["prediction"] == flipped["income"]).mean() > 0.75


@pytest.mark.parametrize("code", ["007", "12", "NA"])
def test_a_row_is_predicted_the_same_alone_as_among_others(cli, trained, table, code):
    row = table().query("code == @code").head(1)
    row.to_csv("one.csv", index=False)
    alone, among = (parsed(cli(f"predict {trained.model} {name}")) for name in ("one.csv", "data.csv"))
    np.testing.assert_allclose(alone.iloc[:, 1:], among.iloc[row.index, 1:])


def test_a_file_gets_what_standard_output_gets(cli, trained):
    result = cli(f"predict {trained.model} data.csv -o p.csv")
    assert (result.code, result.out) == (0, "")
    assert Path("p.csv").read_text() == cli(f"predict {trained.model} data.csv -o -").out


def test_the_threshold_is_on_the_second_class(cli, trained):
    result = cli(f"predict {trained.model} data.csv --threshold 0.2")
    predictions = parsed(result)
    assert ((predictions["prediction"] == ">50K") == (predictions["probability_>50K"] >= 0.2)).all()
    assert "rows are predicted as" not in result.err


def test_predicting_one_class_only_is_pointed_out(cli, trained):
    assert (
        "All 600 rows are predicted as '>50K'" in cli(f"predict {trained.model} data.csv --threshold 0").err
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("m data.csv --threshold 50", "from 0 to 1"),
        ("m data.csv --threshold nan", "from 0 to 1"),
        ("m data.csv -o m", "also an input"),
        ("m absent.csv", "absent.csv"),
        ("absent data.csv", "absent"),
        ("data.csv m", "data.csv"),
        ("m few.csv", "signal"),
        ("m data.csv --keep wart", "Did you mean 'ward'"),
        ("m absent.csv -o p.xlsx", "does not write .xlsx"),
    ],
)
def test_bad_input_is_explained(cli, trained, table, words, message):
    shutil.copy(trained.path, "m")
    table().drop(columns="signal").to_csv("few.csv", index=False)
    result = cli(f"predict {words}")
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_closed_pipe_is_quiet(cli, trained):
    command = [sys.executable, "-m", "unspur", "predict", trained.path, "data.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_kept_columns_come_first_and_as_written(cli, trained):
    Path("new.csv").write_text("=id,signal,scanner,code\n007,1.50,1e1,NA\n=1+1,?,2,12\n,,,007\n")
    result = cli(f"predict {trained.model} new.csv --keep =id SIGNAL code code")
    kept = [line.split(",")[:3] for line in result.out.splitlines()]
    assert kept == [["'=id", "signal", "code"], ["007", "1.50", "NA"], ["'=1+1", "?", "12"], ["", "", "007"]]


def test_a_kept_column_gives_way_to_the_outputs_own_names(cli, trained, table):
    table().assign(prediction="old", input_prediction="older").to_csv("new.csv", index=False)
    result = cli(f"predict {trained.model} new.csv --keep prediction input_prediction")
    row = parsed(result).iloc[0]
    assert (row["input_input_prediction"], row["input_prediction"]) == ("old", "older")
    assert row["prediction"] in ("<=50K", ">50K")
    assert "input_input_prediction" in result.err


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_no_input_is_overwritten_through_a_link(cli, trained, link):
    shutil.copy("data.csv", "more.csv")
    link(Path("link.csv"), "more.csv")
    assert "also an input" in cli(f"predict {trained.model} data.csv more.csv -o link.csv").err


def test_the_file_behind_standard_input_is_not_overwritten(cli, trained, monkeypatch):
    with Path("data.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "also an input" in cli(f"predict {trained.model} - -o data.csv").err


def test_a_failed_run_leaves_the_earlier_output(cli, trained):
    Path("p.csv").write_text("earlier")
    Path("bad.csv").write_text("signal,scanner,code\n1,2,12\nhigh,2,12\n")
    result = cli(f"predict {trained.model} bad.csv -o p.csv")
    assert (result.code, Path("p.csv").read_text()) == (2, "earlier")
    assert "'high'" in result.err


def test_a_question_mark_stays_the_category_that_a_frame_trained(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"job": rng.choice(["?", "a", "b"], 300), "x": rng.normal(size=300)})
    model = unspur.NuRDClassifier("linear", random_state=0)
    with pytest.warns(unspur.UnspurWarning):
        model.fit(frame, frame["job"] == "?", nuisance=rng.integers(2, size=300)).save("model.unspur")
    frame.to_csv("new.csv", index=False)
    predicted = parsed(cli("predict model.unspur new.csv"))
    np.testing.assert_allclose(predicted["probability_True"], model.predict_proba(frame)[:, 1], atol=1e-4)


def test_coverage_adds_the_sets(cli, trained, table):
    (flipped := table(association=0.1, seed=1)).to_csv("new.csv", index=False)
    found = parsed(cli(f"predict {trained.model} new.csv --coverage 0.8"))
    sets = unspur.load(trained.path).predict_set(flipped, 0.8)
    np.testing.assert_array_equal(found[["in_set_<=50K", "in_set_>50K"]], sets)
    np.testing.assert_array_equal(found["set_size"], sets.sum(axis=1))
    refused = cli(f"predict {trained.model} new.csv --coverage 90")
    assert refused.code != 0 and "between 0 and 1" in refused.err and not refused.out


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_coverage_adds_the_intervals(cli):
    X, y, z = unspur.datasets.make_gaussian_regression(500, a=0, random_state=0)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = unspur.NuRDRegressor("linear", random_state=0).fit(frame, y, nuisance=z)
    model.save("values.unspur")
    frame.to_csv("new.csv", index=False)
    found = parsed(cli("predict values.unspur new.csv --coverage 0.8"))
    np.testing.assert_allclose(found[["lower", "upper"]], model.predict_interval(frame, 0.8), atol=1e-5)
