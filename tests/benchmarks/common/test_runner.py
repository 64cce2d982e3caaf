import os
import shutil

import pytest

from benchmarks.common import runner
from benchmarks.common.results import mean_and_error

PAGE = "before\n<!-- table:score -->\nstale\n<!-- /table -->\nafter\n<!-- table:machine --><!-- /table -->"


class Toy:
    """Two methods and two seeds, whose score is `base` plus the seed."""

    def __init__(self, folder):
        self.cache, self.results, self.page = folder / "cache", folder / "results", folder / "page.md"
        self.page.write_text(PAGE)
        self.base, self.stop_at = 0, None

    def compute(self, section, method, seed):
        if (method, seed) == self.stop_at:
            raise InterruptedError
        self.ran.append((method, seed))
        return {"score": self.base + seed}

    def jobs(self, scale):
        settings = ({"section": "toy", "method": method, "seed": seed} for method in "ab" for seed in (0, 1))
        return [runner.Job(self.compute, each) for each in settings]

    def tables(self, results):
        scores = (mean_and_error(results.seeds("score", method=method), scale=1) for method in "ab")
        return {"score": ", ".join(scores)}

    def run(self, *options, scale="paper", **features):
        self.ran = []
        benchmark = runner.Benchmark("toy", self.jobs, self.tables, self.page, **features)
        runner.main(benchmark, ["--scale", scale, *options], cache=self.cache, results=self.results)
        return self.ran


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_an_interrupted_run_resumes_even_after_a_torn_write(toy):
    toy.stop_at = ("b", 0)
    with pytest.raises(InterruptedError):
        toy.run()
    with (toy.cache / "toy-paper.jsonl").open("a") as journal:
        journal.write('\n[{"section": "to')
    toy.stop_at = None
    assert toy.run() == [("b", 0), ("b", 1)]
    assert toy.run() == []
    assert toy.page.read_text().startswith(
        "before\n<!-- table:score -->\n\n0.5 ± 0.5, 0.5 ± 0.5\n\n<!-- /table -->\nafter\n"
    )


def test_redo_reruns_one_method_and_fresh_reruns_all(toy):
    toy.run()
    toy.base = 10
    assert toy.run("--redo", "b") == [("b", 0), ("b", 1)]
    assert "0.5 ± 0.5, 10.5 ± 0.5" in toy.page.read_text()
    assert len(toy.run("--fresh")) == 4


def test_an_interrupted_redo_keeps_no_old_figure(toy):
    toy.run()
    toy.stop_at = ("b", 1)
    with pytest.raises(InterruptedError):
        toy.run("--redo", "b")
    toy.stop_at = None
    assert toy.run() == [("b", 1)]


def test_jobs_left_out_keep_their_published_figures_without_a_cache(toy):
    toy.run("--skip", "b")
    assert "0.5 ± 0.5, not run" in toy.page.read_text()
    shutil.rmtree(toy.cache)
    toy.base = 10
    toy.run("--method", "b")
    assert "0.5 ± 0.5, 10.5 ± 0.5" in toy.page.read_text()


def test_a_quick_run_publishes_nothing(toy, capsys):
    toy.run(scale="quick")
    assert "0.5 ± 0.5" in capsys.readouterr().out
    assert "stale" in toy.page.read_text()
    assert not toy.results.exists()


def test_only_the_named_scale_publishes_and_draws_beside_the_page(toy, tmp_path):
    folders = []
    features = {
        "scales": ("quick", "small", "paper"),
        "published": "small",
        "pictures": {"sheet": lambda scale, folder: folders.append(folder)},
    }
    assert toy.run("--only", "sheet", **features) == []
    toy.run("--only", "toy", **features)
    assert "stale" in toy.page.read_text()
    assert not toy.results.exists()
    assert len(toy.run(scale="small", **features)) == 4
    assert "0.5 ± 0.5" in toy.page.read_text()
    assert folders == [toy.cache / "toy-paper", tmp_path / "images"]


def test_a_benchmark_s_own_flag_can_give_it_another_journal(toy):
    def from_flags(options):
        return runner.Benchmark(options.name, toy.jobs, toy.tables, toy.page, published=None)

    toy.run("--method", "a")
    page, toy.base = toy.page.read_text(), 10
    ran = toy.run(
        "--name", "own", add_flags=lambda parser: parser.add_argument("--name"), from_flags=from_flags
    )
    assert len(ran) == 4
    assert (toy.cache / "own-paper.jsonl").exists()
    assert toy.page.read_text() == page


def test_workers_record_every_job_but_the_one_that_fails(tmp_path, monkeypatch):
    # A worker imports the job's function, which it cannot do from a test module.
    (tmp_path / "worker_job.py").write_text(
        "import os\n"
        "def compute(method, seed):\n"
        "    return {'inverse': 1 / seed, 'process': os.getpid() % 10_000, "
        "'threads': int(os.environ['OMP_NUM_THREADS'])}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    from worker_job import compute

    jobs = [runner.Job(compute, {"method": "a", "seed": seed}) for seed in (4, 0, 2, 1)]
    with pytest.raises(ZeroDivisionError):
        runner.run_jobs(jobs, runner.Journal(tmp_path / "journal"), workers=2)
    figures = runner.Journal(tmp_path / "journal").figures
    assert [figures.get(job.key, {}).get("inverse") for job in jobs] == [0.25, None, 0.5, 1]
    assert all(each["threads"] == 1 and each["process"] != os.getpid() % 10_000 for each in figures.values())


def test_an_outdated_table_is_printed_but_not_published(toy, capsys):
    toy.run(outdated=("score",))
    assert "0.5 ± 0.5" in capsys.readouterr().out
    assert "stale" in toy.page.read_text()
