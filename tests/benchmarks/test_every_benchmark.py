import importlib
import re
import shutil

import pytest

from benchmarks.common.paths import RESULTS, ROOT
from benchmarks.common.results import Results, publish

NAMES = sorted(path.parent.name for path in (ROOT / "benchmarks").glob("*/jobs.py"))


@pytest.fixture(params=NAMES)
def benchmark(request):
    return importlib.import_module(f"benchmarks.{request.param}.__main__").BENCHMARK


@pytest.fixture
def results(benchmark):
    return Results.read(RESULTS / f"{benchmark.name}.json")


def test_every_results_file_has_its_benchmark():
    assert {path.stem for path in RESULTS.glob("*.json")} <= set(NAMES)


def test_the_page_shows_what_the_results_file_holds(benchmark, results, tmp_path):
    page, tables = shutil.copy(benchmark.page, tmp_path / "page.md"), benchmark.page_tables(results)
    publish(page, tables)
    text = benchmark.page.read_text(encoding="utf-8")
    assert page.read_text(encoding="utf-8") == text
    assert set(re.findall(r"<!-- table:(\S+) -->", text)) == set(tables)


def test_every_stored_figure_belongs_to_a_job(benchmark, results):
    settings = [job.settings for job in benchmark.jobs(benchmark.published)]
    stored = [row["settings"] | {"seed": seed} for row in results.rows for seed in row["seeds"]]
    assert [each for each in stored if each not in settings] == []


def test_no_two_jobs_share_a_key(benchmark):
    keys = [job.key for job in benchmark.jobs("paper")]
    assert len(set(keys)) == len(keys)


def test_quick_runs_stay_off_the_published_seeds(benchmark):
    quick, paper = ({job.settings["seed"] for job in benchmark.jobs(scale)} for scale in ("quick", "paper"))
    assert quick and paper and not quick & paper
