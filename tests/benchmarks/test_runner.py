import shutil

import numpy as np
import pytest

from benchmarks import report, runner


class Toy:
    """Two methods and two seeds, whose score is `base` plus the seed."""

    def __init__(self, folder):
        self.cache, self.results, self.page = folder / "cache", folder / "results", folder / "page.md"
        self.page.write_text("before\n<!-- table:score -->\nstale\n<!-- /table -->\nafter\n")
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
        scores = (report.mean_and_error(results.seeds("score", method=method), scale=1) for method in "ab")
        return {"score": ", ".join(scores)}

    def run(self, *options, scale="paper"):
        self.ran = []
        benchmark = runner.Benchmark("toy", self.jobs, self.tables, self.page)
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
    assert (
        toy.page.read_text()
        == "before\n<!-- table:score -->\n\n0.5 ± 0.5, 0.5 ± 0.5\n\n<!-- /table -->\nafter\n"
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


def test_a_table_needs_its_place(toy):
    with pytest.raises(ValueError, match="table:other"):
        report.rewrite_tables(toy.page, {"other": ""})


@pytest.mark.parametrize(
    ("figure", "at_least", "result"),
    [
        (2, True, "met"),
        (1.99, True, "**missed**"),
        (1, False, "met"),
        (3, False, "**missed**"),
        (np.nan, True, "not run"),
    ],
)
def test_targets_are_judged_before_rounding(figure, at_least, result):
    assert report.Target("", figure, 2, at_least).row()[-1] == result
