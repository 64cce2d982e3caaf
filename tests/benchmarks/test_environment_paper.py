import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks import colored_mnist, data, report, runner
from benchmarks.environment_paper import feature_file, jobs, pictures, settings, tables
from benchmarks.environment_paper.command import BENCHMARK
from benchmarks.paths import RESULTS
from unspur import UnspurError


@pytest.fixture
def digits(data_dir, monkeypatch):
    monkeypatch.setenv("UNSPUR_DATA", str(data_dir))


@pytest.fixture
def features(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    z = y ^ (rng.random(400) < 0.2)
    columns = {"core": y + rng.normal(size=400), "cue": z * 1.0, "site": z}
    pd.DataFrame(columns | {"kind": np.take(["a", "b"], y)}).to_csv(tmp_path / "x.csv", index=False)
    return tmp_path / "x.csv"


def nearest_color(tints):
    def predict(X):
        totals = X.sum(axis=(2, 3), dtype=float)
        return (
            np.square((totals / totals.max(axis=1, keepdims=True))[:, None] - tints)
            .sum(axis=2)
            .argmin(axis=1)
        )

    return SimpleNamespace(predict=predict)


def results(*rows):
    return report.Results(runner._machine(), [{"settings": job, "figures": made} for job, made in rows])


def test_the_page_shows_what_the_results_file_holds(tmp_path):
    page = shutil.copy(BENCHMARK.page, tmp_path / "page.md")
    report.rewrite_tables(page, BENCHMARK.tables(report.Results.read(RESULTS / "environment_paper.json")))
    assert page.read_text(encoding="utf-8") == BENCHMARK.page.read_text(encoding="utf-8")


def test_tables_show_how_many_seeds_finished():
    def row(method, flipped):
        same = dict.fromkeys(("train_like", "flipped"), flipped)
        rest = {"seconds": [600] * len(flipped), "refused": [0] * len(flipped)}
        return {"section": "published", "task": "first 0.25", "method": method}, same | rest

    made = tables.tables(results(row("irm", [0.64, 0.68]), row("vae", [0.65])))
    assert "| IRM, true environments | 66.0 ± 2.0 | 66.0 ± 2.0 | 600.0 | 2 |" in made["published"]
    assert "| Algorithm 1 | 65.0 | 65.0 | 600.0 | 1 |" in made["published"]
    assert "| EIIL | not run | not run | not run | 0 |" in made["published"]
    assert "| ≥ 66 | 65.0 | **missed** |" in made["targets"]


def test_the_published_section_is_never_reduced_and_runs_seed_by_seed():
    published = [job.settings for job in jobs.jobs("small") if job.settings["section"] == "published"]
    assert not any(job["reduced"] for job in published)
    assert [job["seed"] for job in published] == [0, 0, 0, 1, 2]
    assert not any(job.settings["reduced"] for job in jobs.jobs("paper"))


def test_colored_mnist_one_has_its_stated_rates_and_exact_scores(digits):
    task = colored_mnist.first(100)
    assert np.mean(task.y != (task.digit < 5)) == pytest.approx(0.25, abs=0.01)
    flips = [np.mean((task.y != task.z)[task.environment == k]) for k in (0, 1)]
    assert flips == pytest.approx([0.2, 0.1], abs=0.01)
    by_color = nearest_color(task.tints)
    assert (by_color.predict(task.X) == task.z).all()
    assert task.score(by_color) == pytest.approx({"train_like": 0.85, "flipped": 0.1, "held": 0.1})
    is_low = data.mnist("train")[1][colored_mnist.TRAINING_ROWS :] < 5
    by_digit = SimpleNamespace(predict=lambda X: is_low)
    assert list(task.score(by_digit).values()) == pytest.approx([0.75] * 3)
    assert colored_mnist.grey(100).score(by_digit)["held"] == pytest.approx(0.9)
    easy = colored_mnist.easy_signal(100)
    assert np.mean(by_color.predict(easy.X) == easy.y) == pytest.approx(0.95, abs=0.01)
    assert easy.score(by_color)["held"] == pytest.approx(0.95)
    assert easy.score(by_digit) == pytest.approx({"train_like": 0.75, "flipped": 0.1, "held": 0.1})


def test_colored_mnist_two_has_ten_distinct_colors(digits):
    task = colored_mnist.second(100)
    assert np.mean(task.y != task.z) == pytest.approx(0.01, abs=0.002)
    assert task.score(nearest_color(task.tints)) == pytest.approx(
        {"train_like": 0.99, "flipped": 0.1, "held": 0.1}
    )


def test_swapping_the_digit_changes_the_shape_and_keeps_the_color(digits):
    task = colored_mnist.second(100)
    assert jobs._color_scores(nearest_color(task.tints), task, 0) == {"s2": 1, "follows_color": 1}
    by_shape = SimpleNamespace(predict=lambda X: X.max(axis=1).sum(axis=(1, 2)) % 10)
    assert jobs._color_scores(by_shape, task, 0) == pytest.approx({"s2": 0.1, "follows_color": 0.1}, abs=0.03)


def test_the_sheet_takes_the_spurious_part_from_columns_and_the_core_from_rows():
    vae = SimpleNamespace(encode=lambda X: (X[:, :1], X[:, 1:]), decode=lambda *parts: np.hstack(parts))
    sheet = pictures.crossed(vae, np.array([[1, 0], [2, 0], [3, 0]]), np.array([[0, 7], [0, 8]]))
    assert sheet.tolist() == [[[spurious, core] for spurious in (1, 2, 3)] for core in (7, 8)]


def test_a_feature_file_keeps_its_label_and_nuisance_from_the_features(features):
    problem = feature_file.problem(feature_file.describe(features, "kind", "site"), 0)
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
        feature_file.describe(features, label, nuisance)


def test_a_run_on_other_features_never_publishes(features, tmp_path, capsys):
    flags = ["--features", str(features), "--label-column", "kind", "--nuisance-column", "site"]
    assert BENCHMARK.from_flags(runner._parser(BENCHMARK).parse_args(flags)).published is None
    pytest.importorskip("torch")
    runner.main(BENCHMARK, flags, cache=tmp_path, results=tmp_path / "results")
    [journal] = tmp_path.glob("environment_paper-*-quick.jsonl")
    assert len(runner.Journal(journal).figures) == 3 * len(settings.SEEDS["quick"])
    assert "not run" not in capsys.readouterr().out
