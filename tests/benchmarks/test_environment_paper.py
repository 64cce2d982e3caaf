from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks.common import runner
from benchmarks.common.results import Results
from benchmarks.environment_paper import jobs, pictures, report, tasks
from benchmarks.environment_paper.__main__ import BENCHMARK
from unspur import UnspurError


@pytest.fixture
def features(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    z = y ^ (rng.random(400) < 0.2)
    columns = {"core": y + rng.normal(size=400), "cue": z * 1.0, "site": z}
    pd.DataFrame(columns | {"kind": np.take(["a", "b"], y)}).to_csv(tmp_path / "x.csv", index=False)
    return tmp_path / "x.csv"


def results(*rows):
    return Results({}, [{"settings": job, "figures": made} for job, made in rows])


def test_tables_show_how_many_seeds_finished():
    def row(method, flipped):
        same = dict.fromkeys(("train_like", "flipped"), flipped)
        rest = {"seconds": [600] * len(flipped), "refused": [0] * len(flipped)}
        return {"section": "published", "task": "first 0.25", "method": method}, same | rest

    made = report.tables(results(row("irm", [0.64, 0.68]), row("eiil", [0.65])))
    assert "| IRM, true environments | 66.0 ± 2.0 | 66.0 ± 2.0 | 2 |" in made["published"]
    assert "| EIIL | 65.0 | 65.0 | 1 |" in made["published"]
    assert "| Algorithm 1 | not run | not run | 0 |" in made["published"]


def test_the_presets_are_not_reduced_where_the_page_says_so():
    small = [job.settings for job in jobs.jobs("small")]
    assert {job["section"] for job in small if not job["reduced"]} == {
        "preset",
        "published",
        "celeba",
        "features",
    }
    assert not any(job.settings["reduced"] for job in jobs.jobs("paper"))


def test_the_papers_figures_stand_beside_the_matching_ones_of_ours():
    figures = {"flipped": [0.8], "train_like": [0.9], "refused": [0], "s2": [0.4], "s3": [0.01]}
    job = {"section": "mnist2", "task": jobs.SECOND, "method": "vae"}
    made = report.tables(results((job, figures | {"follows_color": [0.6]})))
    assert "| VAE | 0.0100 (0.1052) | 0.60 (0.75) | 80.0 (63.8) | 0.40 |" in made["table-1"]
    assert "| Algorithm 1 | 90.0 | 80.0 (63.8) | 1 |" in made["table-3"]


def test_the_sheet_takes_the_spurious_part_from_columns_and_the_core_from_rows():
    vae = SimpleNamespace(encode=lambda X: (X[:, :1], X[:, 1:]), decode=lambda *parts: np.hstack(parts))
    sheet = pictures.crossed(vae, np.array([[1, 0], [2, 0], [3, 0]]), np.array([[0, 7], [0, 8]]))
    assert sheet.tolist() == [[[spurious, core] for spurious in (1, 2, 3)] for core in (7, 8)]


def test_a_feature_file_keeps_its_label_and_nuisance_from_the_features(features):
    problem = tasks.problem(tasks.describe(features, "kind", "site"), 0)
    assert problem.X.shape == (280, 2)
    scores = problem.score(SimpleNamespace(predict=lambda X: X[:, 1]))
    assert scores == pytest.approx({"accuracy": 0.8, "worst_cell": 0}, abs=0.05)


@pytest.mark.parametrize(
    ("label", "nuisance", "message"),
    [
        ("label", None, "--label-column"),
        ("site", None, "'kind' holds text"),
        ("kind", "core", "fewer than 4"),
    ],
)
def test_a_bad_column_is_named(features, label, nuisance, message):
    with pytest.raises(UnspurError, match=message):
        tasks.describe(features, label, nuisance)


def test_a_run_on_other_features_never_publishes(features, tmp_path, capsys):
    flags = ["--features", str(features), "--label-column", "kind", "--nuisance-column", "site"]
    assert BENCHMARK.from_flags(runner.parser_of(BENCHMARK).parse_args(flags)).published is None
    pytest.importorskip("torch")
    runner.main(BENCHMARK, flags, cache=tmp_path, results=tmp_path / "results")
    [journal] = tmp_path.glob("environment_paper-*-quick.jsonl")
    assert len(runner.Journal(journal).figures) == 3 * len(runner.SEEDS["quick"])
    assert "not run" not in capsys.readouterr().out


def test_the_faces_have_their_agreements_and_are_scored_exactly():
    smiles, male = np.random.default_rng(0).integers(2, size=(2, 20_000))
    person = np.arange(20_000) // 20
    made, tested = tasks.faces(np.column_stack([smiles, male, person]), smiles, male, person, 0), []
    agrees = pd.Series(made.X[:, 1] == made.y).groupby(made.environment).mean()
    assert agrees.tolist() == pytest.approx(tasks.AGREEMENTS, abs=0.001)
    assert np.mean(made.X[:, 0] != made.y) == pytest.approx(tasks.LABEL_NOISE, abs=0.02)
    by_smile, by_sex = (
        made.score(SimpleNamespace(predict=lambda X, at=at: tested.extend(X[:, 2]) or X[:, at]))
        for at in (0, 1)
    )
    assert not set(tested) & set(made.X[:, 2])
    for share in tasks.TEST_AGREEMENTS:
        assert (by_smile[f"{share:g}"], by_sex[f"{share:g}"]) == pytest.approx((0.8, share), abs=0.005)
