"""What the page says, and where its marks go. test_browser.py checks how it is laid out."""

import html
import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unspur import audit
from unspur._render.charts import Axis, Trace, _spread_labels, shift_chart
from unspur._render.layout import in_a_frame
from unspur._render.page import as_html


def summary_of(classes=2, levels=2, rows=60, missing=()):
    """Every cell is right but for the last class at the last level, which is wrong half the time."""
    cells = [(y, z) for y in range(classes) for z in range(levels) if (y, z) not in missing]
    y, z = np.repeat(cells, rows, axis=0).T
    prediction = y.copy()
    prediction[-(rows // 2) :] = 0
    sites = [f"site {level}" for level in z]
    return audit(y, prediction, nuisance=sites, task="classification").to_dict()


def section(page, name):
    return re.search(rf'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def test_the_page_leads_with_the_verdict_then_the_curve_and_ends_with_its_limits():
    summary = summary_of()
    page = as_html(summary)
    assert summary["verdict"]["reason"] in words(page.partition("<section")[0])
    names = re.findall(r'<section id="(.*?)">', page)
    assert (names[0], names[-1]) == ("shift", "not-covered")
    assert all(limit in words(section(page, "not-covered")) for limit in summary["not_covered"])


def test_each_cell_sits_under_its_own_label_and_nuisance():
    for classes, levels, last_row in [(3, 2, "2 100%"), (2, 3, "site 2 100%")]:
        summary = summary_of(classes, levels)
        for cell in summary["model"]["cells"][:-1]:
            cell["bounded_share"] = 0
        row = words(re.findall(r"<tr>(.*?)</tr>", section(as_html(summary), "cells"), re.DOTALL)[-1])
        assert re.fullmatch(rf"{last_row} \S+ 60 rows ▼ 50% \S+ 60 rows", row)


@pytest.mark.parametrize(("classes", "levels"), [(2, 1000), (100, 2), (30, 12)])
def test_many_cells_are_cut_to_the_worst(classes, levels):
    cells = section(as_html(summary_of(classes, levels, rows=12, missing=[(0, 1)])), "cells")
    assert cells.count('<td class="cell') <= 20
    assert " 50% " in words(cells)
    assert "0 with site 1." in words(cells)


def test_an_empty_cell_is_drawn_and_the_worst_case_is_only_a_range():
    summary = summary_of(levels=3, missing=[(0, 1)])
    for case in ("worst_case", "bounded_worst_case"):
        summary["model"][case].update(value=0.37, low=0.21, high=0.72)
    page = as_html(summary)
    assert page.count('class="cell empty"') == 1
    for name in ("shift", "scores"):
        assert "21–72%" in words(section(page, name))
        assert "37%" not in words(section(page, name))


def test_marks_are_level_with_the_ticks_of_their_scores():
    summary = summary_of()
    summary["model"]["bounded_worst_case"].update(value=0.7)
    chart = shift_chart(summary)
    level = {text: y for y, text in chart.y_ticks}
    no_features, model = chart.series
    assert no_features.line[0][1] == level["50%"]
    assert model.markers[-1] == (chart.x_ticks[-1][0], level["70%"])
    assert [x for x, _ in model.markers] == [x for x, _ in chart.x_ticks]
    assert level["70%"] < level["50%"]


def test_a_worst_case_far_below_does_not_flatten_the_curve():
    summary = summary_of()
    summary["metric"]["is_share"] = False
    summary["model"]["bounded_worst_case"].update(value=-900.0, low=None)
    chart = shift_chart(summary)
    no_features, model = chart.series
    assert model.value_text == "-900 ↓"
    assert no_features.line[0][1] - model.line[0][1] > chart.height / 10


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=5))
def test_an_axis_holds_its_values_with_a_few_distinct_ticks(values):
    axis = Axis.over(values, 100)
    slack = 1e-6 * axis.step
    assert axis.low - slack <= min(values) <= max(values) <= axis.high + slack
    ticks = [text for _, text in axis.ticks(is_share=False)]
    assert 2 <= len(set(ticks)) == len(ticks) <= 8


@given(st.lists(st.floats(0, 280), min_size=2, max_size=5))
def test_labels_keep_their_order_and_never_overlap(places):
    series = [Trace("", "", [], label_y=y) for y in sorted(places)]
    _spread_labels(series, 280, 32)
    assert all(below.label_y - above.label_y > 31.8 for above, below in pairwise(series))
    assert 0 <= series[0].label_y < series[-1].label_y <= 280


def test_a_cell_shows_its_example_images():
    summary = summary_of()
    assert "<img" not in as_html(summary)
    summary["model"]["cells"][0]["examples"] = ["data:image/png;base64,AAAA"]
    assert '<img src="data:image/png;base64,AAAA"' in section(as_html(summary), "cells")


def test_a_notebook_gets_the_same_page():
    summary = summary_of()
    page = as_html(summary)
    assert html.unescape(re.search(r'srcdoc="(.*?)"', in_a_frame(page), re.DOTALL)[1]) == page
