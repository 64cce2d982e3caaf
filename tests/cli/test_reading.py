"""Several files, the reading options, and the format that a model keeps."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unspur

FIT = "fit --label income --learner linear --strength 0 -o m"
FEATURES = ["signal", "scanner", "code"]
# Runs each argument as a command, in one process.
EACH_COMMAND = """
import sys
from unspur._cli import main

for line in sys.argv[1:]:
    try:
        main(line.split(" "))
    except SystemExit as ending:
        assert ending.code == 0
assert "sklearn" in sys.modules and "torch" not in sys.modules
"""


def output(result):
    assert result.code == 0, result.err
    return result.out


def probabilities(result):
    return pd.read_csv(io.StringIO(output(result))).filter(like="probability").to_numpy()


@pytest.fixture
def sites(cli, table):
    for site, rows in table()[[*FEATURES, "income", "site"]].groupby("site"):
        rows.drop(columns="site").to_csv(f"{site}.csv", index=False)
    return "north.csv south.csv"


def test_the_file_is_the_nuisance_with_no_other_option(cli, sites, trained):
    result = cli(f"{FIT} --nuisance file {sites}")
    assert "rows 600" in result.text
    assert list(unspur.load("m").feature_kinds_) == FEATURES
    ours, by_column = (probabilities(cli(f"predict {model} data.csv")) for model in ("m", trained.model))
    assert np.corrcoef(ours[:, 0], by_column[:, 0])[0, 1] > 0.9


def test_a_column_called_file_is_not_replaced(cli, table):
    frame = table().rename(columns={"site": "File"})
    frame[:300].to_csv("a.csv", index=False)
    frame[300:].to_csv("b.csv", index=False)
    output(cli(f"{FIT} a.csv b.csv --nuisance file"))
    model = unspur.load("m")
    assert model.nuisance == ["File"]
    assert set(model.feature_kinds_) == {*FEATURES, "ward", "patient"}
    assert "north" in " ".join(model.result_.fit.held_out.bins.names)


def test_one_file_is_no_nuisance(cli):
    assert "several files" in cli(f"{FIT} data.csv --nuisance file").err


def test_the_file_column_is_a_feature_only_on_request(cli, sites):
    output(cli(f"{FIT} {sites} --file-column origin --nuisance code"))
    assert list(unspur.load("m").feature_kinds_) == ["signal", "scanner"]
    output(cli(f"{FIT} {sites} --nuisance file --keep-nuisance"))
    assert unspur.load("m").feature_kinds_["file"] == "category"
    both, alone = (probabilities(cli(f"predict m {files}")) for files in (sites, "north.csv"))
    np.testing.assert_allclose(alone, both[: len(alone)])


@pytest.mark.parametrize(
    "words",
    [
        "m north.csv south.csv --keep code signal",
        "--keep code signal m north.csv south.csv",
        "m --keep code signal north.csv south.csv",
        "m north.csv --keep code signal south.csv",
        "m --keep code signal - south.csv",
    ],
)
def test_files_and_lists_in_any_order(cli, sites, trained, monkeypatch, words):
    Path("m").symlink_to(trained.path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("north.csv").read_bytes())))
    lines = output(cli(f"predict {words}")).splitlines()
    assert lines[0].startswith("code,signal,prediction,")
    assert len(lines) == 601


def test_a_column_may_share_its_name_with_a_file(cli, trained):
    Path("signal").touch()
    assert output(cli(f"predict {trained.model} data.csv --keep code signal")).startswith("code,signal,")


def test_names_in_options_may_differ_in_case_and_spaces(cli):
    words = "--label INCOME --nuisance ' Site' WARD --numeric-nuisance Ward --group Patient --drop CODE"
    output(cli(f"{FIT} data.csv {words}"))
    model = unspur.load("m")
    assert (model.nuisance_kinds_, model.groups) == ({"site": "category", "ward": "number"}, "patient")
    assert list(model.feature_kinds_) == ["signal", "scanner"]


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("new.csv", {"sep": ";", "decimal": ",", "encoding": "utf-16"}, ""),
        ("new.csv", {"sep": ";", "decimal": ","}, "--separator ';' --decimal , --header --no-totals"),
        ("new.txt", {"sep": ":", "header": False}, "--separator : --names code scanner signal"),
        ("new.csv.gz", {"lineterminator": "\r\n"}, "--encoding ascii --skip-rows 0 --no-quotes"),
        ("new.xlsx", {"sheet_name": "rows"}, "--sheet rows"),
        ("new.jsonl", {"orient": "records", "lines": True, "double_precision": 15}, ""),
    ],
)
def test_another_form_gives_the_same_predictions(cli, trained, table, name, save, options):
    frame = table()[FEATURES[::-1]]
    writer = {"new.xlsx": frame.to_excel, "new.jsonl": frame.to_json}.get(name, frame.to_csv)
    writer(name, index=False, **save)
    np.testing.assert_allclose(
        probabilities(cli(f"predict {trained.model} {name} {options}")),
        probabilities(cli(f"predict {trained.model} data.csv")),
    )


def test_guesses_are_shown_apart_from_the_results(cli, trained, table):
    Path("new.csv").write_text("Export\n\n" + table().to_csv(index=False))
    result = cli(f"predict {trained.model} new.csv")
    assert "--skip-rows" in result.err
    assert result.out == output(cli(f"predict {trained.model} data.csv"))


def test_one_row_is_read_as_in_training(cli, table):
    frame = table()[["signal", "site", "income"]]
    frame["seen"] = pd.date_range("2020-02-01", periods=600).strftime("%d/%m/%Y")
    frame["price"] = (np.arange(600) % 40 + 1) / 8
    frame.loc[5, "signal"] = -999
    frame.to_csv("data.csv", sep=";", decimal=",", index=False)
    frame[8:9].to_csv("one.csv", sep=";", decimal=",", index=False)  # 09/02/2020 and 1,125
    output(cli(f"{FIT} data.csv --nuisance site --missing -999,0"))
    among = probabilities(cli("predict m data.csv"))
    np.testing.assert_allclose(probabilities(cli("predict m one.csv")), among[8:9])
    as_meant = frame.assign(seen=pd.date_range("2020-02-01", periods=600), signal=frame["signal"].drop(5))
    np.testing.assert_allclose(unspur.load("m").predict_proba(as_meant), among)


def test_numbers_called_text_are_categories(cli, table):
    table().assign(ward=lambda rows: rows["ward"] - 0.5).to_csv("data.csv", index=False)
    output(cli(f"{FIT} data.csv --nuisance site --type ward=text"))
    assert unspur.load("m").feature_kinds_["ward"] == "category"


def test_a_dropped_column_cannot_stop_the_run(cli, table):
    table().assign(scanner=[*range(599), "broken!"]).to_csv("data.csv", index=False)
    assert "'broken!'" in cli(f"{FIT} data.csv --nuisance site").err
    output(cli(f"{FIT} data.csv --nuisance site --drop scanner"))
    output(cli("predict m data.csv"))


def test_the_model_file_holds_no_groups_name(cli, table):
    table().assign(patient=[f"Jones{n // 6}" for n in range(600)]).to_csv("data.csv", index=False)
    output(cli(f"{FIT} data.csv --nuisance site --group patient"))
    assert b"Jones" not in Path("m").read_bytes()


def test_a_refit_forgets_the_files(cli, trained, table):
    model = unspur.load(trained.path)
    assert model.training_files_["table"] is not None
    model.fit(table()[["signal", "site"]], table()["income"]).save("m")
    assert unspur.load("m").training_files_ == {}


@pytest.mark.parametrize("rows", [slice(None), slice(0, 1)])
def test_a_model_from_python_reads_a_file_as_its_frame(cli, table, rows):
    rng, frame = np.random.default_rng(0), table()
    frame = frame.drop(columns="patient").assign(
        ward=frame["ward"].astype("category"),
        gappy=pd.Categorical(rng.choice([1.0, 2.5, np.nan], 600)),
        flag=pd.Categorical(frame["signal"] > 1),
        truth=rng.random(600) < 0.5,
        seen=pd.date_range("2020-01-01", periods=600),
        stay=pd.to_timedelta(rng.integers(100, size=600), unit="h"),
        same=1,
    )
    model = unspur.NuRDClassifier("linear", nuisance="site", strength=1, random_state=0)
    model.fit(frame.drop(columns="income"), frame["income"]).save("m")
    expected = model.predict_proba(frame[rows])
    frame[rows].to_csv("new.csv", index=False)
    np.testing.assert_allclose(probabilities(cli("predict m new.csv")), expected)
    frame[rows].to_csv("new.csv", index=False, sep=";", decimal=",")
    np.testing.assert_allclose(probabilities(cli("predict m new.csv")), expected)


@pytest.mark.parametrize("form", [np.asarray, lambda rows: pd.DataFrame(rows.to_numpy())])
def test_a_model_from_an_array_takes_columns_in_order(cli, table, form):
    frame = table()
    X = form(frame[["signal", "scanner"]])
    model = unspur.NuRDClassifier("linear", strength=1, random_state=0)
    model.fit(X, frame["income"], nuisance=frame["site"]).save("m")
    frame[["signal", "scanner"]].to_csv("new.csv", index=False, header=False)
    np.testing.assert_allclose(probabilities(cli("predict m new.csv")), model.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--type signal", "Give COL=TYPE"),
        ("--type signal=float", "Give COL=TYPE"),
        ("--type code=text code=number", "two types"),
        ("--type signl=number", "Did you mean 'signal'"),
        ("--encoding klingon", "klingon"),
        ("--date-order soon", "soon"),
    ],
)
def test_a_bad_reading_option_is_explained(cli, options, message):
    result = cli(f"{FIT} data.csv --nuisance site {options}")
    assert result.code == 2
    assert message in result.err


def test_a_parquet_folder_is_listed_once(cli, trained, table, monkeypatch):
    Path("parts").mkdir()
    table()[[*FEATURES, "site", "income"]].to_parquet("parts/0.parquet")
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda folder: listed.append(folder.name) or iterdir(folder))
    for words in (f"{FIT} parts --nuisance site", f"predict {trained.model} parts"):
        listed.clear()
        output(cli(words))
        assert listed.count("parts") == 1


def test_any_text_under_an_ascii_locale_and_without_torch(cli, table):
    frame = table().rename(columns={"income": "größe", "code": "città"}).replace({">50K": "大"})
    frame[:300].to_csv("köln.csv", index=False)
    frame[300:].to_csv("bonn.csv", index=False)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    fit = "fit köln.csv bonn.csv --label größe --nuisance file --learner linear --strength 0 -o mö"
    predict = "predict mö köln.csv --file-column où --keep città où"
    command = [sys.executable, "-c", EACH_COMMAND, fit, predict]
    result = subprocess.run(command, env=ascii_only, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert "\ncittà,où,prediction,probability_<=50K,probability_大\n" in result.stdout


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_predict_reads_value_labels_as_fit_did(cli, table, kind):
    write = getattr(pytest.importorskip("pyreadstat"), f"write_{kind}")
    rows = table()[["signal", "ward", "site", "income"]]
    labels = {"ward": {0: "heart", 1: "lung", 2: "skin"}}
    write(rows, f"train.{kind}", variable_value_labels=labels)
    assert "categories (1): ward" in output(cli(f"{FIT} train.{kind} --nuisance site"))
    # A code without a label must not turn the others back into numbers.
    write(rows[:20].assign(ward=[*rows["ward"][:19], 7]), f"new.{kind}", variable_value_labels=labels)
    rows[:19].assign(ward=rows["ward"].map(labels["ward"])).to_csv("new.csv", index=False)
    found, expected = (probabilities(cli(f"predict m new.{suffix}")) for suffix in (kind, "csv"))
    np.testing.assert_allclose(found[:19], expected)


def test_predict_turns_a_table_as_fit_did(cli, table):
    rows = table()[["signal", "scanner", "site", "income"]].rename("sample {}".format).rename_axis("gene")
    rows.T.to_csv("turned.csv", index_label="gene")
    output(cli(f"{FIT} turned.csv --nuisance site --transpose"))
    rows.to_csv("upright.csv")
    turned, upright = (probabilities(cli(f"predict m {name}.csv")) for name in ("turned", "upright"))
    assert len(turned) == len(rows)
    np.testing.assert_allclose(turned, upright)
