import shutil

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from benchmarks import report
from benchmarks.measures import bounded_worst_case, lowest_mixture, worst_of_large_cells
from benchmarks.natural import tasks
from benchmarks.natural.command import BENCHMARK
from benchmarks.natural.peers import PEERS
from benchmarks.paths import RESULTS


def test_the_page_shows_what_the_results_file_holds(tmp_path):
    page = shutil.copy(BENCHMARK.page, tmp_path / "page.md")
    report.rewrite_tables(page, BENCHMARK.tables(report.Results.read(RESULTS / "natural.json")))
    assert page.read_text(encoding="utf-8") == BENCHMARK.page.read_text(encoding="utf-8")


def test_the_measures_of_a_model_that_fails_one_class_at_one_site_in_twenty():
    y, z = np.divmod(np.arange(20_000) % 40, 20)
    right = ~((y == 1) & (z == 3))
    assert lowest_mixture(np.arange(20) != 3, np.full(20, 0.05)) == pytest.approx(0.75)
    assert bounded_worst_case(y, right, z) == pytest.approx(0.875, abs=0.01)
    assert worst_of_large_cells(y, right, z) == 0.5


def test_every_remedy_beats_the_plain_fit_where_there_is_a_shortcut(clinic):
    def half(seed):
        frame, y = clinic(4000, 0.85, seed, positive=0.3)
        return tasks.Half(frame, frame[["marker", "scanner"]].to_numpy(), y, frame.site.to_numpy(str))

    train, test = half(0), half(1)
    bounded = {
        name: tasks.score(test, peer(train, LogisticRegression(), 0)(test.X))["bounded"]
        for name, peer in PEERS.items()
    }
    assert bounded.pop("plain") + 0.2 < min(bounded.values())


def test_the_halves_share_no_row_and_the_nuisance_is_no_feature(data_dir):
    train, test = tasks.halves("ICU", 100)
    assert (len(train.y), len(test.y)) == (6000, 6000)
    assert not {"ICUType", "set", "RecordID", "died"} & set(train.table)
    assert len({row.tobytes() for row in train.X} & {row.tobytes() for row in test.X}) < 30
