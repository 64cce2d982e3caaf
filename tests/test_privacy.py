"""Reports and model files name no person, no single row and no folder of this computer."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unspur
from tests.cli.conftest import run_unspur
from unspur import NuRDClassifier
from unspur._data.ids import is_identifier, must_not_be_stored
from unspur._io.model_file import encode, read_model

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
N = 480


def visits():
    rng = np.random.default_rng(0)
    who = np.arange(N) % 8
    ill = rng.random(N) < 0.15 + 0.1 * who
    return pd.DataFrame(
        {
            "marker": (1.5 * ill + rng.normal(size=N)).round(2),
            "pulse": (who + rng.normal(size=N)).round(2),
            "patient": 771230 + who,
            "site": np.where(who < 4, "Leeds", "north"),
            "y": np.where(ill, "ill", "well"),
        }
    )


def words_in(path):
    """All the text of a model file, in which long lists are compressed."""
    return repr(read_model(path))


@pytest.mark.parametrize(
    ("name", "levels", "is_hidden", "is_left_out"),
    [
        ("PID", range(3), True, True),
        ("subject#", range(1, 5), True, True),
        ("PatientName", ["Ann Lee", "Bo Ek", "Cy Po"], True, True),
        ("customer", [f"c{at}" for at in range(30)], True, True),
        ("series", ["CHEST MRN771230", "CHEST MRN771231"], True, True),
        ("who", ["P001", "P002", "P003"], True, True),
        ("contact", ["a@example.org", "b@example.org"], True, True),
        ("ref", range(771230, 771330), True, True),
        ("talker_id", range(100), True, True),
        ("ref", range(771230, 771234), True, False),
        ("site", ["north", "Leeds"], False, False),
        ("hospital_id", range(330100, 330200), False, False),
        ("nuisance", range(200), False, False),
        ("discharge_disposition_id", range(25), False, False),
        ("student", ["yes", "no"], False, False),
        ("has_ssn", ["yes", "no"], False, False),
        ("subject", ["maths", "art", "law"], False, False),
        ("household", range(1, 7), False, False),
        ("pt", ["pT1", "pT2", "pT3"], False, False),
        ("limit", [100000, 250000, 500000], False, False),
        ("month", [202401, 202402], False, False),
        ("dose", [0.1234567, 0.7654321], False, False),
        ("diagnosis", [f"E11{at}" for at in range(99)], False, False),
    ],
)
def test_what_identifies_a_person(name, levels, is_hidden, is_left_out):
    levels = list(map(str, levels))
    assert is_identifier(name, levels, 1000) == is_hidden
    assert must_not_be_stored(name, levels, 1000) == is_left_out


def test_no_report_names_a_patient():
    table = visits()
    X, y, who = table[["marker", "pulse"]], table["y"], table["patient"]
    compared = unspur.compare(X, y, nuisance=who, across=who, estimator="linear")
    model = compared.models["NuRD"]
    reports = [
        compared,
        model.audit_,
        unspur.audit(y, model, X=X, nuisance=who),
        unspur.scan(X.assign(ref=who), y, estimator="linear"),
        unspur.monitor(model, X, by=who),
    ]
    for report in reports:
        text = repr(report) + json.dumps(report.to_dict()) + report.to_html()
        assert "anonymous " in text
        assert not any(f"{mark}{number}" in text for number in range(771230, 771238) for mark in ' ("=>')


def test_a_pseudonym_does_not_follow_the_order_of_the_numbers():
    who = pd.Series(np.arange(N) // 20, name="patient")
    y = np.random.default_rng(0).random(N) < who / 24
    X = pd.DataFrame({"marker": y + np.sin(np.arange(N))})
    rows = NuRDClassifier("linear", strength=0, random_state=0).fit(X, y, nuisance=who).result_.fit.held_out
    assert list(rows.bins.names) == sorted(rows.bins.names)
    assert abs(np.corrcoef(rows.bins.codes, who)[0, 1]) < 0.6


def test_a_model_file_holds_no_identifier_lone_level_or_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = visits().assign(
        ward=["Zzward", *np.tile(["east", "west"], N)[1:N]],
        scanner=["Zzscanner", *np.tile(["Acme", "Acme", "Bolt"], N)[1:N]],
        mrn=lambda rows: "Zz" + rows["patient"].astype(str),
        subject_id=lambda rows: rows["patient"],
        patient=lambda rows: "Zz" + rows["patient"].astype(str),
    )
    paths = [tmp_path / "Zzfolder" / site / "data.csv" for site in ("Leeds", "north")]
    for path in paths:
        path.parent.mkdir(parents=True)
        table[table["site"] == path.parent.name].drop(columns="site").to_csv(path, index=False)
    data = " ".join(path.as_posix() for path in paths)
    done = run_unspur(
        f"fit {data} --label y --nuisance file patient scanner --learner linear -o m --report r.html"
    )
    assert done.code == 0, done.err
    saved = words_in("m")
    assert "Zz" not in saved and "77123" not in json.dumps(encode(read_model("m"))[0])
    assert all(word in saved for word in ("Leeds", "east", "Acme"))
    assert "Zzfolder" not in Path("r.html").read_text(encoding="utf-8")
    assert {unspur.load("m").feature_kinds_[name] for name in ("mrn", "subject_id")} == {"id"}
    assert "never saw file" not in run_unspur(f"audit {data} --model m").text


def test_texts_leave_no_word_of_one_row_and_no_long_number(tmp_path):
    texts = [
        f"the {['good', 'bad'][at % 2]} film was seen by zz{at}, MRN{771230 + at // 3}" for at in range(60)
    ]
    model = NuRDClassifier("linear", random_state=0).fit(texts, np.arange(60) % 2, nuisance=np.arange(60) % 3)
    model.save(tmp_path / "m")
    saved = words_in(tmp_path / "m")
    assert "zz" not in saved and "mrn7" not in saved and "good film" in saved


@pytest.mark.parametrize("is_here", [True, False])
def test_a_scan_names_no_folder_but_prints_a_command_that_runs(is_here, tmp_path, monkeypatch):
    (tmp_path / "Zzsmith").mkdir()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path if is_here else tmp_path / "elsewhere")
    visits().to_csv(path := tmp_path / "Zzsmith" / "t.csv", index=False)
    line = f"scan {path.as_posix()} --label y --learner linear"
    assert Path(run_unspur(f"{line} --report r.html").out.split("unspur fit ")[1].split()[0]).samefile(path)
    assert "Zzsmith" not in Path("r.html").read_text(encoding="utf-8")
    assert tmp_path.name not in run_unspur(f"{line} --json").out
