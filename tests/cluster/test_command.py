import re
import shlex
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unspur
from unspur._cli import main

FIT = "fit table --label outcome --nuisance site -o model"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the exit code and all that was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unspur._files.cluster._SECONDS_TO_CONNECT", 60)  # The machine may be busy.

    def run(words):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(words))
        return ending.value.code, " ".join(" ".join(capsys.readouterr()).split())

    return run


@pytest.fixture
def write_folder(tmp_path, clinic):
    """A subfolder for each site, as Spark would write it. Ten rows have no label."""

    def write(n_rows):
        frame, y = clinic(n_rows)
        code = np.random.default_rng(0).choice(["007", "7", "NA"], n_rows)
        outcome = np.where(np.arange(n_rows) < 10, np.nan, y)
        frame = frame.assign(outcome=outcome, code=code, row_id=np.arange(n_rows))
        frame.to_parquet(tmp_path / "table", partition_cols=["site"], index=False)
        (tmp_path / "table" / "_SUCCESS").touch()

    return write


def test_a_folder_trains_on_a_cluster_and_the_model_reads_later_files(
    client, run, write_folder, clinic, tmp_path
):
    write_folder(8000)
    code, said = run(f"{FIT} --scheduler {client.scheduler.address} --report report.html")
    assert code == 0, said
    assert "7,990 (10 more had no label)" in said and "Left out 'row_id' as an ID" in said
    assert "switch" in said.lower() and "open ports" not in said
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(rival in page for rival in ("plain", "reweighted", "subsampled"))

    flipped, y = clinic(2000, 0.1, seed=1)
    flipped = flipped.assign(code="007").drop(columns="site")
    flipped.to_csv("new.csv", index=False)
    assert run("predict model new.csv -o out.csv")[0] == 0
    out = pd.read_csv("out.csv")
    assert np.allclose(out["probability_1"], unspur.load("model").predict_proba(flipped)[:, 1], atol=1e-5)
    assert np.mean(out["prediction"] == y) > 0.68


@pytest.mark.slow
def test_a_cluster_saves_the_plain_model_when_asked(client, run, write_folder, clinic):
    write_folder(3000)
    code, said = run(f"{FIT} --scheduler {client.scheduler.address} --method plain --learner trees")
    assert code == 0, said
    today, y = clinic(2000, seed=1)
    assert np.mean(unspur.load("model").predict(today.assign(code="007")) == y) > 0.85


@pytest.mark.slow
def test_a_cluster_weights_rows_by_a_column(client, run, clinic):
    frame, y = clinic(3000)
    frame.assign(outcome=y, counts=np.where(y, 1.0, 4.0)).to_parquet("table", partition_cols=["site"])
    code, said = run(f"{FIT} --scheduler {client.scheduler.address} --weight counts")
    assert code == 0, said
    model = unspur.load("model")
    assert "counts" not in model.feature_names_in_
    weights = np.where(y, 1.0, 4.0)
    risk = np.average(model.predict_proba(frame)[:, 1], weights=weights)
    assert risk == pytest.approx(np.average(y, weights=weights), abs=0.03)


def test_a_folder_is_one_table_without_a_cluster(run, write_folder, tmp_path):
    write_folder(1000)
    code, said = run(f"{FIT} --learner linear")
    assert code == 0 and "990 (10 more had no label)" in said and "site, taken as categories" in said

    code, said = run("fit table/site=north --label outcome --nuisance code -o model --learner linear")
    assert code == 0, said


def test_a_scheduler_that_does_not_answer_is_named(run, write_folder, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("unspur._files.cluster._SECONDS_TO_CONNECT", 0.3)
    write_folder(100)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        code, said = run(f"{FIT} --scheduler {address}")
        assert code == 2 and f"No Dask scheduler answers at {address}" in said
        for option in ("--learner linear", "--separator ;", "--jobs 2"):
            code, said = run(f"{FIT} --scheduler {address} {option}")
            assert code == 2 and option.split()[0] in said and "does not apply" in said


def test_a_cluster_reads_only_flat_parquet(client, run, clinic):
    frame, y = clinic(100)
    frame.assign(outcome=y).to_csv("table", index=False)
    code, said = run(f"{FIT} --scheduler {client.scheduler.address}")
    assert code == 2 and "reads Parquet files and folders" in said

    frame.assign(outcome=y, tags=[[1, 2]] * 100).to_parquet("table.parquet")
    code, said = run(f"{FIT.replace('table', 'table.parquet')} --scheduler {client.scheduler.address}")
    assert code == 2 and "'tags' holds lists" in said


def test_the_manuals_examples_run(cluster, clinic, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "scale.md").read_text(encoding="utf-8")
    frame, y = clinic(1500)
    frame.assign(outcome=y).to_parquet(tmp_path / "visits", partition_cols=["site"], index=False)
    monkeypatch.chdir(tmp_path)
    names = {"scheduler_address": cluster.scheduler_address}
    for block in re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        exec(block, names)
    assert unspur.load("model.unspur").nuisance == "site" and names["model"].n_jobs == -1
