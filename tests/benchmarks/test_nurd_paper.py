from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from benchmarks.common import data, runner
from benchmarks.common.results import Results
from benchmarks.nurd_paper import jobs, landscape, report, samples, tasks
from benchmarks.nurd_paper.__main__ import BENCHMARK
from unspur import UnspurError
from unspur.datasets import make_gaussian_regression


@pytest.fixture(autouse=True)
def own_samples_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "FOLDER", tmp_path / "samples")


def paint(y, hospital, rng):
    """The label lights the top of the centre, and the hospital the left half."""
    X = rng.integers(50, size=(len(y), 32, 32))
    X[:, 4:16, 4:-4] += 80 * y[:, None, None]
    X[:, :, :16] += 80 * hospital[:, None, None]
    return X.astype(np.uint8)


@pytest.fixture
def images():
    rng, patient = np.random.default_rng(0), np.arange(800) // 2
    y, hospital = patient % 2, patient // 2 % 2
    return data.Images(paint(y, hospital, rng), y, hospital, patient)


@pytest.fixture
def table(tmp_path, images):
    pillow = pytest.importorskip("PIL.Image")
    for row, image in enumerate(images.X):
        pillow.fromarray(image).save(tmp_path / f"{row}.png")
    columns = {
        "file": [f"{row}.png" for row in range(len(images.y))],
        "label": images.y,
        "patient": images.groups,
    }
    pd.DataFrame(columns | {"hospital": np.take(["east", "west"], images.z)}).to_csv(
        tmp_path / "x.csv", index=False
    )
    return tmp_path / "x.csv"


def test_sections_that_were_not_run_say_so():
    figures = {"train_like": [0.61], "randomized": [0.62], "flipped": [0.56], "seconds": [9]}
    row = {"settings": {"section": "table1", "method": "reweighting", "reduced": {}}, "figures": figures}
    made = report.tables(Results({}, [row]))
    assert "| reweighting | 61.0 | 60 ± 2 | 62.0 | 60 ± 1 | 56.0 | 60 ± 1 | 9.0 | 1 |" in made["methods"]
    assert "| Table 2 | reweighting | not run |" in made["methods"]


@pytest.mark.parametrize(("u", "v"), [(1, 1), (-1, 1), (0, 1), (2, -0.5)])
def test_the_landscape_matches_a_monte_carlo_estimate(u, v):
    rng = np.random.default_rng(0)
    X, y, z = make_gaussian_regression(200_000, a=1, random_state=rng)
    randomized = rng.permutation(z)
    r, z = (X + np.outer(randomized - z, [-1, 1])) @ [u, v], randomized

    def log_likelihood(target, *given):
        design = np.column_stack([np.ones(len(target)), *given])
        residual = target - design @ np.linalg.lstsq(design, target)[0]
        return norm.logpdf(residual, scale=residual.std()).mean()

    likelihood = log_likelihood(y, r)
    estimate = likelihood, log_likelihood(y, r, z) - likelihood, log_likelihood(z, y, r) - log_likelihood(z)
    np.testing.assert_allclose(landscape.terms(u, v), estimate, atol=0.007)


def test_only_the_conditional_penalty_has_a_maximum_that_ignores_the_label():
    (best, _), (trap, value) = landscape.maxima(landscape.conditional_objective)
    [(joint, _)] = landscape.maxima(landscape.joint_objective)
    assert (best, joint) == pytest.approx((1, 1), abs=0.02)
    assert (trap, value) == pytest.approx((-1, -norm.entropy()), abs=1e-5)


def test_a_reduction_changes_only_the_jobs_that_it_touches(monkeypatch):
    monkeypatch.setitem(jobs.REDUCED, "small", {})
    before = {job.key for job in jobs.jobs("small")}
    monkeypatch.setitem(jobs.REDUCED, "small", {"mnist": {"generator": {"generator__epochs": 3}}})
    changed = [job.settings for job in jobs.jobs("small") if job.key not in before]
    assert {(each["section"], each["method"]) for each in changed} == {("table2", "generative")}
    assert not any(job.settings["reduced"] for job in jobs.jobs("paper"))


def test_the_gaussians_have_the_paper_s_rows():
    task = tasks.gaussians(0)
    assert (len(task.train), len(task.validation), len({*task.train, *task.validation})) == (
        10_000,
        2_000,
        12_000,
    )
    invariant = task.score(SimpleNamespace(predict=lambda X: X.sum(axis=1) > 1))
    assert invariant == pytest.approx({"train_like": 0.6305, "flipped": 0.6305}, abs=0.004)


