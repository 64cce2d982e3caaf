from types import SimpleNamespace

import pytest

from benchmarks.common import data
from benchmarks.common.results import Results
from benchmarks.speed import jobs, report, timing


def test_waiting_shows_by_the_clock_and_not_on_the_processor(monkeypatch):
    clock = SimpleNamespace(wall=0.0, processor=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.wall))
    monkeypatch.setattr(timing, "_processor_time", lambda: clock.processor)

    def spend(wall, processor):
        clock.wall += wall
        clock.processor += processor

    found = timing.side_by_side(lambda: spend(3, 1), lambda: spend(0.06, 0.05), repeats=1)
    assert found == pytest.approx(
        {"seconds": 1, "wall_seconds": 3, "reference_seconds": 0.05, "reference_wall_seconds": 0.06}
    )


def test_the_ratio_is_of_processor_time():
    times = {"seconds": 6, "reference_seconds": 2, "wall_seconds": 20, "reference_wall_seconds": 2}
    row = {
        "settings": {"section": "default-learner", "method": "default", "rows": 2000},
        "figures": {name: [value] for name, value in times.items()} | {"linear_won": [0]},
    }
    table = report.tables(Results({}, [row]))["times"]
    assert table.endswith("where the linear learner lost | 6 | 2 | 3.00 | 10.00 |")


def test_the_reviews_have_enough_distinct_sentences(data_dir):
    [job] = (job for job in jobs.jobs("paper") if job.settings["section"] == "texts")
    sentences = data.review_sentences()
    assert sentences["text"].nunique() >= job.settings["rows"]
    assert sentences["positive"].mean() == pytest.approx(0.5, abs=0.02)
