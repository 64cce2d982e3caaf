"""monitor, adapt and fit --base-score."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unspur
from unspur._tables import reader

FEATURES = ["signal", "scanner", "code"]


@pytest.fixture
def flipped(cli, table):
    rows = table(1000, 0.1, seed=1)
    rows[FEATURES].to_csv("new.csv", index=False)
    return rows


def found(result, code=0):
    assert result.code == code, result.err
    return json.loads(result.out)


def accuracy(path, rows):
    return np.mean(unspur.load(path).predict(rows) == rows.income)


def test_a_streamed_file_gives_what_python_does(cli, trained, flipped, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 256)
    summary = found(cli(f"monitor {trained.model} new.csv --json --report page.html"))
    whole = unspur.monitor(unspur.load(trained.path), flipped[FEATURES])
    assert summary["verdict"] == whole.verdict == "the association has shifted"
    assert summary["estimate"]["value"] == pytest.approx(whole.estimate, abs=1e-6)
    assert "<svg" in Path("page.html").read_text(encoding="utf-8")


def test_batches_go_by_a_date_as_it_is_written_or_by_file(cli, trained, flipped, table):
    table(1000, seed=2)[FEATURES].assign(day="25/02/2025").to_csv("february.csv", index=False)
    flipped[FEATURES].assign(day="23/04/2025").to_csv("april.csv", index=False)
    for by, names in [("Day", ["2025-02", "2025-04"]), ("file", ["february", "april"])]:
        batches = found(cli(f"monitor {trained.model} february.csv april.csv --by {by} --json"))["batches"]
        assert [each["verdict"] for each in batches] == ["no shift found", "the association has shifted"]
        assert all(each["name"].startswith(name) for each, name in zip(batches, names, strict=True))


def test_a_column_named_file_comes_before_the_names_of_the_files(cli, trained, flipped):
    rows = flipped[FEATURES].assign(File=np.resize(["inbox", "archive"], len(flipped)))
    for name in ("february", "april"):
        rows.to_csv(f"{name}.csv", index=False)
    batches = found(cli(f"monitor {trained.model} february.csv april.csv --by file --json"))["batches"]
    assert sorted(each["name"] for each in batches) == ["archive", "inbox"]


def test_a_scheduled_job_fails_on_a_low_estimate_or_unfamiliar_rows(cli, trained, flipped):
    flipped.assign(signal=flipped.signal + 50).to_csv("odd.csv", index=False)
    for words, code, said in [
        ("new.csv --fail-under 0.6", 0, "Passed"),
        ("new.csv --fail-under 0.95", 1, "under 0.95"),
        ("odd.csv --fail-under 0.1", 1, "unfamiliar"),
        ("new.csv --fail-under 70", 2, "give 0.7"),
        ("new.csv --by week", 2, "'week' is not in the data"),
        ("new.csv --label income", 2, "'income' is not in the data"),
        ("new.csv --nuisance clinic", 2, "'clinic' is not in the data"),
        ("new.csv --weight survey", 2, "'survey' is not in the data"),
    ]:
        result = cli(f"monitor {trained.model} {words}")
        assert (result.code, said in result.err) == (code, True), words


def test_a_reference_stands_in_for_the_models_own_cells(cli, trained, flipped, table):
    table(1500, seed=3).to_csv("known.csv", index=False)
    summary = found(cli(f"monitor {trained.model} new.csv --reference known.csv --json"))
    assert summary["verdict"] == "the association has shifted"
    assert summary["estimate"]["value"] == pytest.approx(accuracy(trained.path, flipped), abs=0.05)


def test_adapt_saves_a_new_model_and_uses_the_labels_that_there_are(cli, trained, flipped):
    result = cli(f"adapt {trained.model} new.csv -o adapted")
    assert "on purpose" in result.text and "labelled" not in result.text
    assert accuracy("adapted", flipped) > accuracy(trained.path, flipped) + 0.04
    for gap in ("", "NA"):
        flipped.assign(income=flipped.income.where(flipped.index < 50, gap)).to_csv("some.csv", index=False)
        assert "set by 50 labelled rows" in cli(f"adapt {trained.model} some.csv -o adapted").text

    flipped.assign(income="rich").to_csv("some.csv", index=False)
    for words, said in [("some.csv -o other", "'rich'"), (f"new.csv -o {trained.model}", "")]:
        result = cli(f"adapt {trained.model} {words}")
        assert result.code == 2 and said in result.err


@pytest.mark.parametrize("vendor", [expit, lambda logits: 700 - 40 * logits], ids=["probability", "points"])
def test_a_vendors_score_is_repaired_and_the_model_exports(cli, table, flipped, vendor):
    def scored(rows):
        return rows.assign(score=vendor(2 * rows.signal + 1.2 * rows.scanner - 4.4)).drop(columns="signal")

    scored(table(1000)).to_csv("data.csv", index=False)
    fit = (
        "fit data.csv --label income --nuisance site --drop patient ward --base-score Score --learner linear"
    )
    assert (
        "never trained on" in cli(f"{fit} -o repaired").err and cli(f"{fit} -o old --method plain").code == 0
    )
    assert accuracy("old", scored(flipped)) < 0.65 < 0.78 < accuracy("repaired", scored(flipped))
    assert "must hold numbers" in cli(f"{fit} -o other --base-score code").err

    pytest.importorskip("onnxruntime")
    scored(flipped).drop(columns="income").to_csv("new.csv", index=False)
    assert cli("adapt repaired new.csv -o adapted").code == 0
    for name in ("old", "repaired", "adapted"):  # An export checks itself against the model.
        assert cli(f"export {name} -o {name}.onnx").code == 0
    scored(flipped).drop(columns="income").assign(score=np.nan).to_csv("new.csv", index=False)
    assert "'score'" in cli("predict repaired new.csv").err


def test_the_gate_uses_the_labels_in_the_batch(cli, trained, flipped):
    swapped = flipped.income.map(
        dict(zip(flipped.income.unique(), flipped.income.unique()[::-1], strict=True))
    )
    flipped.assign(income=swapped).to_csv("swapped.csv", index=False)
    flipped.assign(income="pending", outcome=swapped).to_csv("pending.csv", index=False)
    for words, code, said in [
        ("swapped.csv", 1, "1,000 labels in 'income'"),
        ("pending.csv", 0, "were not used"),
        ("pending.csv --label outcome", 1, "1,000 labels"),
        ("pending.csv --label income", 2, "'pending'"),
    ]:
        result = cli(f"monitor {trained.model} {words} --fail-under 0.6")
        assert (result.code, said in " ".join(result.err.split())) == (code, True), words


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_a_model_that_predicts_one_class_fails_the_gate_on_accuracy(cli):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.normal(size=1000), "site": np.arange(1000) % 2, "y": rng.random(1000) < 0.05}
    )
    unspur.NuRDClassifier("linear", nuisance="site", random_state=0).fit(rows[["x", "site"]], rows.y).save(
        "model"
    )
    rows[["x"]].to_csv("new.csv", index=False)
    result = cli("monitor model new.csv --metric accuracy --fail-under 0.7")
    assert result.code == 1 and "only one class" in result.err


def test_folders_of_images_are_monitored_and_adapted_to(cli):
    pytest.importorskip("torch")
    image, rng = pytest.importorskip("PIL.Image"), np.random.default_rng(0)
    for at in range(100):
        ill, site = at % 2, at % 2 ^ (rng.random() < 0.3)
        pixels = image.fromarray(rng.normal(90 + 40 * site + 15 * ill, 12, (8, 8)).astype("u1"))
        for folder in (Path(["leeds", "york"][site], ["well", "ill"][ill]), Path("later", f"day{at % 3}")):
            folder.mkdir(parents=True, exist_ok=True)
            pixels.save(folder / f"{at}.png")
    assert cli("fit leeds/ york/ --nuisance folder --epochs 1 --method plain -o model").code == 0
    summary = found(cli("monitor model leeds/ york/ --by folder --json"))
    assert [each["name"] for each in summary["batches"]] == ["leeds", "york"]
    assert summary["labelled"]["rows"] == 100
    assert found(cli("monitor model later/ --json"))["labelled"] is None
    assert "100 labelled rows" in cli("adapt model leeds/ york/ -o adapted").text
    assert cli("adapt model later/ -o adapted").code == 0