def test_the_mnist_nuisance_keeps_the_colour_and_no_shape():
    X = np.zeros((2, 5, 5, 3), dtype=np.uint8)
    X[0, 1, 2, 0] = X[1, 3:, 4, 1] = 255
    assert (tasks.most_intense_pixel(X) == np.reshape([[255, 0, 0], [0, 255, 0]], (2, 1, 1, 3))).all()


@pytest.mark.parametrize("hospital", [None, 0, 1])
def test_no_patient_is_in_two_parts(images, hospital):
    task = tasks.xray(images, 0) if hospital is None else tasks.one_hospital(images, hospital, 0)
    patient_of = {image.tobytes(): patient for image, patient in zip(images.X, images.groups, strict=True)}
    tested = set()

    def predict(X):
        tested.update(patient_of[image.tobytes()] for image in X)
        return X[:, 4, -5] > 60

    assert set(task.score(SimpleNamespace(predict=predict)).values()) == {1}
    parts = set(task.groups[task.train]), set(task.groups[task.validation]), tested
    assert all(parts)
    assert len(set.union(*parts)) == sum(map(len, parts))
    assert task.y.mean() == 0.5
    assert np.mean(task.y == task.level) == pytest.approx(0.9 if hospital is None else 0.5, abs=0.01)


def test_the_mark_is_in_the_border_alone_and_goes_with_the_label(images):
    task = tasks.marked(images, 0)
    centres = {image[4:-4, 4:-4].tobytes() for image in images.X[images.z == 0]}
    assert all(image[4:-4, 4:-4].tobytes() in centres for image in task.X)
    assert ((task.z[:, 0, 16] == 255) == task.level).all()
    assert np.mean(task.y == task.level) == pytest.approx(0.9, abs=0.04)
    by_mark = task.score(SimpleNamespace(predict=lambda X: X[:, 0, 16] == 255))
    assert (by_mark["train_like"], by_mark["flipped"]) == pytest.approx((0.9, 0.1))


@pytest.mark.parametrize("centre_follows_border", [True, False])
def test_the_checks_notice_a_centre_that_ignores_its_border(images, centre_follows_border, tmp_path):
    pytest.importorskip("matplotlib")

    def sample(y, z, random_state):
        hospital = (z[:, -1, 0] > 60) if centre_follows_border else y
        X = z[:, None].copy()
        X[:, 0, 4:-4, 4:-4] = paint(y, hospital, np.random.default_rng(0))[:, 4:-4, 4:-4]
        return X

    job = runner.Job(None, {"section": "table3", "method": "generative", "seed": 0})
    figures = samples.check(
        SimpleNamespace(sample=sample), tasks.xray(images, 0), job.settings, centre_only=True
    )
    assert figures["label_in_samples"] == figures["nuisance_in_real"] == 1
    assert figures["nuisance_in_samples"] == (1 if centre_follows_border else 0.5)
    samples.draw([job], tmp_path)
    assert (tmp_path / "generated.png").read_bytes().startswith(b"\x89PNG")


def test_a_table_of_images_is_read_whole_and_bad_columns_are_named(table, images):
    columns = ["file", "label", "hospital", "patient"]
    description = tasks.describe(table, columns)
    for read, written in zip(tasks.load(description), images, strict=True):
        np.testing.assert_array_equal(read, written)
    pd.read_csv(table)[1:].to_csv(table, index=False)
    assert tasks.describe(table, columns)["digest"] != description["digest"]
    with pytest.raises(UnspurError, match="--path-column"):
        tasks.describe(table, tasks.ROLES)
    with pytest.raises(UnspurError, match="400 distinct values"):
        tasks.describe(table, ["file", "label", "patient", "patient"])


def test_a_run_on_other_images_never_publishes(table, tmp_path, capsys):
    page = BENCHMARK.page.read_bytes()
    flags = ["--images", str(table), "--path-column", "file", "--only", "table3"]
    assert BENCHMARK.from_flags(runner.parser_of(BENCHMARK).parse_args(flags)).published is None
    pytest.importorskip("torch")
    folders = {"cache": tmp_path / "cache", "results": tmp_path / "results"}
    runner.main(BENCHMARK, [*flags, "--method", "erm", "oracle"], **folders)
    [journal] = folders["cache"].glob("nurd_paper-*-quick.jsonl")
    assert len(runner.Journal(journal).figures) == 2
    assert "| per-hospital oracle | – |" in capsys.readouterr().out
    assert BENCHMARK.page.read_bytes() == page
