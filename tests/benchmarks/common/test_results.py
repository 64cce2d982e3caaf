import json

import numpy as np
import pytest

from benchmarks.common.results import Target, publish


def test_a_table_needs_its_place(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- table:neighbour.score --><!-- /table -->")
    with pytest.raises(ValueError, match=r"table:toy\.score"):
        publish(page, "toy", {"score": ""}, tmp_path)


def test_a_page_keeps_its_other_tables_and_names_each_machine_once(tmp_path):
    for name, cores in (("a", 2), ("b", 8), ("c", 2), ("elsewhere", 2)):
        machine = {"processor": "chip", "cores": cores, "system": "Linux", "versions": {"Python": "3"}}
        (tmp_path / f"{name}.json").write_text(json.dumps({"machine": machine, "rows": []}))
    page = tmp_path / "page.md"
    places = ("a.score", "b.score", "c.score", "never_run.score", "machines")
    page.write_text("".join(f"<!-- table:{place} -->old<!-- /table -->" for place in places))
    publish(page, "b", {"score": "new"}, tmp_path)
    text = page.read_text()
    assert (text.count("old"), text.count("new")) == (3, 1)
    assert "\n`a`, `c` ran on chip (2 cores), Linux. Python 3.\n\n`b` ran on chip (8 cores)" in text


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
    assert Target("", figure, 2, at_least).row()[-1] == result
