"""The report in a terminal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from unspur import audit
from unspur._render.text import as_text
from unspur._render.wording import ScoreFormat, number


def summary_of(cells):
    """From (label, site, rows, rows predicted rightly)."""
    rows = [(y, y if at < right else 1 - y, site) for y, site, count, right in cells for at in range(count)]
    table = pd.DataFrame(rows, columns=["ill", "prediction", "site"])
    return audit(table.ill, table.prediction, nuisance=table.site).to_dict()


def leaning(a="north", b="south"):
    return summary_of([(0, a, 400, 360), (0, b, 100, 30), (1, a, 100, 40), (1, b, 400, 360)])


def line_of(text, start):
    return next(line for line in text.splitlines() if line.strip().startswith(start))


def test_the_verdict_comes_first_and_the_scores_are_those_counted_by_hand():
    summary = leaning()
    text = as_text(summary)
    assert text.startswith(summary["verdict"]["headline"])
    today, _, reversed_, worst = line_of(text, "model").split()[1::2]
    assert (today, reversed_, worst) == ("79%", "46%", "35%")
    assert line_of(text, "no features").endswith("50%")
    assert line_of(text, "0 ").split()[:4] == ["0", "south", "100", "30%"]
    assert len(text.splitlines()) <= 35


def test_brief_is_the_top_of_the_whole():
    summary = leaning()
    brief, whole = as_text(summary, brief=True), as_text(summary)
    assert whole.startswith(brief)
    assert "no features" in brief
    assert all(word in whole and word not in brief for word in ("Leakage", "Sample size", "Not covered"))


def test_an_empty_cell_is_named_and_leaves_only_a_range():
    summary = summary_of(
        [(0, "a", 99, 90), (0, "b", 99, 60), (1, "a", 99, 70), (1, "b", 99, 90), (1, "c", 9, 9)]
    )
    summary["model"]["worst_case"].update(value=0.37, low=0.21, high=0.72)
    text = as_text(summary)
    assert "21–72%" in text
    assert "37%" not in line_of(text, "model")
    assert "0 with c" in text


def test_names_cannot_drive_the_terminal():
    text = as_text(leaning("\x1b[2Jnorth", "so\nuth"))
    assert "\x1b" not in text
    assert r"\x1b[2Jnorth" in text
    assert r"so\nuth" in text


@given(width=st.integers(40, 140), name=st.text("aé東 \t", min_size=1, max_size=200))
def test_no_line_is_wider_than_asked(width, name):
    summary = leaning()
    summary["data"]["nuisance"] = summary["model"]["cells"][0]["nuisance"] = name
    summary["notes"].append(name)
    assert max(map(cell_len, as_text(summary, width).splitlines())) <= width


def test_a_loss_is_not_written_as_a_share():
    y, site = np.tile([0, 0, 1, 1], 50), np.tile(["a", "b"], 100)
    text = as_text(audit(y, np.where(y, 0.8, 0.2), nuisance=site, metric="neg_log_loss").to_dict())
    assert line_of(text, "model").split()[1] == "-0.22"


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (None, -0.5, "at most -0.50"),
        (-2, None, "at least -2.00"),
        (None, None, "unbounded"),
        (-1234, 0, "-1,234 to 0.00"),
    ],
)
def test_an_interval_may_be_open(low, high, text):
    assert ScoreFormat(is_share=False).interval({"value": -1, "low": low, "high": high}) == text


@pytest.mark.parametrize(
    ("value", "text"), [(-1e-17, "0.00"), (0.0412, "0.041"), (-43.21, "-43.2"), (3e9, "3.0e+09")]
)
def test_numbers_keep_their_digits_at_any_scale(value, text):
    assert number(value) == text


@pytest.mark.parametrize(("low", "text"), [(-0.013, "−1.3 to −0.7"), (-0.018, "−2 to −1")])
def test_a_narrow_gain_keeps_its_ends_apart(low, text):
    assert ScoreFormat(is_share=True).gain({"value": -0.01, "low": low, "high": -0.007}) == ("−1 point", text)
